"""Tables whose form says what is read: conversations, and the words of a treebank."""

from dataclasses import replace

from compose.tasks.spec import UNDECIDED
from compose.tasks.starter.columns import Columns
from compose.tasks.starter.draft import Draft
from compose.tasks.starter.labelled import UNCLEAR_LABELS, labelled_text, number

_TURN = r"""\s*\[\s*\{.*["'](?:role|from)["']\s*:"""
_REPLY = r"""(?i)["'](?:role|from)["']\s*:\s*["'](?:assistant|gpt)["']"""
_NOT_ASKED = "The labels do not say what they mean, so the model is not asked. To ask it too, add `prompts`."


def conversations(columns: Columns) -> Draft | None:
    """Recognise a column of chats, whose replies are read, or else their last turns."""
    chats = [name for name in columns.cells if columns.filled(name).str.match(f"(?s){_TURN}").mean() > 0.5]
    if not chats:
        return None
    name = chats[0]
    has_replies = columns.cells[name].str.contains(_REPLY).mean() > 0.5
    keys = {"messages": name, "span": {"role": "assistant"} if has_replies else {"turn": "-1"}}
    if len(chats) > 1:
        doubt = f"Several columns hold conversations: {', '.join(chats)}. Name the one to read, and its `label`."
        return Draft("conversations", keys | {"messages": UNDECIDED, "label": UNDECIDED}, doubts={"messages": doubt})
    draft = number(columns, "") or labelled_text(columns, "")
    choices = draft.prompt.get("choices", {})
    keys |= {key: value for key, value in draft.keys.items() if key != "probe_text"}
    keys |= {"metric": "auroc"} if len(choices) == 2 else {}
    draft = replace(draft, shape="labelled conversations", keys=keys, used=[*draft.used, name])
    if choices and UNDECIDED not in choices and UNCLEAR_LABELS not in draft.advice:
        listing = draft.prompt["context"].rpartition("\n")[0]
        return replace(
            draft, prompt=draft.prompt | {"context": f"Which describes this conversation? {listing}".strip()}
        )
    advice = [line for line in draft.advice if line != UNCLEAR_LABELS]
    return replace(draft, prompt={}, advice=[*advice, *[_NOT_ASKED] * bool(choices)])


def treebank(columns: Columns) -> Draft | None:
    """Recognise the rows of a CoNLL-U file."""
    if not all(map(columns.named, ("form", "upos", "sentence", "sent_id", "start", "end"))):
        return None
    keys = {"label": columns.given_label or "upos", "probe_text": "{{ sentence }}", "group": "sent_id"}
    return Draft("the words of a treebank", keys | {"span": {"start": "start", "end": "end"}}, used=list(columns.cells))
