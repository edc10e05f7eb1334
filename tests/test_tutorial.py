"""The tutorial's own commands and files, with a tiny model in place of the real one."""

import re
import shlex
import shutil

import pandas as pd

from compose import bundled
from compose.__main__ import main
from compose.tasks import load_task

PAGE = (bundled.ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
ROWS = bundled.ROOT / "docs" / "examples" / "agreement.csv"
MODEL = "HuggingFaceTB/SmolLM2-135M"


def test_the_tutorial_leads_from_a_csv_to_a_verdict(tiny_llama, tmp_path, monkeypatch, capsys):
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
            main([tiny_llama if word == MODEL else word for word in words[3:]])
            commands.append(words[3])
            printed = [line.split() for line in capsys.readouterr().out.splitlines()]
        else:  # all that is quoted is printed, but for the real model's own scores
            assert [line for line in block.splitlines() if line.split() not in printed and "SmolLM2" not in line] == []
    assert commands == ["new", "show", "run"]

    for path in re.findall(r"`(runs/\S+)`", PAGE):
        assert (tmp_path / path).is_file()
    (verdict,) = pd.read_csv("runs/agreement/verdicts.csv")["verdict"]
    assert verdict in ("only_words", "cannot_tell")  # random weights know nothing
    results = pd.read_csv("runs/agreement/results.csv")
    probe = results[(results["method"] == "linear_best") & (results["metric"] == "weighted_f1")]
    sizes = dict(zip(probe["slice"].fillna(""), probe["n"], strict=True))
    assert sizes == {"": 240, "nearer_noun=same": 120, "nearer_noun=different": 120}


def test_no_word_of_the_example_gives_its_label_away():
    rows = pd.read_csv(ROWS)
    words = rows.assign(word=rows["sentence"].str.split()).explode("word")
    counts = pd.crosstab(words["word"].to_numpy(), words["grammatical"].to_numpy())
    assert counts["yes"].equals(counts["no"]) and rows["sentence"].is_unique
