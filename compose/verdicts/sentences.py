"""Each verdict as one plain sentence with its numbers."""

from compose.statistics import Estimate
from compose.verdicts.gap import Findings, Lead, Standing
from compose.verdicts.rules import MARGIN, Ruling

_METRICS = {"weighted_f1": "weighted F1", "balanced_accuracy": "balanced accuracy"}
_BASELINES = {
    "chance": "chance",
    "constant": "a constant answer",
    "best_guess": "the best blind guess",
    "surface": "the surface baseline",
    "group_majority": "looking up the group",
    "lexical": "the lexical baseline",
    "token_overlap": "token overlap",
    "random_weights": "random weights",
}


def sentence(found: Findings, ruling: Ruling) -> str:
    tool = "probe" if found.kind.trains_probe else "cosine test"
    scores = f"the {tool} scores {found.inside.value:.3f} {_METRICS.get(found.metric, found.metric)}"
    lead = found.inside.strongest if ruling.code == "only_words" else found.inside.unbeaten or found.inside.strongest
    inside = f"{scores} {_against(lead)}"
    if ruling.gap is None:
        if ruling.code == "only_words":
            return f"The {tool} finds nothing beyond the words: {inside}, so any lead is under {MARGIN}."
        if found.inside.unbeaten is None:
            return (
                f"The data cannot tell whether it says what it knows: {inside}, but no log-probabilities were scored."
            )
        return f"The data cannot tell whether the {tool} finds more than the words: {inside}."
    answers = _answers(found, ruling.gap)
    match ruling.code:
        case "knows_and_says":
            return f"It knows and says: {inside}, and {answers}, so any lead over them is under {MARGIN}."
        case "knows_not_says":
            return f"It knows but does not say: {inside}, while {answers}."
        case "needs_calibrating":
            what = "calibrating and another wording" if ruling.gap == "best_wording" else "calibrating"
            return f"It only needs {what}: {inside}; {_answers(found, 'raw')}, but {answers}."
        case "says_more":
            return f"It says more than the {tool} reads: {scores}, while {answers}."
    gap = found.gaps[ruling.gap]
    doubt = ", which may be bias, as they were not calibrated" if gap.by.above(0) else ""
    if gap.by.above(0) and found.close_wording is not None:
        doubt = f", but its answers to wording {found.close_wording} may be as good as the {tool}"
    if gap.by.below(MARGIN) and gap.answers.unbeaten:
        doubt = f", not surely better than {_name(gap.answers.unbeaten)}"
    return f"The data cannot tell whether it says what it knows: {inside}, and {answers}{doubt}."


def without_inside_view(answers: Standing, metric: str) -> str:
    lead = answers.unbeaten or answers.strongest
    return (
        "The data cannot tell what it knows, as nothing read its hidden states; its answers score "
        f"{answers.value:.3f} {_METRICS.get(metric, metric)} {_against(lead)}."
    )


def refusal(what: str) -> str:
    return f"The data cannot tell: the stages ran on different {what}, so run them again with the same settings."


def _answers(found: Findings, name: str) -> str:
    gap = found.gaps[name]
    kind = "answers" if name == "raw" else "calibrated answers"
    wording = f" to wording {gap.prompt}" if name == "best_wording" else ""
    return f"its {kind}{wording} score {gap.answers.value:.3f} (gap {_difference(gap.by)})"


def _against(lead: Lead) -> str:
    return f"against {lead.value:.3f} for {_name(lead)} (lead {_difference(lead.by)})"


def _name(lead: Lead) -> str:
    return _BASELINES.get(lead.baseline, lead.baseline)


def _difference(found: Estimate) -> str:
    if found.low is None or found.high is None:
        return f"{found.value:+z.3f}, with no interval from a single group"
    return f"{found.value:+z.3f}, 95% interval {found.low:+z.3f} to {found.high:+z.3f}"
