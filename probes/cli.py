"""What `python -m probes` does with its flags."""

from dataclasses import replace
from pathlib import Path

from compose.activations import Activations, Manifest
from compose.activations.manifest import MANIFEST
from compose.activations.pruning import is_pruned
from compose.cli.stage import StageCommand, announce
from compose.errors import ComposeError, notice
from compose.job import runner
from compose.models.families import ModelChoice, identified
from compose.results import Headline, StageResult
from compose.results.notes import read_notes, write_notes
from compose.tasks import harness, load_task, split_limits
from compose.tasks.spec import find_task, read_spec
from probes.work import ProbeWork


def run(command: StageCommand) -> None:
    """Fit or test the probes of each cache that the command chooses, and print their scores."""
    settings, data, fit = command.flags.model, command.flags.data, command.name == "fit"
    if fit and settings.source is not None:
        raise ComposeError("--model.source names a probe that is fitted already. Use `python -m probes test`.")
    caches = _caches(command.flags.out, data.task, data.model, data.activations)
    _check_limit(caches, data.limit)
    out = command.flags.out or _run_of(caches[0])
    works = [ProbeWork(cache, settings, out, command.trainer_options, data.memory_mb) for cache in caches]
    if not (works := [work for work in works if work.applies]):
        raise ComposeError(
            "there is nothing to probe: a similarity task has only the cosine test, only a regressor fits a number "
            "and it fits nothing else, CCS needs two candidates an item, and a probe is not transferred to its own "
            "task. Choose another --data.task."
        )
    for work in works:
        if is_pruned(work.cache.folder) and work.needs_no_states:
            notice(f"{work.subject} is pruned and its result is current, so that is kept.")
        else:
            work = replace(work, mode="fit" if fit else "test")
        runner.run(work, command.wandb)
        write_notes(work.folder.parent, read_notes(work.cache.folder.parent))  # the cache may be another run's
    announce(out, [work.folder.parent for work in works], command.wandb)
    if settings.suffix or settings.source:  # the table leads with the linear probe
        for result in filter(None, (StageResult.read(work.folder) for work in works)):
            if score := Headline(result).score(result.subject.metric):
                print(f"{result.subject}: {score.method} has {score.metric} {score.value:.4f} at layer {score.layer}.")


def _caches(out: Path | None, task: str | None, model: str | None, activations: Path | None) -> list[Activations]:
    if activations is not None:
        return [Activations.open(activations, whole=False)]
    if out is None:
        raise ComposeError("no run folder is given. Add --out runs/NAME, or --data.activations DIR.")
    if task and (task.endswith((".yaml", ".yml")) or task.startswith(harness.PREFIX)):
        task = load_task(task).name if task.startswith(harness.PREFIX) else read_spec(find_task(task)).name
    name = model and identified(ModelChoice(model)).name
    folders = [file.parent for file in sorted(out.glob(f"*/*/*/activations/{MANIFEST}"))]
    subjects = {folder: manifest.subject for folder in folders if (manifest := Manifest.read(folder))}
    chosen = [f for f, s in subjects.items() if task in (None, s.task) and name in (None, s.model)]
    if not chosen:
        has = f" It has: {', '.join(map(str, subjects.values()))}." if subjects else ""
        wanted = "".join(f" of {given}" for given in (model, task) if given)
        raise ComposeError(f"{out} has no activations{wanted}.{has} Run `python -m extract` first.")
    return [Activations.open(folder, whole=False) for folder in chosen]


def _check_limit(caches: list[Activations], limit: int | dict[str, int] | None) -> None:
    """Items are sampled when they are extracted. Fewer of them here would not be the items that the model is asked."""
    for cache in caches if limit is not None else ():
        sizes = cache.items.groupby("split")["item"].nunique()
        for split, most in split_limits(limit).items():
            if sizes.get(split, 0) > most:
                raise ComposeError(
                    f"{cache.folder} has {sizes[split]:,} {split} items, more than --limit allows, and a probe reads "
                    "them all. Run `python -m extract` with that --limit into another --out, or leave --limit out."
                )


def _run_of(cache: Activations) -> Path:
    holder = cache.folder.absolute().parent.resolve()  # the cache itself may be a link to a scratch disk
    for folder in holder.parents:
        if cache.manifest.subject.folder(folder) == holder:
            return folder
    raise ComposeError(f"{cache.folder} is not inside a run folder. Add --out runs/NAME.")
