"""The memory that a model's weights take, told without them, and the flags that would make them fit."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any

from torch import nn

from compose.models.devices import device_memory, device_type, gpus_memory, host_memory
from compose.models.spec import ModelSpec
from compose.storage import shown_size

_WITH_HUB_KERNELS = ("fp8", "mxfp4", "nvfp4", "fbgemm_fp8", "eetq", "metal")


def bytes_of(model: nn.Module) -> int:
    """Count the bytes of a model's weights, which may be on the meta device. A tied weight counts once."""
    return sum(weight.numel() * weight.element_size() for weight in model.parameters())


def stays_quantised(config: Any) -> bool:
    """Say whether a checkpoint runs quantised here. transformers unpacks some where their kernels cannot run."""
    if not (settings := _quantisation(config)):
        return False
    from transformers.quantizers import AutoHfQuantizer  # slow to import

    with suppress(Exception):  # such as a missing library, which the load explains
        quantizer = AutoHfQuantizer.from_config(deepcopy(settings), pre_quantized=True)
        quantizer.validate_environment(device_map="auto", weights_only=True)
        return not getattr(quantizer.quantization_config, "dequantize", False)
    return True


def needs_hub_kernels(config: Any) -> bool:
    """Say whether transformers downloads code to run this checkpoint's quantised weights."""
    return _quantisation(config).get("quant_method") in _WITH_HUB_KERNELS


def misfit(spec: ModelSpec, needs: Callable[[str], int]) -> str | None:
    """Say why a model does not fit on this machine, and what would make it. None means that it may fit.

    Args:
        spec: The model, with the dtype that it runs in.
        needs: Gives the bytes that it needs in a dtype.
    """
    spread = gpus_memory() + host_memory()
    device = "the host" if device_type(spec.device) == "cpu" else "the GPU"
    room, place = (spread, "this machine") if spec.device_map else (device_memory(spec.device), device)
    needed = needs(spec.dtype)
    if room is None or needed <= room:
        return None
    halved, by_map = needs("bfloat16"), "--device_map auto" + " without --device" * (spec.device != "auto")
    ways = {"--dtype bfloat16": halved <= room, by_map: needed <= spread}
    if not any(ways.values()):
        ways = {f"--dtype bfloat16 and {by_map}": halved <= spread}
    flags = ", or ".join(way for way, fits in ways.items() if fits) or "a quantised checkpoint, or a larger machine"
    return f"{spec} needs {shown_size(needed)} in {spec.dtype}, and {place} has {shown_size(room)}. Use {flags}."


def _quantisation(config: Any) -> dict[str, Any]:
    parts = (config, config.get_text_config(decoder=True))
    found: Any = next(filter(None, (getattr(part, "quantization_config", None) for part in parts)), {})
    return found if isinstance(found, dict) else found.to_dict()
