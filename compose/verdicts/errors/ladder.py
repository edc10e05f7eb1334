"""The error probe against every other rung, in paired differences of AUROC and in bits."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from math import hypot

from compose.results import Score
from compose.results.predictions import Predictions
from compose.statistics import Estimate, estimate, mean_estimate, metric_value
from compose.verdicts.conditional import Classifier, added_bits
from compose.verdicts.errors.evidence import CONFIDENCE, VIEW, ErrorEvidence, Reverse
from compose.verdicts.evidence import UNTRAINED
from compose.verdicts.ladder import Lead, strongest

CHANCE = 0.5


@dataclass(frozen=True)
class ErrorLadder:
    """All that a verdict on an error probe rests on. Its intervals have the confidence `level`."""

    evidence: ErrorEvidence
    probe: Predictions
    level: float = 0.95

    @classmethod
    def of(cls, evidence: ErrorEvidence | None) -> "ErrorLadder | None":
        """Return the ladder, or None if there is no probe, or too few right or wrong answers to judge it."""
        return cls(evidence, evidence.probe) if evidence and evidence.probe and not evidence.too_few else None

    @cached_property
    def score(self) -> Estimate:
        return self.probe.score("auroc", self.level)

    @property
    def chance(self) -> Lead:
        return Lead("chance", CHANCE, self.score.shifted(-CHANCE))

    @cached_property
    def text(self) -> list[Lead]:
        return self._leads(self.evidence.baselines)

    @cached_property
    def others(self) -> list[Lead]:
        return self._leads(self.evidence.others)

    @cached_property
    def reverse(self) -> Estimate | None:
        """The lead of this model's states over the strongest other model's, on that model's errors."""
        return self._minus(self._reverse.ours, self._reverse.theirs) if self._reverse else None

    @cached_property
    def reverse_bits(self) -> Estimate | None:
        """What this model's states add, on that model's errors, to its states, its confidence and the baselines."""
        if self._reverse is None or self._reverse.bits is None:
            return None
        return mean_estimate(self._reverse.bits, self._reverse.theirs.groups, self.level)

    @property
    def leads_more_on_own_errors(self) -> bool:
        """Whether the lead over that model surely exceeds `reverse`. A better judge of difficulty leads on both."""
        return bool(self.others) and _surely_exceeds(strongest(self.others).by, self.reverse)

    @property
    def adds_more_on_own_errors(self) -> bool:
        """Whether `beyond_confidence` surely exceeds `reverse_bits`.

        The leads alone cannot tell: each model's states hold its own confidence, which widens the one lead and
        narrows the other. The bits are counted beyond that confidence.
        """
        if self._reverse is None:
            return False
        # A weak signal is worth bits in proportion to the labels' variance, so a model that is seldom right has few.
        scale = max(1.0, float(self.probe.labels.var() / self._reverse.theirs.labels.var()))
        return _surely_exceeds(self.beyond_confidence, self.reverse_bits, scale)

    @cached_property
    def untrained(self) -> list[Lead]:
        return [lead for draw in self.evidence.draws if draw.probe for lead in self._leads({UNTRAINED: draw.probe})]

    @property
    def leads(self) -> list[Lead]:
        """The leads over the baselines, none of which reads the trained model."""
        return [self.chance, *self.text, *self.others, *self.untrained]

    @cached_property
    def confidence(self) -> dict[str, Lead]:
        return {lead.baseline: lead for lead in self._leads(self.evidence.confidence)}

    @cached_property
    def beyond_baselines(self) -> Estimate | None:
        return self._bits_beyond({})

    @cached_property
    def beyond_confidence(self) -> Estimate | None:
        return self._bits_beyond(self.evidence.confidence) if self.evidence.confidence else None

    def scores(self) -> Iterator[Score]:
        """Yield the rows that the ladder adds to results.csv."""
        read = self.evidence.probe_score

        def gap(name: str, found: Estimate, prompt: str = "", metric: str = "auroc") -> Score:
            layer = read.layer if read else None
            return Score("gap", f"errors_{name}", metric, n=self.probe.n, prompt=prompt, layer=layer, **asdict(found))

        yield gap("over_baseline", strongest(self.leads).by, strongest(self.leads).baseline)
        if CONFIDENCE in self.confidence:
            yield gap("over_confidence", self.confidence[CONFIDENCE].by)
        if self.others:
            yield gap("over_other_models", strongest(self.others).by, strongest(self.others).baseline)
        if self.untrained:
            yield gap("over_untrained", strongest(self.untrained).by)
            draws: Iterable[Predictions] = filter(None, (draw.probe for draw in self.evidence.draws))
            best = max(draws, key=auroc).score("auroc")
            yield Score(VIEW, UNTRAINED, "auroc", n=self.probe.n, prompt=read.prompt if read else "", **asdict(best))
        for name, bits in (("beyond_baselines", self.beyond_baselines), ("beyond_confidence", self.beyond_confidence)):
            yield from [gap(name, bits, metric="bits")] if bits else []

    @cached_property
    def _reverse(self) -> Reverse | None:
        return self.evidence.reverse(strongest(self.others).baseline) if self.others else None

    def _leads(self, others: Mapping[str, Predictions]) -> list[Lead]:
        return [Lead(name, auroc(other), self._minus(self.probe, other)) for name, other in others.items()]

    def _minus(self, first: Predictions, second: Predictions) -> Estimate:
        return estimate("auroc", first.labels, first.groups, [first.logits[""], second.logits[""]], (1, -1), self.level)

    def _bits_beyond(self, also: Mapping[str, Predictions]) -> Estimate | None:
        evidence, validation = self.evidence, self.evidence.validation
        given: list[Classifier] = [
            (validation.get(name), test) for name, test in {**evidence.baselines, **evidence.others, **also}.items()
        ]
        given += [(draw.validation.get("probe"), draw.probe) for draw in evidence.draws]
        bits = added_bits(given, (validation.get("probe"), self.probe)) if evidence.baselines else None
        return None if bits is None else mean_estimate(bits, self.probe.groups, self.level)


def auroc(predictions: Predictions) -> float:
    """Return the chance that a right answer gets a higher logit than a wrong one."""
    return metric_value("auroc", predictions.labels, predictions.logits[""])


def _surely_exceeds(first: Estimate | None, second: Estimate | None, scale: float = 1.0) -> bool:
    """Whether `first` exceeds `scale` times `second`, with their intervals combined as if they were independent."""
    if first is None or second is None or first.low is None or second.high is None:
        return False
    return first.value - scale * second.value > hypot(first.value - first.low, scale * (second.high - second.value))
