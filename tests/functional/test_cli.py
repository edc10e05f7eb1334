from functools import cache

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from compose.results import StageResult
from functional.__main__ import main
from tests.functional.outcome import assert_scored_as_by_sklearn, values
from tests.tiny import START, save_tiny


@pytest.fixture
def command(tmp_path, tiny_llama, write_task):
    def run(method, *flags, model=tiny_llama, task=None):
        names = ["--model.name", str(model), "--data.task", task or write_task(), "--out", str(tmp_path / "run")]
        main(["test", "--config", f"configs/functional/{method}.yaml", *names, "--model.device", "cpu", *flags])
        (marker,) = tmp_path.glob(f"run/*/*/*/{method}/result.json")
        return StageResult.read(marker.parent)

    return run


def test_log_probabilities_are_those_of_a_plain_forward_pass(command, reference, tmp_path, write_task):
    flags = ["--model.length_normalised", "--model.pmi", "--model.calibration_items", "9", "--data.seed", "7"]
    result = command("logprob", *flags, task=write_task(slices=["noun"]))
    table = result.predictions()
    assert table.groupby("split").size().to_dict() == {"test": 2 * 15, "validation": 2 * 9}
    assert table["text"][0] == "Is a red gun a gun?\nAnswer:"
    score = cache(reference.score)  # the rows share their candidates, and so their priors
    for row in table.itertuples():
        plain, prior = (
            np.array([score(START + context, candidate) for candidate in row.candidates]) for context in (row.text, "")
        )
        characters = [len(candidate) - 1 for candidate in row.candidates]
        assert row.scores == pytest.approx(plain, rel=1e-4)
        assert row.scores_length == pytest.approx(plain / characters, rel=1e-4)
        assert row.scores_pmi == pytest.approx(plain - prior, abs=1e-3)
    for suffix in ("", "_calibrated", "_length", "_pmi"):
        assert table[f"prediction{suffix}"].tolist() == [row.argmax() for row in table[f"scores{suffix}"]]
        assert_scored_as_by_sklearn(result, f"logprob{suffix}", f"prediction{suffix}")
    first, found = table.query("split == 'test' and prompt == '1'"), values(result, "logprob", "1")
    assert found["auroc"] == pytest.approx(roc_auc_score(first["label"], [yes - no for no, yes in first["scores"]]))
    assert found["top_answer_share"] == first["prediction"].value_counts().max() / 15
    assert values(result, "constant", "")["accuracy"] == pytest.approx(2 / 3)

    config = yaml.safe_load((result.folder / "config.yaml").read_text())
    assert (config["data"]["seed"], config["calibration_items"], config["pmi"]) == (7, 9, True)
    assert {"logprob", "logprob_calibrated"} <= set(pd.read_csv(tmp_path / "run" / "results.csv")["method"])


def test_generated_answers_are_those_of_transformers(command, reference):
    table = command("mcq", "--model.max_new_tokens", "3", "--data.limit", "4").predictions()
    assert table.groupby(["split", "prompt", "order"]).size().tolist() == [4] * 8
    for output, whole in zip(table["output"], reference.generate(table["text"], 3, START), strict=True):
        assert output == whole or (whole.startswith(output) and "\n" in output.lstrip())


def test_other_weights_are_refused_unless_overwritten(command, tmp_path, capsys):
    folder = save_tiny(tmp_path / "model", num_hidden_layers=1)
    before = command("logprob", model=folder)
    scores = np.stack(before.predictions()["scores"])
    save_tiny(folder, num_hidden_layers=1, seed=1)
    with pytest.raises(SystemExit):
        command("logprob", model=folder)
    assert "was made with other weights. Choose another --out, or pass --overwrite" in capsys.readouterr().err
    assert StageResult.read(before.folder) == before
    after = command("logprob", "--overwrite", model=folder)
    assert (np.stack(after.predictions()["scores"]) != scores).all()


@pytest.mark.parametrize(
    ("method", "flags", "message"),
    [
        ("mcq", ["--model.pmi"], "--model.pmi goes with --model.method logprob"),
        ("logprob", ["--model.calibration_items=-1"], "calibration_items is -1"),
        ("mcq", ["--model.validation_items=-1"], "validation_items is -1"),
        ("logprob", ["--model.pmi_context", "Answer:"], "pmi is off"),
        ("logprob", ["--model.chat", "--data.task", "scan"], "scan has no prompt template that can be asked"),
        ("logprob", ["--model.device_map=auto", "--model.device=auto", "--trainer.devices=2"], "Leave devices and num"),
        ("logprob", ["--trainer.limit_test_batches", "0.5"], "left some items unasked"),
    ],
)
def test_a_bad_flag_gets_one_line_and_no_result(command, capsys, tmp_path, method, flags, message):
    with pytest.raises(SystemExit):
        command(method, *flags)
    line = capsys.readouterr().err.splitlines()[-1]
    assert line.startswith("error: ") and message in line
    assert not list(tmp_path.rglob("result.json"))


@pytest.mark.parametrize(
    ("words", "shown", "hidden"),
    [
        ([], "intervene", "--model.name"),
        (["test"], "--model.both_orders", "--edits"),
        (["intervene"], "--edits", "--model.both_orders"),
    ],
)
def test_each_command_has_its_own_help(capsys, words, shown, hidden):
    with pytest.raises(SystemExit, match="0"):
        main([*words, "--help"])
    text = capsys.readouterr().out
    assert shown in text and hidden not in text
