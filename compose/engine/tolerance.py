"""How far a faster path may stray from a plain forward pass."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch
from torch import Tensor

TOLERANCE = {torch.float32: 1e-4, torch.float16: 2e-2, torch.bfloat16: 1e-1}
"""The largest accepted error of a position's centred logits, relative to their norm."""


@contextmanager
def full_float32() -> Iterator[None]:
    """Keep float32 products from TF32, which NVIDIA's containers turn on, and whose error is twenty times the limit."""
    backends = [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]
    before, overall = [backend.fp32_precision for backend in backends], "highest"
    with suppress(RuntimeError):  # torch does not tell once a backend has been set by itself
        overall = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(overall)
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision


def differ(found: Tensor, expected: Tensor, dtype: torch.dtype) -> bool:
    """Say whether any position's logits [..., vocabulary] are further apart than a model of this dtype may be."""
    if found.shape != expected.shape:
        return True
    found = found.to(expected)
    found, expected = found - found.mean(-1, keepdim=True), expected - expected.mean(-1, keepdim=True)
    # NaN in the plain pass is the model's own fault; it is reported later, with its layer.
    agree = (found - expected).norm(dim=-1) <= TOLERANCE[dtype] * expected.norm(dim=-1)
    return bool((~agree & expected.isfinite().all(dim=-1)).any())
