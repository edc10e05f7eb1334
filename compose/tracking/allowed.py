"""The texts that a W&B run may hold. What is not named here stays at home, so a new key cannot leak a row."""

from collections.abc import Mapping
from typing import Any

VERDICT_COLUMNS = [
    "verdict",
    "sentence",
    "flags",
    "use",
    "use_sentence",
    "survives_correction",
    "errors",
    "errors_sentence",
]
"""The columns of verdicts.csv that are made of fixed wording, scores, and names of models, stages and templates."""

_TEXTS = {
    (): {
        *("backbone", "method", "pooling", "pmi_context"),
        *("activations", "source", "estimator", "network", "module", "training"),
        *("steer", "erase", "patch", "word", "judgement", "judgement_choices"),
    },
    ("data",): {"items"},
    # These name columns and methods. The other keys may quote rows: conditions and classes list cells, and
    # templates hold labels and typed-in examples.
    ("task_file",): {
        *("name", "kind", "extends", "level", "metric", "marking", "correct_as"),
        *("label", "answer", "correct", "options", "options_by", "anchor", "near", "far"),
        *("group", "slices", "words", "pairs"),
    },
    ("task_file", "source"): {"files", "url", "sha256", "hub", "revision", "config", "splits", "fields", "generator"},
}
"""By section of a stage's config, the settings that are logged although they hold text."""


def without_rows(config: Mapping[str, Any], section: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return those of a stage's settings that are numbers or switches, or texts that cannot quote a row."""
    kept = {}
    for key, value in config.items():
        if (*section, key) in _TEXTS:
            kept[key] = without_rows(value, (*section, key))
        elif key in _TEXTS[section] or _has_no_text(value):
            kept[key] = value
    return kept


def _has_no_text(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_has_no_text, value))
    return value is None or isinstance(value, int | float)
