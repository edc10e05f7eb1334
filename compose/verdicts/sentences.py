"""Each verdict as one plain sentence with its numbers."""

from collections.abc import Iterator, Sequence
from math import ceil, inf

import numpy as np

from compose.statistics import Estimate
from compose.verdicts.evidence import TOKENS, UNTRAINED, Evidence
from compose.verdicts.flags import ANSWERS_RIGHTLY, against_label
from compose.verdicts.lacks import damaged_files
from compose.verdicts.ladder import Gap, Ladder, Lead, blind_leads, strongest
from compose.verdicts.rules import FEWEST_BITS, MARGIN, Bits, Ruling

_METRICS = {"auroc": "AUROC", "weighted_f1": "weighted F1", "balanced_accuracy": "balanced accuracy", "r2": "R²"}
_BASELINES = {
    "constant": "a constant answer",
    "best_guess": "the best blind guess",
    "surface": "the surface baseline",
    "group_majority": "looking up the group",
    "lexical": "the lexical baseline",
    "lexical_whole_text": "the lexical baseline of the whole text",
    "candidates_only": "the candidates alone",
    "token_overlap": "token overlap",
    UNTRAINED: "the untrained architecture",
}
_SHOWINGS = {
    "logprob": "answers",
    "logprob_calibrated": "calibrated answers",
    "logprob_length": "length-normalised answers",
    "logprob_pmi": "answers by PMI",
    "mcq_strict": "multiple-choice answers",
    TOKENS: "token probabilities",
}
_HEADLINES = {
    "knows and says": "It knows and says",
    "knows, does not say": "It knows but does not say",
    "holds more than it says": "It holds more than it says",
    "needs calibrating": "It only needs calibrating",
    "in its probabilities": "Nothing is shown to be hidden, as the token probabilities may match the {tool}",
    "says more than is read": "It says more than the {tool} reads",
    "nothing beyond words": "The {tool} finds nothing beyond the words",
    "nothing beyond untrained": "The {tool} finds nothing beyond the words and the untrained architecture",
}
_SUMMARIES = {
    "in_probabilities": "in its probabilities",
    "says_more": "says more than is read",
    "only_words": "nothing beyond words",
}
_DOUBTS = {
    "incomplete": "",
    "unasked": " what the model would say, as nothing was asked",
    "uncalibrated": " whether anything is hidden, as the answers were not calibrated and the gap may be bias",
    "against_label": " whether it knows",
}


def summary(ladder: Ladder, ruling: Ruling) -> str:
    """Put the verdict in a few words. Only a model whose answers are no better than guesses "does not say"."""
    if ruling.code == "knows_not_says":
        says = any(gap.beats_guessing or strongest(gap.leads).by.value >= MARGIN for gap in ladder.contenders)
        return "holds more than it says" if says else "knows, does not say"
    if ruling.code == "only_words" and strongest(ladder.leads).baseline == UNTRAINED:
        return "nothing beyond untrained"
    return _SUMMARIES.get(ruling.code, ruling.code.replace("_", " "))


def sentence(ladder: Ladder, ruling: Ruling) -> str:
    """State the verdict with the scores of the probe, the answers and the strongest baseline."""
    tool = "probe" if ladder.evidence.kind.trains_probe else "cosine test"
    headline = _HEADLINES.get(summary(ladder, ruling)) or f"The data cannot tell{_question(ruling)}"
    lead = strongest(ladder.leads)
    scores = [f"the {tool} scores {ladder.value:.3f} {_metric(ladder.metric)} {_against(lead)}"]
    for gap in filter(None, [ruling.answers or ladder.best, ladder.tokens]):
        scores.append(f"the model's {_showing(gap)} score {gap.value:.3f} (gap {difference_phrase(gap.by, gap.level)})")
    return f"{headline.replace('{tool}', tool)}: {'; '.join([*scores, *_remarks(ladder, ruling, tool)])}."


def without_probe(evidence: Evidence) -> str:
    """State how the answers of a subject whose hidden states were not read stand against the baselines."""
    remarks, metric = incomplete(damaged_files(evidence)), evidence.metric
    if not (asked := evidence.asked.get("logprob") or evidence.asked.get("mcq_strict")):
        if marked := _marked_answers(evidence):
            untested = "whether it knows more than it says is not tested, as no probe reads the right answer"
            return "; ".join([marked, untested, *remarks]) + "."
        return "; ".join(["The data cannot tell: no answers and no probe of this task can be read", *remarks]) + "."
    answers, leads = asked.test, blind_leads(asked.test, evidence)
    for name, other in evidence.baselines.items():
        if other.pairs_with(answers):
            leads.append(Lead(name, other.value(metric), other.minus(answers, metric).negated()))
    score = f"its answers score {answers.value(metric):.3f} {_metric(metric)} {_against(strongest(leads))}"
    return "; ".join(["The data cannot tell what it knows, as nothing read its hidden states", score, *remarks]) + "."


def refusal(what: str) -> str:
    """State that the stages cannot be compared, as they disagree on `what`."""
    return f"The data cannot tell: the stages ran on different {what}, so run them again with the same settings."


def groups_needed(found: Estimate, groups: int, least: float) -> float:
    """Count the further groups after which an interval would lie above `least` or below the margin.

    It supposes that the estimate stays where it is, and that the interval shrinks with the root of their number.
    """
    if found.low is None or found.high is None:
        return inf
    sides = [(found.value - found.low, found.value - least), (found.high - found.value, MARGIN - found.value)]
    return min((groups * ((reach / room) ** 2 - 1) for reach, room in sides if 0 < room <= reach), default=inf)


def _marked_answers(evidence: Evidence) -> str:
    scores = result.scores if (result := evidence.stage("answers")) else []
    accuracies = [score for score in scores if (score.method, score.metric, score.slice) == ("open", "accuracy", "")]
    if (found := next(iter(accuracies), None)) is None:
        return ""
    interval = "" if found.low is None else f" (95% interval {found.low:.1%} to {found.high:.1%})"
    template = f" to template {found.prompt}" * (len(accuracies) > 2)  # one template has a mean too
    return f"Of its {found.n:,} free answers{template}, {found.value:.1%} are right{interval}"


def _remarks(ladder: Ladder, ruling: Ruling, tool: str) -> Iterator[str]:
    evidence, bits, doubt = ladder.evidence, ladder.beyond_baselines, ruling.doubt
    if bits:
        unbeaten = bits.above(FEWEST_BITS) and not all(lead.by.above(0) for lead in ladder.text)
        baselines = "the text and the untrained architecture" if evidence.draws else "the text"
        yield f"the states add {bits_phrase(bits)} to {baselines}" + ", without beating the words alone" * unbeaten
    is_hidden_at_stake = ruling.code == "knows_not_says" or (isinstance(doubt, Bits) and doubt.beyond == "outputs")
    if is_hidden_at_stake and ladder.beyond_outputs:
        yield f"they add {bits_phrase(ladder.beyond_outputs)} to that and the model's outputs together"
    if isinstance(doubt, Lead) and doubt != strongest(ladder.leads):
        yield f"the {tool} stands {_against(doubt)}"
    if evidence.kind.predicts_number and doubt != "unasked":
        yield "nothing was asked"
    if ruling.code not in ANSWERS_RIGHTLY and (against := against_label(evidence)):
        leaning = f"{_metric(against[0])} {against[1].value:.3f}"
        yield f"the answers lean against the labels ({leaning}), and the {tool} only tells the classes apart"
    if ruling.code == "knows_not_says" and not any(method.startswith("mcq") for method in evidence.asked):
        yield "multiple choice was not asked"
    if ruling.code == "knows_not_says" and evidence.kind.trains_probe and not ladder.tokens:
        yield "this model gives no token probabilities to compare"
    if isinstance(doubt, Lead | Gap | Bits):
        yield remedy(doubt, len(np.unique(ladder.probe.groups)))
    yield from incomplete(ruling.lacks)


def _question(ruling: Ruling) -> str:
    match ruling.doubt:
        case Lead(baseline):
            return f" whether the {{tool}} beats {_BASELINES.get(baseline, baseline)}"
        case Gap() as gap:
            return f" whether the model's {_showing(gap)} keep up with the {{tool}}"
        case Bits("baselines"):
            return " whether the states add to the baselines"
        case Bits():
            return " whether anything is hidden"
    return _DOUBTS.get(str(ruling.doubt), "")


def remedy(doubt: Lead | Gap | Bits, groups: int) -> str:
    """Say how many more groups than these would settle the open comparison."""
    if isinstance(doubt, Gap) and doubt.by.below(MARGIN) and not doubt.beats_guessing:
        doubt = strongest([lead for lead in doubt.leads if not lead.by.above(0)])
    if isinstance(doubt, Bits) and doubt.by.below(MARGIN):
        return f"what they add is surely under {MARGIN} bits"
    needed = groups_needed(doubt.by, groups, FEWEST_BITS if isinstance(doubt, Bits) else 0)
    if needed == inf:
        return f"more independent test groups than these {groups:,} may settle it"
    rounded = int(float(f"{max(1, ceil(needed)):.2g}"))
    return f"about {rounded:,} more independent test groups than these {groups:,} would settle it"


def incomplete(lacks: Sequence[str]) -> list[str]:
    """Name what the evidence lacks in one remark, or in none."""
    if not lacks:
        return []
    listed = " and ".join(filter(None, [", ".join(lacks[:-1]), lacks[-1]]))
    return [f"the evidence is incomplete, as it lacks {listed}, which `compose run` adds by default"]


def _showing(gap: Gap) -> str:
    showing = gap.showing
    method, _, key = showing.method.partition(":")
    several = method != TOKENS and len(gap.ladder.evidence.asked[showing.method].test.by_prompt) > 1
    prompt = " over all templates" if showing.prompt == "mean" else f" to template {showing.prompt}"
    return _SHOWINGS[method] + prompt * several + f" in stage {key}" * bool(key)


def _metric(metric: str) -> str:
    return _METRICS.get(metric, metric)


def _against(lead: Lead) -> str:
    name = _BASELINES.get(lead.baseline, lead.baseline)
    return f"against {lead.value:.3f} for {name} (lead {difference_phrase(lead.by)})"


def bits_phrase(found: Estimate) -> str:
    """State a number of bits with its interval."""
    interval = "" if found.low is None else f" (95% interval {found.low:z.3f} to {found.high:z.3f})"
    return f"{found.value:z.3f} bits an item{interval}"


def difference_phrase(found: Estimate, level: float = 0.95) -> str:
    """State a signed difference with its interval."""
    if found.low is None or found.high is None:
        return f"{found.value:+z.3f}, with no interval from a single group"
    return f"{found.value:+z.3f}, {100 * level:.3g}% interval {found.low:+z.3f} to {found.high:+z.3f}"
