"""The batched solver beside scikit-learn, on a model's real states."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.lineup import Lineup
from benchmarks.made_up import made_up
from benchmarks.peers.plain_probes import STRENGTHS, fit_path, objectives
from benchmarks.race import OURS, Outcome, agreed, race, timed
from compose.engine.layers import choose_layers
from probes import fit_linear

_ITEMS = 12_000
_AGREEMENT = 1e-5
# liblinear penalises the bias, and so solves another problem. sag and saga take many times longer.
_SOLVERS = ("newton-cg", "newton-cholesky", "lbfgs")
_TOLERANCES = (1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6)
_OUR_TOLERANCES = (1e-5, 3e-6, 1e-6, 1e-7, 1e-8)


def probing(lineup: Lineup) -> Iterator[Outcome]:
    setting = lineup.setting
    x, y = _states(lineup)

    def ours(**options: float) -> NDArray:
        fit = fit_linear(torch.from_numpy(x).to(setting.device), torch.from_numpy(y), STRENGTHS, **options)
        return torch.cat([fit.weight, fit.bias[..., None]], dim=-1).cpu().numpy()

    def check(mine: NDArray, theirs: NDArray) -> float:
        difference = objectives(x, y, STRENGTHS, mine) - objectives(x, y, STRENGTHS, theirs)
        return agreed(float(np.abs(difference).max()), _AGREEMENT)

    best = objectives(x, y, STRENGTHS, ours())
    solver, tolerance = _fastest(x, y, best)
    usual = f"scikit-learn, {solver}" + ("" if setting.device == "cpu" else ", on the CPU")
    contenders = {OURS: ours, usual: partial(fit_path, x, y, STRENGTHS, solver, tolerance)}
    work = f"Probes: {len(x)} layers, {len(STRENGTHS)} strengths"
    yield race(work, len(y), usual, contenders, check, setting.rounds, tol=tolerance)

    # Our default goes a thousand times nearer to the optimum than scikit-learn has to. Here both may stop as early.
    reached = (
        t for t in _OUR_TOLERANCES if (objectives(x, y, STRENGTHS, ours(tolerance=t)) - best).max() <= _AGREEMENT
    )
    contenders[OURS] = partial(ours, tolerance=(loosest := next(reached)))
    work = "The same, stopped as early as scikit-learn"
    yield race(work, len(y), usual, contenders, check, setting.rounds, tol=tolerance, ours=loosest)


def _states(lineup: Lineup) -> tuple[NDArray, NDArray]:
    """Standardised states of PLANE's training items at the six deepest default layers. They are kept for later runs."""
    setting = lineup.setting
    items = min(_ITEMS, setting.scaled(_ITEMS))
    file = setting.kept / f"states-{'made-up' if setting.mini else 'plane'}-{items}-{setting.dtype}.npz"
    if not file.exists():
        texts, labels = _made_up_items(items) if setting.mini else _plane_items(items)
        x = lineup.lm.hidden_states(texts, choose_layers(None, lineup.lm.n_layers)[1:][-6:]).transpose(0, 1)
        x = (x - x.mean(dim=1, keepdim=True)) / x.std(dim=1, keepdim=True)
        np.savez(unfinished := file.with_suffix(".partial.npz"), x=x.contiguous().numpy(), y=labels)
        unfinished.rename(file)
    with np.load(file) as stored:
        return stored["x"], stored["y"]


def _plane_items(items: int) -> tuple[list[str], list[int]]:
    from compose.tasks import load_task, probe_texts

    probed = probe_texts(load_task("plane", limit={"train": items}))
    train = probed[np.flatnonzero(probed.items["split"] == "train").tolist()]
    return train.texts, train.items["label"].tolist()


def _made_up_items(items: int) -> tuple[list[str], list[int]]:
    asked = made_up("plane", items)
    flipped = np.random.default_rng(0).random(len(asked)) < 0.1  # real labels cannot be separated either
    return asked.contexts, (np.array(asked.labels) ^ flipped).tolist()


def _fastest(x: NDArray, y: NDArray, best: NDArray) -> tuple[str, float]:
    """The solver that reaches the objective soonest, each at the loosest tolerance with which it does."""
    seconds: dict[tuple[str, float], float] = {}
    for solver in _SOLVERS:
        for tolerance in _TOLERANCES:
            spent, reached = 0.0, True
            for layer in np.arange(len(x))[:, None]:  # one by one, to give up early
                more, found = timed(partial(fit_path, x[layer], y, STRENGTHS, solver, tolerance))
                spent += more
                reached = bool((objectives(x[layer], y, STRENGTHS, found) - best[layer]).max() <= _AGREEMENT)
                if not reached or spent > min(seconds.values(), default=np.inf):
                    break
            if reached:
                seconds[solver, tolerance] = spent
            if reached or spent > min(seconds.values(), default=np.inf):
                break
    return min(seconds, key=seconds.__getitem__)
