"""Tasks whose label is a number."""

from functools import partial

import pandas as pd
import pytest

from compose.errors import ComposeError
from tests.tasks.conftest import noted

NUMBER = {"kind": "number", "prompts": None, "probe_text": "Of {{ text }}"}


def rows_of(cells):
    return [{"text": f"text {i}", "label": cells[i % len(cells)]} for i in range(24)]


@pytest.mark.parametrize(
    ("cells", "decimal"),
    [
        (["-1", "1.5", "2e3"], None),
        (["\N{MINUS SIGN}1", "1,5", "2000,0"], None),
        (["-1", "1.5", "2,000.0"], None),
        (["-1", "1,50", "2\N{NO-BREAK SPACE}000"], None),
        (["-1.0", "1.500", "2000.0"], None),
        (["-1", "1.500", "2,000"], "."),
        (["-1", "1,500", "2.000"], ","),
    ],
)
def test_numbers_are_read_as_people_write_them(load, cells, decimal):
    assert load(rows_of(cells), decimal=decimal, **NUMBER).items["label"].tolist() == [-1, 1.5, 2000] * 8


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (["310", "41,250", "7,900", "3,75"], r'"41,250" \(.*row 3\).*Check "3,75" \(.*row 5\)'),
        (["310", "41.250", "7.900", "3.75"], r'"41.250" \(.*row 3\).*Check "3.75"'),
        (["310", "41,250"], '"41,250"'),
        (["310", "41.250"], '"41.250"'),
        (["1,5", "2,25", "3,125"], '"3,125"'),
        (["310", "41.250", "3.75", "2.5", *"123456"], '"41.250"'),
        (["9000", "1,2500", *"123456"], r'"1,2500" \(.*row 3\) is one of few'),
        (["1.5", "2.25", "3,5"], r'"3,5" \(.*row 4\) has a decimal comma'),
    ],
)
def test_no_cell_settles_how_the_others_are_read(load, cells, named):
    with pytest.raises(ComposeError, match=named) as error:
        load(rows_of(cells), skip_invalid=True, **NUMBER)
    assert '`decimal: "."`' in str(error.value)


def test_all_splits_are_read_in_one_way(load, tmp_path):
    pd.DataFrame(rows_of(["1,5", "2,5"])).to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(ComposeError, match=r"test.csv, row 2\) has a decimal comma"):
        load(rows_of(["1.5", "2.5"]), source={"files": {"train": "rows.csv", "test": "test.csv"}}, **NUMBER)


@pytest.mark.parametrize("file", ["r.jsonl", "r.parquet", "r.xlsx"])
def test_a_format_that_has_numbers_settles_them(load, tmp_path, file):
    def saved(cells, **keys):
        rows, path = pd.DataFrame(rows_of(cells)), tmp_path / file
        writers = {"r.jsonl": partial(rows.to_json, orient="records", lines=True), "r.parquet": rows.to_parquet}
        writers.get(file, partial(rows.to_excel, index=False))(path)
        return load(file=file, **NUMBER | keys)

    assert saved([41.125, 7.375]).items["label"].tolist() == [41.125, 7.375] * 12
    assert saved([1.25, 7.5], decimal=",").items["label"].tolist() == [1.25, 7.5] * 12
    with pytest.raises(ComposeError, match="may be a decimal one"):
        saved(["41.125", "7.375"])


@pytest.mark.parametrize("cell", ["12,50", "NaN", "inf", "12 km", "1.500,25", "1,23,456"])
def test_what_is_no_plain_number_is_named_or_left_out(load, cell):
    load = partial(load, decimal=".")
    with pytest.raises(ComposeError, match=f'row 4: "{cell}" is not a plain number'):
        load(rows_of(["1", "2", cell]), **NUMBER)
    assert load(rows_of(["1", "2", cell]), skip_invalid=True, **NUMBER).items["label"].tolist() == [1, 2] * 8


@pytest.mark.parametrize(
    ("cells", "keys", "problem"),
    [
        (["3"], {}, "the same number"),
        (["1", "2"], {"probe_text": "Of it"}, "`probe_text` with a column"),
        (["1", "2"], {"probe": False}, "only probed"),
        (["1", "2"], {"metric": "accuracy"}, "is r2"),
    ],
)
def test_a_task_that_measures_nothing_is_refused(load, cells, keys, problem):
    with pytest.raises(ComposeError, match=problem):
        load(rows_of(cells), **NUMBER | keys)


def test_a_row_of_totals_is_no_item(load):
    rows = [*rows_of(["1", "2", "4"]), {"text": "Total", "label": "56"}]
    with pytest.raises(ComposeError, match=r"row 26: .* is the total of the other rows"):
        load(rows, **NUMBER)
    assert load(rows, skip_invalid=True, **NUMBER).items["label"].max() == 4


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["0.394", "50.71"], ""),
        (["1", "2"] * 11 + ["900", "1"], "decides"),
    ],
)
def test_numbers_that_may_mislead_are_warned_of(load, cells, warning):
    found = noted(load(rows_of(cells), **NUMBER))
    assert warning in found and bool(warning) == bool(found)
