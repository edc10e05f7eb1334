"""Run folders whose per-item predictions are given outright."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from compose import Run
from compose.conditions import Condition
from compose.results import Score, StageResult, Subject, metrics
from compose.results.agreement import resting_on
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


def predicted(predictions, **columns):
    return ITEMS.assign(prediction=predictions, logits=list(np.eye(2)[predictions]), **columns)


def held_out(table):
    return table.assign(split="validation", item="v" + table["item"])


@dataclass(frozen=True)
class Made:
    """What is None or empty did not run. Answers are by prompt template, and validation items are like test items."""

    probe: np.ndarray | None = None
    raw: dict = field(default_factory=dict)
    calibrated: dict = field(default_factory=dict)
    validation: dict = field(default_factory=dict)
    """The calibrated answers to the validation items, which have the labels of the test items."""
    baselines: dict = field(default_factory=lambda: {"surface": right(0.6, 100), "lexical": right(0.65, 101)})
    mcq: dict = field(default_factory=dict)
    """Generated answers, which are the same in both orders."""
    tokens: np.ndarray | None = field(default_factory=lambda: right(0.5, 102))
    untrained: np.ndarray | None = field(default_factory=lambda: right(0.6, 103))
    bits: tuple = ()
    """What the states add to the baselines and, if there is a second, to the outputs."""
    compared: dict = field(default_factory=dict)
    """Inputs of the comparison, where they are not those of a whole study."""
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
        if self.mcq:
            rows = [ITEMS.assign(prompt=p, order=o, prediction=said) for p, said in self.mcq.items() for o in (0, 1)]
            rows += [held_out(table) for table in rows if self.validation]
            self.result(run, "mcq", []).write(pd.concat(rows), {})
        if self.probe is not None and self.untrained is not None:
            condition = str(replace(Condition.parse(self.condition), random_weights=1))
            control = replace(self, probe=self.untrained, condition=condition, weights=f"random:1:{self.weights}")
            replace(control, baselines={}, tokens=None)._write_probe(run)
        if self.bits:
            self._write_comparison(run)

    def _write_comparison(self, run):
        result, table = self.result(run, "comparison", []), ITEMS.assign(entropy=1.0)
        for name, bits in zip(("beyond_baselines", "beyond_outputs"), self.bits, strict=False):
            table[name] = table[f"{name}_half"] = bits + 0.2 * np.resize([1, 1, 1, 1, -1, -1, -1, -1], N)
        asked = filter(None, (StageResult.read(result.folder.with_name(name)) for name in ("logprob", "mcq")))
        rests_on = {k: v for one in asked for k, v in resting_on(result.folder, one)["rests_on"].items()}
        inputs = {"rivals": {"random_weights": ""}, "lacks": [], "lacks_outputs": [], "examples": True}
        replace(result, inputs=inputs | {"rests_on": rests_on} | self.compared).write(table, {})

    def _write_probe(self, run):
        best = predicted(self.probe, layer=5, chosen=True)[self.rows]
        # Another layer, validation rows and another order, none of which may matter.
        other = best.assign(layer=0, chosen=False, prediction=0)
        table = pd.concat([best, other, held_out(best)]).sample(frac=1, random_state=0)
        alone = {"candidates_only": right(0.5, 106)} if self.kind == "candidates" and self.baselines else {}
        others = {"baselines": self.baselines | alone, "token_probabilities": {"token_probabilities": self.tokens}}
        tables = {
            name: pd.concat(rows)
            for name, methods in others.items()
            if (rows := [predicted(p, method=method)[self.rows] for method, p in methods.items() if p is not None])
        }
        scores = [Score("probe", "linear_best", self.metric, 0.0, len(best), self.probed_prompt, 5)]
        self.result(run, "probes", scores).write(table, {}, **tables)

    def _write_answers(self, run):
        tables, scores = [], []
        for prompt, said in self.raw.items():
            table = predicted(said, prompt=prompt).rename(columns={"logits": "scores"})[self.rows]
            if self.calibrated:
                table["prediction_calibrated"] = self.calibrated[prompt][self.rows]
            tables.append(table)
            if self.validation:
                tables.append(held_out(table).assign(prediction_calibrated=self.validation[prompt]))
            elif len(self.raw) == 1:
                tables.append(held_out(table))
            scores.append(Score("behaviour", "logprob", "top_answer_share", np.bincount(said).max() / N, N, prompt))
        self.result(run, "logprob", scores + metrics.over_prompts(scores)).write(pd.concat(tables), {})


def judged(folder, *subjects):
    for subject in subjects:
        subject.write(folder)
    return judge(Run.open(folder))


def gap_scores(found, model="org/base"):
    """By method and metric."""
    results = [r for r in found.run.results if r.folder.name == "gap" and r.subject.model == model]
    return {(score.method, score.metric): score for result in results for score in result.scores}
