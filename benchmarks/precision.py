"""What bfloat16 gains in speed, and how far it moves values and verdicts from those of float32."""

import json
import shutil
from collections.abc import Iterator
from statistics import median

import pandas as pd
import torch
from torch import Tensor

from benchmarks.commands import python_m
from benchmarks.lineup import Lineup
from benchmarks.race import relative_errors, timed
from benchmarks.table import Figures
from benchmarks.workloads import PLANE
from compose import Backbone

_DTYPES = ("float32", "bfloat16")
_SAMPLE = {"train": 400, "validation": 100, "test": 300}
_TASKS = {"events": None, "truth-affirmative": _SAMPLE, "blimp": _SAMPLE}
_MINI_TASKS = dict.fromkeys(("mini-plane", "mini-addone", "sentiment"), _SAMPLE)


def speed_and_values(lineup: Lineup) -> Iterator[Figures]:
    setting, asked = lineup.setting, lineup.setting.asked(PLANE)
    models = [Backbone.load(setting.model, dtype=dtype, device=setting.device) for dtype in _DTYPES]

    def score(lm: Backbone) -> tuple[float, Tensor]:
        return timed(lambda: torch.stack(lm.score_choices(asked.contexts, asked.candidates)))

    exact, rounded = (score(lm)[1] for lm in models)  # not timed, as the first call makes the kernels
    ratios = [score(models[0])[0] / score(models[1])[0] for _ in range(setting.rounds)]
    moved, changed = (rounded - exact).abs(), int((rounded.argmax(dim=1) != exact.argmax(dim=1)).sum())
    states = relative_errors(*(lm.hidden_states(asked.contexts)[:, 1:] for lm in reversed(models)))
    figures = {
        "speed of scoring PLANE, against float32": f"{median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f})",
        "change in a log-probability": f"median {moved.median():.3f}, at most {moved.max():.3f}",
        "relative change in a hidden state": f"median {states.median():.1%}, at most {states.max():.1%}",
        "answers that change": f"{changed} of {len(asked)}",
    }
    yield Figures("bfloat16", {f"bfloat16: {name}": figure for name, figure in figures.items()})


def verdicts(lineup: Lineup) -> Iterator[Figures]:
    """Run one study in each dtype. Its size ignores the scale, as fewer items would only give "cannot tell"."""
    setting, scores, rulings = lineup.setting, [], []
    tasks = [{"name": name, "limit": limit} for name, limit in (_MINI_TASKS if setting.mini else _TASKS).items()]
    study = {"models": [setting.model], "tasks": tasks, "stages": {"mcq": {"init_args": {"both_orders": False}}}}
    (config := setting.folder / "study-in-each-dtype.yaml").write_text(json.dumps(study))
    for dtype in _DTYPES:
        shutil.rmtree(out := setting.folder / f"study-{dtype}", ignore_errors=True)
        options = ["--dtype", dtype, "--device", setting.device, "--report", "false", "--out", out]
        python_m("compose", "run", "--config", config, *options)
        table = pd.read_csv(out / "results.csv").query("metric == 'accuracy' and condition == 'default'")
        scores.append(table[table["slice"].isna() & table["view"].isin(["behaviour", "probe"])])
        rulings.append(pd.read_csv(out / "verdicts.csv").query("condition == 'default'").set_index("task")["verdict"])
    # A chosen layer or template may differ, and is then part of the change.
    chosen = [rows["method"].isin(["linear_best", "best_showing"]) for rows in scores]
    scores = [
        rows.assign(layer=rows["layer"].mask(at), prompt=rows["prompt"].mask(at))
        for rows, at in zip(scores, chosen, strict=True)
    ]
    both = pd.merge(*scores, on=["task", "view", "method", "prompt", "layer"])
    moved, changed = (both["value_x"] - both["value_y"]).abs(), rulings[0] != rulings[1]
    figures = {
        "bfloat16: change in an accuracy": f"mean {moved.mean():.3f}, at most {moved.max():.3f}, of {len(moved)}",
        "bfloat16: verdicts that change": f"{changed.sum()} of {len(changed)}",
    }
    yield Figures("verdicts", figures, {dtype: row.to_dict() for dtype, row in zip(_DTYPES, rulings, strict=True)})
