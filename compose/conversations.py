"""A conversation as one text, so that it goes wherever a text does. The engine puts it in the model's template.

Each turn is written as `role: content` between two marks. Whatever follows the last turn is a question, which the
model is asked as one more user turn.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, get_args

from compose.errors import CellError

Role = Literal["system", "developer", "user", "assistant", "tool"]

# Unicode keeps these two out of all text, for a program's own use.
_OPENING, _CLOSING = "\ufdd0", "\ufdd1"
_TURN = re.compile(f"{_OPENING}(\\w+): (.*?)\n{_CLOSING}", re.DOTALL)
_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}
_SHAPE = 'Write it as in [{"role": "user", "content": "..."}]'


@dataclass(frozen=True)
class Turn:
    role: str
    content: str
    start: int = 0
    """Where the content begins in the conversation's text."""

    @property
    def chars(self) -> tuple[int, int]:
        return self.start, self.start + len(self.content)


def is_conversation(text: str) -> bool:
    """Say whether a text begins with a turn."""
    return text.startswith(_OPENING)


def written(turns: Iterable[Turn]) -> str:
    """Write turns as one text."""
    return "".join(f"{_OPENING}{turn.role}: {turn.content}\n{_CLOSING}" for turn in turns)


def turns_of(text: str) -> list[Turn]:
    """Read the turns of a text, without any question that follows them."""
    return [Turn(found[1], found[2], found.start(2)) for found in _TURN.finditer(text)]


def split_question(text: str) -> tuple[str, str]:
    """Cut a text into its conversation and its question. Either may be empty."""
    end = text.rfind(_CLOSING) + 1 if is_conversation(text) else 0
    return text[:end], text[end:]


def readable(text: str) -> str:
    """Show a text to people, with each turn on a line of its own."""
    history, question = split_question(text)
    if not history:
        return text
    return "\n".join(
        [f"{turn.role}: {turn.content}" for turn in turns_of(text)] + [f"user: {question}"] * bool(question)
    )


def from_messages(messages: Any) -> str:
    """Write a list of messages, in OpenAI's form or ShareGPT's, as one text."""
    if isinstance(messages, str | Mapping) or not isinstance(messages, Iterable) or not (listed := list(messages)):
        raise CellError("the conversation is no list of turns", _SHAPE)
    return written(_turn(message, f"turn {number}") for number, message in enumerate(listed))


def picked(text: str, role: str | None = None, turn: int | None = None) -> tuple[tuple[int, int], ...]:
    """Find the characters of a role's turns, or of one turn by its position from 0, where -1 is the last."""
    turns = turns_of(text)
    if turn is not None and not -len(turns) <= turn < len(turns):
        raise CellError(f"the conversation has no turn {turn}, as it has {len(turns)}", "Add it")
    chosen = [one for one in turns if one.role == role] if turn is None else [turns[turn]]
    if not (ranges := tuple(one.chars for one in chosen if one.content.strip())):
        which = f'the role "{role}"' if turn is None else f"turn {turn}"
        raise CellError(f"the conversation has no text in {which}", "Add some")
    return ranges


def in_sequence(conversations: Sequence[str]) -> str:
    """Join conversations, as worked examples and then an item are.

    Templates take a system turn only at the start. So one that all share is given once, and any other as the user's.
    """
    chats = list(map(turns_of, conversations))
    is_shared = len({written(chat[:1]) for chat in chats}) == 1 and chats[0][0].role == "system"
    rest = [turn for chat in chats for turn in chat[is_shared:]]
    return written([*chats[0][:is_shared], *(Turn("user", t.content) if t.role == "system" else t for t in rest)])


def alternating(turns: Iterable[Turn]) -> list[Turn]:
    """Join neighbouring turns of one role."""
    return [Turn(role, "\n\n".join(turn.content for turn in run)) for role, run in groupby(turns, lambda t: t.role)]


def _turn(message: Any, name: str) -> Turn:
    if not isinstance(message, Mapping):
        raise CellError(f"{name} is no object", _SHAPE)
    # A table with a schema gives every turn all the keys, as nulls.
    given = {key: value for key, value in message.items() if value is not None}
    if calls := [key for key in ("tool_calls", "function_call") if len(given.get(key, ()))]:
        raise CellError(f"{name} has `{calls[0]}`, which is not read", "Write the call into its `content`")
    if reasoning := [key for key in ("reasoning", "reasoning_content", "thinking") if given.get(key)]:
        raise CellError(f"{name} has `{reasoning[0]}`, which is not read", "Write it into its `content`")
    role, content = given.get("role", given.get("from")), given.get("content", given.get("value"))
    if role is None or content is None:
        raise CellError(f"{name} has no `{'role' if role is None else 'content'}`", _SHAPE)
    role = str(role).strip().lower()
    if (role := _SHAREGPT_ROLES.get(role, role)) not in get_args(Role):
        raise CellError(f'{name} has the unknown role "{role[:40]}"', f"Use {', '.join(get_args(Role))}")
    text = content if isinstance(content, str) else _joined_parts(content, name)
    if _OPENING in text or _CLOSING in text:
        raise CellError(f"{name} holds U+FDD0 or U+FDD1, which are not characters", "Remove them")
    return Turn(role, text)


def _joined_parts(parts: Any, name: str) -> str:
    texts = []
    for part in [parts] if isinstance(parts, Mapping) or not isinstance(parts, Iterable) else parts:
        text = part.get("text") if isinstance(part, Mapping) else part
        if not isinstance(text, str):
            kind = f' ("{part["type"]}")' if isinstance(part, Mapping) and "type" in part else ""
            raise CellError(f"{name} has content that is not text{kind}", "Write it as text")
        texts.append(text)
    return "".join(texts)
