"""The inside view against its baselines, and against the model's own answers."""

from dataclasses import asdict, dataclass
from functools import cached_property

from compose.results import Score
from compose.statistics import Estimate, best_guess_value, chance_value
from compose.tasks.kinds import Kind
from compose.verdicts.answers import Answers
from compose.verdicts.evidence import Evidence


@dataclass(frozen=True)
class Lead:
    """By how much something is ahead of a baseline."""

    baseline: str
    value: float
    """The baseline's own score."""
    by: Estimate


@dataclass(frozen=True)
class Standing:
    """Predictions against chance, the constant answer, and any rivals."""

    answers: Answers
    evidence: Evidence
    rivals: dict[str, Answers]

    @cached_property
    def value(self) -> float:
        return self.answers.value(self.evidence.metric)

    @cached_property
    def leads(self) -> list[Lead]:
        answers, metric = self.answers, self.evidence.metric
        chance = chance_value(metric, answers.labels, len(self.evidence.subject.classes))
        others = {"constant": answers.constant()} | self.rivals
        leads = [Lead(name, other.value(metric), answers.minus(other, metric)) for name, other in others.items()]
        guesses = {"chance": chance}
        if metric == "weighted_f1" and (best := best_guess_value(answers.labels)) > max(chance, leads[0].value) + 1e-6:
            guesses["best_guess"] = best
        own = answers.score(metric)
        return [*(Lead(name, value, own.shifted(-value)) for name, value in guesses.items()), *leads]

    @property
    def strongest(self) -> Lead:
        return max(self.leads, key=lambda lead: lead.value)

    @property
    def unbeaten(self) -> Lead | None:
        """The strongest baseline that is not beaten. All must be, so no correction for their number is due."""
        left = [lead for lead in self.leads if not lead.by.above(0)]
        return max(left, key=lambda lead: lead.value, default=None)


@dataclass(frozen=True)
class Gap:
    """The inside view minus one way of reading the model's answers."""

    prompt: str
    answers: Standing
    """Against the constant answer and chance."""
    by: Estimate
    agreement: dict[str, float]


@dataclass(frozen=True)
class Findings:
    """All that a verdict on a subject with an inside view rests on."""

    metric: str
    n: int
    kind: Kind
    layer: int | None
    inside: Standing
    gaps: dict[str, Gap]
    """Any of `raw`, `calibrated` and `best_wording`, in that order."""
    close_wording: str | None
    """Where validation items chose no wording: one whose answers the inside view does not surely beat."""

    def scores(self) -> list[Score]:
        def score(method: str, prompt: str, metric: str, found: Estimate) -> Score:
            return Score("gap", method, metric, n=self.n, prompt=prompt, layer=self.layer, **asdict(found))

        strongest = self.inside.strongest
        scores = [score("over_baseline", strongest.baseline, self.metric, strongest.by)]
        for method, gap in self.gaps.items():
            scores.append(score(method, gap.prompt, self.metric, gap.by))
            scores += [score(method, gap.prompt, name, Estimate(share)) for name, share in gap.agreement.items()]
        return scores


def findings(evidence: Evidence) -> Findings | None:
    """None without an inside view. The evidence must have no mismatch."""
    inside, named = evidence.inside, evidence.inside_score
    if inside is None or named is None:
        return None
    asked, gaps = evidence.asked, {}
    for name, method in (("raw", "logprob"), ("calibrated", "logprob_calibrated")):
        if method in asked:
            # A probe of `probe_text` and the cosine test read no wording, so they meet the mean of all.
            same = named.prompt in asked[method].by_prompt
            answers = asked[method].only([named.prompt]) if same else asked[method]
            gaps[name] = _gap(evidence, inside, answers, named.prompt if same else "mean")
    if (best := evidence.best_wording) is not None:
        gaps["best_wording"] = _gap(evidence, inside, asked["logprob_calibrated"].only([best]), best)
    against = Standing(inside, evidence, evidence.rivals)
    close = _close_wording(evidence, inside) if best is None else None
    return Findings(evidence.metric, named.n, evidence.kind, named.layer, against, gaps, close)


def _close_wording(evidence: Evidence, inside: Answers) -> str | None:
    answers = evidence.asked.get("logprob_calibrated") or evidence.asked.get("logprob")
    for name in answers.by_prompt if answers else ():
        if answers and not inside.minus(answers.only([name]), evidence.metric).above(0):
            return name
    return None


def _gap(evidence: Evidence, inside: Answers, answers: Answers, prompt: str) -> Gap:
    probed, said = inside.right(), answers.right()
    cells = {
        "both_right": probed * said,
        "only_probe_right": probed * (1 - said),
        "only_answer_right": (1 - probed) * said,
        "both_wrong": (1 - probed) * (1 - said),
    }
    agreement = {name: float(cell.mean()) for name, cell in cells.items()}
    return Gap(prompt, Standing(answers, evidence, {}), inside.minus(answers, evidence.metric), agreement)
