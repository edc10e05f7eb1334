"""The command line of `python -m probes`."""

from pathlib import Path

from compose.activations import Activations, Manifest
from compose.activations.manifest import MANIFEST
from compose.activations.pruning import is_pruned
from compose.cli.stage import announce, parse_command, stage_parser
from compose.errors import ComposeError, notice
from compose.models.families import ModelChoice, identified
from compose.results import StageResult
from probes.probing import Probing
from probes.settings import ProbeSettings
from probes.stage import Probe, default_accelerator

_ABOUT = "Probe the hidden states that `python -m extract` cached. No language model is loaded."
_COMMANDS = {
    "fit": "Fit a probe on each cached layer, save its weights, and score it beside its baselines.",
    "test": "Score saved probes on the test items: the task's own, or with --model.source another task's.",
}


def run(args: list[str]) -> None:
    """Fit or test the probes of each cache that the arguments choose, and print their scores."""
    parsers = {name: stage_parser(text, default_accelerator()) for name, text in _COMMANDS.items()}
    for parser in parsers.values():
        parser.add_class_arguments(ProbeSettings, "model", sub_configs=True)
        parser.add_function_arguments(_caches, "data", skip={"out"}, sub_configs=True)
        together = "Layers are fitted together up to this many megabytes of states, and at least one at a time."
        parser.add_argument("--data.memory_mb", type=int, default=Probe.memory_mb, help=together)
    command = parse_command(args, "python -m probes", _ABOUT, parsers)
    settings, data, fit = command.flags.model, command.flags.data, command.name == "fit"
    if fit and settings.source is not None:
        raise ComposeError("--model.source names a probe that is fitted already. Use `python -m probes test`.")
    caches = _caches(command.flags.out, data.task, data.model, data.activations)
    out = command.flags.out or _run_of(caches[0])
    work = [Probing(cache, settings, out, command.wandb, command.trainer_options, data.memory_mb) for cache in caches]
    if not (work := [probing for probing in work if probing.applies]):
        raise ComposeError(
            "there is nothing to probe: a similarity task has only the cosine test, a number has only the ridge "
            "probe, and a probe is not transferred to its own task. Choose another --data.task."
        )
    for probing in work:
        if is_pruned(probing.cache.folder) and probing.keep_if_current():
            notice(f"{probing.cache.manifest.subject} is pruned and its result is current, so that is kept.")
        else:
            probing.run(fit)
    announce(out, [probing.folder.parent for probing in work], command.wandb)
    if settings.suffix or settings.source:  # the table leads with the linear probe
        for result in filter(None, (StageResult.read(probing.folder) for probing in work)):
            for score in result.scores:
                if score.method.endswith("_best") and score.metric == result.subject.metric and not score.slice:
                    print(
                        f"{result.subject}: {score.method} has {score.metric} {score.value:.4f} at layer {score.layer}."
                    )


def _caches(
    out: Path | None, task: str | None = None, model: str | None = None, activations: Path | None = None
) -> list[Activations]:
    """Choose the caches to probe.

    Args:
        task: Only the run's caches of the task with this name.
        model: Only the run's caches of this model.
        activations: One cache folder, whatever its task, in place of the run's.
    """
    if activations is not None:
        return [Activations.open(activations, whole=False)]
    if out is None:
        raise ComposeError("no run folder is given. Add --out runs/NAME, or --data.activations DIR.")
    name = model and identified(ModelChoice(model)).name
    folders = [file.parent for file in sorted(out.glob(f"*/*/*/activations/{MANIFEST}"))]
    subjects = {folder: manifest.subject for folder in folders if (manifest := Manifest.read(folder))}
    chosen = [f for f, s in subjects.items() if task in (None, s.task) and name in (None, s.model)]
    if not chosen:
        has = f" It has: {', '.join(map(str, subjects.values()))}." if subjects else ""
        wanted = "".join(f" of {given}" for given in (model, task) if given)
        raise ComposeError(f"{out} has no activations{wanted}.{has} Run `python -m extract` first.")
    return [Activations.open(folder, whole=False) for folder in chosen]


def _run_of(cache: Activations) -> Path:
    holder = cache.folder.absolute().parent.resolve()  # the cache itself may be a link to a scratch disk
    for folder in holder.parents:
        if cache.manifest.subject.folder(folder) == holder:
            return folder
    raise ComposeError(f"{cache.folder} is not inside a run folder. Add --out runs/NAME.")
