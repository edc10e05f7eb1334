"""What the stages of one subject found, read from their files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from compose.results import Headline, Score, StageResult, Subject, same_items
from compose.results.predictions import Predictions, by_method, read_rows
from compose.targets import NearerWord, Target
from compose.verdicts.asked import AnswerSet, asks_model, read_answers

TOKENS = "token_probabilities"

_SHARED = {"weights": "weights", "classes": "classes", "metric": "headline metrics"}


@dataclass(frozen=True)
class Evidence:
    """A subject's results. Each table is read when it is first needed, and what is missing is None or empty."""

    results: Sequence[StageResult]
    controls: Sequence["Evidence"] = ()
    """The results of the same architecture with random weights, one for each draw."""
    damaged: Sequence[Path] = ()
    """Files of its stages that cannot be read."""

    @property
    def subject(self) -> Subject:
        return (self.probe_stage or self.results[0]).subject

    @property
    def target(self) -> Target:
        return self.subject.target

    @property
    def metric(self) -> str:
        return self.target.metric if isinstance(self.target, NearerWord) else self.subject.metric

    def stage(self, name: str) -> StageResult | None:
        return next((result for result in self.results if result.folder.name == name), None)

    @cached_property
    def headline(self) -> Headline | None:
        return Headline.leading(self.results)

    @property
    def probe_stage(self) -> StageResult | None:
        """The result that read the hidden states."""
        return self.headline.result if self.headline else None

    @property
    def probe_score(self) -> Score | None:
        """A score that names the layer and the template that were read."""
        return self.headline.first if self.headline else None

    @cached_property
    def probe(self) -> Predictions | None:
        found = self.headline
        table = read_rows(found.result, "predictions", **found.where) if found and found.first else None
        return self._fitted(Predictions.of(self.target.as_answers(table))) if table else None

    @cached_property
    def baselines(self) -> dict[str, Predictions]:
        """The baselines that predict item by item from the text, by method."""
        if self.probe_stage is None:
            return self._by_method(self.stage("baselines"), "predictions")
        return self._by_method(self.probe_stage, "baselines")

    @cached_property
    def tokens(self) -> Predictions | None:
        """The classifier on the model's probabilities of the item's own tokens."""
        return self._by_method(self.probe_stage, TOKENS).get(TOKENS)

    @cached_property
    def draws(self) -> list["Evidence"]:
        """The controls that had the same probe read the same items. Another one says nothing of this probe."""
        return [control for control in self.controls if self._is_controlled_by(control)]

    @cached_property
    def asked(self) -> dict[str, AnswerSet]:
        """The model's answers to all the prompt templates, by method."""
        return {one.method: one for one in read_answers(self.results)}

    def read_alike(self, other: "Evidence") -> bool:
        """Say whether both probes had the same texts, labels and splits, in the training items too."""
        ours, theirs = self.probe_stage, other.probe_stage
        if ours is None or theirs is None or not same_items([ours.subject, theirs.subject]):
            return False
        read = [(_states(result).get("text"), result.inputs.get("labels")) for result in (ours, theirs)]
        return read[0] == read[1]

    def asked_alike(self, other: "Evidence", method: str) -> bool:
        """Say whether both models got the same prompts, word for word."""
        ours, theirs = (evidence.stage(method.partition("_")[0]) for evidence in (self, other))
        if ours is None or theirs is None or method not in self.asked or method not in other.asked:
            return False
        names = list(self.asked[method].test.by_prompt)
        texts = [[(r.subject.contexts.get(n), r.subject.candidates.get(n)) for n in names] for r in (ours, theirs)]
        return names == list(other.asked[method].test.by_prompt) and texts[0] == texts[1]

    def mismatch(self, *also: StageResult) -> str | None:
        """Name what the compared stages disagree on, if anything. Then nothing may be paired."""
        reader = self.probe_stage or self.stage("baselines")
        compared = [result for result in self.results if result is reader or asks_model(result)] + list(also)
        for field, what in _SHARED.items():
            if len({getattr(result.subject, field) for result in compared}) > 1:
                return what
        if not same_items(result.subject for result in compared):
            return "test items"
        if len({_states(result).get("dtype") for result in compared} - {None}) > 1:
            return "dtypes"
        probed = self.probe_score.prompt if self.probe_score else ""
        if len({r.subject.contexts.get(probed) for r in compared if r.folder.name != "mcq"} - {None}) > 1:
            return f"texts of prompt template {probed}"
        probe, others = self.probe, [*self.baselines.values(), self.tokens, *(s.test for s in self.asked.values())]
        return "test items" if probe and not all(probe.pairs_with(other) for other in others if other) else None

    def _by_method(self, result: StageResult | None, name: str) -> dict[str, Predictions]:
        return {method: self._fitted(one) for method, one in by_method(result, name, self.target.as_answers).items()}

    def _fitted(self, predictions: Predictions) -> Predictions:
        return replace(predictions, within_folds=self.metric == "auroc")

    def _is_controlled_by(self, control: "Evidence") -> bool:
        ours, theirs = self.probe_stage, control.probe_stage
        if not (ours and theirs and self.probe and control.probe and self.read_alike(control)):
            return False
        settings = [
            (r.folder.name, r.inputs.get("probe"), {k: v for k, v in _states(r).items() if k in ("layers", "pooling")})
            for r in (ours, theirs)
        ]
        same_model = theirs.subject.is_control_of(ours.subject)
        return same_model and settings[0] == settings[1] and self.probe.pairs_with(control.probe)


def _states(result: StageResult) -> dict[str, Any]:
    """What shaped the model's values. A probe has that from its cache."""
    return result.inputs.get("states", result.inputs)
