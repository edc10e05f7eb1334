"""Whole studies of words in sentences and of conversations, and their saved probes."""

import json
import random
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from compose import Activations, Run, load_probe
from compose.__main__ import main
from compose.errors import ComposeError
from compose.study import Study, run_study
from probes.controls import control_labels
from probes.data import ShardData
from tests.tiny import save_tiny

WORDS = 'source: {files: words.csv}\nprobe_text: "{{ s }}"\nspan: {word: i}\ncross_validate: false\n'
CHATS = """\
source: {files: chats.jsonl, split_column: split}
messages: messages
span: {role: assistant}
label: label
metric: auroc
prompts: [{context: "Is it long?", choices: {"no": " No", "yes": " Yes"}}]
"""
FEW = {
    "extract": {"init_args": {"layers": [1, 2], "shard_size": 250}},
    "components": None,
    "mcq": None,
    "compare": None,
}
BARE = FEW | {"probes": {"init_args": {"baselines": False, "control": False, "l2": [1.0]}}}


def write_rows():
    draw, words, chats = random.Random(0), [], []
    vocabulary = ["the", "red", "car", "dog", "sat", "on", "old", "mat", "gun", "coat"]
    for _ in range(100):
        s = draw.choices(vocabulary, k=6)
        words += [(" ".join(s), i, len(s[i]) > 2 and s[i] < "h", i and s[i - 1] < "h", i % 2) for i in range(6)]
    pd.DataFrame(words, columns=["s", "i", "own", "before", "place"]).astype({"before": bool}).to_csv("words.csv")
    for n in range(260):
        reply = " ".join(draw.choices([*vocabulary, "<b>", "=1"], k=3 + 4 * (n % 2)))
        turns = [{"role": "user", "content": f"Say {n} </s>"}, {"role": "assistant", "content": reply}]
        split = "train" if n < 80 else "validation" if n < 220 else "test"
        chats.append({"messages": turns, "label": ["no", "yes"][n % 2], "split": split})
    Path("chats.jsonl").write_text("\n".join(map(json.dumps, chats)))
    Path("few.jsonl").write_text("\n".join(json.dumps({"messages": row["messages"]}) for row in chats[-4:]))
    Path("chats.yaml").write_text(CHATS)
    for label in ("own", "before", "place"):
        Path(f"{label}.yaml").write_text(f"{WORDS}label: {label}\n")


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("spans")):
        save_tiny(Path("tiny"), num_hidden_layers=2)
        write_rows()
        tasks = ["own.yaml", "before.yaml", "place.yaml", "chats.yaml"]
        study = Study(["tiny"], tasks, "run", stages=FEW, random_weights=False, report=False)
        run_study(study)
        run_study(replace(study, tasks=["own.yaml"], stages=BARE, site="mlp.up_proj", pooling="first"))
    return folder


@pytest.fixture
def home(studied, monkeypatch):
    monkeypatch.chdir(studied)


@pytest.mark.parametrize("task", ["own", "before", "place", "chats"])
def test_the_baselines_see_the_span_its_neighbours_its_position_and_its_length(home, task):
    scores = Run.open("run").table.query("task == @task and metric == 'accuracy' and method in ('surface', 'lexical')")
    assert len(scores) >= 2 and scores["value"].min() > 0.97


def test_no_text_is_in_two_shards_and_the_control_labels_word_types(home):
    cache = Activations.open("run/tiny/own/default")
    by_shard = [set(cache.items["text"][cache._read(name, 1)[0]]) for name in cache.manifest.shards]
    assert len(by_shard) == 3 and sum(map(len, by_shard)) == cache.items["text"].nunique()
    items = ShardData(cache).items
    train = items.folds[0].train
    words = [text[slice(*json.loads(spans)[0][0])] for text, spans in cache.items[["text", "spans"]].to_numpy()[train]]
    labels = pd.Series(control_labels(items, train, 0))
    assert (labels.groupby(words).nunique().max(), labels.nunique()) == (1, 2)


def test_a_site_is_stored_and_predicts_as_a_condition_of_its_own(home):
    folder = "run/tiny/own/site-mlp.up_proj+pooling-first"
    assert Activations.open(folder).width == 48
    tested = pd.read_parquet(f"{folder}/probes/predictions.parquet").query("chosen")
    rows = pd.read_csv("words.csv", dtype=str).iloc[[int(item.split("/")[1]) - 1 for item in tested["item"]]]
    found = load_probe(folder).predict(rows[["s", "i"]])
    expected = torch.tensor(np.stack(tested["logits"])).softmax(dim=1)
    np.testing.assert_allclose(found.filter(like="probability"), expected, atol=1e-4)
    with pytest.raises(ComposeError, match=r'row 1: "i" is "9".* or remove the row'):
        load_probe(folder).predict([{"s": "a b", "i": 9}])


MONITOR = "run/tiny/chats/chat+pooling-mean"


def test_a_monitor_flags_new_chats_by_its_saved_threshold(home):
    probe, items = load_probe(MONITOR), Run.open("run").items().query("task == 'chats'")
    found = probe.predict(pd.read_json("chats.jsonl", lines=True)[["messages"]])
    np.testing.assert_allclose(found["score"][220:], items["probe_score"], atol=1e-3)
    negatives = found["score"][80:220:2]
    assert list(probe.thresholds) == [5] and probe.thresholds[5][0] == pytest.approx(sorted(negatives)[-3], abs=1e-3)
    assert found["flagged_at_fpr_5"].equals(found["score"] > probe.thresholds[5][0])
    assert "Say 220 </s>" in items["text"].iloc[0]


def test_each_tokens_score_is_the_probe_on_a_plain_pass(home):
    main(["predict", MONITOR, "few.jsonl", "--per_token", "--out", "tokens.csv"])
    tokens, probe = pd.read_csv("tokens.csv", keep_default_na=False), load_probe(MONITOR)
    rows = pd.read_json("few.jsonl", lines=True)
    means = tokens.query("in_span").groupby("row")["score"].mean()
    np.testing.assert_allclose(means, probe.predict(rows)["score"], atol=1e-3)
    first = tokens.query("row == 1")
    spelt = first["token"].str.replace("'=", "=").groupby(first["role"]).sum()
    assert [spelt["user"], spelt["assistant"]] == [turn["content"] for turn in rows["messages"][0]]

    chat = [{"role": "user", "content": "a gun"}, {"role": "assistant", "content": "the dog"}]
    Path("one.jsonl").write_text(json.dumps({"messages": chat}))
    main(["predict", MONITOR, "one.jsonl", "--per_token", "--out", "tokens.csv"])
    ids = AutoTokenizer.from_pretrained("tiny").apply_chat_template(chat, return_tensors="pt")["input_ids"]
    states = AutoModelForCausalLM.from_pretrained("tiny")(ids, output_hidden_states=True).hidden_states
    logits = probe.classifier.logits(states[probe.classifier.layers[0]].transpose(0, 1), [None] * ids.shape[1])
    np.testing.assert_allclose(pd.read_csv("tokens.csv")["score"], logits.diff()[:, 0], atol=1e-3, rtol=1e-4)


def test_the_page_shades_the_replies_and_keeps_text_as_text(home):
    main(["predict", MONITOR, "few.jsonl", "--per_token", "--out", "page.html"])
    page = Path("page.html").read_text()
    assert (page.count("<section>"), page.count("<dt>assistant</dt>"), "<b>" in page) == (4, 4, False)
    user, reply = page.split("<dd")[1:3]
    assert ("background" in user, "background" in reply) == (False, True)


def test_a_chat_that_is_too_long_is_named_before_the_model_loads(home, capsys):
    long = {"messages": [{"role": "assistant", "content": "a " * 3000}], "label": "no", "split": "train"}
    Path("long.jsonl").write_text(f"{Path('chats.jsonl').read_text()}\n{json.dumps(long)}")
    Path("long.yaml").write_text(CHATS.replace("chats.jsonl", "long.jsonl"))
    with pytest.raises(ComposeError) as raised:
        run_study(Study(["tiny"], ["long.yaml"], "long", report=False))
    printed = capsys.readouterr().err
    assert "long.jsonl, line 261 has 3" in f"{raised.value}{printed}" and "runs on" not in printed
