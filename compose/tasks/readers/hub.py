"""A data set from the hub, or its local copy under COMPOSE_DATA. Both go through `datasets.load_dataset`."""

import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import datasets
import pandas as pd

from compose.errors import ComposeError, first_line
from compose.tasks.readers.table import Origin, Table, check_row
from compose.tasks.spec import Source

# Left to itself, the reader turns `null`, `NA` and `007` into other values, and shifts the columns
# of a row with one cell too many.
_AS_TEXT = {"converters": dict.fromkeys(range(4096), str), "na_filter": False, "index_col": False}


def read_hub(source: Source, hub: str, fold: int) -> dict[str, Table]:
    """Read a table for each split of the data set `hub`."""
    copies = os.environ.get("COMPOSE_DATA")
    copy = Path(copies, source.local).expanduser() if copies and source.local else None
    if copy and not copy.is_dir():
        raise ComposeError(
            f"COMPOSE_DATA is set, but {copy} does not exist. Put the data there "
            f"(`hf download {hub} --repo-type dataset --local-dir {copy}`), or unset COMPOSE_DATA."
        )
    fields = {split: field.replace("{fold}", str(fold)) for split, field in (source.fields or {}).items()}
    try:
        if not copy:
            return _load_splits(hub, source, fields, {})
        with _local_reading() as local:
            return _load_splits(str(copy), source, fields, local | (_AS_TEXT if any(copy.glob("*.csv")) else {}))
    except ComposeError:
        raise
    except Exception as error:  # the network, the hub and the readers share no base class
        cause = first_line(error.__cause__ or error)
        if copy:
            what = f"fold {fold} of {copy}" if source.folds > 1 else copy
            raise ComposeError(f"{what} cannot be read ({cause}). Replace it with a whole copy of {hub}.") from error
        fix = "Check its name and your network."
        if source.local:
            fix = (
                f"Where the hub can be reached, run `hf download {hub} --repo-type dataset --local-dir "
                f"DIR/{source.local}`; then copy DIR here and set COMPOSE_DATA=DIR."
            )
        raise ComposeError(f"the data set {hub} could not be loaded from the hub ({cause}). {fix}") from error


def _load_splits(path: str, source: Source, fields: dict[Any, str], options: dict[str, Any]) -> dict[str, Table]:
    options = options | ({"name": source.config} if source.config else {})
    if fields:
        found = {split: datasets.load_dataset(path, field=f, **options)["train"] for split, f in fields.items()}
    else:
        found = datasets.load_dataset(path, **options)
    names = source.splits or {split: split for split in ("train", "validation", "test") if split in found}
    if not names or set(names.values()) - set(found):
        raise ComposeError(
            f"{path} has the splits {', '.join(found)}. Say which is which under `source`, "
            f"as in `splits: {{test: {next(iter(found))}}}`."
        )
    return {split: _table(Origin(f"{path} ({name})"), found[name]) for split, name in names.items()}


def _table(origin: Origin, dataset: Any) -> Table:
    check_row(origin, len(dataset) - 1)
    return Table.of(origin, dataset.to_list())


@contextmanager
def _local_reading() -> Iterator[dict[str, Any]]:
    """Give the options under which `datasets` reads local files afresh, quietly, and without calling home."""
    counting, silent = datasets.config.HF_UPDATE_DOWNLOAD_COUNTS, datasets.are_progress_bars_disabled()
    verbosity = datasets.logging.get_verbosity()
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    datasets.disable_progress_bars()
    datasets.logging.set_verbosity(datasets.logging.CRITICAL)
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache, warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)  # it warns when it drops cells
            yield {"cache_dir": cache, "keep_in_memory": True}
    finally:
        datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = counting
        datasets.logging.set_verbosity(verbosity)
        if not silent:
            datasets.enable_progress_bars()
