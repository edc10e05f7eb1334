"""Turns per-item predictions into a result's scores. The metrics themselves are in `compose.statistics`."""

from compose.metrics.predictions import UNREADABLE, choose, constant_answers, padded
from compose.metrics.scoring import baselines, class_scores, over_prompts, prompt_scores, scores_by_slice, share_scores

__all__ = [
    "UNREADABLE",
    "baselines",
    "choose",
    "class_scores",
    "constant_answers",
    "over_prompts",
    "padded",
    "prompt_scores",
    "scores_by_slice",
    "share_scores",
]
