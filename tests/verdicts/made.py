"""Run folders whose per-item predictions are given outright."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from compose import metrics
from compose.results import Run, Score, StageResult, Subject
from compose.verdicts import judge

N = 1200
LABELS = np.arange(N) % 2
ITEMS = pd.DataFrame(
    {"item": [f"test/{i}" for i in range(N)], "split": "test", "group": [f"g{i // 4}" for i in range(N)]}
).assign(label=LABELS)
YES = np.ones(N, int)


def right(share, seed):
    """Predictions of which exactly that share is right."""
    return np.where(np.random.default_rng(seed).permutation(N) < round(share * N), LABELS, 1 - LABELS)


@dataclass(frozen=True)
class Made:
    """What is None or empty did not run. Answers are by wording."""

    probe: np.ndarray | None = None
    raw: dict = field(default_factory=dict)
    calibrated: dict = field(default_factory=dict)
    validation: dict = field(default_factory=dict)
    """The calibrated answers to the validation items, which have the labels of the test items."""
    baselines: dict = field(default_factory=lambda: {"surface": right(0.6, 100), "lexical": right(0.65, 101)})
    probed_prompt: str = "1"
    model: str = "org/base"
    family: str = ""
    variant: str = ""
    task: str = "task"
    condition: str = "default"
    metric: str = "accuracy"
    classes: tuple = ("no", "yes")
    kind: str = "choice"
    weights: str = "w"
    test_items: str = "t"
    rows: slice = field(default_factory=lambda: slice(None))

    def result(self, run, stage, scores):
        names = (self.model, self.family, self.variant, self.task, self.condition, self.metric)
        subject = Subject(*names, self.classes, "", self.weights, self.test_items, kind=self.kind)
        return StageResult(subject.folder(run) / stage, subject, {}, scores)

    def write(self, run):
        if self.probe is not None:
            self._write_probe(run)
        if self.raw:
            self._write_answers(run)

    def _write_probe(self, run):
        best = ITEMS.assign(layer=5, prediction=self.probe)[self.rows]
        # Another layer, validation rows and another order, none of which may matter.
        decoys = [best.assign(layer=0, prediction=0), best.assign(split="validation", item="v" + best["item"])]
        table = pd.concat([best, *decoys]).sample(frac=1, random_state=0)
        rivals = [ITEMS.assign(method=name, prediction=own)[self.rows] for name, own in self.baselines.items()]
        scores = [Score("probe", "linear_best", self.metric, 0.0, len(best), self.probed_prompt, 5)]
        self.result(run, "probes", scores).write(table, {}, **({"baselines": pd.concat(rivals)} if rivals else {}))

    def _write_answers(self, run):
        tables, scores = [], []
        for prompt, own in self.raw.items():
            table = ITEMS.assign(prompt=prompt, prediction=own)
            if self.calibrated:
                table["prediction_calibrated"] = self.calibrated[prompt]
            tables.append(table[self.rows])
            if self.validation:
                held = table.assign(split="validation", item="v" + table["item"])
                tables.append(held.assign(prediction_calibrated=self.validation[prompt]))
            scores.append(Score("behaviour", "logprob", "top_answer_share", np.bincount(own).max() / N, N, prompt))
        self.result(run, "logprob", scores + metrics.over_prompts(scores)).write(pd.concat(tables), {})


def judged(folder, *subjects):
    for subject in subjects:
        subject.write(folder)
    return judge(Run.open(folder))


def gap_scores(found, model="org/base"):
    """By method and metric."""
    results = [r for r in found.run.results if r.folder.name == "gap" and r.subject.model == model]
    return {(score.method, score.metric): score for result in results for score in result.scores}
