from dataclasses import replace

import pytest

from compose.report.comparison import Comparison
from compose.report.names import file_stem, short_names
from compose.report.plots.canvas import pen
from tests.report.synthetic import FAMILIES, Made, make_run

QUICK = Made(strict=(), probe={})


def find_series(runs):
    return Comparison.of(runs).series


def family(name):
    variants = zip(FAMILIES[name], ("base", "instruct", "large"), strict=True)
    return [replace(QUICK, model=model, family=name, variant=variant) for model, variant in variants]


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["org/a", "/data/b/"], ["a", "b"]),
        (["one/model", "two/model"], ["one/model", "two/model"]),
        (["/x/one/ckpt/final", "/x/two/ckpt/final"], ["one/…/final", "two/…/final"]),
        (["/x/a", "/x/a"], ["a", "a #2"]),
    ],
)
def test_short_names(paths, names):
    assert short_names(paths) == names


def test_long_names_that_differ_in_the_middle_stay_apart():
    names = short_names([f"{'a' * 60}{middle}{'z' * 60}" for middle in "123"])
    assert len(set(names)) == 3
    assert max(map(len, names)) < 40


def test_file_names_are_plain_and_tell_other_scripts_apart():
    assert file_stem("layers-../My $task$") == "layers-my-task"
    assert file_stem("layers-中") != file_stem("layers-文")


def test_one_family_gets_a_hue_per_model_in_the_order_of_the_variants(tmp_path):
    series = find_series([make_run(tmp_path, *family("Llama 2"))])
    assert [s.variant for s in series] == ["base", "instruct", "large"]
    assert [s.look.colour for s in series] == ["#0072b2", "#d55e00", "#009e73"]


def test_several_families_get_a_hue_each_and_a_marker_per_variant(tmp_path):
    series = find_series([make_run(tmp_path, *(model for name in FAMILIES for model in family(name)))])
    assert len({s.look.colour for s in series}) == 12
    assert [s.look.marker for s in series] == list("os^" * 4)


def test_more_models_than_hues_still_look_different(tmp_path):
    series = find_series([make_run(tmp_path, *(replace(QUICK, model=f"m{i}") for i in range(12)))])
    assert len({s.look for s in series}) == 12


def test_a_model_keeps_its_colour_across_conditions_and_runs_of_one_name(tmp_path):
    first = make_run(tmp_path / "x" / "out", QUICK, replace(QUICK, condition="chat"))
    series = find_series([first, make_run(tmp_path / "y" / "out", QUICK)])
    assert [s.label for s in series] == ["tiny [x/out]", "tiny [y/out]", "tiny (chat) [x/out]"]
    assert len({s.look.colour for s in series}) == 1
    assert len({pen(s.look)["linestyle"] for s in series}) == 3


def test_a_stage_without_a_family_joins_the_one_that_has_it(tmp_path):
    run = make_run(tmp_path, replace(QUICK, family="Tiny", variant="base"), replace(QUICK, task="plane"))
    assert [(s.family, s.variant) for s in find_series([run])] == [("Tiny", "base")]
