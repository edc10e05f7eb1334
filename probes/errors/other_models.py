"""Other models' states, trained on one model's errors. What they find is which questions are hard."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from compose.activations.pruning import MARK, is_pruned
from compose.errors import notice
from compose.results import StageResult
from compose.results.agreement import is_outdated, resting_on
from compose.results.stage_files import MARKER, withdraw
from compose.storage import file_lock
from compose.verdicts.errors import ANSWERS, ERRORS, OTHER_MODELS, other_models
from probes.errors.answers import Answers
from probes.errors.fitting import fit_probes
from probes.errors.scores import method_scores, validation_table


def compare_models(out: Path, device: str) -> None:
    """Bring every pair of models in a run folder up to date. Jobs that end together take turns."""
    markers = sorted(out.glob(f"*/*/*/{ANSWERS}/{MARKER}"))
    found = {answers.result.folder: answers for m in markers if (answers := Answers.read(m.parents[1]))}
    for ours in found.values():
        folder = ours.result.folder.with_name(OTHER_MODELS)
        others = other_models(ours.result.subject, [answers.result for answers in found.values()])
        probed = StageResult.read(folder.with_name(ERRORS)) if others or folder.exists() else None
        if probed and not is_outdated(probed):
            with file_lock(folder.with_name(f".{OTHER_MODELS}.lock")):
                _compare(ours, {name: found[result.folder] for name, result in others.items()}, probed, device)


def _compare(ours: Answers, others: dict[str, Answers], probed: StageResult, device: str) -> None:
    """Fit the models that the stored result lacks. One that has since left the run folder keeps its rows."""
    folder, subject = ours.result.folder.with_name(OTHER_MODELS), ours.result.subject
    inputs = {key: probed.inputs[key] for key in ("answers", "probe")} | resting_on(folder, ours.result)
    old = StageResult.read(folder)
    if old and any(old.inputs.get(key) != value for key, value in inputs.items()):
        old = None
        withdraw(folder)
    if probed.inputs["too_few"]:
        return
    models, fitted = dict(old.inputs["models"]) if old else {}, {}
    for name, theirs in others.items():
        made_from = {"weights": theirs.result.subject.weights, "states": theirs.states_identity}
        if models.get(name) == made_from:
            continue
        if pruned := [cache.folder for cache in theirs.caches if is_pruned(cache.folder)]:
            notice(
                f"{subject} is not compared with {name}, whose states were pruned. Delete {pruned[0] / MARK}, and "
                "run a study of both models."
            )
            continue
        title = f"{subject}: error probes on the states of {theirs.result.subject}"
        rows = fit_probes(theirs.caches, ours.items, probed.inputs["probe"]["l2"], device, title).rows
        models[name], fitted[name] = made_from, rows.query("chosen").drop(columns="chosen").assign(method=name)
    if fitted:
        test = _with_kept([rows.query("split == 'test'") for rows in fitted.values()], old, "predictions")
        validation = _with_kept([validation_table(fitted.values())], old, "validation")
        scores = list(method_scores(test, probed.inputs["prompt"]))
        result = StageResult(folder, subject, inputs | {"models": models}, scores)
        result.write(test, {"models": sorted(models)} | inputs["probe"], validation=validation)


def _with_kept(new: Sequence[pd.DataFrame], old: StageResult | None, name: str) -> pd.DataFrame:
    rows = pd.concat(new)
    if old:
        stored = old.predictions(name)
        rows = pd.concat([stored[~stored["method"].isin(rows["method"])], rows])
    return rows.sort_values(["method", "item"])
