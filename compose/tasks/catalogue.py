"""The list of built-in tasks. Their sizes are counted beforehand, so that listing them downloads nothing.

After a change to a built-in task, count again with `python -m benchmarks.task_sizes`.
"""

from pathlib import PurePosixPath
from urllib.parse import urlsplit

import pandas as pd

from compose import bundled
from compose.tasks.entries import Source
from compose.tasks.spec import built_in_tasks, read_spec

SIZES = bundled.ROOT / "configs" / "tasks" / "sizes.csv"
"""For each built-in task at seed 0: its items in all, those that are tested, and its tokens."""

_LEGEND = (
    "Tokens are those of each test item in every prompt template and of each probed text, in SmolLM2's tokenizer.\n"
    "For the exact cost of a study, use `run --dry_run`. `show TASK` gives a task's credit and its prompts."
)


def listing() -> str:
    """Return a table of the built-in tasks, as text for the terminal."""
    sizes, rows = pd.read_csv(SIZES, index_col="task"), []
    for name, file in built_in_tasks().items():
        spec = read_spec(file)
        counts = [f"{count:,}" for count in sizes.loc[name]] if name in sizes.index else ["?"] * sizes.shape[1]
        rows.append([name, spec.target_type.name, *counts, _described(spec.source)])
    table = pd.DataFrame([["task", "kind", *sizes, "source"], *rows])
    for place, width in table.map(len).max().items():
        table[place] = table[place].str.pad(width, side="left" if table[place][0] in sizes else "right")
    return "\n".join([*("  ".join(row).rstrip() for row in table.to_numpy()), "", _LEGEND])


def _described(source: Source) -> str:
    if source.url:
        address = urlsplit(source.url)
        host = address.netloc.replace("raw.githubusercontent.com", "github.com")
        return "/".join([host, *PurePosixPath(address.path).parts[1:3]])
    if source.hub:
        return f"huggingface.co/datasets/{source.hub}"
    return "generated" if source.generator else "bundled"
