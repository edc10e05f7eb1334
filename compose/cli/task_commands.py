"""`python -m compose new`, `tasks` and `show`. What is slow to import waits until a command needs it."""

import os
import shlex
from pathlib import Path
from typing import Any

from compose.errors import ComposeError
from compose.models.spec import ModelSpec


def new(
    file: Path,
    out: Path | None = None,
    label: str | None = None,
    group: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    columns: list[str] | None = None,
) -> None:
    """Look at a table's columns and write a commented task file to edit, or say what cannot be decided.

    Args:
        file: The rows, as CSV, TSV, JSON, JSON Lines, Parquet or xlsx. Text may be gzipped.
        out: The task file to write. By default the table's name with .yaml, beside it. Never overwritten.
        label: The column with the right answer. By default it is guessed.
        group: The column whose rows stay on one side of every split.
        sheet: The sheet to read, if a workbook has several.
        encoding: The file's encoding, such as cp1252, if it is not UTF-8 or UTF-16.
        columns: Names for the columns of a file with no header, in order, as in --columns label sentence.
    """
    from compose.tasks import load_task, preview, starter
    from compose.tasks.checks import check_classes, notes_on
    from compose.tasks.readers.files import RowFile
    from compose.tasks.readers.table import Layout
    from compose.tasks.spec import UNDECIDED

    rows = RowFile(file := Path(file), sheet, encoding)
    out = Path(out or rows.unzipped.with_suffix(".yaml"))
    if out.suffix not in (".yaml", ".yml"):
        raise ComposeError(f"{out} is no name for a task file. Give --out a name that ends in .yaml.")
    names = [name.strip() for given in columns or [] for name in given.split(",")]
    wanted = [*filter(None, (label, group)), *(() if rows.is_grid else starter.NESTED)]
    found = starter.Columns(rows.whole(Layout(wanted, names, finds_chats=True)), label, group)
    path = Path(os.path.relpath(file.parent.resolve() / file.name, out.parent.resolve())).as_posix()
    given = {"files": path, "sheet": sheet, "encoding": encoding, "columns": names}
    draft = starter.recognise(found, {key: value for key, value in given.items() if value}, rows.is_grid and not names)
    _write_once(out, draft.task_file())
    if draft.doubts:
        raise ComposeError(
            f"{out} is written, but will not run until each {UNDECIDED} in it is replaced. "
            f"{' '.join(draft.doubts.values())} To run `new` again, first delete that file."
        )
    try:
        task = load_task(str(out))
        check_classes(task)
        item = "\n".join(preview.first_item(task))
    except ComposeError as error:
        raise ComposeError(f"{out} is written, but does not run yet: {error}") from None
    print(
        f"{file.name} is read as {draft.shape}.\n{item}\n",
        *draft.advice,
        *(note.text for note in notes_on(task)),
        sep="\n",
    )
    print(f"Wrote {out}. Edit its guesses, then check it with: python -m compose show {shlex.quote(str(out))}")


def _write_once(out: Path, text: str) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        with out.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        raise ComposeError(f"{out} exists, and is left as it is. Edit it, or choose another --out.") from None


def tasks() -> None:
    """Print each built-in task with its kind, its size, its cost in tokens and its source. Nothing is downloaded."""
    from compose.tasks.catalogue import listing

    print(listing())


def show(
    task: str,
    model: str | None = None,
    chat: bool = False,
    pooling: str | None = None,
    fold: int = 1,
    seed: int = 0,
    items: int = 1,
    **options: Any,
) -> None:
    """Print a task's splits, its class balance and its prompts, and warn of what would make scores mislead.

    Args:
        task: A built-in task's name, the path of a task file, or lm_eval:NAME.
        model: Show the prompts and the probed token under this model's tokenizer.
        chat: Put the prompts in the model's chat template.
        pooling: What is probed: last, mean, word:COLUMN, or an encoder's first. By default as in a run.
        fold: The fold of a data set that is published in several.
        seed: Decides the splits and samples, as in a run.
        items: How many test items to print.
    """
    from compose.tasks import load_task, preview, probe_texts
    from compose.tasks.checks import notes_on
    from compose.tasks.probed import task_pooling

    if items < 1:
        raise ComposeError(f"--items is {items}. Give at least 1.")
    if model is None and (chat or options.get("revision") or options.get("stack") == "decoder"):
        raise ComposeError("--chat, --revision and --stack are about a model. Add --model.")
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
            **options,
        )
        encoder = LazyModel(spec).encoder(chat or bool(loaded.spec.messages))
        encoder = encoder.for_cells(loaded.literal_cells, loaded.spec.templates)
    if (pooled := task_pooling(loaded, pooling)).column:
        probe_texts(loaded, pooled)  # refuses any row whose word a run could not find, and not only those shown
    lines = [*preview.overview(loaded), *preview.prompts(loaded, items, pooled, encoder)]
    print("\n".join([*lines, *(f"\nwarning: {note.text}" for note in notes_on(loaded, pooled))]))
