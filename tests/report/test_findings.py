"""The first screen, and its words in every other outlet."""

import html
import re
import shutil
from dataclasses import replace

import pytest

from compose import Run
from compose.bundled import ROOT
from compose.report import summary, write_report
from compose.report.comparison import Comparison
from compose.report.notebook import to_html
from compose.report.sections.findings import Findings, findings
from compose.report.statements import statements
from compose.report.wandb_report import build as build_wandb
from compose.tracking.records import RunRecord
from tests.report.synthetic import TASKS, Made, compared, make_run

BITS = {
    "beyond its outputs": (0.3, 0.2),
    "in its outputs": (0.3, 0.0),
    "beyond the words": (0.3,),
    "nothing beyond the words": (0.0, 0.0),
    "cannot tell": (0.03, 0.0),
}


def plain(markup):
    return " ".join(html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", "", markup, flags=re.S)).split())


def outlets(run):
    """The text of the page, the terminal, the prompt, Jupyter and W&B."""
    for result in run.results:
        RunRecord("id", "group", "", finished=True).write(result.folder)
    published = " ".join(str(getattr(block, "text", "")) for block in build_wandb([run], "team/project").blocks)
    page = write_report([run]).read_text(encoding="utf-8")
    return [plain(page), " ".join(summary([run]).split()), repr(run), plain(to_html(run, most_figures=0)), published]


@pytest.mark.parametrize("expected", BITS)
def test_every_outlet_gives_the_same_sentence_of_at_most_three_numbers(tmp_path, figures, expected):
    run = make_run(tmp_path, Made(bits=BITS[expected], top_answer=0.99))
    (said,) = statements(*Comparison.of([run]).tasks)
    assert (said.summary, said.sentence) == (expected, run.verdicts["sentence"][0])
    assert len(re.findall(r"\d[\d.,]*", said.sentence)) <= 3 and ". " not in said.sentence
    assert "the words" in said.sentence and "the untrained architecture" in said.sentence
    assert bool(said.next_step) == (expected in ("cannot tell", "beyond the words"))
    for text in outlets(run):
        assert text.count(said.sentence) == 1 and "The model gives one answer to nearly every item." in text
        assert said.next_step.replace("`", "") in text.replace("`", "")
        assert not re.search(r"\b(knows?|rungs?|ladder|showing)\b", text)


@pytest.mark.parametrize(("auroc", "is_inverted"), [(0.1, True), (0.49, False)])
def test_an_inverted_transfer_is_a_finding(tmp_path, figures, auroc, is_inverted):
    moved = Made(logprob=(), strict=(), probe_stage="transfer-plane", probe={5: auroc})
    for text in outlets(make_run(tmp_path, Made(), moved)):
        assert ("The probe fitted on plane ranks this task's items the wrong way round" in text) == is_inverted


def test_errors_lead_where_no_probe_reads_the_label_and_use_follows(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "format-2" / "run", tmp_path / "run")
    for result in Run.open(folder).results:
        if result.folder.name == "errors" and result.subject.condition == "default":
            compared(folder, result.subject, 0.0, 0.0, name="error-comparison")
    said = {task.name: statements(task) for task in Comparison.of([Run.open(folder)]).tasks}
    assert [one.topic for one in said["sizes"]] == ["", "its own errors", "use"]
    assert [one.summary for one in said["replies"]] == ["nothing beyond the words", "free answers"] * 2


def test_a_verdict_that_falls_to_the_correction_says_so(tmp_path):
    run = make_run(tmp_path, Made("a", bits=(0.3, 0.2)), *(Made(model, bits=(0.008, 0.0)) for model in "bcd"))
    firm, *weak = statements(*Comparison.of([run]).tasks)
    assert not firm.warnings and all("does not survive a correction" in said.text for said in weak)


def test_probed_tasks_come_first_with_a_curve_for_each_model(tmp_path, build):
    made = [Made(model, "mine", bits=bits) for model, bits in zip("abc", [(0.3, 0.2), (0, 0), (0.3, 0.2)], strict=True)]
    probed, asked = build(findings, make_run(tmp_path, TASKS["scan"], *made)).blocks(Findings)
    assert probed.by_summary == {"beyond its outputs": ["a", "c"], "nothing beyond the words": ["b"]}
    assert [bool(curve) for task in (probed, asked) for _, curve in task.cards] == [True, True, True, False]


def test_worked_examples_are_shown_once_and_change_no_other_table(tmp_path, figures):
    def written(name, made):
        page = write_report([make_run(tmp_path / name, *made)])
        return plain(page.read_text()), {path.name: path.read_text() for path in page.parent.glob("tables/*")}

    made = [replace(TASKS[task], bits=(0.3, 0.2)) for task in ("addone", "compcomb")]
    _, before = written("without", made)
    page, after = written("with", [replace(one, examples=0.987 - i / 10) for i, one in enumerate(made)])
    assert page.count("0.987200 items") == page.count("0.987") == 1 and "your own stages" not in page
    assert {"study1-table1.tex", "study2-compcomb.tex"} <= before.keys() == after.keys()
    assert [name for name in before if before[name] != after[name]] == ["overview.tex"]
