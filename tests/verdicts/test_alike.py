"""Only what was asked and read word for word alike is compared, and the baselines see the item itself."""

import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

from compose import Run
from compose.activations import Activations, Embeddings
from compose.engine.lazy import LazyModel
from compose.job import Job
from compose.models.spec import ModelSpec
from compose.tasks import load_task
from compose.verdicts import judge
from extract.stage import Extract
from functional.stage import LogProbability
from probes.stage import Probe

STAGES = (Extract(layers=[3]), Probe(l2=[1.0], baselines=False, control=False), LogProbability(lens=False))


@pytest.fixture
def run(tmp_path, tiny_llama):
    """Runs stages on a task whose label is which of two words comes again."""
    for start, split in enumerate(("train", "validation", "test")):
        rows = pd.DataFrame({"label": np.arange(40) % 2, "a": [f"a{start}{n:02}" for n in range(40)]})
        rows["b"] = "b" + rows["a"].str[1:]
        rows.assign(c=rows["a"].where(rows["label"] == 1, rows["b"])).to_csv(tmp_path / f"{split}.csv", index=False)

    def run(stages=STAGES, opening="Text", variant="base", choices=None, **keys):
        prompt = {
            "context": opening + ": {{ a }} {{ b }} {{ c }}\nAnswer:",
            "choices": choices or {0: " No", 1: " Yes"},
        }
        source = {"files": {split: f"{split}.csv" for split in ("train", "validation", "test")}}
        task = {"source": source, "prompts": [prompt]} | ({} if choices else {"label": "label"}) | keys
        (tmp_path / "again.yaml").write_text(yaml.safe_dump(task))
        folder = shutil.copytree(tiny_llama, tmp_path / variant, dirs_exist_ok=True)
        model = LazyModel(ModelSpec(str(folder), device="cpu"), "tiny", variant)
        job = Job(tmp_path / "run", model, load_task(str(tmp_path / "again.yaml")))
        for stage in stages:
            stage.run(job)
        return job, judge(Run.open(job.out))

    return run


def test_a_probe_does_not_meet_the_answers_to_an_edited_wording(run):
    assert "raw" in set(run()[1].run.table["method"])
    _, judged = run(STAGES[-1:], opening="Other text")
    assert "raw" not in set(judged.run.table["method"])
    assert "different texts of prompt template 1" in judged.verdicts[0].sentence


@pytest.mark.parametrize(("opening", "contrasts"), [("Text", 3), ("Other text", 0)])
def test_models_are_contrasted_only_in_the_same_words(run, opening, contrasts):
    run()
    _, judged = run(opening=opening, variant="instruct")
    assert judged.run.table["method"].str.endswith("_vs_base").sum() == contrasts


def test_worked_examples_do_not_hide_the_item_from_the_baselines(run):
    job, judged = run([STAGES[0], Probe(l2=[1.0], control=False)], shots=4, words=["a"])
    assert judged.run.table.query("method == 'surface' and metric == 'accuracy'")["value"].item() == 1
    cache = Activations.open(job.folder)
    assert Embeddings.read(cache).repeated[:, 0].tolist() == (cache.items["label"] == 1).tolist()


def test_the_lexical_baseline_sees_each_candidate(run):
    job, _ = run(STAGES[:2], choices={"right": " {{ a }}", "wrong": " {{ b }}"}, answer="right", words=["c"])
    first, second = Embeddings.read(Activations.open(job.folder)).words[:2]
    assert first[0] == second[0] and first[1] != second[1]
