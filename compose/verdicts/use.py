"""Does the model use what the probe reads? The rules are set out in docs/methods.md."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from compose.results import StageResult
from compose.statistics import Estimate

VIEW = "intervention"
CORRECTED = "interval=corrected"
"""The slice whose intervals are widened for the number of tests. Only judged layers have it."""
MARGIN = 0.1
"""No effect: of steering, in standard deviations of the margin; of erasure, as a share of the AUROC above chance."""
JUDGED_DEPTH = 0.8

_ROUNDING = 1e-4
"""A margin that random steps move by fewer standard deviations than this is out of the edit's reach."""
_STEERING = ("steer_probe", "steer_mean")
_ERASURE = {"erase_probed": "the probed tokens", "erase_item": "the item's tokens"}


@dataclass(frozen=True)
class UseVerdict:
    """A use verdict says whether the model's answers depend on what the probe reads."""

    code: str
    """`used`, `present_unused` or `cannot_tell`."""
    sentence: str


@dataclass(frozen=True)
class Scope:
    """What was edited and what was watched, to which a verdict is confined."""

    classes: int = 2
    judges_options: bool = False
    """Whether the model was asked if an option is correct, in place of choosing among the options."""
    tokens: Literal["probed", "quoted", "last"] = "probed"
    """The very tokens that the probe read, the same ones where the question quotes its text, or the question's last."""

    @classmethod
    def of(cls, result: StageResult) -> "Scope":
        """Read the scope of an `interventions` stage."""
        return cls(**result.inputs.get("scope", {}))

    @property
    def sentences(self) -> list[str]:
        """Say what a reader must know beside the verdict. The plain case of two classes needs nothing."""
        said = []
        if self.judges_options:
            said.append(
                "The answers here say whether a given option is correct. The model's choice by log-probability was "
                "not tested, since a state at an option's end cannot change that option's probability."
            )
        if self.tokens == "last":
            said.append("The probe read another text, so its direction was applied at the question's last token.")
        elif self.tokens == "quoted" and not self.judges_options:
            said.append("The probe read its own text, so its direction was applied where the question quotes that.")
        if self.classes > 2:
            said.append(f"The effects are averages over {self.classes:,} classes, and may not hold for each.")
        return said


def is_judged(layer: int, depth: int) -> bool:
    """Say whether the edits at a layer count in the verdict.

    Near the end a state all but is the answer, so erasing the label there harms any model that beats chance.
    """
    return layer <= JUDGED_DEPTH * depth


def use_verdict(result: StageResult) -> UseVerdict:
    """Judge from the scores of an `interventions` stage whether the model uses what the probe reads."""
    verdict, scope = _ruled(result), Scope.of(result)
    return replace(verdict, sentence=" ".join([verdict.sentence, *scope.sentences]))


def _ruled(result: StageResult) -> UseVerdict:
    found: dict[int | None, dict[tuple[str, str, str], Estimate]] = {}
    for s in result.scores:
        found.setdefault(s.layer, {})[s.method, s.metric, s.slice] = Estimate(s.value, s.low, s.high)
    behaviour = found.pop(None)["unedited", "auroc", ""]
    if not behaviour.above(0.5):
        return _cannot_tell(
            f"the answers do not beat chance on the edited items (AUROC {_shown(behaviour)}), so they have nothing "
            "to lose"
        )
    fresh = {s.layer: s.value - 0.5 for s in result.scores if (s.method, s.metric) == ("unedited", "fresh_auroc")}
    layers = [_Layer(number or 0, scores, behaviour.value - 0.5, fresh) for number, scores in sorted(found.items())]
    if not (judged := [layer for layer in layers if layer.is_tested]):
        return _cannot_tell(
            "a verdict needs both erasure and steering along the probe's direction, at a layer in the first four "
            "fifths of the model"
        )
    if not (present := [layer for layer in judged if layer.is_present]):
        if any(layer.own_lead for layer in judged):
            return _cannot_tell(
                f"at {_named(judged)}, the probe does not read the label in the edited tokens with half of the lead "
                "over chance that it has in its own text"
            )
        return _cannot_tell(f"the probe does not read the label at {_named(judged)}")
    if used := [layer for layer in present if layer.steers and layer.lasting_harms]:
        return UseVerdict("used", _use(used, behaviour.value))
    if Scope.of(result).tokens == "quoted" and (cut_off := [layer for layer in present if not layer.reaches]):
        return _cannot_tell(f"no edit at {_named(cut_off)} reaches the answers at all, not even a random one")
    if all(layer.is_inert and not layer.may_return for layer in present):
        if (dtype := result.inputs.get("dtype", "float32")) != "float32":
            return _cannot_tell(f"no effect was found, but {dtype} may round one away. Run it in float32")
        elsewhere = "" if Scope.of(result).tokens == "probed" else " The model may take the label from other tokens."
        return UseVerdict(
            "present_unused",
            f"Present but unused at {_named(present)}: steering the probed tokens moves the margin by less than "
            f"{MARGIN:g} standard deviations on average, whichever way, for a step as long as the layer's spread; "
            f"erasing the label there costs less than {MARGIN:.0%} of the AUROC above chance; and the label does "
            f"not return.{elsewhere}",
        )
    return _cannot_tell(_doubt(present))


@dataclass(frozen=True)
class _Layer:
    number: int
    scores: dict[tuple[str, str, str], Estimate]
    """By method, metric and slice."""
    lead: float
    """The unedited answers' AUROC above chance."""
    fresh_leads: dict[int | None, float]
    """The same for a fresh probe of unedited states, at every layer."""

    def corrected(self, methods: Iterable[str], metric: str) -> list[Estimate]:
        return [self.scores[key] for method in methods if (key := (method, metric, CORRECTED)) in self.scores]

    def fresh(self, erasure: str) -> dict[int, Estimate]:
        """The AUROC of fresh probes after the erasure, by the layer that they read."""
        return {
            int(part.removeprefix("read_layer=")): auroc
            for (method, metric, part), auroc in self.scores.items()
            if (method, metric) == (erasure, "fresh_auroc")
        }

    @property
    def is_tested(self) -> bool:
        return bool(self.corrected(["steer_probe"], "slope") and self.corrected(_ERASURE, "auroc_drop"))

    @property
    def own_lead(self) -> float:
        """The probe's AUROC above chance in its own text, if that is not the question and it beats chance there."""
        own = self.scores.get(("probe_own_text", "auroc", ""))
        return own.value - 0.5 if own and own.above(0.5) else 0.0

    @property
    def is_present(self) -> bool:
        """A direction that was found in another text must read the label in the edited tokens too."""
        auroc = self.scores["probe", "auroc", ""]
        return auroc.above(0.5) and auroc.value - 0.5 >= self.own_lead / 2

    @property
    def reaches(self) -> bool:
        moves = (move for metric in ("movement", "movement_control") for move in self.corrected(_STEERING, metric))
        return any(move.value > _ROUNDING for move in moves)

    @property
    def steers(self) -> bool:
        """Every direction moves the answers the right way, and the probe's does so further than random ones do."""
        moves = all(slope.above(0) and slope.value >= MARGIN for slope in self.corrected(_STEERING, "slope"))
        return moves and self.scores["steer_probe", "slope_excess", CORRECTED].above(0)

    @property
    def harms(self) -> dict[str, float]:
        """The AUROC lost, for each erasure that costs more than its control."""
        return {
            method: drop.value
            for method in _ERASURE
            for drop in self.corrected([method], "auroc_drop")
            if drop.above(0) and self.scores[method, "auroc_drop_excess", CORRECTED].above(0)
        }

    @property
    def lasting_harms(self) -> dict[str, float]:
        """Where the label returns, the harm may come from something else that the erasure took."""
        return {method: drop for method, drop in self.harms.items() if self.stays_erased(method)}

    def stays_erased(self, erasure: str) -> bool:
        """Whether every fresh probe, as estimated, had a lead over chance and has lost more than half of it."""
        leads = [(auroc.value - 0.5, self.fresh_leads[layer]) for layer, auroc in self.fresh(erasure).items()]
        return bool(leads) and all(max(after, 0) < before / 2 for after, before in leads)

    @property
    def is_inert(self) -> bool:
        """Erasure at the item's other tokens does not count here: it also takes what the probe never read."""
        slopes, movements = (self.corrected(_STEERING, metric) for metric in ("slope", "movement"))
        unmoved = all(_within(slope, 0, MARGIN) for slope in slopes) and all(move.below(MARGIN) for move in movements)
        harmless = any(_within(drop, 0, MARGIN * self.lead) for drop in self.corrected(["erase_probed"], "auroc_drop"))
        return bool(movements) and unmoved and harmless

    @property
    def may_return(self) -> bool:
        """Whether a fresh probe after erasure at the probed tokens may keep half of this layer's lead over chance."""
        half = self.fresh_leads[self.number] / 2
        return not all(_within(auroc, 0.5, half) for auroc in self.fresh("erase_probed").values())


def _use(used: list[_Layer], auroc: float) -> str:
    drop, method, number = max((drop, method, at.number) for at in used for method, drop in at.lasting_harms.items())
    sentence = (
        f"Used at {_named(used)}: steering along the probe's direction moves the answers and erasing the label harms "
        f"them, each by more than random edits of the same size. Erasure at {_ERASURE[method]} in layer {number} "
        f"lowers their AUROC from {auroc:.2f} to {auroc - drop:.2f}."
    )
    if not (wider := [layer for layer in used if "erase_probed" not in layer.lasting_harms]):
        return sentence
    if not any(layer.corrected(["erase_probed"], "auroc_drop") for layer in wider):
        return f"{sentence} Erasing at the probed tokens alone was not tried."
    return (
        f"{sentence} At {_named(wider)}, erasing at the probed tokens alone did not show this, since the model also "
        "has the label at other tokens."
    )


def _doubt(present: list[_Layer]) -> str:
    if harmed := [layer for layer in present if layer.lasting_harms]:
        return f"erasing the label harms the answers at {_named(harmed)}, but steering there does not confirm it"
    if harmed := [layer for layer in present if layer.harms]:
        return (
            f"erasure harms the answers at {_named(harmed)}, but fresh probes do not show that the label is gone, so "
            "the harm may have another cause"
        )
    if returning := [layer for layer in present if layer.may_return]:
        return (
            f"erasure does no clear harm, but after erasure at {_named(returning)} fresh probes may read the label "
            "again, and so may the model"
        )
    if steered := [layer for layer in present if layer.steers]:
        return f"steering moves the answers at {_named(steered)}, but erasing the label there does no clear harm"
    unclear = _named([layer for layer in present if not layer.is_inert])
    return f"at {unclear}, the effects neither beat their controls nor are shown to lie inside the margin"


def _cannot_tell(reason: str) -> UseVerdict:
    return UseVerdict("cannot_tell", f"Cannot tell whether the model uses what the probe reads: {reason}.")


def _within(found: Estimate, centre: float, margin: float) -> bool:
    return found.above(centre - margin) and found.below(centre + margin)


def _named(layers: list[_Layer]) -> str:
    *most, last = (str(layer.number) for layer in layers)
    return f"layers {', '.join(most)} and {last}" if most else f"layer {last}"


def _shown(found: Estimate) -> str:
    return f"{found.value:.2f}" + ("" if found.low is None else f", from {found.low:.2f} to {found.high:.2f}")
