"""What the error probe of one subject and all that it is compared with predict, read from their files."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from compose.results import Score, StageResult, Subject, same_items
from compose.results.predictions import Predictions, by_method, read_rows
from compose.verdicts.evidence import Evidence
from compose.verdicts.stored import OTHER_MODEL

ANSWERS, ERRORS, OTHER_MODELS = "answers", "errors", "other-models"
"""The folders of the three results."""
VIEW = "errors"
CONFIDENCE, RIGHT_ANSWER = "confidence", "right_answer"


def other_models(ours: Subject, answered: Iterable[StageResult]) -> dict[str, StageResult]:
    """Find the `answers` of each other trained model to the same questions, by the method that it is reported as.

    A model that met them under several conditions counts once, under the same condition if it has that.
    """
    found: dict[str, StageResult] = {}
    for result in sorted(answered, key=lambda result: (result.subject.condition != ours.condition, result.folder)):
        theirs = result.subject
        alike = (ours.task, ours.data) == (theirs.task, theirs.data) and same_items([ours, theirs])
        trained = not (ours.setting.random_weights or theirs.setting.random_weights)
        if alike and trained and result.inputs["caches"] and theirs.weights != ours.weights:
            found.setdefault(_method_of(theirs), result)
    return found


@dataclass(frozen=True)
class ErrorEvidence:
    """A subject's results about its own errors. A label of 1 says that the model's answer was right."""

    subject_evidence: Evidence
    result: StageResult

    @classmethod
    def of(cls, evidence: Evidence) -> "ErrorEvidence | None":
        """Return the evidence on a subject's errors, or None if they were not probed."""
        result = evidence.stage(ERRORS)
        return cls(evidence, result) if result else None

    @cached_property
    def probe(self) -> Predictions | None:
        table = read_rows(self.result, "predictions", split="test", chosen=True)
        return Predictions.of(table) if table and self.probe_score else None

    @cached_property
    def probe_score(self) -> Score | None:
        """This score names the template and the layer that were read."""
        return next((score for score in self.result.scores if score.method == "probe" and not score.slice), None)

    @cached_property
    def confidence(self) -> dict[str, Predictions]:
        """`confidence` itself, and each of the measures that it was chosen from."""
        return by_method(self.result, "confidence")

    @cached_property
    def baselines(self) -> dict[str, Predictions]:
        """The baselines that read no hidden states."""
        return by_method(self.result, "baselines")

    @cached_property
    def others(self) -> dict[str, Predictions]:
        """The probes on other models' states."""
        result = self.subject_evidence.stage(OTHER_MODELS)
        return by_method(result, "predictions") if result and self._had_same_answers(result) else {}

    @cached_property
    def draws(self) -> list["ErrorEvidence"]:
        """The controls that read the same answers with the same probe."""
        found = filter(None, map(ErrorEvidence.of, self.subject_evidence.controls))
        return [draw for draw in found if self._is_controlled_by(draw.result)]

    def _had_same_answers(self, other: StageResult) -> bool:
        return all(other.inputs[key] == self.result.inputs[key] for key in ("answers", "probe"))

    def _is_controlled_by(self, control: StageResult) -> bool:
        same_model = control.subject.is_control_of(self.result.subject)
        same_layers = control.inputs["layers"] == self.result.inputs["layers"]
        return same_model and same_layers and self._had_same_answers(control)


def _method_of(other: Subject) -> str:
    revision = other.setting.revision
    return OTHER_MODEL + other.given_name + f"@{revision}" * bool(revision)
