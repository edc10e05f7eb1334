"""Several probe stages in one study."""

import json

import pandas as pd
from safetensors.numpy import load_file

from tests.probes.caches import logits_of
from tests.study.harness import run, scores, write_task, written_at
from tests.tiny import save_tiny

BARE = {"baselines": False, "control": False}
NO_ANSWERS = ("--stages.logprob", "null", "--stages.mcq", "null")
ONE_FIT = ("--stages.extract", "{init_args: {layers: [1]}}", "--stages.probes", "{init_args: {l2: [1.0]}}")
MLP = {"network": {"class_path": "probes.mlp.MLP", "init_args": {"hidden": 2}}, "training": {"max_epochs": 1}}


def test_each_stage_is_known_by_its_key_and_runs_on_the_random_weights_control(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tiny(tmp_path / "a", num_hidden_layers=1)
    write_task(tmp_path)
    options = {"probes": {"l2": [0.5]}, "strong": {"l2": [7.0], "control": True}, "mlp": MLP}
    stages = {key: {"class_path": "probes.stage.Probe", "init_args": BARE | given} for key, given in options.items()}
    stages |= {"extract": {"init_args": {"layers": [1], "token_probabilities": False}}, "logprob": None, "mcq": None}
    flags = ["--random_weights", "--stages", json.dumps(stages)]
    run(*flags)

    folder = tmp_path / "run" / "a" / "sizes" / "default"
    assert set(load_file(folder / "probes" / "weights.safetensors")["l2"]) == {0.5}
    assert set(load_file(folder / "probes-strong" / "weights.safetensors")["l2"]) == {7.0}
    methods = pd.read_csv("run/results.csv").groupby("condition")["method"].agg(set)
    assert {"linear", "linear-strong", "linear-strong_control", "mlp"} <= methods["default"]
    assert {"linear_best", "linear-strong_best", "mlp_best"} <= methods["default"] & methods["random-weights"]

    def written():
        return {path: path.stat().st_mtime_ns for path in folder.glob("probes*/*.safetensors")}

    before = written()
    run(*flags)
    assert written() == before and len(before) == 3


def write_pairs(folder, name, wrong, **keys):
    """Write a task whose right candidate repeats the context's word, and whose wrong one is `wrong` of two words."""
    words = [f"{letter}{number}" for letter in "abcdef" for number in range(10)]
    rows = [(word, wrong(word, words[at ^ 1]), at // 2) for at, word in enumerate(words)]
    pd.DataFrame(rows, columns=["word", "wrong", "pair"]).to_csv(folder / f"{name}.csv", index=False)
    prompt = {"context": "Say {{ word }}:", "choices": {"right": " {{ word }}", "wrong": " {{ wrong }}"}}
    task = {"name": name, "source": {"files": f"{name}.csv"}, "answer": "right", "group": "pair", "prompts": [prompt]}
    (folder / f"{name}.yaml").write_text(json.dumps(task | keys))


def test_the_candidates_alone_are_a_baseline_whether_or_not_the_task_is_probed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tiny(tmp_path / "a", num_hidden_layers=1)
    write_pairs(tmp_path, "marked", lambda word, other: other.upper(), probe=False)
    write_pairs(tmp_path, "swapped", lambda word, other: other, test_size=20)
    run(*NO_ANSWERS, *ONE_FIT, tasks="marked.yaml swapped.yaml")
    found = scores().query("view == 'baseline' and metric == 'accuracy'").set_index(["task", "method"])["value"]
    assert found["marked", "candidates_only"] == found["swapped", "surface"] == 1
    assert found["swapped", "candidates_only"] < 0.75
    rows = pd.read_parquet("run/a/marked/default/baselines/predictions.parquet")
    assert len(rows) == 60 and rows.groupby("group")["cv_fold"].nunique().max() == 1
    assert "candidates_only" in set(pd.read_parquet("run/a/swapped/default/probes/validation.parquet")["method"])
    before = written_at()
    run(*NO_ANSWERS, *ONE_FIT, tasks="marked.yaml swapped.yaml")
    assert written_at() == before


def test_naming_words_keeps_every_baseline_and_the_untrained_model_gets_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tiny(tmp_path / "a", num_hidden_layers=1)
    write_task(tmp_path)
    task, folder = tmp_path / "sizes.yaml", tmp_path / "run" / "a" / "sizes"

    def baselines(*options):
        run(*NO_ANSWERS, *ONE_FIT, *options)
        rows = pd.read_parquet(folder / "default" / "probes" / "baselines.parquet")
        return {method: logits_of(part).tolist() for method, part in rows.groupby("method")}

    plain = baselines("--random_weights")
    assert {file.stem for file in folder.glob("random-weights/probes/*.parquet")} == {"predictions", "validation"}
    task.write_text(task.read_text() + "words: [noun]\n")
    named = baselines()
    assert (named["surface"], named["lexical_whole_text"]) == (plain["surface"], plain["lexical"])
    assert named.keys() - plain.keys() == {"lexical_whole_text"}
