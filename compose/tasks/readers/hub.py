"""A data set from the hub, or its local copy under COMPOSE_DATA. Both go through `datasets.load_dataset`."""

import os
import re
import tempfile
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import datasets
import pandas as pd
from datasets.data_files import SPLIT_KEYWORDS

from compose import trace
from compose.errors import ComposeError, Note, first_line
from compose.tasks.entries import Source
from compose.tasks.readers.table import Layout, Origin, Table, check_row
from compose.tasks.spelling import column_key

# Left to itself, the reader turns `null`, `NA` and `007` into other values, and shifts the columns
# of a row with one cell too many.
_AS_TEXT = {"converters": dict.fromkeys(range(4096), str), "na_filter": False, "index_col": False}


def read_hub(source: Source, hub: str, fold: int, layout: Layout) -> dict[str, Table]:
    """Read a table for each split of the data set `hub`."""
    copies = os.environ.get("COMPOSE_DATA")
    copy = Path(copies, source.local).expanduser() if copies and source.local else None
    download = f"hf download {hub} --repo-type dataset" + (f" --revision {source.revision}" if source.revision else "")
    if copy and not copy.is_dir():
        raise ComposeError(
            f"COMPOSE_DATA is set, but {copy} does not exist. Put the data there "
            f"(`{download} --local-dir {copy}`), or unset COMPOSE_DATA."
        )
    trace.reads(copy or Path(hub))
    if not (copy or Path(hub).exists()):
        trace.consults("data set", hub, source.revision)
    fields = {split: field.replace("{fold}", str(fold)) for split, field in (source.fields or {}).items()}
    try:
        if not copy:
            return _load_splits(hub, source, fields, layout, _pinned(source.revision))
        with local_reading() as local:
            return _load_splits(str(copy), source, fields, layout, local)
    except ComposeError:
        raise
    except Exception as error:  # the network, the hub and the readers share no base class
        cause = first_line(error.__cause__ or error)
        if copy:
            what = f"fold {fold} of {copy}" if source.folds > 1 else copy
            raise ComposeError(f"{what} cannot be read ({cause}). Replace it with a whole copy of {hub}.") from error
        fix = "Check its name, any `revision`, and your network."
        if source.local:
            fix = (
                f"Where the hub can be reached, run `{download} --local-dir DIR/{source.local}`; "
                "then copy DIR here and set COMPOSE_DATA=DIR."
            )
        raise ComposeError(f"the data set {hub} could not be loaded from the hub ({cause}). {fix}") from error


def _pinned(revision: str | None) -> dict[str, Any]:
    """Offline, `datasets` serves the last revision in its cache, whichever is asked for. So each has its own cache."""
    cache = Path(datasets.config.HF_DATASETS_CACHE, "revisions", quote(revision or "", safe=""))
    return {"revision": revision, "cache_dir": str(cache)} if revision else {}


def _load_splits(
    path: str, source: Source, fields: dict[Any, str], layout: Layout, options: dict[str, Any]
) -> dict[str, Table]:
    options = {name: value for name, value in (options | {"name": source.config}).items() if value}
    if fields:
        found = {split: datasets.load_dataset(path, field=f, **options)["train"] for split, f in fields.items()}
    else:
        found = _loaded(path, options)
    names = source.splits or _usual_splits(found)
    if not (source.splits or {"train", "test"} & set(names)) or set(names.values()) - set(found):
        raise ComposeError(
            f"{path} has the splits {', '.join(found)}. Say which is which under `source`, "
            f"as in `splits: {{test: {next(iter(found))}}}`."
        )
    unused = [name for name in found if name not in names.values() and not source.splits]
    text = f"{path} also has the splits {', '.join(unused)}, which are not used. `splits` under `source` chooses."
    notes = (Note("unused_splits", text),) if unused else ()
    revision = _revision(path, next(iter(found.values())), source.revision)
    tables = {split: _table(Origin(f"{path} ({name})"), found[name], layout) for split, name in names.items()}
    return {split: replace(table, notes=notes, revision=revision) for split, table in tables.items()}


def _loaded(path: str, options: dict[str, Any]) -> Any:
    """Load every split. Only `datasets` can tell that they are CSV, which is then read again as text."""
    failure = None
    try:
        found = datasets.load_dataset(path, **options)
        if all(split.info.builder_name != "csv" for split in found.values()):
            return found
    except (datasets.exceptions.DatasetGenerationError, ValueError) as error:  # as when numbers turn to text
        failure = error
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Length of header", pd.errors.ParserWarning)  # it would drop cells
            return datasets.load_dataset(path, **options, **_AS_TEXT)
    except Exception as error:
        raise failure or error from (failure or error).__cause__


def _revision(path: str, dataset: Any, pinned: str | None) -> str | None:
    """Find the commit that was read: it names the cache's folder, and `hf download` records it in a local copy."""
    found = [Path(file["filename"]).parent.name for file in dataset.cache_files]
    for record in Path(path, ".cache", "huggingface", "download").rglob("*.metadata"):
        found += record.read_text(encoding="utf-8").split()[:1]
    commits = {commit for commit in found if re.fullmatch("[0-9a-f]{40}", commit)}
    if re.fullmatch("[0-9a-f]{40}", pinned or "") and (other := commits - {pinned}):
        raise ComposeError(f"{path} is a copy of commit {min(other)}. Download it with --revision {pinned}.")
    return commits.pop() if len(commits) == 1 else None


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


def _table(origin: Origin, dataset: Any, layout: Layout) -> Table:
    """Make the table of one split. A `ClassLabel` column `x` holds numbers, as does `x_number`, and `x_name` names."""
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
            record.setdefault(f"{column}_number", value)
    table = Table.of(origin, records, layout)
    return replace(table, class_names=class_names, has_lists=dataset.info.builder_name != "csv")


@contextmanager
def local_reading() -> Iterator[dict[str, Any]]:
    """Give the options under which `datasets` reads local files afresh, quietly, and without calling home."""
    counting, silent = datasets.config.HF_UPDATE_DOWNLOAD_COUNTS, datasets.are_progress_bars_disabled()
    verbosity = datasets.logging.get_verbosity()
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    datasets.disable_progress_bars()
    datasets.logging.set_verbosity(datasets.logging.CRITICAL)
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
            yield {"cache_dir": cache, "keep_in_memory": True}
    finally:
        datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = counting
        datasets.logging.set_verbosity(verbosity)
        if not silent:
            datasets.enable_progress_bars()
