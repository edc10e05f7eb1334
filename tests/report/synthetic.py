"""Run folders with made-up scores, written as the stages write them."""

import random
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from compose import Run
from compose.results import Score, StageResult, Subject

METRICS = ("accuracy", "balanced_accuracy", "weighted_f1")
CLASSES = ("Adj_Class=I", "Adj_Class=N", "Adj_Class=O")
FAMILIES = {
    "Llama 2": ("meta-llama/Llama-2-7b-hf", "meta-llama/Llama-2-7b-chat-hf", "meta-llama/Llama-2-13b-hf"),
    "CodeLlama": (
        "codellama/CodeLlama-7b-hf",
        "codellama/CodeLlama-7b-Instruct-hf",
        "codellama/CodeLlama-13b-hf",
    ),
    "Qwen2.5-Coder": ("Qwen/Qwen2.5-Coder-7B", "Qwen/Qwen2.5-Coder-7B-Instruct", "Qwen/Qwen2.5-Coder-14B"),
    "Gemma 2": ("google/gemma-2-2b", "google/gemma-2-2b-it", "google/gemma-2-9b"),
}


@dataclass(frozen=True)
class Made:
    """One model on one task. A stage whose scores are empty did not run."""

    model: str = "org/tiny"
    task: str = "addone"
    family: str = ""
    variant: str = ""
    condition: str = "default"
    metric: str = "weighted_f1"
    description: str = "Does a sentence still hold with an adjective added?"
    classes: tuple[str, ...] = ("non-entailment", "entailment")
    logprob: tuple[float, ...] = (0.6, 0.7)
    """A score for each template."""
    strict: tuple[float, ...] = (0.4, 0.5)
    probe: dict[int, float] = field(default_factory=lambda: {0: 0.55, 5: 0.82, 10: 0.91})
    best: int = 5
    probe_prompt: str = "1"
    cosine: dict[int, float] = field(default_factory=dict)
    constant: float = 0.78491
    top_answer: float = 0.6
    unreadable: float = 0.125
    slices: tuple[str, ...] = ()
    text: str = "Premise {}\nAnswer:"
    test_items: str = "items"
    calibrated: tuple[float, ...] = ()
    words: dict[str, float] = field(default_factory=dict)
    """The probe's or the cosine test's baselines, by method."""
    control: float | None = None
    probe_stage: str = "probes"
    both_orders: bool = True
    dtype: str = "float32"
    bits: tuple[float, ...] = ()
    """What the states add to the baselines, and to those and the outputs."""
    examples: float | None = None
    """The score of the first template after worked examples."""

    def write(self, run: Path) -> None:
        names = (self.model, self.family, self.variant, self.task, self.condition, self.metric)
        weights = "random:0:weights" if "random-weights" in self.condition else "weights"
        subject = Subject(*names, self.classes, self.description, weights, self.test_items)
        subject = replace(
            subject, contexts={"1": self.text}, kind="similarity" if self.task == "compcomb" else "choice"
        )
        stages = {}
        if self.logprob:
            shares = {"top_answer_share": self.top_answer, "tie_share": 0.025}
            scores = self._answers("logprob", self.logprob, shares | {"auroc": 0.71})
            if self.calibrated:
                scores += self._answers("logprob_calibrated", self.calibrated, {})
            stages["logprob"] = scores, self._answer_rows()
        if self.strict:
            shares = {"top_answer_share": 0.6, "unreadable_share": self.unreadable}
            shares |= {"follows_position_share": 0.25} if self.both_orders else {}
            contains = self._answers("mcq_contains", [min(v + 0.1, 1) for v in self.strict], {})
            stages["mcq"] = self._answers("mcq_strict", self.strict, shares) + contains, self._answer_rows()
        if self.probe:
            method = (
                self.probe_stage.replace("probes-", "").replace("probes", "linear").replace("transfer-", "transfer:")
            )
            metrics = (*METRICS, "auroc")
            scores = self._layers("probe", method, self.probe, metrics)
            scores += self._layers("probe", f"{method}_best", {self.best: self.probe[self.best]}, metrics)
            if self.control is not None:
                control = {layer: self.control + layer / 500 for layer in self.probe}
                scores += self._layers("baseline", f"{method}_control".removeprefix("linear_"), control, ["accuracy"])
                scores += self._layers(
                    "probe", method, {k: v - control[k] for k, v in self.probe.items()}, ["selectivity"]
                )
            stages[self.probe_stage] = scores + self._words(metrics), self._probe_rows()
        if self.cosine:
            scores = self._layers("similarity", "cosine", self.cosine, ["accuracy"])
            centred = {layer: value - 0.03 for layer, value in self.cosine.items()}
            scores += self._layers("similarity", "cosine_centred", centred, ["accuracy"])
            rows = [
                {"item": f"test/{i}", "split": "test", "group": i, "layer": k, "correct": i > 1}
                for k in self.cosine
                for i in range(1, 5)
            ]
            stages["cosine"] = scores + self._words(["accuracy"]), pd.DataFrame(rows)
        for name, (scores, rows) in stages.items():
            baselines = [] if name == "cosine" else self._baselines()
            inputs = {"dtype": self.dtype}
            StageResult(subject.folder(run) / name, subject, inputs, scores + baselines).write(rows, {})
        if self.bits:
            compared(run, subject, *self.bits)
        if self.examples is not None:
            scores = [Score("behaviour", "logprob_examples", m, self.examples, 200, "1+examples") for m in METRICS]
            StageResult(subject.folder(run) / "outputs", subject, {}, scores).write(self._answer_rows(), {})

    def _score(self, view, method, metric, value, **where):
        """The score on the whole split, and a tenth lower on each further slice."""
        sure = method in ("constant", "chance") or metric.endswith(("_share", "_spread"))
        return [
            Score(view, method, metric, sliced, 100 if name else 387, slice=name, **where, **({} if sure else ends))
            for index, name in enumerate(("", *self.slices))
            for sliced in [value * (1 - index / 10)]
            for ends in [{"low": max(sliced - 0.04, 0), "high": min(sliced + 0.03, 1)}]
        ]

    def _words(self, metrics):
        return [s for name, v in self.words.items() for m in metrics for s in self._score("baseline", name, m, v)]

    def _answers(self, method, values, shares):
        templates = {str(index): value for index, value in enumerate(values, 1)}
        series = pd.Series(values)
        scores = []
        for prompt, value in (templates | {"mean": float(series.mean())}).items():
            found = dict.fromkeys(METRICS, value) | {"balanced_accuracy": value * 0.9} | shares
            if prompt == "mean":
                found |= {f"{metric}_spread": float(series.std(ddof=0)) for metric in METRICS}
            for metric, number in found.items():
                scores += self._score("behaviour", method, metric, number, prompt=prompt)
        return scores

    def _layers(self, view, method, values, metrics):
        prompt = "" if view == "similarity" else self.probe_prompt
        return [
            score
            for layer, value in values.items()
            for metric in metrics
            for score in self._score(view, method, metric, value, layer=layer, prompt=prompt)
        ]

    def _baselines(self):
        return [
            score
            for metric in METRICS
            for method, value in (("constant", self.constant), ("chance", 0.5))
            for score in self._score("baseline", method, metric, 0.5 if "balanced" in metric else value)
        ]

    def _answer_rows(self):
        """The gold class is 1. Template 1 is right on items 1 to 4 and tied on item 8; template 2 is wrong."""
        return pd.DataFrame(
            {
                "item": f"test/{item}",
                "split": "test",
                "group": item,
                "label": 1,
                "prompt": prompt,
                "text": self.text.replace("{}", f"{item} in template {prompt}"),
                "candidates": [" No", " Yes"],
                "prediction": int(prompt == "1" and item <= 4),
                "tie": item == 8,
            }
            for prompt in "12"
            for item in range(1, 9)
        )

    def _probe_rows(self):
        """At its best layer, the probe is right on all but item 1. The rows are not in the answers' order."""
        return pd.DataFrame(
            {
                "item": f"{split}/{item}",
                "split": split,
                "label": 1,
                "group": item,
                "layer": layer,
                "chosen": layer == self.best and split == "test",
                "prediction": int(layer == self.best and item > 1),
            }
            for split in ("validation", "test")
            for layer in self.probe
            for item in range(8, 0, -1)
        )


ASKED = Made(metric="accuracy", probe={}, constant=0.5)
TASKS = {
    "addone": Made(),
    "plane": Made(task="plane", constant=1 / 3, slices=(*CLASSES, "inference_type=IT1")),
    "compcomb": replace(ASKED, task="compcomb", logprob=(0.5, 0.6, 0.7), cosine={0: 0.52, 5: 0.9, 10: 0.64}),
    "scan": replace(ASKED, task="scan"),
    "antails": replace(ASKED, task="antails"),
    "plane-given": replace(ASKED, task="plane-given", constant=5 / 6, slices=CLASSES),
}


def make_run(folder: Path, *subjects: Made) -> Run:
    for subject in subjects:
        subject.write(folder)
    return Run.open(folder)


def compared(folder: Path, subject: Subject, *bits: float, noise: float = 0.3, name: str = "comparison") -> None:
    """Store a comparison in which the states add just so many bits to the baselines, and then to the outputs too."""
    rows = pd.DataFrame({"item": [f"train/{i}" for i in range(600)], "split": "train", "entropy": 1.0})
    rows = rows.assign(group=rows["item"], label=rows.index % 2)
    for column, mean in zip(("beyond_baselines", "beyond_outputs"), bits, strict=False):
        rows[column] = rows[f"{column}_half"] = mean + noise * np.resize([1, -1], len(rows))
    inputs = {"rivals": {"random_weights": "hash"}, "lacks": [], "lacks_outputs": [], "examples": True}
    StageResult(subject.folder(folder) / name, subject, inputs, []).write(rows, {})


def whole_study(families: int) -> list[Made]:
    """Both studies on three models a family, with a chat condition for the instruct model."""
    rng = random.Random(0)
    subjects = []
    for index, (family, models) in enumerate(list(FAMILIES.items())[:families]):
        settings = [*zip(models, ("base", "instruct", "large"), ["default"] * 3, strict=True)]
        for model, variant, condition in [*settings, (models[1], "instruct", "chat")]:
            depth = 26 + 2 * index + 8 * (variant == "large")
            layers = [*range(0, depth, 5), depth]
            for task in TASKS.values():
                curve = {k: 0.45 + 1.4 * k / depth * (1 - 0.8 * k / depth) ** 1.2 + rng.random() / 12 for k in layers}
                words = {"surface": 0.68, "group_majority": 0.74, "lexical": rng.uniform(0.78, 0.82)}
                stuck = rng.random() < 0.2
                subjects.append(
                    replace(
                        task,
                        model=model,
                        family=family,
                        variant=variant,
                        condition=condition,
                        logprob=tuple(task.constant if stuck else rng.uniform(0.3, 0.85) for _ in task.logprob),
                        strict=tuple(rng.uniform(0.1, 0.7) for _ in task.strict),
                        probe=curve if task.probe else {},
                        best=15,
                        cosine=curve if task.cosine else {},
                        top_answer=0.99 if stuck else 0.6,
                        calibrated=tuple(rng.uniform(0.6, 0.85) for _ in task.logprob) if task.probe else (),
                        words=words if task.probe else {"token_overlap": 0.55} if task.cosine else {},
                        control=0.52,
                        bits=rng.choice([(0.3, 0.2), (0.3, 0), (0, 0), (0.03, 0)]) if task.probe or task.cosine else (),
                    )
                )
    return subjects
