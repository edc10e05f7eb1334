"""What a stage logs to its W&B run, of which there is one per model, task and stage."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightning.pytorch.loggers import WandbLogger

from compose.errors import ComposeError
from compose.results import Score, StageResult, Subject
from compose.tracking.records import RunRecord, keyed, versus
from compose.tracking.session import harmless, wandb_run
from compose.tracking.settings import Wandb

_TABLE_ROWS = 2_000  # W&B checks each cell's type in Python, which takes longer than a small stage does


class _Logger(WandbLogger):
    """Lightning's loops log through this too, and an error in there would end the stage."""

    def __init__(self, run: Any, out: Path, takes_items: bool) -> None:
        super().__init__(save_dir=out, experiment=run)
        self.run, self.takes_items = run, takes_items

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        with harmless():
            super().log_metrics(metrics, step)

    def log_hyperparams(self, params: Any) -> None:
        with harmless():
            super().log_hyperparams(params)


@contextmanager
def tracked(
    settings: Wandb, out: Path, subject: Subject, stage: str, config: dict[str, Any]
) -> Iterator[WandbLogger | None]:
    """Yield a logger whose W&B run ends with the block. `stage` names the stage's folder, which keeps the run's id."""
    folder = subject.folder(out) / stage
    with wandb_run(settings, out, subject, stage, config) as run:
        yield _Logger(run, out, settings.items) if run else None
        with harmless():
            if run and (record := RunRecord.read(folder)):
                if pair := _versus(folder):
                    run.log(pair)
                replace(record, finished=True, versus=pair).write(folder)


def log_summary(logger: WandbLogger | None, values: dict[str, float]) -> None:
    """Log values that belong to no curve, if W&B is on."""
    if isinstance(logger, _Logger):
        with harmless():
            logger.run.log(values)


def log_scores(logger: WandbLogger | None, subject: Subject, scores: Sequence[Score], items: pd.DataFrame) -> None:
    """Log scores as `view/method/metric`, those by layer against `layer`, and the per-item table if asked to."""
    if not isinstance(logger, _Logger):
        return
    import wandb

    values, run = keyed(scores, subject.metric), logger.run
    curve = {layer: row for layer, row in values.items() if layer is not None}
    summary = values.get(None, {})
    with harmless():
        for key in sorted({key for row in curve.values() for key in row}):
            run.define_metric(key, step_metric="layer")
        for layer, row in sorted(curve.items()):
            run.log({"layer": layer, **row})
        run.log(summary)
        if any(value for key, value in summary.items() if key.endswith("/one_answer") and key.count("/") == 2):
            run.tags = (*run.tags, "one-answer")
    if logger.takes_items:
        with harmless():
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
