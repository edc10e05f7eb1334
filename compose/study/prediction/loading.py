"""From a folder of a run to a probe that predicts."""

from pathlib import Path
from typing import Any

from torch import nn

from compose.activations.answers import FOLDER as ANSWERS
from compose.activations.saved_probes import WEIGHTS, SavedProbes
from compose.engine.backbone import Backbone
from compose.errors import ComposeError
from compose.job.recipe import Recipe, probes_errors
from compose.results import StageResult
from compose.results.agreement import is_outdated
from compose.results.recall import read_thresholds
from compose.results.stage_files import MARKER
from compose.study.prediction.error_probe import ErrorProbe
from compose.study.prediction.folds import FoldEnsemble
from compose.study.prediction.label_probe import LabelProbe
from compose.study.prediction.model import fitted_model
from compose.study.prediction.probe import LoadedProbe


def load_probe(
    folder: str | Path,
    model: str | Path | nn.Module | Backbone | None = None,
    *,
    cv_fold: int | None = None,
    **options: Any,
) -> LoadedProbe:
    """Load a saved probe, whose `predict(rows)` applies it to new rows.

    Args:
        folder: RUN/MODEL/TASK/CONDITION, or the folder of one probe in it, such as `errors` or `probes-mlp`.
        model: Where the probe's model is now, if it has moved, or that model in memory. Other weights are refused.
        cv_fold: Use only this fold's probe of a cross-validated task, counted from 0.
        options: `device`, `device_map`, `pack_size`, `trust_remote_code`, and `tokenizer` if that has moved.
            A loaded model takes only `pack_size` and its `tokenizer`.
    """
    result = _fitted(Path(folder).expanduser())
    saved = SavedProbes.read(result.folder)
    classifier, states, folds = FoldEnsemble(saved), saved.inputs["states"], len(saved.folds)
    if cv_fold is not None and (folds == 1 or cv_fold not in range(folds)):
        has = f"has folds 0 to {folds - 1}" if folds > 1 else "is not cross-validated"
        raise ComposeError(f"{result.subject.task} {has}, so there is no fold {cv_fold}. Leave cv_fold out.")
    recipe = Recipe.read(result) or Recipe.from_extraction(result)
    found = fitted_model(result.folder, recipe.config["backbone"], states, model, options)
    probe = ErrorProbe if probes_errors(result) else LabelProbe
    return probe(result.subject, recipe, states, found, classifier, cv_fold, read_thresholds(result))


def _fitted(folder: Path) -> StageResult:
    """The probe that a folder stands for: the linear one, or else the user's own, or else that of the errors."""
    if not folder.is_dir():
        raise ComposeError(
            f"{folder} is not a folder. Give RUN/MODEL/TASK/CONDITION, as in runs/a/MODEL/addone/default."
        )
    for place in (folder, *sorted(folder.glob("probes*")), folder / "errors"):
        result, has_weights = StageResult.load(place), any(place.glob(WEIGHTS))
        if result and (reason := result.inputs.get("too_few")):
            raise ComposeError(f"{place} holds no probe, because there are {reason}. Run the task with more items.")
        if has_weights and result is None:
            raise ComposeError(
                f"{place} has no {MARKER}, so its probe is unfinished or out of date. Run its study again."
            )
        if has_weights and result:
            # A probe that was copied without the answers has nothing to be behind.
            if probes_errors(result) and StageResult.read(place.with_name(ANSWERS)) and is_outdated(result):
                raise ComposeError(f"{place} was fitted before its answers were marked anew. Run its study again.")
            return result
    below = sorted({file.parent for depth in (2, 3, 4) for file in folder.glob("*/" * depth + WEIGHTS)})
    if below := [place for place in below if "random-weights" not in place.parent.name]:
        raise ComposeError(f"{folder} holds several stages' results. Give one probe: {', '.join(map(str, below[:8]))}.")
    raise ComposeError(
        f"{folder} holds no fitted probe. A similarity task, a task with `probe: false` and a transfer have none. "
        "Give RUN/MODEL/TASK/CONDITION of a task that was probed."
    )
