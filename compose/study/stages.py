"""A study's stages, built from `configs/stages.yaml` and the study's changes to it."""

from typing import Any, Protocol

import yaml
from jsonargparse import ArgumentError, ArgumentParser

from compose import bundled, trace
from compose.errors import ComposeError
from compose.job import Cost, Job, Stage
from compose.study.config import ESTIMATORS, Study

Entries = dict[str, dict[str, Any] | None]
"""By key and in order, each stage's `class_path` and `init_args`, or None where it is off."""
TRANSFERS = "transfers"
"""The key of the stage that --transfer adds."""


class Runnable(Protocol):
    """All that a study needs of a user's class."""

    def run(self, job: Job) -> None: ...

    def cost(self, job: Job) -> Cost: ...


class _Adapted(Stage):
    """A user's class that is no `Stage`, with the defaults of one."""

    def __init__(self, own: Runnable) -> None:
        self.own = own

    def run(self, job: Job) -> None:
        self.own.run(job)

    def cost(self, job: Job) -> Cost:
        return self.own.cost(job)


def stage_entries(study: Study) -> Entries:
    """The default stages with the study's changes. Nothing is imported yet."""
    defaults = yaml.safe_load((bundled.ROOT / "configs" / "stages.yaml").read_bytes())
    defaults[TRANSFERS] = {"class_path": "probes.matrix.TransferMatrix"} if study.transfer else None
    defaults = _with_estimators(defaults, study.estimators)
    changes = ({} if study.interventions else {"interventions": None}) | study.stages
    entries: Entries = {}
    for name, change in (defaults | changes).items():
        if change is None and name in defaults:
            entries[name] = None
        elif not isinstance(change, dict) or "class_path" not in (entry := (defaults.get(name) or {}) | change):
            raise ComposeError(
                f'the stage "{name}" must be one of {", ".join(defaults)} with null or `init_args`, '
                "or have a `class_path`."
            )
        elif stray := set(entry) - {"class_path", "init_args"}:
            key = min(map(str, stray)).removeprefix("init_args.")
            options = f"{{init_args: {{{key}: ...}}}}"
            raise ComposeError(
                f"a stage's options go under `init_args`, in one piece. Write {name}: {options} in a study file, "
                f"or --stages.{name} '{options}'."
            )
        else:
            entries[name] = entry
    _configure_estimators(entries, study.estimators)
    if study.errors:
        _probe_errors_of_choices(entries)
    return entries


def _with_estimators(defaults: Entries, names: list[str]) -> Entries:
    """Put a stage for each further estimator, under its name, right after the logistic probe's."""
    known = ["logistic", *ESTIMATORS]
    if isinstance(names, str):
        raise ComposeError(f'`estimators` is a list. Write ["{names}"].')
    if unknown := [name for name in names if name not in known]:
        raise ComposeError(f'there is no estimator "{unknown[0]}". Choose among {", ".join(known)}.')
    listed, after = list(defaults.items()), list(defaults).index("probes") + 1
    further = [(name, defaults["probes"]) for name in ESTIMATORS if name in names]
    return dict([*listed[:after], *further, *listed[after:]])


def _configure_estimators(entries: Entries, names: list[str]) -> None:
    """They take the logistic probe's options unless the study gives them others, and leave the baselines to it."""
    logistic = entries["probes"]
    given = (logistic or {}).get("init_args") or {}
    shared = {key: given[key] for key in ("control", "code_length", "memory_mb") if key in given}
    for name, path in ESTIMATORS.items():
        if name in names and (entry := entries[name]):
            own = {"estimator": {"class_path": path}, "name": name, "baselines": logistic is None}
            entry["init_args"] = shared | own | (entry.get("init_args") or {})


def _probe_errors_of_choices(entries: Entries) -> None:
    if not (answers := entries.get("answers")) or not entries.get("errors"):
        raise ComposeError("--errors needs the stages `answers` and `errors`. Turn them on again under `stages`.")
    answers["init_args"] = {"choices": True} | (answers.get("init_args") or {})


def build_stage(name: str, entry: dict[str, Any]) -> Stage:
    """Build a stage from its `class_path`. That way, nothing in this package imports a stage."""
    bundled.import_stage_packages()
    trace.runs(str(entry["class_path"]))
    parser = ArgumentParser(exit_on_error=False)
    parser.add_argument("--stage", type=Stage | Runnable)
    try:
        stage = parser.instantiate(parser.parse_object({"stage": entry})).stage
    except ArgumentError as error:
        reason = bundled.name_clash(str(entry["class_path"])) or " ".join(str(error).split())
        raise ComposeError(f'the stage "{name}" cannot be built: {reason}') from None
    return stage if isinstance(stage, Stage) else _Adapted(stage)


def aliases(stages: dict[str, Stage]) -> dict[str, str]:
    """Give each stage the name that sets its result apart from another's. It is empty where none is needed.

    Of the stages that would write the same folder, one keeps it: the one whose key is the folder's name, or else
    the first. Each of the others is known by its key.
    """
    folders = {key: stage.folder or key for key, stage in stages.items()}
    keepers = {folder: key for key, folder in reversed(folders.items())}
    keepers |= {folder: key for key, folder in folders.items() if key == folder}
    for key, folder in folders.items():
        if keepers[folder] != key and not stages[key].repeatable:
            raise ComposeError(
                f'the stage "{key}" would write the same files as "{keepers[folder]}". '
                "Keep one of them, and give it all the options that you need."
            )
    return {key: "" if keepers[folder] == key else key for key, folder in folders.items()}
