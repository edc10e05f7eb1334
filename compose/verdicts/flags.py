"""Warnings that stand beside a verdict."""

from compose.targets import Classes
from compose.verdicts.evidence import Evidence
from compose.verdicts.stored import COMPARISON

ONE_ANSWER = 0.95
"""From this `top_answer_share` on, a model counts as giving one answer to nearly every item."""

FLAGS = {
    "one_answer": "gives one answer to nearly every item",
    "one_answer_mcq": "gives one answer to nearly every multiple-choice item",
    "no_examples": "could not be asked with worked examples",
    "against_label": "leans against the labels when it is asked",
    "incomplete_evidence": "was judged on incomplete evidence",
}
"""What each flag says of its subject."""


def flags(evidence: Evidence, code: str, is_incomplete: bool) -> tuple[str, ...]:
    """Raise a subject's flags. One answer is judged on the answers that stand against the probe."""
    asked = evidence.asked.get("logprob")
    shown = evidence.headline.prompt_among(asked.test.by_prompt) if evidence.headline and asked else "mean"
    monotonous = {
        (score.method, score.prompt)
        for result in evidence.results
        for score in result.scores
        if score.metric == "top_answer_share" and not score.slice and score.value >= ONE_ANSWER
    }
    compared = evidence.stage(COMPARISON)
    raised = {
        "one_answer": ("logprob", shown) in monotonous,
        "one_answer_mcq": ("mcq_strict", "mean") in monotonous,
        "no_examples": code == "beyond_outputs" and compared is not None and not compared.inputs["examples"],
        "against_label": against_label(evidence),
        "incomplete_evidence": is_incomplete,
    }
    return tuple(flag for flag, is_raised in raised.items() if is_raised)


def against_label(evidence: Evidence) -> bool:
    """Say whether the model's preference is surely below chance.

    The preference is read without labels. With fixed classes it is the AUROC, as a mere bias can lower accuracy.
    """
    if "logprob" not in evidence.asked:
        return False
    answers = evidence.asked["logprob"].test
    by_rank = isinstance(evidence.target, Classes) and bool(answers.logits)
    plain = "balanced_accuracy" if "balanced_accuracy" in evidence.target.metrics else "accuracy"
    metric, chance = ("auroc", 0.5) if by_rank else (plain, answers.chance(plain, len(evidence.subject.classes)))
    probed = [evidence.probe_score.prompt] if evidence.probe_score else []
    readings = [answers, *(answers.only(prompt) for prompt in probed if prompt in answers.by_prompt)]
    return any(reading.score(metric).below(chance) for reading in readings)
