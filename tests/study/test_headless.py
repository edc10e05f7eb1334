"""A default study of models that have no language-model head."""

from pathlib import Path

import pandas as pd

from tests.engine.test_headless import CLASSIFIER, save_headless
from tests.study.harness import BARE_PROBES, run, scores


def test_a_study_probes_them_and_says_what_it_left_out(hub, capsys):
    save_headless(Path("encoder"), "bert"), save_headless(Path("classifier"), "llama", CLASSIFIER)
    hub.publish("lab/encoder", "encoder")
    run("--dry_run", models="lab/encoder classifier")
    capsys.readouterr()
    run("--random_weights", "--errors", "--interventions", *BARE_PROBES, models="lab/encoder classifier")

    said = capsys.readouterr().err
    for stage in ("logprob", "mcq", "answers"):
        assert said.count(f"{stage} is skipped, because") == 2
    for model in ("lab--encoder", "classifier"):
        made = {"/".join(file.parts[-3:-1]) for file in Path("run", model).rglob("result.json")}
        assert {"default/probes", "default/comparison", "random-weights/probes"} <= made
        assert made.isdisjoint(f"default/{stage}" for stage in ("logprob", "outputs", "mcq", "answers", "errors"))
    assert "behaviour" not in set(scores()["view"]) and "token_probabilities" not in set(scores()["method"])
    assert not pd.read_csv("run/verdicts.csv")["sentence"].str.contains("outputs").any()
