"""Tasks whose label is a number."""

import pytest

from compose.errors import ComposeError
from tests.tasks.conftest import noted

NUMBER = {"kind": "number", "prompts": None, "probe_text": "Of {{ text }}"}


def rows_of(cells):
    return [{"text": f"text {i}", "label": cells[i % len(cells)]} for i in range(24)]


@pytest.mark.parametrize("cells", [["-1", "1.5", "2e3"], ["\N{MINUS SIGN}1", "1,500", "2000,0"]])
def test_numbers_are_read_as_people_write_them(load, cells):
    assert load(rows_of(cells), **NUMBER).items["label"].tolist() == [-1, 1.5, 2000] * 8


@pytest.mark.parametrize("cell", ["1,500", "NaN", "inf", "12 km", "1.500,25"])
def test_what_is_no_plain_number_is_named_or_left_out(load, cell):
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
        (["394", "50.712"], "separates thousands"),
        (["0.394", "50.712"], ""),
        (["1", "2"] * 11 + ["900", "1"], "decides"),
    ],
)
def test_numbers_that_may_mislead_are_warned_of(load, cells, warning):
    found = noted(load(rows_of(cells), **NUMBER))
    assert warning in found and bool(warning) == bool(found)
