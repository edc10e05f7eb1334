"""The verdict on a probe of the model's own errors, and the names that it shares with that probe's stage."""

from compose.verdicts.errors.evidence import (
    ANSWERS,
    CONFIDENCE,
    ERRORS,
    FEWEST,
    OTHER_MODELS,
    RIGHT_ANSWER,
    VIEW,
    other_models,
)

__all__ = [
    "ANSWERS",
    "CONFIDENCE",
    "ERRORS",
    "FEWEST",
    "OTHER_MODELS",
    "RIGHT_ANSWER",
    "VIEW",
    "other_models",
]
