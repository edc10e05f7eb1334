"""Checks on the run folders that releases wrote, which are kept in `format-1` and `format-2`."""

import re

import pandas as pd
import pyarrow.parquet as pq
import yaml
from safetensors.torch import load_file

KEYS = ["model", "family", "variant", "task", "condition", "view", "method", "prompt", "layer", "slice", "metric"]
_MODEL_OUTPUTS = ("**/shard-*.h5", "**/parts/*")


def scored_rows(folder, name="predictions"):
    return pd.read_parquet(folder / f"{name}.parquet").query("split == 'test'")


def check_files(run):
    """Every per-item table, file of weights and config of an opened run can be read."""
    tables = [(result, path) for result in run.results for path in result.folder.glob("*.parquet")]
    assert all(len(result.predictions(path.stem)) == pq.read_metadata(path).num_rows for result, path in tables)
    assert all(load_file(path) for path in run.folder.rglob("*.safetensors"))
    assert all(yaml.safe_load(path.read_text()) for path in run.folder.rglob("config.yaml"))


def with_absolute_paths(*folders):
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    assert len(files) > 100
    return [file for file in files if re.search(rb"(?<![\w/.:-])/[a-z]{3,}/\w{2}", file.read_bytes())]


def check_scores(released, folder, rows, columns=("value", "n"), tolerance=1e-5):
    """The results.csv in `folder` has the columns of that in `released`, and its `rows` with their values."""
    old, new = (pd.read_csv(place / "results.csv", dtype=dict.fromkeys(KEYS, str)) for place in (released, folder))
    assert set(old) <= set(new)
    old, new = old.query(rows).set_index(KEYS), new.set_index(KEYS)
    assert len(old) > 20
    both = old.reset_index().merge(new.reset_index(), on=KEYS, how="left", validate="one_to_one").set_index(KEYS)
    for column in columns:
        was, now = both[f"{column}_x"], both[f"{column}_y"]
        changed = both[~((was - now).abs().le(tolerance) | (was.isna() & now.isna()))]
        assert changed.empty, changed[[was.name, now.name]].to_string()


def model_outputs(run, *more):
    """Every shard, chunk of answers and file that matches `more`, with what would show that it was written again."""
    files = (file for pattern in (*_MODEL_OUTPUTS, *more) for file in run.glob(pattern))
    return {file: (file.stat().st_ino, file.stat().st_mtime_ns, file.read_bytes()) for file in files}
