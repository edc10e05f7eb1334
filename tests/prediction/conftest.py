"""One small run with a task of every kind. It is then pruned and moved, and its task files are deleted."""

import json
import random
import shutil
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

from compose.__main__ import main
from tests.tiny import save_tiny

SPLIT = "source: {files: rows.jsonl, split_column: split}\n"
ASKED = 'prompts: [{context: "Is the {{ thing }} small?", choices: {"no": " No", "=yes": " Yes"}}]\n'
TASKS = {
    "classes": SPLIT + 'derived: {thing: "{{ size }} {{ noun }}"}\nlabel: label\nshots: 2\n' + ASKED,
    "crossed": 'source: {files: rows.jsonl}\ncross_validate: true\nlabel: label\nprobe_text: "A {{ noun }}"\n',
    "pairs": SPLIT
    + 'answer: good\nprompts: [{context: "", choices: {bad: "A {{ noun }} are", good: "A {{ noun }} {{ size }}"}}]\n',
    "listed": SPLIT
    + 'options: offers\ncorrect: size\nprompts: [{context: "The {{ noun }} is", option: " {{ option }}"}]\n',
    "pooled": SPLIT + 'options: all\ncorrect: size\noptions_by: label\nprobe_text: "The {{ noun }} is"\n',
    "number": SPLIT + 'kind: number\nlabel: length\nprobe_text: "A {{ size }} {{ noun }}"\n',
    "free": SPLIT
    + "kind: open\ncorrect: size\nshots: 1\nmax_new_tokens: 3\nmarking: tests.prediction.conftest.by_label\n"
    + 'prompts: [{context: "Q: {{ noun }}?\\nA:"}]\n',
}


def by_label(output, accepted, *_, **__):
    return accepted[0] in ("tiny", "little")


def make_rows():
    draw, rows = random.Random(0), []
    for place in range(96):
        size = draw.choice([["huge", "vast"], ["tiny", "little"]][place % 2])
        others = [["a", "I", "o"], ["xqzj zzq", "qqzx jj", "zzjq xx"]][place % 2]  # a random model prefers the shortest
        rows.append(
            {
                "noun": "".join(draw.choices("abcdefg", k=4)) + "<|user|>" * (place % 9 == 0),
                "size": size,
                "label": ["no", "=yes"][place % 2],
                "offers": draw.sample([size, *others][: 2 + place % 3], k=2 + place % 3),
                "length": len(size) + draw.random(),
                "split": ["train", "train", "validation", "test"][place // 2 % 4],
            }
        )
    return rows


@pytest.fixture(scope="session")
def rows():
    return pd.DataFrame(make_rows())


@pytest.fixture(scope="session")
def travelled(tmp_path_factory):
    """The folder of the model's results. The model lies in `tiny`, two folders above it."""
    home = tmp_path_factory.mktemp("home")
    with chdir(home):
        save_tiny(Path("tiny"), num_hidden_layers=2)
        Path("rows.jsonl").write_text("\n".join(map(json.dumps, make_rows())))
        for name, text in TASKS.items():
            Path(f"{name}.yaml").write_text(text)
        stages = {
            "extract": {"init_args": {"layers": [1, 2], "token_probabilities": False}},
            "probes": {"init_args": {"baselines": False, "control": False, "l2": [0.1]}},
            "answers": {"init_args": {"layers": [1, 2], "p_true": False}},
            "errors": {"init_args": {"l2": [0.1]}},
            "logprob": None,
            "mcq": None,
        }
        tasks = [{"name": f"{n}.yaml", "skip": [] if n in ("free", "listed") else ["answers"]} for n in TASKS]
        study = {"models": ["tiny"], "tasks": tasks, "out": "run", "stages": stages, "errors": True, "prune": True}
        Path("study.json").write_text(json.dumps(study | {"report": False, "random_weights": False}))
        main(["run", "--config", "study.json"])
    away = tmp_path_factory.mktemp("away")
    for name in ("run", "tiny"):
        shutil.move(home / name, away)
    shutil.rmtree(home)
    return away / "run" / "tiny"
