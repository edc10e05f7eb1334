"""The tutorial's own commands and files, on the real model, give the output and the scores that it quotes."""

import re
import shlex
import shutil

import pandas as pd
import pytest

from compose import bundled
from compose.__main__ import main
from compose.tasks import load_task

PAGE = (bundled.ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
ROWS = bundled.ROOT / "docs" / "examples" / "agreement.csv"
SCORE = re.compile(r"[+-]?\d\.\d+")


def agrees(quoted, found):
    """The words are the same, and the scores are within a few items, which another CPU's rounding may move."""
    if SCORE.sub("", quoted).split() != SCORE.sub("", found).split():
        return False
    return list(map(float, SCORE.findall(quoted))) == pytest.approx(list(map(float, SCORE.findall(found))), abs=0.02)


def test_the_tutorial_leads_from_a_csv_to_a_verdict(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROWS, tmp_path)
    commands, printed = [], []
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.S | re.M):
        if language == "csv":
            assert ROWS.read_text().startswith(block)
        elif language == "yaml":
            guessed = load_task("agreement.yaml")
            (tmp_path / "agreement.yaml").write_text(block)
            assert load_task("agreement.yaml").items.equals(guessed.items)  # only the prompt template was edited
        elif language == "sh":
            words = shlex.split(block)
            assert words[:3] == ["python", "-m", "compose"]
            main(words[3:])
            commands.append(words[3])
            printed = capsys.readouterr().out.splitlines()
        else:
            assert [line for line in block.splitlines() if not any(agrees(line, other) for other in printed)] == []
    assert commands == ["new", "show", "run"]

    for path in re.findall(r"`(runs/\S+)`", PAGE):
        assert (tmp_path / path).is_file()
    (sentence,) = pd.read_csv("runs/agreement/verdicts.csv")["sentence"]
    assert agrees(" ".join(re.findall(r"^> (.*)", PAGE, re.M)), sentence), sentence
    results = pd.read_csv("runs/agreement/results.csv").query("condition == 'default'")
    probe = results[(results["method"] == "linear_best") & (results["metric"] == "weighted_f1")]
    sizes = dict(zip(probe["slice"].fillna(""), probe["n"], strict=True))
    assert sizes == {"": 400, "nearer_noun=same": 200, "nearer_noun=different": 200}


def test_no_word_of_the_example_gives_its_label_away():
    rows = pd.read_csv(ROWS)
    words = rows.assign(word=rows["sentence"].str.split()).explode("word")
    counts = pd.crosstab(words["word"].to_numpy(), words["grammatical"].to_numpy())
    assert counts["yes"].equals(counts["no"]) and rows["sentence"].is_unique
