"""An estimate of the memory that a model's work takes, made from its config."""

from dataclasses import dataclass
from functools import cache, partial

import torch

from compose.engine.hooked import PACK_SIZE
from compose.engine.lazy import LazyModel
from compose.engine.request import head_rows
from compose.models.devices import device_type
from compose.models.loaded import LoadedSpec
from compose.models.sizes import misfit

# The libraries that only a run imports, with the probes' and the report's own needs.
_RUN = 300_000_000
_CUDA_CONTEXT = 600_000_000
_STATES_AT_ONCE, _COPIES_OF_STATES = 512_000_000, 2


@dataclass(frozen=True)
class Memory:
    """The bytes that one process needs at its peak. Texts longer than a pass need more."""

    device: int
    """This is 0 for a model on the CPU."""
    host: int
    misfit: str | None
    """Why that is too much for this machine, if it is."""


def memory_needed(model: LazyModel, tokens: int, states: int, held: int) -> Memory:
    """Estimate the memory for work on this many `tokens`, whose largest cache has `states` bytes.

    `held` is what the process takes without a model.
    """
    source, spec, kind = model.checkpoint, model.spec, device_type(model.spec.device)
    host = held + _RUN + _COPIES_OF_STATES * min(states, _STATES_AT_ONCE)
    weights = cache(partial(source.weight_bytes, model.kind.auto_class(source)))

    def needs(dtype: str) -> int:
        return weights(dtype) + _one_pass(model, tokens, dtype) + {"cpu": host, "cuda": _CUDA_CONTEXT}.get(kind, 0)

    needed, is_loaded = needs(spec.dtype), isinstance(spec, LoadedSpec)
    fault = None if is_loaded else misfit(spec, needs)
    if kind != "cpu":
        return Memory(needed, host, fault)
    if is_loaded:
        return Memory(0, needed - weights(spec.dtype), None)  # `held` has them
    # While weights are converted, their files are in memory too. The system can take that back, so it is no misfit.
    saved = str(source.config.dtype or "float32").removeprefix("torch.")
    loading = held + weights(spec.dtype) + weights(saved) * (saved != spec.dtype)
    return Memory(0, max(needed, loading), fault)


def _one_pass(model: LazyModel, tokens: int, dtype: str) -> int:
    source, spec = model.checkpoint, model.spec
    config, width = source.text_config, source.width
    kind = device_type(spec.device)
    pack = PACK_SIZE["cpu" if kind == "cpu" else "gpu", "sdpa"]
    heads = getattr(config, "num_attention_heads", None) or 1
    keys = (getattr(config, "num_key_value_heads", None) or heads) * (getattr(config, "head_dim", 0) or width // heads)
    inner = size if isinstance(size := getattr(config, "intermediate_size", None), int) else 4 * width
    # The keys and values of a pass, and of the one before it; and what one block holds at once.
    per_token = 4 * source.n_layers * keys * model.kind.can_generate + 3 * inner + 8 * width
    logits = 2 * 4 * head_rows(kind) * config.vocab_size * model.kind.can_score
    return min(tokens, spec.pack_size or pack) * per_token * getattr(torch, dtype).itemsize + logits
