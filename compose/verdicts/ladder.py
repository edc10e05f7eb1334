"""The probe against every other rung: the baselines below it, and all that the model lets out."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from numpy.typing import NDArray

from compose.results import Score
from compose.results.predictions import Predictions
from compose.statistics import Estimate, best_guess_value, mean_estimate
from compose.verdicts import conditional
from compose.verdicts.evidence import TOKENS, UNTRAINED, Evidence
from compose.verdicts.showings import Showing, best_on_validation


@dataclass(frozen=True)
class Lead:
    """A lead is a score minus a baseline's, with its paired interval."""

    baseline: str
    value: float
    """The baseline's score."""
    by: Estimate


def blind_leads(predictions: Predictions, evidence: Evidence, level: float = 0.95) -> list[Lead]:
    """Compare predictions with the guesses that ignore the item: chance, the best mix, and the constant answer."""
    metric, constant = evidence.metric, predictions.constant()
    guesses = {"chance": predictions.chance(metric, len(evidence.subject.classes))}
    lead = Lead("constant", constant.value(metric), predictions.minus(constant, metric, level))
    if metric == "weighted_f1":
        best = best_guess_value(predictions.labels)
        guesses |= {"best_guess": best} if best > max(guesses["chance"], lead.value) + 1e-6 else {}
    score = predictions.score(metric, level)
    return [*(Lead(name, value, score.shifted(-value)) for name, value in guesses.items()), lead]


def strongest(leads: list[Lead]) -> Lead:
    """Return the lead over the baseline with the highest score."""
    return max(leads, key=lambda lead: lead.value)


@dataclass(frozen=True)
class Gap:
    """The probe against one thing that the model lets out. Its intervals have the confidence `level`."""

    showing: Showing
    ladder: "Ladder"
    level: float

    @cached_property
    def value(self) -> float:
        return self.showing.test.value(self.ladder.metric)

    @cached_property
    def by(self) -> Estimate:
        return self.ladder.probe.minus(self.showing.test, self.ladder.metric, self.level)

    @cached_property
    def leads(self) -> list[Lead]:
        return blind_leads(self.showing.test, self.ladder.evidence, self.level)

    @property
    def beats_guessing(self) -> bool:
        return all(lead.by.above(0) for lead in self.leads)


@dataclass(frozen=True)
class Ladder:
    """All that a verdict on a probed subject rests on. The evidence must have no mismatch."""

    evidence: Evidence
    probe: Predictions
    read: Score
    """The score that names the layer and the prompt template that the probe read."""
    level: float = 0.95

    @classmethod
    def of(cls, evidence: Evidence) -> "Ladder | None":
        """Return the subject's ladder, or None if nothing read its hidden states."""
        probe, read = evidence.probe, evidence.probe_score
        return cls(evidence, probe, read) if probe and read else None

    @property
    def metric(self) -> str:
        return self.evidence.metric

    @cached_property
    def value(self) -> float:
        return self.probe.value(self.metric)

    @cached_property
    def blind(self) -> list[Lead]:
        return blind_leads(self.probe, self.evidence, self.level)

    @cached_property
    def text(self) -> list[Lead]:
        return [self._lead(method, other) for method, other in self.evidence.baselines.items()]

    @cached_property
    def untrained(self) -> list[Lead]:
        """The lead over each draw of random weights. The model might be one more of them, so their mean is no test."""
        return [self._lead(UNTRAINED, draw.probe) for draw in self.evidence.draws if draw.probe]

    @property
    def leads(self) -> list[Lead]:
        return [*self.blind, *self.text, *self.untrained]

    @cached_property
    def beyond_baselines(self) -> Estimate | None:
        return self._mean(conditional.beyond_baselines(self.evidence))

    @cached_property
    def beyond_outputs(self) -> Estimate | None:
        return self._mean(conditional.beyond_outputs(self.evidence))

    @cached_property
    def tokens(self) -> Gap | None:
        found = self.evidence.tokens
        return self._gap(Showing(TOKENS, "", found, None)) if found else None

    @cached_property
    def showings(self) -> list[Gap]:
        """The gap to the answers of each method to each prompt template."""
        return [self._gap(asked.only(name)) for asked in self.evidence.asked.values() for name in asked.test.by_prompt]

    @cached_property
    def chosen(self) -> dict[str, Gap]:
        """The gaps that were singled out with no look at the test items, by name."""
        asked, each, found = self.evidence.asked, [gap.showing for gap in self.showings], dict[str, Showing | None]()
        for name, method in (("raw", "logprob"), ("calibrated", "logprob_calibrated")):
            if method in asked and (headline := self.evidence.headline):
                prompt = headline.prompt_among(asked[method].test.by_prompt)
                found[name] = asked[method] if prompt == "mean" else asked[method].only(prompt)
        for method in asked:
            name = "best_wording" if method == "logprob_calibrated" else f"best of {method}"
            found[name] = best_on_validation([showing for showing in each if showing.method == method], self.metric)
        found["best_showing"] = best_on_validation(each, self.metric)
        return {name: self._gap(showing) for name, showing in found.items() if showing}

    @cached_property
    def contenders(self) -> list[Gap]:
        """The answers that may be found to keep up with the probe.

        Where no validation items single one out, all may, with intervals that are widened for their number.
        """
        if "best_showing" in self.chosen or not self.showings:
            return list(self.chosen.values())
        level = 1 - (1 - self.level) / len(self.showings)
        return [*self.chosen.values(), *(replace(gap, level=level) for gap in self.showings)]

    @property
    def best(self) -> Gap | None:
        """The answers that a sentence quotes: the best on validation items or, without any, on the test items."""
        return self.chosen.get("best_showing") or max(self.showings, key=lambda gap: gap.value, default=None)

    def scores(self) -> Iterator[Score]:
        """Yield the rows that the ladder adds to results.csv."""

        def score(method: str, prompt: str, found: Estimate, metric: str = self.metric, view: str = "gap") -> Score:
            layer = self.read.layer if view == "gap" else None
            return Score(view, method, metric, n=self.read.n, prompt=prompt, layer=layer, **asdict(found))

        yield score("over_baseline", strongest(self.leads).baseline, strongest(self.leads).by)
        if draws := [draw.probe for draw in self.evidence.draws if draw.probe]:
            best = max(draws, key=lambda draw: draw.value(self.metric))
            yield score("over_untrained", "", strongest(self.untrained).by)
            for metric in self.evidence.kind.metrics:
                yield score(UNTRAINED, "", best.score(metric), metric, "baseline")
        for method, bits in (("beyond_baselines", self.beyond_baselines), ("beyond_outputs", self.beyond_outputs)):
            yield from [score(method, "", bits, "bits")] if bits else []
        if self.tokens:
            yield score("over_token_probabilities", "", self.tokens.by)
        for method in ("raw", "calibrated", "best_wording"):
            if gap := self.chosen.get(method):
                yield score(method, gap.showing.prompt, gap.by)
                for outcome, share in self._agreement(gap.showing.test).items():
                    yield score(method, gap.showing.prompt, Estimate(share), outcome)
        if gap := self.chosen.get("best_showing"):
            name = f"{gap.showing.method}/{gap.showing.prompt}"
            yield score("over_best_showing", name, gap.by)
            yield score("best_showing", name, gap.showing.test.score(self.metric), view="behaviour")

    def _gap(self, showing: Showing) -> Gap:
        return Gap(showing, self, self.level)

    def _lead(self, name: str, other: Predictions) -> Lead:
        return Lead(name, other.value(self.metric), self.probe.minus(other, self.metric, self.level))

    def _mean(self, bits: NDArray | None) -> Estimate | None:
        return None if bits is None else mean_estimate(bits, self.probe.groups, self.level)

    def _agreement(self, answers: Predictions) -> dict[str, float]:
        probed, said = self.probe.right(), answers.right()
        cells = {
            "both_right": probed * said,
            "only_probe_right": probed * (1 - said),
            "only_answer_right": (1 - probed) * said,
            "both_wrong": (1 - probed) * (1 - said),
        }
        return {name: float(cell.mean()) for name, cell in cells.items()}
