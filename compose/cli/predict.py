"""`python -m compose predict`. What is slow to import waits until the command runs."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import TextIO

from compose.errors import ComposeError
from compose.models.spec import ModelSpec
from compose.storage import atomic_write

_OTHER_FORMATS = (".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".gz")


def predict(
    folder: Path,
    file: Path,
    out: Path | None = None,
    model: str | None = None,
    tokenizer: str | None = None,
    cv_fold: int | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    columns: list[str] | None = None,
    device: str = ModelSpec.device,
    device_map: str | None = ModelSpec.device_map,
    pack_size: int | None = ModelSpec.pack_size,
    trust_remote_code: bool = ModelSpec.trust_remote_code,
    per_token: bool = False,
) -> None:
    """Apply a saved probe to the rows of a file, and write them with their predictions as CSV.

    Args:
        folder: RUN/MODEL/TASK/CONDITION, or the folder of one probe in it, such as `errors`.
        file: The rows, in any of a task's formats. They need no labels.
        out: The CSV file to write. By default standard output.
        model: Where the probe's model is now, if it has moved. Other weights are refused.
        tokenizer: Where the run's --tokenizer is now, if it has moved.
        cv_fold: Use only this fold's probe of a cross-validated task, counted from 0.
        sheet: The sheet to read, if a workbook has several.
        encoding: The file's encoding, such as cp1252, if it is not UTF-8 or UTF-16.
        columns: Names for the columns of a file with no header, in order.
        device: A torch device, or `auto` for CUDA where there is one.
        device_map: Spread a model that is too large for one device: `auto`, `balanced` or `sequential`.
        pack_size: Tokens in one forward pass. Lower it if the device runs out of memory.
        trust_remote_code: Run the Python code that comes with the model. Read it first.
        per_token: Score each token instead. An `out` that ends in .html gets a page of shaded text.
    """
    from compose.tasks.readers.files import RowFile

    names = [name.strip() for given in columns or [] for name in given.split(",")]
    rows, stdout = RowFile(file, sheet, encoding), sys.stdout
    if out is not None:
        _check_out(out, rows.path, per_token)
    options = {"device": device, "device_map": device_map, "pack_size": pack_size, "tokenizer": tokenizer}
    options = {name: value for name, value in options.items() if value is not None}
    with redirect_stdout(sys.stderr):  # a model's or a network's own code may print
        from compose.cli.predicted import Predicted
        from compose.study.prediction.loading import load_probe

        probe = load_probe(folder, model, cv_fold=cv_fold, trust_remote_code=trust_remote_code, **options)
        found = Predicted(probe, rows, names)
        pieces = found.page() if out and _is_page(out) else found.tokens() if per_token else found.rows()
        if out is None:
            _print(pieces, stdout)
        else:
            with atomic_write(out.resolve()) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
                stream.writelines(pieces)


def _is_page(out: Path) -> bool:
    return out.suffix.lower() in (".html", ".htm")


def _check_out(out: Path, file: Path, per_token: bool) -> None:
    if _is_page(out) and not per_token:
        raise ComposeError("a page shows each token's score. Add --per_token, or give --out a name that ends in .csv.")
    if out.suffix.lower() in _OTHER_FORMATS or (out.exists() and not out.is_file()):
        raise ComposeError(
            f"the predictions are CSV, which {out} cannot take. Give --out a file name that ends in .csv."
        )
    if out.exists() and out.samefile(file):
        raise ComposeError(f"{out} is the file of rows itself. Choose another --out.")


def _print(pieces: Iterator[str], stdout: TextIO) -> None:
    if isinstance(stdout, io.TextIOWrapper):
        stdout.reconfigure(encoding="utf-8", newline="")
    try:
        for piece in pieces:
            print(piece, end="", file=stdout, flush=True)
    except BrokenPipeError:  # the reader has seen enough, as `head` does. Python would flush once more at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), stdout.fileno())
