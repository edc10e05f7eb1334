"""Hashing a model in memory by what it holds, as it may have been trained or edited since it was read from files."""

import hashlib
import json
from collections.abc import Iterator
from functools import cache
from inspect import isroutine
from typing import Any

import torch
from torch import Tensor, nn

from compose.storage import fingerprint

# These say where a model came from, or how it is trained or called. They change no value.
_IGNORED = {
    *("name_or_path", "_name_or_path", "_commit_hash", "transformers_version", "architectures", "dtype"),
    *("use_cache", "return_dict", "output_attentions", "output_hidden_states", "hf_device_map"),
    *("training", "gradient_checkpointing", "_is_hf_initialized", "may_pack", "forward"),
}
_SCALARS = (int, float, str, Tensor)
_BARE = nn.Module()
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int32}


def contents_digest(model: Any, tokenizer: Any, end_tokens: list[int]) -> str | None:
    """Hash the weights, the adapters' state, the config and the tokenizer. None if some weights cannot be read."""
    # A quantised layer's scales are neither parameters nor buffers.
    weights = model.state_dict() if getattr(model, "is_quantized", False) else dict(model.named_parameters())
    tensors = weights | dict(model.named_buffers())
    if not all(map(_is_readable, tensors.values())):
        return None
    is_capped = getattr(model.config.get_text_config(), "attn_logit_softcapping", None)
    return fingerprint(
        [
            {name: _tensor_digest(tensor) for name, tensor in sorted(tensors.items())},
            sorted(_settings(model)),
            _canonical(model.config.to_dict()),
            model.config._attn_implementation if is_capped else None,  # some implementations drop the cap
            _tokenizer_settings(tokenizer),
            sorted(end_tokens),
        ]
    )


def checksum(model: nn.Module) -> list[Any]:
    """Sum up the weights on their device, and list the modules' settings. That is quick enough for every use."""
    sums = [_weighted_sum(weight) for weight in model.parameters() if _is_readable(weight)]
    # A module with buffers, such as a rotary embedding, may change its settings with the length of a text.
    return [sums, [_attributes(one) for one in model.modules() if next(one.buffers(recurse=False), None) is None]]


def _weighted_sum(weight: Tensor) -> list[int]:
    """A plain sum of the bits would stay as it is when the values are reordered, negated or doubled."""
    bits = _dense(weight).flatten().view(_INTEGERS[weight.element_size()])
    factors = _factors(bits.device)
    return torch.stack([(part * factors[: len(part)]).sum() for part in bits.split(len(factors))]).tolist()


@cache
def _factors(device: torch.device) -> Tensor:
    return torch.randint(2**62, [2**18], generator=torch.Generator().manual_seed(0), device="cpu").to(device)


def _settings(model: nn.Module) -> Iterator[tuple[str, str, str]]:
    for name, module in model.named_modules():
        kind = next(kind for kind in type(module).__mro__ if kind.__module__ != "compose.models.onednn")
        yield name, kind.__name__, _attributes(module)


def _attributes(module: nn.Module) -> str:
    """A module's own settings, such as a norm's epsilon. peft also keeps private ones: which adapters are on."""
    own = {name: value for name, value in vars(module).items() if name not in vars(_BARE)}
    if type(module).__module__.startswith("peft."):
        return _canonical(own)
    public = {name: value for name, value in own.items() if not name.startswith("_")}
    return _canonical({name: one for name, one in public.items() if isinstance(one, _SCALARS) or isroutine(one)})


def _canonical(value: Any) -> str:
    if isinstance(value, dict):
        return repr(sorted((str(key), _canonical(inner)) for key, inner in value.items() if key not in _IGNORED))
    if isinstance(value, list | tuple | set):
        parts = list(map(_canonical, value))
        return repr(sorted(parts) if isinstance(value, set) else parts)
    if isinstance(value, Tensor) and _is_readable(value):
        return _tensor_digest(value)
    return repr(value) if isinstance(value, int | float | str) else getattr(value, "__name__", type(value).__name__)


def _tokenizer_settings(tokenizer: Any) -> list[Any]:
    """All that decides a text's tokens. The engine does its own padding, and truncates nothing."""
    if tokenizer.is_fast:
        rules = json.loads(tokenizer.backend_tokenizer.to_str()) | {"padding": None, "truncation": None}
    else:
        rules = {"class": type(tokenizer).__name__, "tokens": sorted(tokenizer.get_vocab().items())}
        rules["settings"] = _canonical({key: one for key, one in vars(tokenizer).items() if isinstance(one, bool)})
    roles = [getattr(tokenizer, f"{role}_token_id") for role in ("bos", "eos", "unk", "mask")]
    return [rules, roles, tokenizer.chat_template, tokenizer.split_special_tokens]


def _is_readable(tensor: Tensor) -> bool:
    """Weights that are offloaded, sharded or of a library's own tensor class are not."""
    return type(tensor.data) is Tensor and not tensor.is_meta


def _dense(tensor: Tensor) -> Tensor:
    return tensor.detach().to_dense()  # oneDNN has a layout of its own


def _tensor_digest(tensor: Tensor) -> str:
    content = _dense(tensor).cpu().flatten().contiguous().view(torch.uint8).numpy()
    return f"{tensor.dtype} {list(tensor.shape)} {hashlib.sha256(content.data).hexdigest()}"
