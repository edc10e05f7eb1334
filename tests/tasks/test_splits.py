"""Splits, folds and samples."""

import numpy as np
import pytest

from compose.errors import ComposeError
from compose.tasks import questions, sampling
from compose.tasks.splits import SMALL


def test_one_large_table_is_split_by_group_and_stratified(load, rows):
    task = load(rows(SMALL), group="word")
    items = task.items
    assert "cv_fold" not in items and task.calibrates
    assert sorted(task.cells["text"]) == sorted(row["text"] for row in rows(SMALL))
    assert items.groupby("group")["split"].nunique().max() == 1
    shares = items["split"].value_counts(normalize=True)[["train", "validation", "test"]]
    assert shares.tolist() == pytest.approx([0.64, 0.16, 0.2], abs=0.01)
    assert items.groupby("split")["label"].mean().tolist() == pytest.approx([1 / 3] * 3, abs=0.01)


def test_a_smaller_table_is_cross_validated(load, rows):
    task = load(rows(SMALL - 1), group="word")
    items = task.items
    assert items["split"].eq("test").all() and len(items) == SMALL - 1 and task.calibrates
    assert items.groupby("group")["cv_fold"].nunique().max() == 1
    assert items["cv_fold"].value_counts().sort_index().to_dict() == pytest.approx(dict.fromkeys(range(5), 200), abs=5)
    assert items.groupby("cv_fold")["label"].mean().tolist() == pytest.approx([1 / 3] * 5, abs=0.01)
    assert questions(task, task.spec.prompts[0]).items["cv_fold"].equals(items["cv_fold"])


def test_the_task_file_overrides_the_size(load, rows):
    assert "cv_fold" in load(rows(SMALL), cross_validate=True).items
    assert set(load(rows(60), cross_validate=False).items["split"]) == {"train", "validation", "test"}
    unprobed = load(rows(60), probe=False)
    assert "cv_fold" not in unprobed.items and len(unprobed.items) == 60 and not unprobed.calibrates


@pytest.mark.parametrize("cross_validate", [True, False])
def test_the_seed_decides(load, rows, cross_validate):
    first, again, other = (load(rows(80), group="word", cross_validate=cross_validate, seed=s) for s in (0, 0, 1))
    assert first.items.equals(again.items) and not first.items.equals(other.items)


def test_there_are_three_folds_at_least(load, rows):
    assert set(load(rows(12), group="word").items["cv_fold"]) == {0, 1, 2}
    with pytest.raises(ComposeError, match='too few values of "word"'):
        load(rows(8), group="word")


def test_folds_are_made_after_the_limit(load, rows):
    items = load(rows(200), group="word", limit=20).items
    assert len(items) == 20 and set(items["cv_fold"]) == set(range(5))


def test_copies_of_a_row_and_spellings_of_a_group_stay_together(load, rows):
    task = load(rows(30) * 2)
    assert task.items["cv_fold"].groupby(task.cells["text"]).nunique().max() == 1
    mixed = [row | {"word": row["word"].upper()} if i % 2 else row for i, row in enumerate(rows(40))]
    assert load(mixed, group="word").items["group"].tolist() == [row["word"] for row in rows(40)]


def test_very_many_small_groups_are_split_evenly():
    groups = np.arange(30_000) // 3
    labels = (np.random.default_rng(0).random(len(groups)) < 0.2).astype(int)
    folds = sampling.folds(labels, groups, 0)
    assert (folds.reshape(-1, 3) == folds[::3, None]).all()
    assert np.bincount(folds).tolist() == [6000] * 5
    assert [labels[folds == k].mean() for k in range(5)] == pytest.approx([0.2] * 5, abs=0.015)


def test_given_splits_are_kept_and_validation_comes_from_train(load, task_file, rows):
    task_file(rows(100)[:80], file="train.csv")
    task_file(rows(100)[80:], file="test.csv")
    source = {"files": {"train": "train.csv", "test": "test.csv"}}
    items = load(source=source, group="word").items
    assert items["item"][items["split"] == "test"].tolist() == [f"test/{i}" for i in range(1, 21)]
    assert items["item"][items["split"] == "validation"].str.startswith("train/").sum() == 16
    with pytest.raises(ComposeError, match="brings its own splits"):
        load(source=source, cross_validate=True)
    with pytest.raises(ComposeError, match="no training rows"):
        load(source={"files": {"test": "test.csv"}})


def test_worked_examples_of_a_cross_validated_task_are_not_items(load, rows):
    task = load(rows(60), group="word", shots=2)
    assert {label for _, label in task.examples[:2]} == {0, 1}
    assert not {row["word"] for row, _ in task.examples} & set(task.items["group"])
    assert len(task.items) == 56


def test_one_label_cannot_be_probed(load, rows):
    with pytest.raises(ComposeError, match='the same "label"'):
        load([row | {"label": "no"} for row in rows(20)])


@pytest.mark.parametrize("limit", [0, {"dev": 3}, {"train": -1}])
def test_a_bad_limit_is_named(load, rows, limit):
    with pytest.raises(ComposeError, match="limit is"):
        load(rows(20), limit=limit)


def test_a_subset_is_a_slice_that_leaves_rows_out(load, rows):
    task = load(rows(12), subsets={"early": {"word": ["w0", "W2"], "label": "yes"}}, probe=False)
    assert task.items["slice:early"].tolist() == ["w0 or W2, yes" if i in (0, 3, 9) else "" for i in range(12)]
    assert task.test_identity == load(rows(12), probe=False).test_identity
    with pytest.raises(ComposeError, match='no row has "w9" under "word"'):
        load(rows(12), subsets={"early": {"word": ["w0", "w9"]}})
