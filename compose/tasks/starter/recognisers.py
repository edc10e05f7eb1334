"""The layouts that `compose new` knows, in the order in which they are tried, and what every draft must satisfy."""

from dataclasses import replace
from typing import Any

from compose.tasks.readers.table import lacks_header
from compose.tasks.spec import UNDECIDED
from compose.tasks.spelling import column_key
from compose.tasks.starter.columns import PASSAGES, Columns, is_identifier
from compose.tasks.starter.draft import Draft, variable
from compose.tasks.starter.labelled import entailment, labelled_text, number
from compose.tasks.starter.options import free_answers, minimal_pairs, options
from compose.tasks.starter.structured import conversations, treebank

_FEWEST_GROUPS = 20


def recognise(columns: Columns, source: dict[str, Any], may_lack_header: bool) -> Draft:
    """Draft a task with the first recogniser that knows the layout. It runs only if it accounts for every text."""
    if may_lack_header and not columns.label and lacks_header(columns.cells):
        doubt = (
            f"The first row ({' | '.join(name[:40] for name in columns.cells.columns[:5])}) seems to be an item, and "
            "no header. Name the columns in order under `source.columns`, or with --columns."
        )
        return Draft("a table with no header", {"source": source | {"columns": [UNDECIDED]}}, doubts={"columns": doubt})
    recognisers = (conversations, treebank, free_answers, options, minimal_pairs, number, entailment)
    drafts = (recogniser(columns) for recogniser in recognisers)
    draft = next(filter(None, drafts), None) or labelled_text(columns)
    prompt, doubts, advice = dict(draft.prompt), dict(draft.doubts), list(draft.advice)
    shown = [name for name in columns.cells if variable(name) in f"{prompt} {draft.keys}"]
    rest = [name for name in columns.free if name not in (*shown, *draft.used)]
    known = [name for name in columns.cells if name in (*shown, *draft.used)]
    if prompt.get("context") == UNDECIDED:
        doubts["context"] = (
            f"It is unclear what comes before the candidates. Write it from the columns "
            f'({", ".join(rest[:12]) or "there are no others"}), or write "" to compare them alone.'
        )
    elif prompt and not doubts and (texts := [*columns.needed(rest, known), *columns.unread]):
        prompt["context"] = f"{UNDECIDED}{prompt['context']}"
        doubts["context"] = (
            f"It is unclear whether the model needs {', '.join(texts[:6])}, or would find the answer there. "
            f"Show it in place of {UNDECIDED}, or remove that word."
        )
    if split := columns.split:
        source = source | {"split_column": split}
        if unknown := columns.unknown_splits:
            source["splits"] = {"train": UNDECIDED, "test": UNDECIDED}
            doubts["splits"] = (
                f'"{split}" seems to name splits, but {", ".join(unknown[:6])} is no usual name. Say which is train, '
                "validation and test, or remove `splits` and write `split_column: false`."
            )
    if not (group := columns.group or draft.keys.get("group")) and (
        group := _group(columns, rest, shown, "label" in draft.keys)
    ):
        advice.append(f"Several rows share their {group}, so they are grouped by it.")
    if not group:
        advice.append("No group is chosen. If several rows were made from one word or text, name it under `group`.")
    if unseen := [name for name in columns.worded(rest) if name != group and not columns.is_inside(name, known)]:
        advice.append(f"The model is not shown {', '.join(unseen)}. Check that it does not need that.")
    keys = {"source": source, **draft.keys, "group": group, "slices": list(filter(columns.is_category, rest))}
    return replace(draft, keys=keys, prompt=prompt, doubts=doubts, advice=advice)


def _group(columns: Columns, rest: list[str], shown: list[str], has_label: bool) -> str | None:
    """Find what a probe could memorise: a shared passage, the most varied word that texts were made from, or an id."""
    counts = {name: columns.cells[name].nunique() for name in (*rest, *shown) if columns.cells[name].ne("").all()}
    passages = [
        name for name in shown if column_key(name) in PASSAGES and 10 <= counts.get(name, 0) < len(columns.cells)
    ]
    shared = [name for name in rest if _FEWEST_GROUPS <= counts.get(name, 0) <= 0.6 * len(columns.cells)]
    shared.sort(key=counts.__getitem__)
    words = [name for name in columns.worded(shared[::-1]) if has_label and columns.is_inside(name, shown)]
    return next(iter([*passages, *words, *filter(is_identifier, shared)]), None)
