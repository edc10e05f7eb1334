"""How far a faster path may stray from a plain forward pass."""

import torch
from torch import Tensor

TOLERANCE = {torch.float32: 1e-4, torch.float16: 2e-2, torch.bfloat16: 1e-1}
"""The largest accepted error of a position's centred logits, relative to their norm."""


def differ(found: Tensor, expected: Tensor, dtype: torch.dtype) -> bool:
    """Say whether any position's logits [..., vocabulary] are further apart than a model of this dtype may be."""
    if found.shape != expected.shape:
        return True
    found = found.to(expected)
    found, expected = found - found.mean(-1, keepdim=True), expected - expected.mean(-1, keepdim=True)
    # NaN in the plain pass is the model's own fault; it is reported later, with its layer.
    agree = (found - expected).norm(dim=-1) <= TOLERANCE[dtype] * expected.norm(dim=-1)
    return bool((~agree & expected.isfinite().all(dim=-1)).any())
