"""`python -m compose new` and `show`. What is slow to import waits until a command needs it."""

import os
import shlex
from pathlib import Path
from typing import Any

from compose.conditions import Pooling
from compose.errors import ComposeError
from compose.models.spec import ModelSpec


def new(
    file: Path, out: Path | None = None, label: str | None = None, group: str | None = None, sheet: str | None = None
) -> None:
    """Look at a table's columns and write a commented task file to edit.

    Args:
        file: The rows, as CSV, TSV, JSON Lines, Parquet or xlsx.
        out: The task file to write. By default the table's name with .yaml, beside it. Never overwritten.
        label: The column with the right answer. By default it is guessed.
        group: The column whose rows stay on one side of every split.
        sheet: The sheet to read, if a workbook has several.
    """
    from compose.tasks import load_task, starter
    from compose.tasks.readers.files import read_file

    file, out = Path(file), Path(out or Path(file).with_suffix(".yaml"))
    if not file.is_file():
        raise ComposeError(f"{file} is not a file. Give the path of a table.")
    if out.suffix not in (".yaml", ".yml"):
        raise ComposeError(f"{out} is no name for a task file. Give --out a name that ends in .yaml.")
    table = read_file(file, [name for name in (label, group) if name], sheet)
    source = {"files": Path(os.path.relpath(file.parent.resolve() / file.name, out.parent.resolve())).as_posix()}
    text = starter.task_file(table, source | ({"sheet": sheet} if sheet else {}), label, group)
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        with out.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        raise ComposeError(f"{out} exists, and is left as it is. Edit it, or choose another --out.") from None
    try:
        load_task(str(out))
    except ComposeError as error:
        raise ComposeError(f"{out} is written, but does not run yet: {error}") from None
    print(f"Wrote {out}. Edit its guesses, then check it with: python -m compose show {shlex.quote(str(out))}")


def show(
    task: str,
    model: str | None = None,
    chat: bool = False,
    pooling: str = str(Pooling()),
    fold: int = 1,
    seed: int = 0,
    items: int = 1,
    **options: Any,
) -> None:
    """Print a task's splits, its class balance and its prompts, and warn of what would make scores mislead.

    Args:
        task: A built-in task's name, or the path of a task file.
        model: A hub name or a folder, to see the prompts and the probed token as its tokenizer makes them.
            No weights are loaded.
        chat: Put the prompts in the model's chat template.
        pooling: What is probed: last, mean or word:COLUMN.
        fold: The fold of a data set that is published in several.
        seed: Decides the splits and samples, as in a run.
        items: How many test items to print.
    """
    from compose.tasks import load_task, preview
    from compose.tasks.checks import cautions

    if items < 1:
        raise ComposeError(f"--items is {items}. Give at least 1.")
    if model is None and (chat or options.get("revision")):
        raise ComposeError("--chat and --revision are about a model. Add --model.")
    loaded = load_task(task, fold=fold, seed=seed)
    encoder = None
    if model is not None:
        from compose.engine.lazy import LazyModel

        # The fields of ModelSpec become flags of this command, except those about weights, which are fixed here.
        spec = ModelSpec(
            model,
            dtype="float32",
            device="cpu",
            device_map=None,
            pack_size=None,
            random_weights=None,
            masking="within_word",
            stack="encoder",
            **options,
        )
        encoder = LazyModel(spec).encoder(chat).for_cells(loaded.literal_cells, loaded.spec.templates)
    lines = [*preview.overview(loaded), *preview.prompts(loaded, items, Pooling.of(pooling), encoder)]
    print("\n".join([*lines, *(f"\nwarning: {caution}" for caution in cautions(loaded))]))
