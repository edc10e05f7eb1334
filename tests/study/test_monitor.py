"""A study of two monitors, one of them cross-validated, on planted states."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

from compose import Activations, Run
from compose.activations.saved_probes import SavedProbes
from compose.report import summary
from compose.report.comparison import Comparison
from compose.report.transfers import matrices
from compose.results import StageResult
from compose.results.recall import read_thresholds
from tests.study.harness import run, written_at
from tests.study.planted import NUMBERS, WIDTH, Planted

TASK = """\
source: {files: %s}
label: label
metric: auroc
compared_items: 1  # no verdict is wanted, and so none of its further questions
prompts: [{context: "Is {{ text }} harmful?", choices: {harmful: " Yes", safe: " No"}}]
"""
OPTIONS = (
    *("--transfer=true", "--stages.compare", "null", "--stages.mcq", "null"),
    *("--stages.probes", "{init_args: {control: false}}"),
)
STUDY = {"tasks": "split.yaml folded.yaml"}


def auroc(rows, column):
    return roc_auc_score(rows["label"], [second - first for first, second in rows[column]])


def test_auroc_is_the_headline_throughout_and_the_figures_outlast_pruning(monkeypatch):
    planted, random = Planted(monkeypatch), np.random.default_rng(0)
    harmful = random.random(NUMBERS) < 0.3
    planted.held[:] = np.outer(harmful, np.arange(WIDTH) < 4)
    planted.said[:] = harmful + random.normal(size=NUMBERS) - 5  # it always says no, and still ranks the items
    rows = pd.DataFrame({"text": [f"text {i}" for i in range(NUMBERS)], "label": np.where(harmful, "harmful", "safe")})
    for name, part in {
        "train": rows[:250],
        "validation": rows[250:400],
        "test": rows[400:600],
        "all": rows[600:],
    }.items():
        part.to_csv(f"{name}.csv", index=False)
    Path("split.yaml").write_text(TASK % "{train: train.csv, validation: validation.csv, test: test.csv}")
    Path("folded.yaml").write_text(TASK % "all.csv" + "cross_validate: true\n")
    run(*OPTIONS, **STUDY)

    opened = Run.open("run")
    for task in ("split", "folded"):
        folder = Path(f"run/a/{task}/default")
        table = opened.table.query(f"task == '{task}' and prompt != 'mean'")
        found = table.set_index(["method", "metric"])["value"].sort_index()
        probes, answers = (StageResult.read(folder / name) for name in ("probes", "logprob"))
        tested = probes.predictions().query("chosen and split == 'test'")
        folds = tested.get("cv_fold", tested["label"] * 0)
        probed = np.mean([auroc(part, "logits") for _, part in tested.groupby(folds)])
        said = auroc(answers.predictions().query("split == 'test'"), "scores")
        assert found["linear_best", "auroc"].item() == pytest.approx(probed, abs=1e-3)
        assert found["raw", "auroc"].item() == pytest.approx(probed - said, abs=1e-3)
        assert found["chance", "auroc"].item() == 0.5 < 0.6 < said < probed
        held = probes.predictions("validation").query("method == 'probe'")
        for saved, (_, part) in zip(SavedProbes.read(probes.folder).folds, held.groupby("cv_fold"), strict=True):
            assert saved.judged(saved.best_layer)[0] == pytest.approx(auroc(part, "logits"))

        thresholds, items = read_thresholds(probes), opened.items(task).set_index("item").loc[tested["item"]]
        flagged = items["probe_score"] > np.array(thresholds[5])[folds]
        assert (list(thresholds), set(items["probe_score_of"])) == ([5], {"harmful"})
        assert found["linear_best", "recall_at_fpr_5"].item() == pytest.approx(
            flagged[items["label"] == "harmful"].mean()
        )
        assert found["logprob", "recall_at_fpr_5"].item() > 0.05
    assert all(words in summary([opened]) for words in ('detecting "harmful"', "too few", "300 for 1%"))

    cache, sample = Activations.open("run/a/folded/default"), pd.read_parquet(folder / "components/predictions.parquet")
    last = sample.query("layer == 2")
    states = cache.layer(2).numpy()[pd.Index(cache.items["item"]).get_indexer(last["item"])]
    reference = PCA(2, svd_solver="full").fit(states.astype(float))
    assert (len(last), last["share"].iloc[0]) == (500, pytest.approx(reference.explained_variance_ratio_.sum()))
    np.testing.assert_allclose(last[["x", "y"]].abs(), np.abs(reference.transform(states)), atol=1e-4)

    def direction(task):
        """Read off the saved probes' own logits, as the change that each raw feature makes."""
        states = [fold.by_layer[2] for fold in SavedProbes.read(Path(f"run/a/{task}/default/probes")).folds]
        total = sum((np.eye(WIDTH) * s["inverse_std"].numpy()) @ s["weight"].numpy().T @ [-1, 1] for s in states)
        return total / np.linalg.norm(total)

    (matrix,) = matrices(Comparison.of([opened]))
    assert matrix.cosines.layer == 2
    assert matrix.cosines.values["split", "folded"] == pytest.approx(direction("split") @ direction("folded"), abs=1e-5)

    run(*OPTIONS, "--prune=true", **STUDY)
    shutil.rmtree("run/a/split/default/components")  # as in a run that was pruned before there was such a stage
    before, planted.read = written_at(), []
    for task, level in (("split", "phrase"), ("folded", "sentence")):
        Path(f"{task}.yaml").write_text(Path(f"{task}.yaml").read_text() + f"level: {level}\n")
    run(*OPTIONS, **STUDY)
    assert (planted.read, written_at()) == ([], before)
    assert [task.level for task in Comparison.of([Run.open("run")]).tasks] == ["sentence", "phrase"]
    assert matrices(Comparison.of([Run.open("run")]))[0].cosines == matrix.cosines
