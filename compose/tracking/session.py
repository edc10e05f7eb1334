"""Starting and ending a W&B run in the mode that the user chose. Nothing here prompts, or can cost a result."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, Literal

from compose.errors import first_line, notice
from compose.results import Subject
from compose.storage import fingerprint
from compose.tracking.account import logged_in, wandb_setting
from compose.tracking.allowed import without_rows
from compose.tracking.records import RunRecord
from compose.tracking.settings import Wandb

_Mode = Literal["online", "offline", "disabled"]

_START_SECONDS = 30
_UPLOAD_SECONDS = 300
_ABOUT = ("model", "family", "variant", "task", "condition", "metric")

_unreachable: set[tuple[str | None, str]] = set()
"""Projects that did not answer. A study has dozens of runs, and each would wait for them again."""


@contextmanager
def wandb_run(settings: Wandb, out: Path, subject: Subject, stage: str, config: dict[str, Any]) -> Iterator[Any]:
    """Yield a W&B run that ends with the block, or None if W&B is disabled or fails.

    The folder `stage` of the subject gets a `RunRecord`. Until the caller marks that as finished, the run is resumed.
    """
    out.mkdir(parents=True, exist_ok=True)
    mode = _mode(settings)
    if mode == "disabled":
        yield None
        return
    folder, group = subject.folder(out) / stage, settings.group or out.resolve().name
    # `wandb sync` joins a run's attempts, so one that may hold rows is never continued by one that may not.
    work = fingerprint([settings.entity, settings.project, settings.items, group, asdict(subject)])
    old = RunRecord.read(folder)
    resumed = old if old and not old.finished and old.work == work else None
    record = resumed or RunRecord(secrets.token_hex(6), group, work)
    config = config if settings.items else without_rows(config)
    options = {
        "id": record.id,
        "resume": "allow" if resumed else None,
        "name": f"{subject}: {stage}",
        "dir": out.resolve(),  # W&B's service keeps the working directory that it started in
        "project": settings.project,
        "entity": settings.entity,
        "group": group,
        "job_type": stage,
        "config": config | {key: getattr(subject, key) for key in _ABOUT} | {"stage": stage},
    }
    with _environment(out, mode):
        # Only the user's flag may force an upload. Otherwise wandb has the last word, as after `wandb.setup(...)`.
        run = _start(None if mode == "online" and settings.mode == "auto" else mode, options)
        if run is None and mode == "online":
            _unreachable.add((settings.entity, settings.project))
            run = _start("offline", options)
        if run is None:
            yield None
            return
        exit_code = 1
        try:
            with harmless():
                record.write(folder)
            yield run
            exit_code = 0
        finally:
            with harmless():
                run.finish(exit_code=exit_code)


def _mode(settings: Wandb) -> _Mode:
    asked = (wandb_setting("mode")[0] or "auto") if settings.mode == "auto" else settings.mode
    if asked not in ("auto", "online") or (settings.entity, settings.project) in _unreachable:
        return "disabled" if asked == "disabled" else "offline"
    if logged_in():
        return "online"
    if asked == "online":
        _say_once("W&B runs offline, since you are not logged in. Run `wandb login`, then `wandb sync`.")
    return "offline"


@contextmanager
def _environment(out: Path, mode: str) -> Iterator[None]:
    """Defaults that W&B takes from the environment alone."""
    # Tables would wait for `wandb sync` in the home folder, and stay there when the run folder is deleted.
    defaults = {"WANDB_DATA_DIR": str(out.resolve() / "wandb")}
    if mode == "offline":
        defaults["WANDB_ERROR_REPORTING"] = "false"
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def _start(mode: _Mode | None, options: dict[str, Any]) -> Any:
    """A run, or None. WandbLogger would start it with an option that wandb warns of, or reuse the user's own run."""
    with harmless(f"start {mode or 'online'}"):
        import wandb

        quiet = wandb.Settings(
            silent=mode == "offline",
            # Notices and errors quote cells, and so may the user's script, notebook or uncommitted changes.
            console="off",
            capture_loggers={},
            save_code=False,
            disable_git=True,
            init_timeout=_START_SECONDS,
            finish_timeout=_UPLOAD_SECONDS,
            x_disable_stats=True,
            x_save_requirements=False,
        )
        return wandb.init(**options, mode=mode, reinit="create_new", settings=quiet)
    return None


@contextmanager
def harmless(action: str = "log") -> Iterator[None]:
    """Turn a failure of W&B into a notice."""
    try:
        yield
    except Exception as error:  # whatever W&B's trouble is, the results matter more
        _say_once(f"W&B could not {action} ({first_line(error)}). The results are written all the same.")


@cache
def _say_once(message: str) -> None:
    notice(message)
