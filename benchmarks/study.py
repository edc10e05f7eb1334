"""`compose run` on PLANE, beside a script that computes the same things. Both start from a cold process."""

import json
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import torch

from benchmarks.commands import python_m
from benchmarks.engine import CHOOSING, EXTRACTING, NEW_TOKENS, SCORING, same_answers
from benchmarks.lineup import Lineup
from benchmarks.race import OURS, SCRIPT, STOCK, Outcome, agreed, race, within
from benchmarks.table import Figures
from benchmarks.workloads import Setting
from compose import Activations
from compose.activations import TokenLogProbabilities
from compose.activations.token_log_probabilities import own_ranges
from compose.verdicts.stored import CHOICES, OUTPUTS

_ITEMS = {"train": 1200, "validation": 90, "test": 90}
_FEW_ITEMS = {"train": 24, "validation": 12, "test": 12}
_PROBE_AGREEMENT = 0.1  # of the mean accuracy over the layers: equally good strengths may be chosen differently


def whole_study(lineup: Lineup) -> Iterator[Outcome]:
    setting, out, order = lineup.setting, lineup.setting.folder / "study", lineup.setting.folder / "order.json"
    limit = {split: max(setting.scaled(items), _FEW_ITEMS[split]) for split, items in _ITEMS.items()}
    # The script takes the batch sizes that the other parts have found best on PLANE, if they have run.
    sizes = {
        "torch": {
            "score": lineup.sizes.get(f"{SCORING}: lm-eval", 48),
            "generate": lineup.sizes.get(f"{CHOOSING}: transformers", 48),
            "extract": lineup.sizes.get(f"{EXTRACTING}: transformers", 48),
        },
        "llama.cpp": {
            "score": lineup.sizes.get(f"{SCORING}: llama.cpp", 32),
            "generate": lineup.sizes.get(f"{CHOOSING}: llama.cpp", 32),
        },
    }
    about = {"model": setting.model, "dtype": setting.dtype, "device": setting.device, "kept": str(setting.kept)}

    def ours() -> Path:
        shutil.rmtree(out, ignore_errors=True)
        python_m(*_command(setting, limit, out))
        work = _work(folder := next(out.glob("*/*/default")))
        order.write_text(json.dumps(work | about | {"batch sizes": sizes}))
        return folder

    def theirs(variant: str) -> dict[str, Any]:
        python_m("benchmarks.peers.plain_study", order, variant)
        return json.loads(order.with_suffix(".out.json").read_text())

    def check(folder: Path, other: dict[str, Any]) -> float:
        mine, close = _found(folder), within(setting.tolerance)
        same_answers(setting, mine.pop("answers"), other["answers"])
        agreed(abs(np.mean(mine.pop("probe accuracy")[1:]) - np.mean(other["probe accuracy"][1:])), _PROBE_AGREEMENT)
        states = close(mine.pop("states"), torch.from_numpy(np.load(order.with_suffix(".npy"))))
        return max(states, *(close(torch.tensor(values), torch.tensor(other[name])) for name, values in mine.items()))

    variants = [SCRIPT, *[STOCK] * lineup.has_kernels, *lineup.engines.keys() & {"llama.cpp"}]
    contenders = {OURS: ours} | {variant: partial(theirs, variant) for variant in variants}
    rounds = max(1, setting.rounds - 1)
    outcome = race(
        "A whole study with its verdict, PLANE", sum(limit.values()), SCRIPT, contenders, check, rounds, **limit
    )
    outcome.facts["untrained draws"] = json.loads(order.read_text())["untrained draws"]
    their_verdict = json.loads(order.with_suffix(".out.json").read_text())["verdict"]
    outcome.facts["verdicts"] = [*pd.read_csv(out / "verdicts.csv")["verdict"], their_verdict]
    yield outcome


def fixed_costs(lineup: Lineup) -> Iterator[Figures]:
    """Time what does not grow with the work, on a study of a few items."""
    setting, out = lineup.setting, lineup.setting.folder / "small-study"
    shutil.rmtree(out, ignore_errors=True)
    study = _command(setting, _FEW_ITEMS, out)

    def seconds(*command: object) -> str:
        return f"{median(python_m(*command).seconds for _ in range(setting.rounds)):.1f} s"

    figures = {f"A study of {sum(_FEW_ITEMS.values())} items, with its report": f"{python_m(*study).seconds:.1f} s"}
    figures["The same command again, with nothing to do"] = seconds(*study)
    figures["`compose report`"] = seconds("compose", "report", out)
    for command in ("compose run", "extract", "probes fit", "functional test"):
        figures[f"`{command} --help`"] = seconds(*command.split(), "--help")
    yield Figures("commands", figures)


def _command(setting: Setting, limit: dict[str, int], out: Path) -> list[object]:
    task = "mini-plane" if setting.mini else "plane"
    command = ["compose", "run", "--models", setting.model, "--tasks", task, "--limit", json.dumps(limit)]
    return [*command, "--dtype", setting.dtype, "--device", setting.device, "--out", out]


def _work(folder: Path) -> dict[str, Any]:
    """What the run asked of the model."""
    cache, shared = Activations.open(folder / "activations"), ["item", "text", "label", "split"]
    tables = {
        "items": cache.items[[*shared, "group"]].assign(range=own_ranges(cache.items)),
        "asked": _asked(folder, "logprob", OUTPUTS)[[*shared, "prompt", "candidates"]],
        "lettered": _asked(folder, "mcq", CHOICES)[[*shared, "prompt", "order"]],
    }
    work = {name: json.loads(table.to_json(orient="records")) for name, table in tables.items()}
    draws = len(list(folder.parent.glob("random-weights*")))
    return work | {"layers": cache.layers, "new tokens": NEW_TOKENS, "untrained draws": draws}


def _found(folder: Path) -> dict[str, Any]:
    """What the run found."""
    cache, probed = Activations.open(folder / "activations"), _rows(folder / "probes").query("split == 'test'")
    return {
        "scores": np.concatenate(_asked(folder, "logprob", OUTPUTS)["scores"].tolist()).tolist(),
        "answers": _asked(folder, "mcq", CHOICES)["output"].tolist(),
        "states": torch.stack(list(map(cache.layer, cache.layers))),
        "token scores": [float(row.sum()) for row in TokenLogProbabilities.read(cache).rows],
        "lens": np.concatenate(_rows(folder / "logprob", "lens")["scores"].tolist()).tolist(),
        "probe accuracy": (probed["prediction"] == probed["label"]).groupby(probed["layer"]).mean().tolist(),
    }


def _asked(folder: Path, *stages: str) -> pd.DataFrame:
    """A stage's questions, and the further ones of its kind that the verdict took."""
    return pd.concat([_rows(folder / stage) for stage in stages if (folder / stage).is_dir()], ignore_index=True)


def _rows(stage: Path, table: str = "predictions") -> pd.DataFrame:
    return pd.read_parquet(stage / f"{table}.parquet")
