from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from compose.results import StageResult, Subject, schema

ROOT = Path(__file__).parents[2]
SUBJECT = Subject("tiny", "", "", "task", "default", "accuracy", ("no", "yes"), "", "weights", "items")
ROWS = pd.DataFrame({"item": ["test/1", "test/2"], "label": [0, 1], "prediction": [1, 1], "logits": list(np.eye(2))})


def test_every_released_table_fits_and_every_column_is_used_and_documented():
    tables = {path: pd.read_parquet(path) for path in ROOT.glob("tests/format-*/run/*/*/*/*/*.parquet")}
    for path, table in tables.items():
        schema.check(table, str(path))
    assert set(schema.COLUMNS) <= {column for table in tables.values() for column in table}
    assert [column for column in schema.COLUMNS if f"`{column}`" not in (ROOT / "docs/reference.md").read_text()] == []


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"prediction": [1.0, 1.0]}, "`prediction` of the table `baselines` is floating, not integer"),
        ({"label": [0.5, 1.5]}, "`prediction` .* is integer, not floating"),
        ({"prediction_calibrated": [1, None]}, "`prediction_calibrated` .* has missing values"),
        ({"label": ["no", "yes"]}, "`label` .* is string"),
        ({"chosen": [0, 1]}, "`chosen` .* is integer, not boolean"),
        ({"logits": [0.2, 0.8]}, "`logits` .* is floating"),
    ],
)
def test_a_table_that_would_be_misread_is_refused_and_the_stored_result_stays(tmp_path, change, said):
    result = StageResult(SUBJECT.folder(tmp_path) / "probes", SUBJECT, {}, [])
    result.write(ROWS.assign(a_users_column=[None, "any"]), {})
    with pytest.raises(ValueError, match=said):
        result.write(ROWS, {}, baselines=ROWS.assign(**change))
    assert StageResult.read(result.folder).predictions()["a_users_column"].iloc[1] == "any"
