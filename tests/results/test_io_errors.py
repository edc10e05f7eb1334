"""A failure of the system is no damage: nothing is left out or redone for it, and nobody is told to delete a file."""

import errno
import os
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import SafetensorError

from compose import Run
from compose.activations import Manifest
from compose.activations.choice_scores import Query, ScoreStore
from compose.activations.saved_probes import FoldProbes, SavedProbes, has_damaged_weights
from compose.activations.shards import read_arrays, write_arrays
from compose.errors import DamagedError, UnreadableError
from compose.job.parts import read_part
from compose.results import Score, StageResult, Subject
from compose.storage import reading
from functional.interventions.directions import load_tensors

SUBJECT = Subject("tiny", "", "", "task", "default", "accuracy", ("no", "yes"), "", "weights", "items")
QUERY = Query("A cat", (" purrs",), (1,), "test/1")
STAGE = "tiny/task/default/own"
STALE = os.strerror(errno.ESTALE)
READERS = [
    (f"{STAGE}/result.json", lambda run: StageResult.read(run / STAGE)),
    (f"{STAGE}/predictions.parquet", lambda run: StageResult.read(run / STAGE)),
    (f"{STAGE}/predictions.parquet", Run.open),
    (f"{STAGE}/predictions.parquet", lambda run: read_part(run / STAGE / "predictions.parquet", Mock())),
    ("manifest.json", Manifest.read),
    ("shard.h5", lambda run: read_arrays(run / "shard.h5", "cache", ["index"])),
    ("choice-scores/part-00000.parquet", lambda run: ScoreStore(run, {}).find([QUERY])),
    ("weights.safetensors", SavedProbes.read),
    ("weights.safetensors", has_damaged_weights),
    ("weights.safetensors", lambda run: load_tensors(run / "weights.safetensors")),
]


@pytest.fixture
def run(tmp_path):
    result = StageResult(tmp_path / STAGE, SUBJECT, {}, [Score("behaviour", "own", "accuracy", 0.25, 4)])
    result.write(pd.DataFrame({"item": ["test/1"]}), {})
    Manifest(SUBJECT, "first", {}, 1, 1).write(tmp_path)
    write_arrays(tmp_path / "shard.h5", {"index": np.arange(1)}, fingerprint="cache")
    ScoreStore(tmp_path, {}).write(0, {QUERY: np.zeros((1, 1), np.float32)})
    probe = {"validation_score": torch.tensor(1.0), "validation_loss": torch.tensor(0.0)}
    SavedProbes([FoldProbes({1: probe})], {}).write(tmp_path)
    return tmp_path


@pytest.mark.parametrize(("name", "read"), READERS)
def test_a_stale_handle_stops_every_reader(run, name, read, monkeypatch):
    def open_unless_stale(path, *args, real=Path.open, **options):
        if path == run / name:
            raise OSError(errno.ESTALE, STALE, str(path))
        return real(path, *args, **options)

    monkeypatch.setattr(Path, "open", open_unless_stale)
    with pytest.raises(UnreadableError, match=f"{name} .{STALE}.. Keep the file") as caught:
        read(run)
    assert "damaged" not in str(caught.value) and "Delete" not in str(caught.value)


@pytest.mark.parametrize(
    "error",
    [
        OSError(f"Error reading bytes from file. Detail: [errno {errno.ESTALE}] {STALE}"),
        KeyError(f"Unable to synchronously open object (file read failed: errno = 116, error message = '{STALE}')"),
        SafetensorError(f"I/O error: {os.strerror(errno.EIO)} (os error {errno.EIO})"),
    ],
    ids=["Arrow", "HDF5", "safetensors"],
)
def test_a_failure_halfway_through_is_recognised_in_each_librarys_words(run, error):
    with pytest.raises(UnreadableError), reading(run / "shard.h5"):
        raise error


def test_a_file_that_is_cut_short_is_still_damaged(run):
    for name in ("shard.h5", "weights.safetensors", "manifest.json", "choice-scores/part-00000.parquet"):
        (run / name).write_bytes((run / name).read_bytes()[:40])
        with pytest.raises(DamagedError, match=f"{name} is damaged"):
            dict(READERS)[name](run)
