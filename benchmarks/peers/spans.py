"""Means of token states over ranges of characters, as a script of transformers or nnsight reads them."""

from collections.abc import Callable, Sequence
from pathlib import Path

import h5py
import torch
from torch import Tensor

from benchmarks.peers.torch_tools import TorchTools

Ranges = Sequence[tuple[int, int]]
Grids = Callable[[Tensor, list[int]], list[Tensor]]
"""From tokens [batch, length] to a [batch, length, width] for each layer."""


@torch.no_grad()
def read_spans(
    tools: TorchTools,
    grids: Grids,
    texts: Sequence[str],
    spans: Sequence[Sequence[Ranges]],
    layers: list[int],
    path: Path,
    batch_size: int,
    *,
    opening: Sequence[int] = (),
    last_only: bool = False,
) -> Tensor:
    """Read each of each text's `spans` as [spans, layers, width], and also write that to `path`."""
    encoded = tools.tokenizer(list(texts), add_special_tokens=False, return_offsets_mapping=True)
    found: dict[int, Tensor] = {}
    for index, tokens, _ in tools.batches([(*opening, *ids) for ids in encoded.input_ids], batch_size):
        states = grids(tokens, layers)
        for row, text in enumerate(index):
            offsets, shares = encoded.offset_mapping[text], torch.zeros(len(spans[text]), tokens.shape[1])
            for share, ranges in zip(shares, spans[text], strict=True):
                inside = [at for at, (a, b) in enumerate(offsets, len(opening)) for x, y in ranges if a < y and b > x]
                share[inside[-1:] if last_only else inside] = 1 if last_only else 1 / len(inside)
            found[text] = torch.stack([shares.to(layer.device) @ layer[row].float() for layer in states], 1).cpu()
    whole = torch.cat([found[text] for text in range(len(texts))])
    with h5py.File(path, "w") as file:
        file["states"] = whole.numpy()
    return whole
