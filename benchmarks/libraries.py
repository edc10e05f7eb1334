"""The parts used alone in Python, beside two libraries of probes: lmprobe and probelab."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.metrics import log_loss
from torch import Tensor

from benchmarks.lineup import Lineup
from benchmarks.peers.torch_tools import with_kernels
from benchmarks.race import OURS, Outcome, agreed, race, timed
from benchmarks.spans import bundled_chats
from benchmarks.workloads import PLANE
from probes import Attention, Logistic

_LAYER = 20
_PROBABILITY_AGREEMENT = 0.02  # lmprobe stops at scikit-learn's default tolerance
_LOSS_AGREEMENT = 0.02
_RATES, _EPOCHS = (5e-4, 2e-3, 8e-3), (1, 2, 4, 8, 16, 32, 64)


def texts_to_probe(lineup: Lineup) -> Iterator[Outcome]:
    setting, lm = lineup.setting, lineup.lm
    os.environ["LMPROBE_CACHE_DIR"] = str(setting.folder / "lmprobe")
    from lmprobe import Probe
    from lmprobe.backends import LocalBackend

    asked, layer = setting.asked(PLANE), min(_LAYER, lm.n_layers - 1)
    order = np.argsort(list(map(len, lineup.tools.encode(asked.contexts))), kind="stable")
    texts, labels = [asked.contexts[at] for at in order], [asked.labels[at] for at in order]
    with_kernels(LocalBackend(setting.model, setting.device, lineup.tools.dtype).model, stock=False)  # it is kept

    def ours() -> tuple[Tensor, Logistic]:
        states = lm.hidden_states(texts, [layer])[:, 0]
        return states, Logistic(l2=1 / len(texts)).fit(states, labels)

    unfitted = Probe(setting.model, layer - 1, device=setting.device, dtype=setting.dtype)

    def theirs(size: int) -> Any:
        return unfitted.fit(texts, labels, invalidate_cache=True, batch_size=size)

    def check(mine: tuple[Tensor, Logistic], other: Any) -> float:
        states, probe = mine
        difference = probe.predict_proba(states) - other.predict_proba_from_activations(states.numpy())
        return agreed(float(np.abs(difference).max()), max(_PROBABILITY_AGREEMENT, setting.tolerance))

    work = f"From PLANE texts to a probe of layer {layer}"
    contenders = {OURS: ours, "lmprobe": lineup.tuned(work, "lmprobe", theirs, setting.batch_sizes())}
    yield race(work, len(texts), "lmprobe", contenders, check, setting.rounds)


def attention_probe(lineup: Lineup) -> Iterator[Outcome]:
    """probelab gets the quickest of its settings whose test loss is near ours, or else near its own best."""
    import probelab

    lm, rows = lineup.lm, bundled_chats()
    texts = ["\n".join(turn["content"] for turn in row["messages"][-2:]) for row in rows]
    states = [tokens[1:, 0] for tokens in lm.token_states(texts, [min(_LAYER, lm.n_layers)])]
    y, cut = np.array([row["label"] == "tactless" for row in rows], int), len(rows) * 3 // 4

    def flat(some: list[Tensor]) -> Any:
        return probelab.Activations.from_flat(torch.cat(some), torch.tensor([0, *map(len, some)]).cumsum(0))

    train, test = flat(states[:cut]), flat(states[cut:])

    def ours() -> float:
        return log_loss(y[cut:], Attention().fit(states[:cut], y[:cut]).predict_proba(states[cut:]))

    def theirs(rate: float, epochs: int) -> float:
        probe = probelab.probes.Attention(learning_rate=rate, n_epochs=epochs, seed=0, device="cpu")
        return log_loss(y[cut:], probe.fit(train, torch.tensor(y[:cut])).predict(test).numpy())

    loss, tried = ours(), {}
    for rate in _RATES:
        for epochs in _EPOCHS:
            tried[rate, epochs] = timed(partial(theirs, rate, epochs))
            if tried[rate, epochs][1] <= loss + _LOSS_AGREEMENT:
                break
    enough = max(loss, min(found for _, found in tried.values())) + _LOSS_AGREEMENT
    _, their_loss, best = min((*found, options) for options, found in tried.items() if found[1] <= enough)
    contenders = {OURS: ours, "probelab": partial(theirs, *best)}
    facts = {"our loss": loss, "their loss": their_loss, "their rate and epochs": best}

    def check(mine: float, other: float) -> float:
        return agreed(max(0, mine - other), _LOSS_AGREEMENT)

    yield race("Fitting the attention probe", cut, "probelab", contenders, check, lineup.setting.rounds, **facts)
