from dataclasses import replace

import pytest

from compose.report.blocks import Disagreements, Paragraph
from compose.report.published import published
from compose.report.sections.disagreements import disagreements
from compose.report.sections.evidence import evidence
from compose.report.sections.findings import findings
from compose.report.sections.study1 import study1
from compose.report.sections.study2 import study2
from compose.report.sections.tasks import task_details
from compose.results import Subject
from tests.report.synthetic import TASKS, Made, make_run

LLAMA = {"model": "meta-llama/Llama-2-7b-hf", "family": "Llama 2", "variant": "base"}
ADDONE = "AddOne, weighted F1"


def heights(axes):
    return [[round(float(y), 4) for y in line.get_ydata()] for line in axes.lines]


def bars(axes):
    return [round(bar.get_width(), 4) for bar in axes.patches]


def test_overview_shows_says_probe_and_the_strongest_baseline(tmp_path, build):
    made = Made(top_answer=0.97, calibrated=(0.75, 0.1), words={"surface": 0.81, "lexical": 0.8})
    built, outputs = build(evidence, make_run(tmp_path, made)), "The model's outputs"
    assert built.cells("overview")[ADDONE, "tiny"] == {
        ("", "Items"): "387",
        (outputs, "Log-prob."): "0.600†",  # of template 1, which the probe read
        (outputs, "Calibrated"): "0.750",
        (outputs, "Choice"): "0.450",
        ("Hidden states", "Probe"): "0.820",
        ("Hidden states", "Layer"): "5",
        ("", "Top baseline"): "0.810",
    }
    details = [cell.detail for cell in built.table("overview").rows[0].cells]
    assert (details[4], details[6]) == ("[0.780, 0.850]", "surface")


def test_runs_stand_side_by_side_with_a_warning_about_other_items(tmp_path, build):
    other = Made(logprob=(0.2, 0.3), test_items="fewer")
    runs = make_run(tmp_path / "a", Made()), make_run(tmp_path / "b", other)
    rows = build(evidence, *runs).cells("overview")
    says = {label: row["The model's outputs", "Log-prob."] for (_, label), row in rows.items()}
    assert says == {"tiny [a]": "0.600", "tiny [b]": "0.200"}
    assert "not all scored on the same test items" in build(findings, *runs).blocks(Paragraph)[0].text


@pytest.mark.parametrize(("reading", "measured"), [("strict", "55.00"), ("contains", "60.00")])
def test_table_1_is_the_mean_of_both_set_ups(tmp_path, build, reading, measured):
    built = build(study1, make_run(tmp_path, Made(**LLAMA), Made()), reading=reading)
    ours = {(ADDONE, "Items"): "387", (ADDONE, "Measured"): measured, (ADDONE, "Constant"): "78.49"}
    assert built.cells("study1-table1") == {
        ("", "Llama-2-7b-hf"): ours | {(ADDONE, "Published"): "77.97"},
        ("", "tiny"): ours,
    }
    table = built.table("study1-table1")
    assert f"under the {reading} reading" in table.caption
    assert "Dhar, Peng and Søgaard" in " ".join(table.notes)


def test_table_1_says_when_one_set_up_stands_alone(tmp_path, build):
    built = build(study1, make_run(tmp_path, Made("a", strict=()), Made("b", logprob=())))
    assert [row[ADDONE, "Measured"] for row in built.cells("study1-table1").values()] == ["65.00‡", "45.00§"]


@pytest.mark.parametrize("change", [{"task": "mini-addone"}, {"condition": "revision-step10"}])
def test_nothing_published_stands_beside_what_the_paper_did_not_run(tmp_path, build, change):
    table = build(study1, make_run(tmp_path, Made(**LLAMA, **change))).table("study1-table1")
    assert [heading.title for heading in table.headings] == ["Items", "Measured", "Constant"]
    assert "Published" not in " ".join(table.notes)


def test_the_mini_sets_get_the_figures_under_their_own_name(tmp_path, build):
    figures = build(study1, make_run(tmp_path, Made(**LLAMA, task="mini-addone"))).figures
    assert set(figures) == {"study1-variants"}
    assert {figure.axes[0].get_title("left") for figure in figures.values()} == {"Mini AddOne"}


def test_bars_average_families_but_never_runs_or_conditions(tmp_path, build):
    low = Made("other", family="Other", variant="base", logprob=(0.1, 0.2))
    first = make_run(tmp_path / "a", Made(**LLAMA), low, replace(low, condition="chat", strict=(0.0,)))
    second = make_run(tmp_path / "b", Made(**LLAMA, logprob=(0.95,)))
    axes = build(study1, first, second).figures["study1-variants"].axes[0]
    assert [text.get_text() for text in axes.texts] == [
        "base [a]",
        "base: Llama-2-7b-hf [b]",
        "base: other (chat) [a]",
    ]
    assert bars(axes) == [0.425, 0.7, 0.075]


@pytest.mark.parametrize(("part", "name"), [(findings, "curve-addone-tiny"), (task_details, "layers-addone")])
def test_a_layer_curve_shares_its_axes_with_the_answers_the_baseline_and_controls(tmp_path, build, part, name):
    made = Made(calibrated=(0.75, 0.1), control=0.4, words={"surface": 0.61, "group_majority": 0.62, "lexical": 0.63})
    untrained = Made(condition="random-weights", logprob=(), strict=(), probe={0: 0.3, 5: 0.31, 10: 0.32})
    run = make_run(tmp_path, replace(made, metric="accuracy"), replace(untrained, metric="accuracy"))
    (axes,) = build(part, run).figures[name].axes
    curves = [[0.55, 0.82, 0.91], [0.4, 0.41, 0.42], [0.3, 0.31, 0.32]]
    strongest = [0.875, 0.875]  # the control's rows, of which 7 in 8 are right
    for line in (*curves, strongest, [0.82], [0.78, 0.85], [0.6], [0.75], [0.45]):
        assert heights(axes).count(line) == 1
    assert (axes.texts[0].get_text(), axes.get_ylim()[0]) == ("Layer", 0.2)


def test_models_of_different_depth_are_drawn_by_relative_depth(tmp_path, build):
    run = make_run(tmp_path, Made("a"), Made("b", probe={0: 0.5, 5: 0.6, 20: 0.7}))
    (axes,) = build(task_details, run).figures["layers-addone"].axes
    assert list(axes.lines[heights(axes).index([0.5, 0.6, 0.7])].get_xdata()) == [0, 0.25, 1]
    assert axes.texts[0].get_text() == "Relative depth"


def test_study_2(tmp_path, build):
    built = build(study2, run := make_run(tmp_path, *(replace(task, **LLAMA) for task in TASKS.values())))
    row = ("", "Llama-2-7b-hf")
    assert built.cells("study2-plane-given")[row] == {
        ("", "Items"): "387",
        ("Accuracy", "Measured"): "0.650 ± 0.050",
        ("Accuracy", "Constant"): "0.833",
        ("Balanced accuracy", "Measured"): "0.585 ± 0.050",
        ("Balanced accuracy", "Constant"): "0.500",
        ("", "Published, not comparable"): ".64",
    }
    assert list(built.cells("study2-compcomb")[row].values()) == ["387", "0.520", "0.640", "10", "0.500", ".54"]
    assert built.cells("study2-scan-generated")[row]["Accuracy", "Measured"] == "0.450 ± 0.050"
    for task in ("antails", "compcomb"):
        assert "not the published set" in " ".join(built.table(f"study2-{task}").notes)
    assert heights(built.figures["study2-radar-Llama 2"].axes[0])[-1] == [0.65, 0.65, 0.64, 0.65, 0.65]
    assert [bars(axes) for axes in built.figures["study2-compcomb"].axes] == [[0.52], [0.64]]
    classes = build(task_details, run).figures["plane-given-by-adjective class"].axes
    assert {axes.get_title("left"): axes.lines[0].get_xdata()[0] for axes in classes} == pytest.approx(
        {"Intersective": 0.585, "Subsective": 0.52, "Intensional": 0.455}
    )


def test_one_template_has_no_spread_and_one_condition_no_radar(tmp_path, build):
    built = build(study2, make_run(tmp_path, replace(TASKS["scan"], logprob=(0.7,), strict=())))
    assert built.cells("study2-scan")["", "tiny"]["Accuracy", "Measured"] == "0.700"
    assert set(built.figures) == {"study2-scan"}


def test_published_figures_keep_their_digits_and_their_models():
    first, second = published().study1, published().study2

    def figures(paper, model):
        subject = Subject(model, "", "", "", "default", "accuracy", (), "", "", "")
        return [paper.figure(role, replace(subject, task=role.task)) for role in paper.roles]

    assert figures(first, "Qwen/Qwen2.5-Coder-14B") == ["12.62", "38.14", "71.11"]
    assert figures(first, "meta-llama/Llama-2-7b-hf")[1] == "36.70"
    assert figures(second, "tiiuae/falcon-40b") == [".74", None, ".55", ".45"]


def test_a_users_task_is_in_neither_study_but_has_its_details(tmp_path, build):
    run = make_run(tmp_path, Made(task="mine", description="Three classes.", slices=("kind=a=b",)))
    assert build(study1, run).section is None
    assert build(study2, run).section is None
    built = build(task_details, run)
    assert built.blocks(Paragraph) == [Paragraph("Three classes.")]
    assert set(built.figures) == {"layers-mine"}
    assert built.cells("mine-by-kind")["kind=a=b", "tiny"]["", "Probe"] == "0.738"


def test_disagreements_join_the_chosen_layer_to_the_template_that_the_probe_read(tmp_path, build):
    (found,) = build(disagreements, make_run(tmp_path, Made())).blocks(Disagreements)
    assert found.tally == "4 of 8 items differ"  # the tied item 8 is not one of them
    assert [(example.item, example.outcome) for example in found.examples] == [
        ("test/6", "Only the probe is right"),
        ("test/7", "Only the probe is right"),
        ("test/1", "Only the answer is right"),
    ]
    last = found.examples[-1]
    assert last.prompt == "Premise 1 in template 1\nAnswer:"
    assert (last.answer, last.probe) == ("“Yes” (entailment)", "“No” (non-entailment)")


@pytest.mark.parametrize(("read", "tally", "other"), [("2", "6 of 8", False), ("probe_text", "4 of 8", True)])
def test_disagreements_say_when_the_probe_read_another_text(tmp_path, build, read, tally, other):
    (found,) = build(disagreements, make_run(tmp_path, Made(probe_prompt=read))).blocks(Disagreements)
    assert found.tally.startswith(tally)
    assert ("another text" in found.text) == other


def test_stages_on_different_items_are_named_and_not_joined(tmp_path, build):
    run = make_run(tmp_path, Made(), Made(logprob=(), strict=(), test_items="others"))
    assert build(disagreements, run).section is None
    assert build(findings, run).blocks(Paragraph)[0].text == run.mismatches()[0]


@pytest.mark.parametrize(("chat", "warned"), [((0.5,), True), ((0.5, 0.6), False), ((), False)])
def test_means_over_different_templates_come_with_a_warning(tmp_path, build, chat, warned):
    built = build(evidence, make_run(tmp_path, Made(), Made(condition="chat", logprob=chat)))
    assert any("the same prompt templates" in paragraph.text for paragraph in built.blocks(Paragraph)) == warned
