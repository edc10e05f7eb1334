"""The comparisons that a study leaves in its run folder, read as findings."""

from collections.abc import Collection
from pathlib import Path

from compose.results import StageResult
from compose.verdicts.finding import Finding

OUTPUTS, CHOICES, COMPARISON, ERROR_COMPARISON = "outputs", "outputs-mcq", "comparison", "error-comparison"
"""The folders of the further answers that a verdict needs, and of the comparisons for labels and for errors."""
ALL_CHOICES = "multiple choice on all the compared items"
UNTRAINED, OTHER_MODEL = "random_weights", "other_model:"
"""The methods of baselines that have states of their own. The second is followed by a model's name."""


def needs_choices(folder: Path) -> bool:
    """Say whether the verdict on the subject in `folder` waits for multiple choice, which is dear, on further items."""
    finding = stored_finding(StageResult.read(folder / COMPARISON))
    return finding is not None and finding.waits_for_outputs and ALL_CHOICES in finding.lacks_outputs


def stored_finding(result: StageResult | None, other_models: Collection[str] = ()) -> Finding | None:
    """Read a comparison. It lacks the untrained architecture, and any of the `other_models`, that it has not met."""
    if result is None or result.damaged_tables:
        return None
    met, inputs = result.inputs["rivals"], result.inputs
    others = {"the untrained architecture": [UNTRAINED], "other models' states": other_models}
    had = [name for name, methods in others.items() if met.keys() & methods]
    lacks = [name for name, methods in others.items() if set(methods) - met.keys()]
    of_errors = result.folder.name == ERROR_COMPARISON
    words = ("the words", "the right answer") if of_errors else ("the words",)
    outputs = "the model's confidence scores" if of_errors else Finding.outputs
    return Finding(
        result.predictions(), (*words, *had), outputs, (*inputs["lacks"], *lacks), tuple(inputs["lacks_outputs"])
    )
