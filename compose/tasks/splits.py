"""The splits, folds and samples that a task's source does not bring."""

from typing import Literal

import numpy as np
import pandas as pd

from compose.errors import ComposeError
from compose.tasks import sampling
from compose.tasks.sources import WHOLE
from compose.tasks.spec import TaskSpec

Split = Literal["train", "validation", "test"]

SMALL = 1000
"""A single table with fewer rows is cross-validated, as a fifth of it would be too few to test on."""


def is_cross_validated(spec: TaskSpec, items: pd.DataFrame) -> bool:
    """Decide whether every item is tested, by cross-validation, instead of a held-out split."""
    if spec.cross_validate is None:
        return spec.trains_probe and spec.test_size is None and is_one_table(items) and len(items) < SMALL
    if spec.cross_validate and items["split"].nunique() > 1:
        raise ComposeError(f"{spec.name} brings its own splits. Remove `cross_validate`, or give it a single file.")
    return spec.cross_validate


def all_tested(spec: TaskSpec, items: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Make every row a test item, except the groups that give the worked examples."""
    if not spec.shots:
        return items.assign(split="test")
    examples = sampling.first_groups(items["label"].to_numpy(), _groups(items), spec.shots, seed)
    if examples.all():
        raise ComposeError(f"{spec.name} has no rows left after {spec.shots} examples. Add rows, or lower `shots`.")
    return items.assign(split=np.where(examples, "train", "test"))


def cv_folds(spec: TaskSpec, items: pd.DataFrame, seed: int) -> np.ndarray:
    """Assign each item of a cross-validated task to a fold."""
    folds = sampling.folds(sampling.strata(items), _groups(items), seed)
    if folds.max() < 2:
        raise _too_few(spec, "to make the three folds that train, tune and test a probe")
    return folds


def count_folds(items: pd.DataFrame) -> int:
    """Count the probes at each layer: one for each fold of a cross-validated task, and otherwise one."""
    return int(items["cv_fold"].max()) + 1 if "cv_fold" in items else 1


def rows_in(items: pd.DataFrame, split: Split, fold: int | None = None) -> np.ndarray:
    """Find the rows that serve the probe of a `fold` as this split. With no `fold`, find every test item."""
    if "cv_fold" not in items or fold is None:
        return np.flatnonzero(items["split"] == split)
    # One fold is tested, and the next one tunes the probe.
    ahead = (items["cv_fold"].to_numpy() - fold) % count_folds(items)
    return np.flatnonzero({"train": ahead > 1, "validation": ahead == 1, "test": ahead == 0}[split])


def completed(spec: TaskSpec, items: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Make the splits that the source lacks, and the test sample that the task file asks for."""
    items = items.copy()
    if is_one_table(items):
        trains = spec.trains_probe or (spec.shots > 0 and spec.test_size is None)
        items["split"] = "train" if trains else "test"
    if not (items["split"] == "test").any():
        _hold_out(spec, items, "test", seed)
    if spec.test_size is not None:
        test = items[items["split"] == "test"]
        unused = test.index[~_test_sample(spec, test, spec.test_size, seed)]
        if (items["split"] == "train").any() or spec.trains_probe:
            items = items.drop(unused)
        else:  # they are the only source of worked examples
            items.loc[unused, "split"] = "train"
    if spec.trains_probe and not (items["split"] == "train").any():
        raise _no_training_rows(spec)
    if spec.trains_probe and not (items["split"] == "validation").any():
        _hold_out(spec, items, "validation", seed)
    return items


def sample(
    spec: TaskSpec, items: pd.DataFrame, cells: pd.DataFrame, split: str, limit: int | None, seed: int
) -> pd.DataFrame:
    """Sample the items of one split within the limit, and give them their final labels."""
    items = items[items["split"] == split]
    if limit is not None:
        chosen = sampling.sample_units(pd.factorize(items["unit"])[0], limit, seed)
        if not chosen.any():
            together = items["unit"].value_counts().max()
            raise ComposeError(
                f"a limit of {limit} leaves no {split} items, as {together} rows belong together. Raise it."
            )
        items = items[chosen]
    return spec.task_kind.labelled(items, cells, len(spec.task_kind.classes(spec)), seed)


def is_one_table(items: pd.DataFrame) -> bool:
    """Say whether every split is still to be made."""
    return items["split"].nunique() == 1 and items["split"].iloc[0] in (WHOLE, "train")


def _groups(items: pd.DataFrame) -> np.ndarray:
    return pd.factorize(items["group"])[0]


def _hold_out(spec: TaskSpec, items: pd.DataFrame, split: str, seed: int) -> None:
    """Move about a fifth of the training rows to `split`."""
    train = items[items["split"] == "train"]
    if train.empty:
        raise _no_training_rows(spec)
    held = sampling.folds(sampling.strata(train), _groups(train), seed) == 0
    if held.all():
        raise _too_few(spec, f"to split off {split} items")
    items.loc[train.index[held], "split"] = split


def _test_sample(spec: TaskSpec, test: pd.DataFrame, size: int, seed: int) -> sampling.Mask:
    if spec.balanced:
        labels, classes = test["label"].to_numpy(), len(spec.task_kind.classes(spec))
        chosen = np.isin(np.arange(len(test)), sampling.mixed_order(labels, seed)[:size])
        if (np.bincount(labels[chosen], minlength=classes) * classes != size).any():
            raise ComposeError(
                f"{spec.name} cannot give {size} test items with as many of each class. Change `test_size`."
            )
        return chosen
    chosen = sampling.sample_units(pd.factorize(test["unit"])[0], size, seed)
    if not chosen.any():
        raise ComposeError(f"a `test_size` of {size} holds no whole set of {spec.name}. Raise it.")
    return chosen


def _no_training_rows(spec: TaskSpec) -> ComposeError:
    return ComposeError(
        f"{spec.name} has no training rows. Add `train` to its source, or set `cross_validate: true` or `probe: false`."
    )


def _too_few(spec: TaskSpec, purpose: str) -> ComposeError:
    what = f'values of "{" and ".join(spec.group_columns)}"' if spec.group else "different rows"
    fix = "Add some, choose another `group`" if spec.group else "Add some"
    return ComposeError(f"{spec.name} has too few {what} {purpose}. {fix}, raise any limit, or set `probe: false`.")
