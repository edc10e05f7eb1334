"""`compose new` and `compose show`."""

import csv
import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from transformers import AutoTokenizer

from compose.__main__ import main
from compose.cli.task_commands import new, show
from compose.errors import ComposeError
from compose.tasks import load_task, multiple_choice, probe_texts, questions
from tests.study.harness import BARE_PROBES


@pytest.fixture
def started(tmp_path):
    """Runs `new` on twelve rows of a pattern, and returns the task and its questions."""

    def start(header, row, **options):
        with (tmp_path / "my data.csv").open("w", newline="", encoding="utf-8") as stream:
            csv.writer(stream, delimiter=";").writerows([["My title"], header, *map(row, range(12))])
        new(tmp_path / "my data.csv", **options)
        task = load_task(str(options.get("out", tmp_path / "my data.yaml")))
        assert probe_texts(task) and multiple_choice(task, task.spec.prompts[0])
        return task, questions(task, task.spec.prompts[0])

    return start


def test_new_tells_text_label_and_slices_apart(started):
    header = ["ID", "Sentence 1", "2nd sentence", "Genre", "Gold label", "Notes"]
    labels = ["Entailment", "neutral", "entailment ", "contradiction"]
    task, asked = started(header, lambda i: [i, f"A {i}.", f"B {i}.", "ab"[i % 2], labels[i % 4], f"see {i}"])
    assert asked.contexts[0] == (
        "Answer with contradiction, Entailment or neutral.\nSentence 1: A 0.\n2nd sentence: B 0.\nGold label:"
    )
    assert asked.items["label"].tolist() == [1, 2, 1, 0] * 3
    assert task.spec.slices == ["Genre"]


@pytest.mark.parametrize(
    ("labels", "answers"),
    [
        (("0", "1.0"), [" No", " Yes"]),
        (("FALSE", "TRUE"), [" False", " True"]),
        (("否", "是"), [" 否", " 是"]),
        (("a: {{ 7*7 }}", 'b "#"'), [" a: {{ 7*7 }}", ' b "#"']),
    ],
)
def test_new_finds_a_label_of_any_name_and_spelling(started, labels, answers):
    _, asked = started(["句子", "OK? {{"], lambda i: [f"猫{i}", labels[i % 2]])
    assert asked.candidates[0] == answers and asked.items["label"].tolist() == [0, 1] * 6
    assert asked.contexts[3].endswith("\n句子: 猫3\nOK? {{:")


def test_new_sees_minimal_pairs(started):
    _, asked = started(["sentence_bad", "sentence_good"], lambda i: [f"{i} cats is", f"{i} cats are"])
    assert asked.contexts[2] == "" and asked.candidates[2][asked.items["label"][2]] == "2 cats are"


def test_new_takes_the_label_the_group_and_a_place(started, tmp_path):
    out = tmp_path / "tasks" / "mine.yaml"
    header = ["text", "label", "mine", "verb"]
    task, _ = started(header, lambda i: [f"a {i}", i % 2, i % 3, i // 3], label="Mine", group="verb", out=out)
    assert (task.spec.label, task.spec.group, task.classes) == ("mine", "verb", ("0", "1", "2"))


def test_new_never_overwrites(task_file, rows, tmp_path):
    task_file(rows(12))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for out in before:
        with pytest.raises(ComposeError, match="--out"):
            new(tmp_path / "rows.csv", out)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_new_names_a_row_that_stops_its_task(started):
    with pytest.raises(ComposeError, match=r'does not run yet: .*row 8: "label" is empty'):
        started(["text", "label"], lambda i: [f"a {i}", "" if i == 5 else i % 2])


def test_show_prints_the_splits_and_the_balance(capsys):
    show("mini-addone")
    out = capsys.readouterr().out
    lines = [line.split() for line in out.splitlines()]
    assert ["train", "168", "46", "84", "84"] in lines and ["test", "80", "23", "40", "40"] in lines
    assert '  | Answer:\n  wrong: " No"\n  right: " Yes"' in out and "warning" not in out


@pytest.mark.parametrize("chat", [False, True])
def test_show_prints_what_the_tokenizer_makes_and_needs_no_weights(task_file, rows, tiny_llama, tmp_path, capsys, chat):
    model = shutil.copytree(tiny_llama, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    tokenizer, text = AutoTokenizer.from_pretrained(model), "Is it right? text 0\nAnswer:"
    turn = [{"role": "user", "content": text}]
    exact = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True) if chat else f"<s>{text}"
    show(task_file(rows(12)), str(model), chat=chat)
    block = "\n".join(f"  | {line}" for line in exact.split("\n"))
    last = tokenizer.decode(tokenizer(exact)["input_ids"][-1])
    out = capsys.readouterr().out
    assert f"rows.csv, row 2\n{block}\n  wrong: " in out
    assert f"{block}\n  probed: {json.dumps(last)}\n" in out


def test_show_prints_the_tokens_of_a_probed_word(task_file, rows, tiny_llama, capsys):
    data = [row | {"text": f"A fake gun {i}", "word": "fake"} for i, row in enumerate(rows(12))]
    show(task_file(data), tiny_llama, pooling="word:word")
    assert 'probed: " fake"\n' in capsys.readouterr().out


def test_a_command_escapes_what_its_terminal_cannot_print(task_file, rows):
    file = task_file([row | {"text": f"Zoë {row['text']}"} for row in rows(12)], probe=False)
    command = [sys.executable, "-m", "compose", "show", str(file)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0, done.stderr
    assert r"Zo\xeb" in done.stdout


def test_show_warns_of_what_would_mislead(task_file, rows, capsys):
    data = rows(60)
    task_file(data[:40], file="train.csv")
    task_file(data[40:50], file="dev.csv")
    test = [data[1] | {"label": "yes"}, data[51] | {"text": "a\xa0b"}]
    prompts = [{"context": "{{ text }} Answer:", "choices": {"no": "No", "yes": "Yes"}}]
    source = {"files": {"train": "train.csv", "validation": "dev.csv", "test": "rows.csv"}}
    show(task_file(test, source=source, group="word", prompts=prompts))
    warnings = [line for line in capsys.readouterr().out.splitlines() if line.startswith("warning: ")]
    expected = [
        "also occur among the rows to learn from: 1 (",
        'share 1 of the 2 test values of "word" (w0)',
        'No test item has the label "no"',
        "U+00A0",
        "no space before its choices",
    ]
    assert all(part in line for part, line in zip(expected, warnings, strict=True))
    assert "rows.csv, row 2 repeats" in warnings[0] and "train.csv, row 3" in warnings[0]


def test_show_warns_of_a_label_in_the_prompt(task_file, rows, capsys):
    show(task_file(rows(12), probe_text="{{ text }} {{ Label }}"))
    assert "may give the answer away" in capsys.readouterr().out


def test_minimal_pairs_run_from_the_file_that_new_writes(started, tiny_llama, tmp_path):
    task, _ = started(["good", "bad"], lambda i: [f"The {i} cats are here.", f"The {i} cats is here."])
    short = ["--stages.mcq", "{init_args: {max_new_tokens: 2}}"]
    flags = ["--out", str(tmp_path / "run"), "--report=false", *BARE_PROBES, *short]
    main(["run", "--models", tiny_llama, "--tasks", str(task.file), *flags])
    results = pd.read_csv(tmp_path / "run" / "results.csv").query("metric == 'accuracy'")
    assert {"logprob", "mcq_strict", "linear_best"} <= set(results["method"][results["n"] == 12])
