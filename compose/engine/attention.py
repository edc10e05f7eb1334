"""Settings of torch's and transformers' attention that hold while the engine runs a model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from compose.engine.tree_mask import TreeMask

_GROUPS = "num_key_value_groups"


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """Keep attention from cuDNN, which torch prefers on an H100, and which builds a plan for every new shape."""
    before = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(before)


def grouped_attentions(blocks: nn.Module) -> list[nn.Module]:
    """Find the attention modules in which several heads of the query share their keys."""
    return [module for module in blocks.modules() if vars(module).get(_GROUPS, 1) > 1]


@contextmanager
def keys_unrepeated(attentions: Sequence[nn.Module], inputs: dict[str, Any]) -> Iterator[None]:
    """Keep transformers from copying the whole cache for each head, in a pass whose tree mask needs no copies."""
    mask = inputs.get("attention_mask")
    on_tree = all(isinstance(one, TreeMask) for one in (mask.values() if isinstance(mask, dict) else [mask]))
    before = {module: vars(module)[_GROUPS] for module in attentions if on_tree}
    try:
        for module in before:
            vars(module)[_GROUPS] = 1
        yield
    finally:
        for module, groups in before.items():
            vars(module)[_GROUPS] = groups
