"""The columns of the per-item tables of probes, baselines and answers. A name has one type in all of them.

- `item`, `split`, `group`, `cv_fold`, `slice:COLUMN`: which item. `test/12` is the twelfth data row of the source's
  test split, and `rows/12` that of a single table.
- `label`, `prediction`: a number, or an index into `subject.classes` of `result.json`. -1 is an unreadable answer.
- `n_options`, `right_text`: for options from the row. `logits` and `scores` are minus infinity beyond them.
- `method`, `layer`, `chosen`: what predicted, and whether validation chose that layer.
- `prompt`, `order`, `text`, `candidates`: what was asked. Order 1 is reversed.
- `log_odds`: of class 1, where AUROC is the headline. That class is the positive one.
- `tie`, `output`, `right`: whether a draw decided, what the model wrote, and its mark.

Some tables have further columns:
- mcq: `prediction_contains`, `position` (0 is A) and `follows_position`.
- answers: `question`, `tokens`, `log_probabilities`, `cut_off`, the measures of confidence, and `accepted` and the
  marks, or for choices `probability`. The first template has every split, in the caches' row order.
- errors: `position`. There `label` is 1 where the answer was right. In the control task it is the random label.
- cosine: `anchor`, `near`, `far`, `cos_near`, `cos_far` and `correct` (0.5 for a baseline's tie), also `_centred`.
- comparison: each label's `entropy`, `baselines_right`, and the bits `beyond_baselines` and `beyond_outputs`, also
  `_half`, where the imitation had half the items.
- components: a sampled state's `x` and `y`, and their `share` of the variance. A right candidate's `label` is 1.
- code: `items`, `bits` and `uniform_bits` for each block.
- transfer: `seen`. Its table `unseen` has the rows behind the `unseen_` metrics, which `standardised` may rank.
- interventions: `strength`, `control` (0 for the edit itself), `donor`, `margin` and `rival`; and in `readings`,
  `read_layer` and `logit`. A judged option is the item `test/12/3`, where 3 is its place from 0.
"""

from collections.abc import Iterable

import pandas as pd
from pandas.api.types import infer_dtype

# The types are named as pandas' `infer_dtype` names them.
_TEXT, _INTEGER, _FLAG, _LIST = {"string"}, {"integer"}, {"boolean"}, {"mixed"}
_TARGET = {"integer", "floating"}
"""A class is an integer, and a number is a float."""

COLUMNS = {
    # Which item a row is about.
    "item": _TEXT,
    "split": _TEXT,
    "group": _TEXT | _INTEGER,
    "cv_fold": _INTEGER,
    "label": _TARGET,
    "n_options": _INTEGER,
    "right_text": _TEXT,
    # What predicted it.
    "method": _TEXT,
    "layer": _INTEGER,
    "chosen": _FLAG,
    "prompt": _TEXT,
    "order": _INTEGER,
    "text": _TEXT,
    "candidates": _LIST,
    # What was predicted.
    "prediction": _TARGET,
    "logits": _LIST,
    "scores": _LIST,
    "tie": _FLAG,
    "output": _TEXT,
    "right": _FLAG,
}
"""A stage writes those that apply, and may add others. `prediction_calibrated` is a `prediction`, and so on."""

_WITH_VARIANTS = ("prediction", "scores", "tie")
_NEVER_MISSING = ("item", "label", "prediction")
_OF_VALIDATION = ["item", "group", "label", "cv_fold", "method", "prediction", "logits"]


def check(table: pd.DataFrame, name: str) -> None:
    """Refuse a table that would be misread, such as one whose classes became floats, which are scored as numbers."""
    for column in table.columns if len(table) else []:
        stem = column.partition("_")[0]
        known = stem if stem in _WITH_VARIANTS else column
        if known not in COLUMNS:
            continue
        if known in _NEVER_MISSING and table[column].isna().any():
            raise ValueError(f"the column `{column}` of the table `{name}` has missing values")
        allowed = {infer_dtype(table["label"])} if known == "prediction" and "label" in table else COLUMNS[known]
        if (found := infer_dtype(table[column])) not in allowed:
            raise ValueError(f"the column `{column}` of the table `{name}` is {found}, not {min(allowed)}")


def validation_table(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Join several methods' predictions of the validation items. Without cross-validation, `cv_fold` is -1."""
    return pd.concat((rows if "cv_fold" in rows else rows.assign(cv_fold=-1))[_OF_VALIDATION] for rows in parts)
