"""One step of greedy generation, and generation through the model's own `generate`."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from compose.engine.answers import DraftAnswer
from compose.engine.hooked import HookedModel
from compose.engine.prefix_tree import Ints
from compose.engine.steps import refuse_nan


def predict(
    network: HookedModel, inputs: dict[str, Any], at: Ints, drafts: Sequence[DraftAnswer], layers: Sequence[int]
) -> list[bool]:
    """Run one pass, advance each draft from its position in `at`, and say which drafts go on."""
    found = network.run(inputs, network.tensor(at), layers, predicts=True)
    if not drafts:
        return []
    logits = network.lens_logits(found, [network.n_layers])[:, 0]
    return _advance(drafts, logits, found.stacked(layers) if layers else None)


def _advance(drafts: Sequence[DraftAnswer], logits: Tensor, states: Tensor | None) -> list[bool]:
    """Give each draft its likeliest token and its state [layers, width], and say which drafts go on."""
    token = logits.max(dim=-1, keepdim=True).indices
    parts = [token.float(), logits.log_softmax(dim=-1).gather(1, token)]  # float32 holds integers up to 16 million
    # Everything comes over in one copy, which is the only time that a step waits for the device.
    host = torch.cat(parts if states is None else [*parts, states.flatten(1)], dim=1).cpu()
    refuse_nan(host[:, 1])
    each = [None] * len(drafts) if states is None else host[:, 2:].view(states.shape)
    steps = zip(drafts, host[:, :2].tolist(), each, strict=True)
    return [draft.advance(int(best), log_p, state) for draft, (best, log_p), state in steps]


def continue_greedily(
    network: HookedModel, inputs: dict[str, Any], drafts: Sequence[DraftAnswer], latest: Callable[[], Tensor | None]
) -> None:
    """Write one batch of drafts. `latest` gives the states [rows, layers, width] at the last pass's last position."""
    going = list(range(len(drafts)))

    def record(_: Tensor, logits: Tensor) -> Tensor:
        rows, states = network.tensor(going), latest()
        some = [drafts[row] for row in going]
        goes = _advance(some, logits.to(network.device)[rows], None if states is None else states[rows])
        going[:] = [row for row, more in zip(going, goes, strict=True) if more]
        return logits

    def done(*_: Any, **__: Any) -> Tensor:
        return network.tensor([not going] * len(drafts))

    # The drafts know the end tokens. One step past the limit gives a cut-off answer's last token its state.
    limit = drafts[0].stopping.limit + 1
    network.model.generate(
        **inputs, max_new_tokens=limit, eos_token_id=None, logits_processor=[record], stopping_criteria=[done]
    )
