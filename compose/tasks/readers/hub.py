"""A data set from the hub, or its local copy under COMPOSE_DATA. Both go through `datasets.load_dataset`."""

import os
import tempfile
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import datasets
import pandas as pd
from datasets.data_files import SPLIT_KEYWORDS

from compose.errors import ComposeError, first_line, notice
from compose.tasks.entries import Source
from compose.tasks.readers.table import Origin, Table, check_row, column_key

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
    names = source.splits or _usual_splits(found)
    if not (source.splits or {"train", "test"} & set(names)) or set(names.values()) - set(found):
        raise ComposeError(
            f"{path} has the splits {', '.join(found)}. Say which is which under `source`, "
            f"as in `splits: {{test: {next(iter(found))}}}`."
        )
    if not source.splits and (unused := [name for name in found if name not in names.values()]):
        notice(f"{path} also has the splits {', '.join(unused)}, which are not used. `splits` under `source` chooses.")
    return {split: _table(Origin(f"{path} ({name})"), found[name]) for split, name in names.items()}


def _usual_splits(found: Collection[str]) -> dict[Any, str]:
    """Recognise splits by the words that `datasets` knows in file names, so the hub and a local copy agree."""
    names = {}
    for split, words in SPLIT_KEYWORDS.items():
        fitting = [str(split)] if str(split) in found else [name for name in found if name.lower() in words]
        if len(fitting) > 1:
            return {}
        if fitting:
            names[str(split)] = fitting[0]
    return names


def _table(origin: Origin, dataset: Any) -> Table:
    """Make the table of one split. A `ClassLabel` column `x` keeps its numbers, and `x_name` holds their names."""
    check_row(origin, len(dataset) - 1)
    records, class_names = dataset.to_list(), {}
    for column, feature in dataset.features.items():
        label = getattr(feature, "feature", feature)  # of a list, its entries' feature
        if not isinstance(label, datasets.ClassLabel):
            continue
        names = class_names[column_key(column)] = {str(number): name for number, name in enumerate(label.names)}
        for record in records:
            value = record[column]
            named = [names.get(str(entry)) for entry in value] if isinstance(value, list) else names.get(str(value))
            record.setdefault(f"{column}_name", named)
    return replace(Table.of(origin, records), class_names=class_names)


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
