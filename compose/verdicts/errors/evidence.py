"""What the error probe of one subject and all that it is compared with predict, read from their files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from compose.results import Score, StageResult, Subject, same_items
from compose.results.predictions import Predictions, by_method, read_rows
from compose.verdicts.conditional import added_bits
from compose.verdicts.evidence import Evidence
from compose.verdicts.lacks import BASELINES, STACK

ANSWERS, ERRORS, OTHER_MODELS = "answers", "errors", "other-models"
"""The folders of the three results."""
VIEW = "errors"
CONFIDENCE, RIGHT_ANSWER, OTHER_MODEL = "confidence", "right_answer", "other_model:"
"""Methods. The last is followed by a model's name."""
FEWEST = 10
"""So many right answers, and so many wrong ones, are needed among the training items and among the test items."""

_ALWAYS_FITTED = {"surface", "lexical", "surface_with_answer", "lexical_with_answer", RIGHT_ANSWER}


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
class Reverse:
    """What one model's states predict of another model's errors."""

    ours: Predictions
    theirs: Predictions
    """The other model's own error probe."""
    bits: NDArray | None
    """[test items]: what `ours` adds to that probe, to that model's confidence and to the baselines together."""


@dataclass(frozen=True)
class ErrorEvidence:
    """A subject's results about its own errors. A label of 1 says that the model's answer was right."""

    subject_evidence: Evidence
    result: StageResult
    run: Sequence[Evidence] = ()
    """The evidence on all the run's subjects, which tells what other models there are."""

    @classmethod
    def of(cls, evidence: Evidence, run: Sequence[Evidence] = ()) -> "ErrorEvidence | None":
        """Return the evidence on a subject's errors, or None if they were not probed."""
        result = evidence.stage(ERRORS)
        return cls(evidence, result, run) if result else None

    @cached_property
    def probe(self) -> Predictions | None:
        table = read_rows(self.result, "predictions", split="test", chosen=True)
        return Predictions.of(table) if table else None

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
        return by_method(self._compared, "predictions")

    @cached_property
    def validation(self) -> dict[str, Predictions]:
        """What the `probe` and all of the above predict for the validation items."""
        return by_method(self.result, "validation") | by_method(self._compared, "validation")

    @cached_property
    def draws(self) -> list["ErrorEvidence"]:
        """The controls that read the same answers with the same probe."""
        found = filter(None, map(ErrorEvidence.of, self.subject_evidence.controls))
        return [draw for draw in found if self._is_controlled_by(draw.result) and "probe" in draw.validation]

    @cached_property
    def too_few(self) -> str:
        """This says which answers are too few for a verdict. It is empty if there are enough."""
        if self.probe is None:
            return self.result.inputs["too_few"]
        wrong, right = np.bincount(self.probe.labels, minlength=2)
        found = f"{right:,} right and {wrong:,} wrong answers among the test items, where a verdict needs"
        return f"{found} {FEWEST} of each" if min(wrong, right) < FEWEST else ""

    @cached_property
    def lacks(self) -> list[str]:
        """This names what is missing, but for the untrained control, which is due only where a verdict rests on it."""
        compared = self._compared.inputs["models"] if self._compared else {}
        missing = {
            BASELINES: not set(self.baselines) >= _ALWAYS_FITTED,
            "the model's confidence": CONFIDENCE not in self.confidence,
            STACK: not {"probe", *self.baselines, *self.confidence, *self.others} <= set(self.validation),
            "the comparison with other models": any(
                compared.get(name, {}).get("weights") != result.subject.weights
                for name, result in other_models(self.result.subject, self._answered.values()).items()
            ),
        }
        return [what for what, is_missing in missing.items() if is_missing] + damaged_files(self.subject_evidence)

    def reverse(self, method: str) -> "Reverse | None":
        """Return how this model's states predict another model's errors, beside that model's own evidence."""
        answers = other_models(self.result.subject, self._answered.values()).get(method)
        found = (ErrorEvidence.of(self.run[at]) for at, result in self._answered.items() if result is answers)
        if (theirs := next(found, None)) is None or theirs.too_few or theirs.probe is None:
            return None
        if (ours := theirs.others.get(name := _method_of(self.result.subject))) is None:
            return None
        own = {"probe": theirs.probe, **theirs.baselines, **theirs.confidence}
        given = [(theirs.validation.get(rung), test) for rung, test in own.items()]
        return Reverse(ours, theirs.probe, added_bits(given, (theirs.validation.get(name), ours)))

    @cached_property
    def _answered(self) -> dict[int, StageResult]:
        return {at: result for at, evidence in enumerate(self.run) if (result := evidence.stage(ANSWERS))}

    @cached_property
    def _compared(self) -> StageResult | None:
        result = self.subject_evidence.stage(OTHER_MODELS)
        return result if result and self._had_same_answers(result) else None

    def _had_same_answers(self, other: StageResult) -> bool:
        return all(other.inputs[key] == self.result.inputs[key] for key in ("answers", "probe"))

    def _is_controlled_by(self, control: StageResult) -> bool:
        same_model = control.subject.weights.endswith(f":{self.result.subject.weights}")
        same_layers = control.inputs["layers"] == self.result.inputs["layers"]
        return same_model and same_layers and self._had_same_answers(control)


def damaged_files(evidence: Evidence) -> list[str]:
    """Name the files about a subject's errors that cannot be read."""
    paths = [path for path in evidence.damaged if path.parent.name in (ANSWERS, ERRORS, OTHER_MODELS)]
    return [f"a readable {path.parent.name}/{path.name}" for path in paths]


def _method_of(other: Subject) -> str:
    revision = other.setting.revision
    return OTHER_MODEL + other.given_name + f"@{revision}" * bool(revision)
