"""A `Run` on a folder of format 1, and on made-up results."""

import shutil
import subprocess
import sys
from base64 import b64decode
from dataclasses import replace
from xml.etree import ElementTree

import pandas as pd
import pytest

import compose
from compose import Run
from compose.bundled import ROOT
from compose.errors import ComposeError
from compose.report.notebook import to_html
from compose.report.publishing import tabulated
from compose.verdicts import judge
from tests.report.synthetic import Made, make_run

FORMAT_1 = ROOT / "tests" / "format-1"


@pytest.fixture(scope="module")
def run():
    return Run.open(FORMAT_1 / "run")


def test_the_tables_are_those_that_a_study_writes(run, tmp_path):
    with tabulated(shutil.copytree(run.folder, tmp_path / "run")) as written:
        for table, name in ((run.table, "results.csv"), (run.verdicts, "verdicts.csv")):
            assert table.to_csv(index=False) == (written.folder / name).read_text(encoding="utf-8")
    assert "gap" in set(run.table["view"]) and len(run.verdicts) == 5
    assert judge(run).run.table.equals(run.table)
    assert "gap" not in {result.folder.name for result in run.results}  # which would have no files to read


@pytest.mark.parametrize(("task", "read"), [("few", "linear_best"), ("verbs", "linear_best"), ("triples", "cosine")])
def test_the_items_names_give_the_stored_accuracies(run, task, read):
    items = run.items(task)
    scores = run.table.query("task == @task and metric == 'accuracy' and slice == '' and prompt == ['1', '']")
    stored = scores.sort_values("layer").groupby("method")["value"].last()
    for column, method in (("answer", "logprob"), ("probe", read)):
        assert (items[column] == items["label"]).tolist() == items[f"{column}_right"].tolist()
        assert items[f"{column}_right"].mean() == pytest.approx(stored[method], abs=1e-6)


def test_labels_are_the_texts_of_the_users_files(run):
    verbs, triples = (pd.read_csv(FORMAT_1 / "tasks" / f"{name}.csv") for name in ("verbs", "triples"))
    items = run.items("verbs")
    assert set(items["text"] + " " + items["label"]) <= set("The " + verbs["subject"] + " " + verbs["good"] + " here")
    assert run.items("triples")["label"].tolist() == triples["transparent"].repeat(2).tolist()
    sizes = run.items("sizes", "tiny")
    assert set(sizes["condition"]) == {"default", "chat+pooling-mean"} and set(sizes["label"]) == {"no", "yes"}
    assert sizes["multiple_choice"].isna().all() and not sizes["multiple_choice_right"].any()  # all are unreadable


def test_a_task_that_was_only_probed_takes_its_texts_from_the_cache(run):
    probed = replace(run, results=[r for r in run.results if r.folder.name in ("probes", "cosine")])
    both, alone = run.items(), probed.items()
    assert "answer" not in alone
    assert alone.query("task == 'few'")["text"].tolist() == both.query("task == 'few'")["text"].tolist()
    assert all(long.endswith(short) for long, short in zip(alone["probe"], both["probe"], strict=True))


def test_stages_that_saw_other_items_are_never_joined(run, caplog):
    def changed(result):
        is_asked = (result.subject.task, result.folder.name) == ("few", "logprob")
        return replace(result, subject=replace(result.subject, test_items="others")) if is_asked else result

    edited = replace(run, results=list(map(changed, run.results)))
    assert set(edited.items()["task"]) == {"sizes", "verbs", "triples"} and edited.items("few").empty
    assert "tiny on few is left out, as its stages had different test items" in caplog.text
    assert "mismatches()" in repr(edited)


def test_an_unknown_task_is_told_the_known_ones(run):
    with pytest.raises(ComposeError, match=r'no task "verb".*few, sizes, triples, verbs'):
        run.items("verb")


def test_a_large_run_prints_in_a_few_lines(tmp_path):
    run = make_run(tmp_path, *(Made(f"m\n{i}", strict=(), probe={}) for i in range(11)))
    first, last = repr(run).splitlines()[1::8]
    assert first.startswith("  addone, m 0: Its answers score") and last == "  and 3 more, which .verdicts lists"
    assert all(len(repr(shown)) < 2400 for shown in (run, judge(run), run.results[0], judge(run).verdicts[0]))


def test_jupyter_shows_the_verdicts_and_figures_with_the_users_text_as_text(tmp_path):
    run = make_run(tmp_path / "<i>", Made('<b> "$x$', '<script>&"'), Made())
    page = ElementTree.fromstring(to_html(run, most_figures=1))
    text = "".join(page.itertext())
    assert all(part in text for part in ('<b> "$x$', '<script>&"', "<i>", run.verdicts["sentence"][0], "1 more figure"))
    assert not {"b", "i", "script"} & {element.tag for element in page.iter()}
    (picture,) = page.iter("img")
    assert b64decode(picture.get("src").partition(",")[2]).startswith(b"\x89PNG")


def test_the_package_lists_its_public_names():
    assert {"Activations", "Backbone", "ComposeError", "Run", "load_probe"} <= set(dir(compose))
    assert all(getattr(compose, name).__name__ == name for name in dir(compose))


def test_results_verdicts_and_the_report_need_no_torch_and_only_drawing_needs_matplotlib(tmp_path):
    code = (
        "import sys; from compose import Run; from compose.report import summary; from compose.verdicts import judge; "
        "run = Run.open(sys.argv[1]); run.items(), repr(run), summary([run]), judge(run).write_tables(); "
        "assert not {'torch', 'matplotlib', 'wandb'} & set(sys.modules); "
        "from compose.report import write_report; assert 'torch' not in sys.modules"
    )
    folder = shutil.copytree(FORMAT_1 / "run", tmp_path / "run")
    subprocess.run([sys.executable, "-c", code, folder], cwd=ROOT, check=True)
