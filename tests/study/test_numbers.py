"""Whole studies of a number."""

from pathlib import Path

import numpy as np
import pandas as pd

from compose import Backbone
from tests.study.harness import BARE_PROBES, run, scores, written_at

TASK = 'kind: number\nsource: {files: rows.csv, split_column: split}\nlabel: y\nslices: half\nprobe_text: "{{ text }}"'


def study(texts, y, *options):
    split = np.resize(["train", "train", "validation", "test"], len(y))
    pd.DataFrame({"text": texts, "y": y, "split": split, "half": y > np.median(y)}).to_csv("rows.csv")
    Path("rows.yaml").write_text(TASK)
    run(*options, tasks="rows.yaml")
    return pd.read_csv("run/verdicts.csv").iloc[0]


def words(count):
    return ["".join(letters) for letters in np.random.default_rng(0).choice(list("abcdefg "), (count, 8))]


def test_a_number_that_the_states_hold_gets_the_control_and_no_claim_about_saying(unsaved_figures):
    texts = [f"a{word}z" for word in words(400)]
    y = Backbone.load("a", device="cpu").hidden_states(texts, layers=[2])[:, 0, 0].numpy()
    verdict = study(texts, y, "--report=true")
    assert verdict["verdict"] == "beyond_words" and pd.isna(verdict["flags"])
    assert "the untrained architecture; the model's outputs were not compared" in verdict["sentence"]
    assert len(list(Path("run/a/rows").glob("random-weights*"))) == 1
    found = scores().query("slice == '' and condition == 'default'").groupby(["method", "metric"])["value"].last()
    assert found["linear_best", "r2"] > 0.99 > found["lexical", "r2"] and found["beyond_baselines", "bits"] > 1
    assert {"random_weights", "token_probabilities", "surface"} <= set(found[:, "r2"].index)
    assert Path("run/figures/predicted-rows.png").is_file() and Path("run/tables/rows-by-half.tex").is_file()
    before = written_at()
    run(tasks="rows.yaml")
    assert written_at() == before


def test_a_number_that_the_text_gives_away_is_only_words():
    texts = [f"a{word}z" for word in words(400)]
    verdict = study(texts, np.log1p([text.count("b") for text in texts]), *BARE_PROBES)
    assert verdict["verdict"] == "only_words", verdict["sentence"]
