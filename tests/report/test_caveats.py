"""What a reader must be told beside a number, even in a table or figure that has left the page."""

from dataclasses import replace

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from compose.report import summary
from compose.report.comparison import Comparison
from compose.report.latex import to_latex
from compose.report.sections.evidence import evidence
from compose.report.sections.study1 import study1
from compose.report.sections.study2 import study2
from compose.report.sections.tasks import task_details
from tests.report.synthetic import FAMILIES, TASKS, Made, make_run

ADDONE = "AddOne, weighted F1"


@pytest.mark.parametrize(
    ("both", "said"),
    [((True, True), "both orders of the options."), ((False, False), "in one order"), ((True, False), "one for b on")],
)
def test_tables_say_in_which_orders_the_options_were_shown(tmp_path, build, both, said):
    asked = [replace(TASKS["scan"], model=model, both_orders=orders) for model, orders in zip("ab", both, strict=True)]
    run = make_run(tmp_path, *asked, *(replace(made, task="addone") for made in asked))
    for text in (
        " ".join(build(evidence, run).table("multiple-choice").notes),
        build(study1, run).table("study1-table1").caption,
        build(study2, run).table("study2-scan-generated").caption,
    ):
        assert said in text
        assert ("both orders" in text) == any(both)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"text": "Edited {}"}, "tiny on addone [a] and tiny on addone [b] had different texts of"),
        ({"dtype": "bfloat16"}, "dtype (float32 in [a]; bfloat16 in [b])"),
        ({"both_orders": False}, "option orders (both in [a]; one in [b])"),
        ({"test_items": "fewer", "text": "Fewer {}"}, "not all scored on the same test items"),
    ],
)
def test_runs_that_asked_differently_come_with_a_warning(tmp_path, change, said):
    runs = [make_run(tmp_path / "a", Made()), make_run(tmp_path / "b", Made(**change))]
    (warning,) = Comparison.of(runs).mismatches()
    assert said in warning
    assert warning in summary(runs)


@pytest.mark.parametrize("change", [{}, {"strict": ()}])
def test_other_stages_are_not_taken_for_other_settings(tmp_path, change):
    runs = [make_run(tmp_path / "a", Made()), make_run(tmp_path / "b", Made(**change))]
    assert Comparison.of(runs).mismatches() == []


@pytest.mark.parametrize("reading", ["strict", "contains"])
def test_unreadable_answers_and_fewer_prompts_are_marked(tmp_path, build, reading):
    made = [Made("a", unreadable=0.5), Made("b", unreadable=0.51), Made("c", logprob=(0.6,))]
    run = make_run(tmp_path, *made, *(replace(one, task="scan", metric="accuracy", probe={}) for one in made))
    first, second = build(study1, run, reading=reading), build(study2, run, reading=reading)

    def signs(built, table, group):
        return [row[group, "Measured"].lstrip("0123456789. ±") for row in built.cells(table).values()]

    assert signs(first, "study1-table1", ADDONE) == ["", "?", "¶"]
    assert signs(second, "study2-scan", "Accuracy") == ["", "", "¶"]
    assert signs(second, "study2-scan-generated", "Accuracy") == ["", "?", ""]
    latex = to_latex(first.table("study1-table1"), "table")
    assert "? More than half" in latex and r"\P{} This is a mean over fewer prompt templates" in latex


def test_a_shallow_cosine_test_names_its_layer_and_triples_are_said_to_count_twice(tmp_path, build):
    run = make_run(tmp_path, replace(TASKS["compcomb"], cosine={0: 0.5, 2: 0.6}))
    built = build(study2, run)
    assert built.cells("study2-compcomb")["", "tiny"]["Deepest layer extracted", "Layer"] == "2"
    assert built.figures["study2-compcomb"].axes[1].get_title("left") == "COMPCOMB, layer 2"
    assert "each triple twice" in " ".join(built.table("study2-compcomb-generated").notes)
    assert "each triple twice" in " ".join(build(study1, run).table("study1-table1").notes)


def test_the_legends_of_layer_panels_stay_inside_the_figure(tmp_path, build):
    models = FAMILIES["Qwen2.5-Coder"]
    made = [Made(model, family="Qwen", strict=(), logprob=()) for model in models]
    run = make_run(tmp_path, Made("a", family="A"), *made, replace(made[1], condition="chat"))
    figure = build(task_details, run).figures["layers-addone"]
    renderer = FigureCanvasAgg(figure).get_renderer()
    assert max(legend.get_window_extent(renderer).x1 for legend in figure.legends) <= figure.bbox.x1
