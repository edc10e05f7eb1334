"""Warnings that stand beside a verdict."""

from compose.statistics import Estimate
from compose.verdicts.evidence import Evidence
from compose.verdicts.ladder import Ladder

ONE_ANSWER = 0.95
"""From this `top_answer_share` on, a model counts as giving one answer to nearly every item."""

ANSWERS_RIGHTLY = ("knows_and_says", "says_more")
"""Under these verdicts some showing is as right as the probe, so another's leaning is a fault of its template."""

FLAGS = {
    "one_answer": "gives one answer to nearly every item",
    "one_answer_mcq": "gives one answer to nearly every multiple-choice item",
    "no_word_baseline": "was compared with no baseline that sees the words",
    "against_label": "leans against the labels when it is asked",
    "incomplete_evidence": "was judged on incomplete evidence",
}
"""What each flag says of its subject."""


def flags(evidence: Evidence, ladder: Ladder | None, code: str, is_incomplete: bool) -> tuple[str, ...]:
    """Raise a subject's flags. One answer is judged in the template of the gap, and on the mean over the templates."""
    prompts = {"mean", ladder.read.prompt} if ladder else {"mean"}
    monotonous = {
        score.method
        for result in evidence.results
        for score in result.scores
        if score.metric == "top_answer_share" and not score.slice and score.value >= ONE_ANSWER
        if score.prompt == "mean" or (score.method == "logprob" and score.prompt in prompts)
    }
    raised = {
        "one_answer": "logprob" in monotonous,
        "one_answer_mcq": "mcq_strict" in monotonous,
        "no_word_baseline": ladder is not None and not evidence.baselines,
        "against_label": code not in ANSWERS_RIGHTLY and against_label(evidence) is not None,
        "incomplete_evidence": is_incomplete,
    }
    return tuple(flag for flag, is_raised in raised.items() if is_raised)


def against_label(evidence: Evidence) -> tuple[str, Estimate] | None:
    """Return the metric and score of the model's preference, if that is surely below chance.

    The preference is read without labels. With fixed classes it is the AUROC, as a mere bias can lower accuracy.
    """
    if "logprob" not in evidence.asked:
        return None
    answers = evidence.asked["logprob"].test
    by_rank = evidence.kind.has_fixed_classes and bool(answers.logits)
    plain = "balanced_accuracy" if "balanced_accuracy" in evidence.kind.metrics else "accuracy"
    metric, chance = ("auroc", 0.5) if by_rank else (plain, answers.chance(plain, len(evidence.subject.classes)))
    probed = [evidence.probe_score.prompt] if evidence.probe_score else []
    readings = [answers, *(answers.only([prompt]) for prompt in probed if prompt in answers.by_prompt)]
    return next(((metric, found) for reading in readings if (found := reading.score(metric)).below(chance)), None)
