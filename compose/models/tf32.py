"""Products in full float32, for models and for probes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch


@contextmanager
def full_float32() -> Iterator[None]:
    """Keep float32 products from TF32, which NVIDIA's containers turn on, and which errs by a thousandth."""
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
