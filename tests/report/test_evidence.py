import re
from dataclasses import replace

import pytest

from compose import Run
from compose.bundled import ROOT
from compose.report import summary, tables, write_report
from compose.report.blocks import ReportTable
from compose.report.comparison import Comparison
from compose.report.sections.evidence import evidence
from compose.report.sections.interventions import interventions
from compose.report.sections.study1 import study1
from compose.report.sections.tasks import task_details
from compose.results import Score, StageResult
from tests.report.synthetic import TASKS, Made, make_run

ROW = ("AddOne, weighted F1", "tiny")
PROBED = Made(logprob=(), strict=())


def texts(built, table, row=ROW):
    return {heading: text for (_, heading), text in built.cells(table)[row].items()}


def test_the_gap(tmp_path, build):
    """Of 8 items the probe gets 2 to 8 right, the answer 1 to 4, and the constant answer all."""
    built, row = build(evidence, make_run(tmp_path, Made(metric="accuracy"))), ("AddOne, accuracy", "tiny")
    assert texts(built, "gap", row) == {"Strongest baseline": "−0.125", "Answer": "+0.375"}


@pytest.mark.parametrize(
    ("low", "high", "marked"), [(0.01, 0.2, True), (-0.2, -0.01, True), (0, 0.2, False), (None, None, False)]
)
def test_only_an_interval_without_0_is_marked(low, high, marked):
    assert bool(tables.difference(Score("gap", "raw", "accuracy", 0.1, 9, low=low, high=high)).marks) == marked


def test_a_contrast_stands_in_the_row_of_the_model_that_is_not_the_base(tmp_path, build):
    base = Made("b", family="F", variant="base", metric="accuracy", probe={}, strict=())
    table = build(evidence, make_run(tmp_path, base, replace(base, model="i", variant="instruct"))).table("contrasts")
    assert [(row.series.label, row.cells[0].text, row.cells[0].marks) for row in table.rows] == [("i", "+0.000", [])]


def test_the_checks_of_answers_and_probe(tmp_path, build):
    made = Made(calibrated=(0.7, 0.8), control=0.5, words={"surface": 0.61, "group_majority": 0.62, "lexical": 0.63})
    built = build(evidence, make_run(tmp_path, made, replace(PROBED, condition="random-weights", probe={5: 0.56})))
    mean, second = (("AddOne, weighted F1, " + prompt, "tiny") for prompt in ("mean", "template 2"))
    assert list(texts(built, "behaviour", mean).values()) == ["0.650", "0.750", "0.050", "0.710", "0.600", "0.025"]
    assert list(texts(built, "behaviour", second).values()) == ["0.700", "0.800", "0.710", "0.600", "0.025"]
    choices = ["0.450", "0.550", "0.050", "0.600", "0.250", "0.125"]
    assert list(texts(built, "multiple-choice", mean).values()) == choices
    # The last is from the control's rows, of which 7 in 8 are right.
    assert list(texts(built, "baselines").values()) == ["0.500", "0.785", "0.610", "0.620", "0.630", "0.933"]
    assert texts(built, "probes") == {"AUROC": "0.820", "Control accuracy": "0.510", "Selectivity": "0.310"}


def test_the_cosine_test_beside_its_centred_form_and_token_overlap(tmp_path, build):
    built = build(evidence, make_run(tmp_path, replace(TASKS["compcomb"], words={"token_overlap": 0.55})))
    row = ("COMPCOMB, accuracy", "tiny")
    assert texts(built, "overview", row).items() >= {"Cosine": "0.640", "Layer": "10", "Top baseline": "0.550"}.items()
    assert texts(built, "probes", row) == {"After centring": "0.610"}


@pytest.mark.parametrize("condition", ["default", "chat"])
def test_random_weights_are_a_baseline_and_no_row(tmp_path, condition):
    control = replace(PROBED, condition=f"{condition}+random-weights".removeprefix("default+"), probe={5: 0.81})
    (task,) = Comparison.of([make_run(tmp_path, Made(condition=condition), control)]).tasks
    assert [entry.strongest("weighted_f1") for entry in task.entries] == [("random weights", pytest.approx(14 / 15))]


def test_random_weights_alone_keep_their_row(tmp_path):
    assert "tiny (random-weights)" in summary([make_run(tmp_path, replace(PROBED, condition="random-weights"))])


def test_other_probes_stand_beside_the_leading_one_and_lend_it_nothing(tmp_path, build):
    mlp = replace(PROBED, probe_stage="probes-mlp", probe={5: 0.9}, control=0.99, words={"lexical": 0.99})
    run = make_run(tmp_path, Made(), mlp, replace(PROBED, probe_stage="transfer-plane", probe={5: 0.4}))
    built = build(evidence, run)
    assert [[cell.text for cell in row.cells] for row in built.table("other-probes").rows] == [
        ["mlp probe", "0.900", "5"]
    ]
    assert not {"Lexical", "Control accuracy"} & (texts(built, "probes") | texts(built, "baselines")).keys()
    assert set(build(task_details, run).figures) == {"layers-addone", "layers-addone-mlp"}


def test_a_users_probe_leads_where_there_is_no_linear_one(tmp_path, build):
    built = build(evidence, make_run(tmp_path, Made(probe_stage="probes-mlp")))
    assert texts(built, "overview")["Probe"] == "0.820"


def test_planes_auroc_within_inference_types_and_on_the_hard_subset(tmp_path, build):
    made = replace(TASKS["plane"], slices=("inference_type=IT1", "hard=IT3, I or N"), words={"lexical": 0.5})
    first, hard = build(study1, make_run(tmp_path, made)).table("plane-auroc-by-inference type and hard subset").rows
    assert (first.group, [cell.text for cell in first.cells]) == (
        "inference_type=IT1",
        ["100", "0.639", "0.738", "0.450"],
    )
    assert "intersective against subsective" in hard.group


@pytest.mark.parametrize("folder", ["interventions", "interventions-again"])
def test_interventions_leak_into_no_other_section(tmp_path, folder):
    (task,) = Comparison.of([make_run(tmp_path, Made())]).tasks
    (entry,) = task.entries
    scores = [Score("intervention", "linear", "weighted_f1", 0.1, 9, layer=7, slice=s) for s in ("", "strength=2")]
    entry = replace(entry, stages=[StageResult(tmp_path / folder, entry.subject, {}, scores), *entry.stages])
    assert (replace(task, entries=[entry]).slices, list(entry.curve("weighted_f1"))) == ({}, [0, 5, 10])


def test_a_second_stage_of_one_class_is_never_taken_for_the_first(tmp_path, figures):
    first = [Made(calibrated=(0.7, 0.8)), replace(TASKS["compcomb"], words={"token_overlap": 0.55})]
    other = {"logprob": (0.1, 0.2, 0.3), "strict": (0.05,), "top_answer": 1.0, "unreadable": 0.9, "probe": {}}
    second = [replace(made, **other, words={"token_overlap": 0.99}) for made in first]
    run = make_run(tmp_path / "run", *first)
    write_report([run])
    alone = {path: path.read_bytes() for path in run.folder.glob("tables/*")}
    for result in make_run(tmp_path / "second", *second).results:
        scores = [s if s.view == "baseline" else replace(s, method=f"{s.method}:again") for s in result.scores]
        folder = result.subject.folder(run.folder) / f"{result.folder.name}-again"
        replace(result, folder=folder, scores=scores).write(result.predictions(), {})
    both = Run.open(run.folder)
    write_report([both])
    assert {path: path.read_bytes() for path in alone} == alone
    assert re.search(r"logprob:again +0.200†\n.*mcq_strict:again +0.050\?", summary([both]), re.S)


def test_a_second_stage_of_interventions_gets_a_part_of_its_own(build):
    run = Run.open(next((ROOT / "tests" / "format-1").rglob("study.json")).parent)
    first = next(result for result in run.results if result.folder.name == "interventions")
    scores = [replace(score, method=f"{score.method}:again") for score in first.scores]
    second = replace(first, folder=first.folder.with_name("interventions-again"), scores=scores)
    built = build(interventions, replace(run, results=[*run.results, second]))
    (again,) = (table for table in built.blocks(ReportTable) if re.fullmatch("effects-.* again", table.name))
    assert again.rows == built.table(again.name.removesuffix(" again")).rows


def test_a_difference_that_rounds_to_zero_has_no_minus_and_no_star():
    cell = tables.difference(Score("gap", "beyond_baselines", "bits", -2e-4, 9, low=-3e-4, high=-1e-4))
    assert (cell.text, cell.marks, cell.detail) == ("+0.000", [], "[+0.000, +0.000]")
