"""Where a model runs."""

from typing import Any

import torch

from compose.errors import ComposeError, first_line


def find_device(name: str) -> torch.device:
    """Find the named device and check that it works. `auto` is CUDA if there is one, and otherwise the CPU."""
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ComposeError(f'device "{name}" cannot be used ({first_line(error)}). Use "auto" or "cpu".') from None
    return torch.device("cuda", torch.cuda.current_device()) if device == torch.device("cuda") else device


def spread(model: Any, device_map: str) -> Any:
    """Spread a model that is already in memory, as `from_pretrained` does with a device map."""
    from accelerate import dispatch_model, infer_auto_device_map
    from accelerate.utils import get_balanced_memory

    whole = {"no_split_module_classes": list(model._no_split_modules or [])}
    memory = None if device_map == "sequential" else get_balanced_memory(model, **whole)
    return dispatch_model(model, infer_auto_device_map(model, max_memory=memory, **whole))
