"""Where a study keeps its hidden states, and when it may delete them."""

import errno
import secrets
from dataclasses import replace
from pathlib import Path

from compose.errors import ComposeError
from compose.models.families import ModelChoice
from compose.results.layout import folder_name
from compose.results.table import read_results
from compose.storage import write_lock
from compose.study.plan import Plan, chosen_models
from compose.tasks import Task

ACTIVATIONS = "activations"
ANSWER_STATES = "answer-states"
"""This folder holds a cache for each position at which the model's own answers are read."""

_NO_LINKS, _NO_PRIVILEGE = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS), 1314


def link_to_scratch(cache: Path, out: Path, scratch: Path) -> None:
    """Make `cache` a link into `scratch`, unless it already holds something somewhere."""
    with write_lock(cache):
        if cache.exists() or (cache.is_symlink() and cache.readlink().is_relative_to(scratch.resolve())):
            return
        # Random, as a later run may get this one's path. Each link has its own, so jobs need not agree on one.
        place = cache.parent.relative_to(out)
        target = scratch.resolve() / out.resolve().name / f"{place}-{secrets.token_hex(4)}"
        cache.unlink(missing_ok=True)
        try:
            cache.symlink_to(target, target_is_directory=True)
        except OSError as error:
            if error.errno not in _NO_LINKS and getattr(error, "winerror", None) != _NO_PRIVILEGE:
                raise
            raise ComposeError(
                f"--scratch needs a symbolic link, and none can be made in {out}. On Windows, turn on Developer Mode. "
                "Or leave --scratch out, and put --out on that disk."
            ) from None


def answer_caches(subject: Path) -> list[Path]:
    """List the caches of answer states in the folder of one model, task and condition."""
    return sorted(manifest.parent for manifest in (subject / ANSWER_STATES).glob("*/manifest.json"))


def prune_answer_states(subject: Path) -> None:
    """Delete the shards of the answer states in the folder of one model, task and condition."""
    from compose.activations import prune

    for cache in answer_caches(subject):
        prune(cache)


def answered_by_all(plan: Plan) -> list[Path]:
    """List the subjects' folders of each task on which every model, of any job of the study, has its error probe.

    Until then a model's answer states must stay, because they are a baseline for the others.
    """
    models, folders = chosen_models(replace(plan.study, model_index=None)).values(), list[Path]()
    for task, _ in plan.tasks:
        found = [_with_error_probe(plan.study.out, model, task) for model in models]
        folders += [folder for of_model in found for folder in of_model] if all(found) else []
    with_controls = (
        result.folder.parent
        for folder in folders
        for result in read_results(folder.parent, "*/errors")[0]
        if result.subject.under(random_weights=0).folder(plan.study.out) == folder
    )
    return list(with_controls)


def _with_error_probe(out: Path, model: ModelChoice, task: Task) -> list[Path]:
    results = read_results(out / folder_name(model.name) / folder_name(task.name), "*/errors")[0]
    settings = ((result.folder.parent, result.subject.setting) for result in results)
    wanted = (model.revision, task.fold, 0)
    return [folder for folder, found in settings if (found.revision, found.fold, found.random_weights) == wanted]
