"""One W&B run per model, task and stage. Nothing here prompts, and nothing here can cost a result."""

import json
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from lightning.pytorch.loggers import WandbLogger

from compose.errors import ComposeError, first_line, notice
from compose.results import Score, StageResult, Subject
from compose.storage import fingerprint
from compose.tracking.account import logged_in, wandb_setting
from compose.tracking.records import RunRecord, keyed, versus
from compose.tracking.settings import Wandb

_Mode = Literal["online", "offline", "disabled"]

_START_SECONDS = 30
_UPLOAD_SECONDS = 300
_TABLE_ROWS = 2_000  # W&B checks each cell's type in Python, which takes longer than a small stage does
_ABOUT = ("model", "family", "variant", "task", "condition", "metric")

_unreachable: set[tuple[str | None, str]] = set()
"""Projects that did not answer. A study has dozens of runs, and each would wait for them again."""


class _Logger(WandbLogger):
    """Lightning's loops log through this too, and an error in there would end the stage."""

    def __init__(self, run: Any, out: Path) -> None:
        super().__init__(save_dir=out, experiment=run)
        self.run = run

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        with _harmless():
            super().log_metrics(metrics, step)

    def log_hyperparams(self, params: Any) -> None:
        with _harmless():
            super().log_hyperparams(params)


@contextmanager
def tracked(
    settings: Wandb, out: Path, subject: Subject, stage: str, config: dict[str, Any]
) -> Iterator[WandbLogger | None]:
    """Yield a logger whose W&B run ends with the block. `stage` names the stage's folder, which keeps the run's id."""
    out.mkdir(parents=True, exist_ok=True)
    mode = _mode(settings)
    if mode == "disabled":
        yield None
        return
    folder, group = subject.folder(out) / stage, settings.group or out.resolve().name
    work = fingerprint([settings.entity, settings.project, group, asdict(subject)])
    old = RunRecord.read(folder)
    resumed = old if old and not old.finished and old.work == work else None
    record = resumed or RunRecord(secrets.token_hex(6), group, work)
    options = {
        "id": record.id,
        "resume": "allow" if resumed else None,
        "name": f"{subject}: {stage}",
        "dir": out,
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
            with _harmless():
                record.write(folder)
            yield _Logger(run, out)
            exit_code = 0
            with _harmless():
                if pair := _versus(folder):
                    run.log(pair)
                replace(record, finished=True, versus=pair).write(folder)
        finally:
            with _harmless():
                run.finish(exit_code=exit_code)


def log_summary(logger: WandbLogger | None, values: dict[str, float]) -> None:
    """Log values that belong to no curve, if W&B is on."""
    if isinstance(logger, _Logger):
        with _harmless():
            logger.run.log(values)


def log_scores(logger: WandbLogger | None, subject: Subject, scores: Sequence[Score], items: pd.DataFrame) -> None:
    """Log scores as `view/method/metric`, those by layer against `layer`, and the per-item table."""
    if not isinstance(logger, _Logger):
        return
    import wandb

    values, run = keyed(scores, subject.metric), logger.run
    curve = {layer: row for layer, row in values.items() if layer is not None}
    summary = values.get(None, {})
    with _harmless():
        for key in sorted({key for row in curve.values() for key in row}):
            run.define_metric(key, step_metric="layer")
        for layer, row in sorted(curve.items()):
            run.log({"layer": layer, **row})
        run.log(summary)
        if any(value for key, value in summary.items() if key.endswith("/one_answer") and key.count("/") == 2):
            run.tags = (*run.tags, "one-answer")
    with _harmless():
        run.log({"items": wandb.Table(columns=list(items), data=_table(items))})


def _table(items: pd.DataFrame) -> list[list[Any]]:
    """The test rows, or a seeded sample of them, with lists as text: W&B refuses some and is slow on all."""

    def plain(cell: Any) -> Any:
        if isinstance(cell, np.ndarray | list | tuple):
            return json.dumps(np.asarray(cell).tolist(), ensure_ascii=False)
        return None if pd.isna(cell) else cell

    if "split" in items:
        items = items[items["split"] == "test"]
    if len(items) > _TABLE_ROWS:
        items = items.iloc[np.sort(np.random.default_rng(0).choice(len(items), _TABLE_ROWS, replace=False))]
    return [list(map(plain, row)) for row in items.to_dict("split")["data"]]


def _versus(folder: Path) -> dict[str, float]:
    """Probe and answer come from two stages, and a scatter plot needs both in one run: the later one's."""
    if folder.name.partition("-")[0] not in ("probes", "cosine", "logprob"):
        return {}
    results: list[StageResult] = []
    for sibling in sorted(folder.parent.iterdir()):
        with suppress(ComposeError, OSError):  # another stage's trouble is for that stage to tell
            results += filter(None, [StageResult.read(sibling)])
    return versus(results)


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
    with _harmless(f"start {mode or 'online'}"):
        import wandb

        quiet = wandb.Settings(
            silent=mode == "offline",
            console="off",
            init_timeout=_START_SECONDS,
            finish_timeout=_UPLOAD_SECONDS,
            disable_git=True,
            x_disable_stats=True,
            x_save_requirements=False,
        )
        return wandb.init(**options, mode=mode, reinit="create_new", settings=quiet)
    return None


@contextmanager
def _harmless(action: str = "log") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever W&B's trouble is, the results matter more
        _say_once(f"W&B could not {action} ({first_line(error)}). The results are written all the same.")


@cache
def _say_once(message: str) -> None:
    notice(message)
