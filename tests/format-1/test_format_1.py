"""`run/` was written by the first release, in format version 1. Every later one must open it and go on from it.

`write.py` made it, from the model in `tiny/` and the files in `tasks/` and `studies/`. Never make it again.
Later releases may add rows and change verdicts, so only what was measured is compared.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
import transformers
from sklearn.metrics import accuracy_score, roc_auc_score

import probes.__main__
from compose import Activations, Run, load_probe
from compose.__main__ import main
from compose.activations import Pruned
from compose.activations.embeddings import Embeddings
from compose.activations.saved_probes import SavedProbes
from compose.results import StageResult
from functional.interventions.directions import load_geometries
from tests.stored_runs import KEYS, check_files, check_scores, model_outputs, scored_rows, with_absolute_paths

HERE = Path(__file__).parent
RUN = HERE / "run"
SIZES, FEW, TRIPLES = (RUN / "tiny" / task / "default" for task in ("sizes", "few", "triples"))
STORED = "view != 'gap' or method in ['raw', 'calibrated']"
# A later release may fit better text baselines when it goes on, but it measures the model as before.
MEASURED = "view not in ['gap', 'baseline'] or method in ['raw', 'calibrated', 'constant', 'chance', 'control']"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A copy of the run folder without its tables, in a working directory that has what the studies need."""
    shutil.copytree(HERE, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("results.csv", "verdicts.csv"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "run"


def stated(folder, method, metric, layer=None):
    scores = StageResult.read(folder).scores
    key = (method, metric, layer, "")
    (value,) = {s.value for s in scores if (s.method, s.metric, s.layer, s.slice) == key and s.prompt in ("", "1")}
    return pytest.approx(value, abs=1e-6)


def check_scores_after_a_rerun(folder, tolerance=1e-5):
    """The release counted an answer by its place, which hid that this model always gives the same verb.

    In "Is the small cat small?" it also patched the template's own "small", and not the row's.
    """
    corrected = "task == 'verbs' and (metric == 'top_answer_share' or (method == 'constant' and slice.notna()))"
    check_scores(RUN, folder, f"({MEASURED}) and not ({corrected}) and method != 'patch_word'", tolerance=tolerance)
    asked = scored_rows(folder / "tiny/verbs/default/logprob")
    assert len({row.candidates[row.prediction] for row in asked.itertuples()}) == 1
    assert stated(folder / "tiny/verbs/default/logprob", "logprob", "top_answer_share") == 1


def test_every_result_and_table_opens():
    run = Run.open(RUN)
    assert (run.name, run.reading) == ("format-1", "strict")
    stages = {
        ("sizes", "default"): "interventions logprob mcq probes probes-mlp",
        ("sizes", "random-weights"): "probes",
        ("sizes", "chat+pooling-mean"): "logprob mcq probes",
        ("few", "default"): "logprob probes transfer-sizes",
        ("verbs", "default"): "logprob mcq probes",
        ("triples", "default"): "cosine logprob",
    }
    found = {result.folder.relative_to(RUN / "tiny").parts for result in run.results}
    assert found == {(*subject, stage) for subject, names in stages.items() for stage in names.split()}
    assert {(r.subject.model, r.subject.family, r.subject.variant) for r in run.results} == {("tiny", "Tiny", "base")}
    check_files(run)


def test_no_file_holds_an_absolute_path():
    assert with_absolute_paths(RUN, HERE / "tiny") == []


def test_every_cache_opens_unless_it_was_pruned():
    for folder in set(RUN.glob("tiny/*/*")) - {FEW}:
        cache = Activations.open(folder)
        assert {cache.layer(layer).shape for layer in cache.layers} == {(len(cache.items), 16)}
    words = Embeddings.read(Activations.open(SIZES))
    assert (len(set(words.words[:, 0])), words.vectors.shape[1]) == (4, 16)
    with pytest.raises(Pruned):
        Activations.open(FEW)


@torch.no_grad()
def test_the_states_and_the_answers_are_those_of_a_plain_forward_pass():
    model = transformers.AutoModelForCausalLM.from_pretrained(HERE / "tiny")
    tokenizer = transformers.AutoTokenizer.from_pretrained(HERE / "tiny")
    cache = Activations.open(SIZES)
    assert (cache.layers, cache.width, len(cache.items)) == ([0, 1, 2], 16, 44)
    for row, text in enumerate(cache.items["text"]):
        states = model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states
        torch.testing.assert_close(cache.layer(2)[row], states[2][0, -1], rtol=1e-4, atol=1e-4)
    asked = scored_rows(SIZES / "logprob").iloc[0]
    start = len(tokenizer(asked["text"]).input_ids)
    for candidate, score in zip(asked["candidates"], asked["scores"], strict=True):
        ids = tokenizer(asked["text"] + candidate, return_tensors="pt").input_ids
        steps = model(ids).logits[0, start - 1 : -1].log_softmax(-1).gather(1, ids[0, start:, None])
        assert score == pytest.approx(steps.sum().item(), abs=1e-4)


def test_the_answers_give_their_scores():
    asked = scored_rows(SIZES / "logprob").query("prompt == '1'")
    margins = [yes - no for no, yes in asked["scores"]]
    assert roc_auc_score(asked["label"], margins) == stated(SIZES / "logprob", "logprob", "auroc")
    chosen = scored_rows(SIZES / "mcq").query("prompt == '1'")
    assert set(chosen["order"]) == {0, 1}
    assert (chosen["prediction"] == -1).mean() == stated(SIZES / "mcq", "mcq_strict", "unreadable_share")


def test_the_weights_give_the_probes_predictions():
    (saved,) = SavedProbes.read(SIZES / "probes").folds
    state, rows = saved.by_layer[2], scored_rows(SIZES / "probes").query("layer == 2")
    x = (Activations.open(SIZES).layer(2, "test") - state["mean"]) * state["inverse_std"]
    logits = torch.tensor([list(row) for row in rows["logits"]], dtype=torch.float32)
    torch.testing.assert_close(x @ state["weight"].T + state["bias"], logits, rtol=1e-4, atol=1e-4)
    assert saved.best_layer == 2
    assert len(SavedProbes.read(FEW / "probes").folds) == scored_rows(FEW / "probes")["cv_fold"].nunique() == 5
    for folder, method in ((FEW / "probes", "linear"), (FEW / "transfer-sizes", "transfer:sizes")):
        rows = scored_rows(folder).query("layer == 2")
        assert accuracy_score(rows["label"], rows["prediction"]) == stated(folder, method, "accuracy", 2)
    rows = scored_rows(FEW / "probes", "baselines").query("method == 'surface'")
    assert accuracy_score(rows["label"], rows["prediction"]) == stated(FEW / "probes", "surface", "accuracy")


def test_the_triples_give_their_cosines():
    anchor, near, far = Activations.open(TRIPLES).layer(2).reshape(4, 3, 16).unbind(1)
    rows = scored_rows(TRIPLES / "cosine").query("layer == 2")
    for column, other in (("cos_near", near), ("cos_far", far)):
        assert rows[column].tolist() == pytest.approx(torch.cosine_similarity(anchor, other).tolist(), abs=1e-5)


def test_the_interventions_give_their_scores():
    folder = SIZES / "interventions"
    unedited = scored_rows(folder).query("method == 'unedited'")
    assert roc_auc_score(unedited["label"], unedited["margin"]) == stated(folder, "unedited", "auroc")
    cache, directions = Activations.open(SIZES), load_geometries(next(folder.glob("parts/directions-*")))
    torch.testing.assert_close(directions["probed", 1].centre, cache.layer(1, "train").mean(0))


def test_the_saved_probes_are_tested_again_to_the_same_scores(run):
    mlp = ["--model.network", "{class_path: probes.mlp.MLP, init_args: {hidden: 4}}"]
    for flags in (["--model.code_length"], mlp):
        probes.__main__.main(["test", "--out", "run", "--data.activations", "run/tiny/sizes/default", *flags])
    check_scores(RUN, run, "view == 'probe'")


def test_the_tables_and_the_report_are_rebuilt(run, unsaved_figures):
    main(["report", "run"])
    check_scores(RUN, run, STORED, ("value", "n", "low", "high"))
    old, new = (pd.read_csv(place / "verdicts.csv") for place in (RUN, run))
    assert set(old) <= set(new)
    assert sorted(new[KEYS[:5]].to_numpy().tolist()) == sorted(old[KEYS[:5]].to_numpy().tolist())
    assert new["sentence"].notna().all()
    assert new.query("task == 'sizes' and condition == 'default'")["use"].notna().all()
    page = (run / "report.html").read_text()
    assert all(word in page for word in ("format-1", "sizes", "few", "verbs", "triples"))


def test_the_studies_go_on_without_computing_a_shard_or_an_answer_again(run):
    before = model_outputs(run)
    assert {file.suffix for file in before} == {".h5", ".parquet", ".safetensors"}
    for study in ("main", "control", "chat"):
        main(["run", "--config", f"studies/{study}.yaml"])
    after = model_outputs(run)
    # The one chunk of edits in which the release patched a word of the template is replaced.
    edits = run / SIZES.relative_to(RUN) / "interventions" / "parts"
    (mended,) = [file for file in after.keys() - before.keys() if file.parent == edits]
    del after[mended]
    assert [file.parent for file in before if after.get(file) != before[file]] in ([], [edits])
    # A later release may run the untrained control where the first did not.
    added = [file.relative_to(run) for file in after.keys() - before.keys()]
    # It also intervenes in the tasks that the first passed over.
    added = [file for file in added if file.parts[3] != "interventions" or (RUN / file.parent).exists()]
    # It also asks validation items where the first asked none. The new chunks hold those rows and no others.
    for folder in {file.parent.parent for file in added if file.parts[3] in ("logprob", "mcq")}:
        new = [file for file in added if file.parent.parent == folder]
        was, now = (pd.read_parquet(place / folder / "predictions.parquet") for place in (RUN, run))
        assert set(was["split"]) == {"test"}
        assert sum(len(pd.read_parquet(run / file)) for file in new) == (now["split"] == "validation").sum()
        added = [file for file in added if file not in new]
    assert [file for file in added if "random-weights" not in file.parts[2] or (RUN / file.parent).exists()] == []
    check_scores_after_a_rerun(run)
    # The release kept the task file only beside the cache. The rerun gives the probe a copy, to travel alone with.
    alone, rows = shutil.copytree(run / "tiny/sizes/default/probes", "alone"), [{"adjective": "vast", "noun": "lake"}]
    pd.testing.assert_frame_equal(load_probe(alone).predict(rows), load_probe(SIZES / "probes").predict(rows))


def test_a_stopped_study_computes_only_what_is_missing(run):
    sizes = run / SIZES.relative_to(RUN)
    lost = [sizes / "activations" / "shard-00001.h5", min(sizes.glob("logprob/parts/*"))]
    for file in [*lost, *run.glob("tiny/[sv]*/default/*/result.json"), *run.glob("tiny/triples/*/*/result.json")]:
        file.unlink()
    before = {file: state for file, state in model_outputs(run).items() if "interventions" not in file.parts}
    main(["run", "--config", "studies/main.yaml"])
    after = model_outputs(run)
    assert [file for file in before if after.get(file) != before[file]] == []
    assert all(file.is_file() for file in lost)
    check_scores_after_a_rerun(run, tolerance=2e-3)  # fitted again, and perhaps on another kind of processor
