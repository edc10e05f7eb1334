"""Warnings that stand beside a verdict."""

from compose.verdicts.evidence import Evidence
from compose.verdicts.ladder import Ladder, blind_leads

ONE_ANSWER = 0.95
"""From this `top_answer_share` on, a model counts as giving one answer to nearly every item."""

FLAGS = {
    "one_answer": "gives one answer to nearly every item",
    "one_answer_mcq": "gives one answer to nearly every multiple-choice item",
    "no_word_baseline": "was compared with no baseline that sees the words",
    "against_label": "surely prefers the answers that the labels call wrong",
    "incomplete_evidence": "was judged on incomplete evidence",
}
"""What each flag says of its subject."""


def flags(evidence: Evidence, ladder: Ladder | None, is_incomplete: bool) -> tuple[str, ...]:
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
        "against_label": is_against_label(evidence),
        "incomplete_evidence": is_incomplete,
    }
    return tuple(flag for flag, is_raised in raised.items() if is_raised)


def is_against_label(evidence: Evidence) -> bool:
    """Say whether the model's preference, read without labels, is surely below chance, and no showing is above it.

    With fixed classes the preference is the AUROC, as a mere bias can put accuracy below chance.
    """
    if "logprob" not in evidence.asked:
        return False
    answers = evidence.asked["logprob"].test
    by_rank = evidence.kind.has_fixed_classes and bool(answers.logits)
    metric, chance = ("auroc", 0.5) if by_rank else ("balanced_accuracy", 1 / len(evidence.subject.classes))
    probed = [evidence.probe_score.prompt] if evidence.probe_score else []
    readings = [answers, *(answers.only([prompt]) for prompt in probed if prompt in answers.variants)]
    if not any(reading.score(metric).below(chance) for reading in readings):
        return False
    each = (asked.test.only([prompt]) for asked in evidence.asked.values() for prompt in asked.test.variants)
    return not any(all(lead.by.above(0) for lead in blind_leads(showing, evidence)) for showing in each)
