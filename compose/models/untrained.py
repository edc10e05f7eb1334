"""Drawing a model's random weights straight into their places, so that the host never holds them all.

The values are those of a plain build on the CPU, so a seed means the same weights on every device.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import cached_assets_path
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from compose.errors import ComposeError
from compose.models.sizes import bytes_of
from compose.storage import shown_size

DISK = "disk"
"""The place of weights for which there is no room. They lie in mapped files, and are read at each pass."""

Room = Mapping[str | int, int]
"""The bytes that each device may hold. A number stands for a GPU, as in accelerate."""


def untrained(build: Callable[[], Any], room: Room) -> Any:
    """Call `build`, which makes a model on the CPU, and have each weight go to a device with room, or to the disk."""
    made: list[tuple[nn.Module, str]] = []
    with torch.device("meta"), _at_each_weight(lambda module, name, _: made.append((module, name))):
        skeleton = build()
    places, main = _device_map(skeleton, room), next(iter(room))
    if places == {"": "cpu"}:
        return build()
    paths = {module: path for path, module in skeleton.named_modules()}
    in_order = iter([_place_of(f"{paths.get(module, '')}.{name}", places) for module, name in made])
    folder = cached_assets_path("compose", "untrained") if DISK in places.values() else Path()
    _check_disk(folder, sum(w.nbytes for name, w in skeleton.named_parameters() if _place_of(name, places) == DISK))

    def move(module: nn.Module, name: str, weight: nn.Parameter) -> None:
        place = next(in_order, None)
        moved = _mapped(weight.data, folder) if place == DISK else weight.data.to(main if place is None else place)
        torch.utils.swap_tensors(weight, nn.Parameter(moved, weight.requires_grad))

    with _at_each_weight(move), _DrawnOnCpu():
        model = build()
    return _dispatched(model, places, main)


def is_partly_on_disk(model: nn.Module) -> bool:
    """Say whether some of an untrained model's weights lie in mapped files."""
    return not all(weight.untyped_storage().resizable() for weight in model.parameters())


def _device_map(skeleton: Any, room: Room) -> dict[str, Any]:
    main = next(iter(room))
    if len(room) == 1 and bytes_of(skeleton) <= room[main]:
        return {"": main}
    from accelerate.utils import get_balanced_memory, infer_auto_device_map

    whole = list(skeleton._no_split_modules or [])
    return dict(infer_auto_device_map(skeleton, get_balanced_memory(skeleton, dict(room), whole), whole))


def _place_of(name: str, places: Mapping[str, Any]) -> Any:
    return next((place for path, place in places.items() if not path or f"{name}.".startswith(f"{path}.")), None)


def _dispatched(model: Any, places: Mapping[str, Any], main: str | int) -> Any:
    # To torch, a mapped file is the CPU's memory.
    devices = {path: "cpu" if place == DISK else place for path, place in places.items()}
    if set(devices.values()) == {main}:
        return model.to(main)
    from accelerate import dispatch_model

    return dispatch_model(model, devices, main_device=main, force_hooks=True)


@contextmanager
def _at_each_weight(visit: Callable[[nn.Module, str, nn.Parameter], object]) -> Iterator[None]:
    """Call `visit` when a module gets a new weight, which is before its values are drawn. A tied one is not new."""
    seen = WeakIdKeyDictionary()

    def hook(module: nn.Module, name: str, weight: nn.Parameter) -> None:
        if weight not in seen:
            visit(module, name, weight)
            seen[weight] = True

    with register_module_parameter_registration_hook(hook):
        yield


class _DrawnOnCpu(TorchDispatchMode):
    """A mode in which the CPU's generator draws for tensors on any device."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        target = args[0] if args and isinstance(args[0], Tensor) else None
        if torch.Tag.nondeterministic_seeded not in func.tags or target is None or target.is_cpu:
            return func(*args, **(kwargs or {}))
        twin = torch.empty_like(target, device="cpu")
        drawn = func(twin, *args[1:], **(kwargs or {}))
        return target.copy_(drawn) if drawn is twin else drawn.to(target.device)


def _mapped(values: Tensor, folder: Path) -> Tensor:
    """Copy a tensor into a file with no name, which the system removes with the tensor or the process."""
    with tempfile.TemporaryFile(dir=folder) as file:
        mapped = np.memmap(file, np.uint8, "w+", shape=max(values.nbytes, 1))
    return torch.from_numpy(mapped[: values.nbytes]).view(values.dtype).view(values.shape).copy_(values)


def _check_disk(folder: Path, needed: int) -> None:
    """A write to a mapped file on a full disk would kill the process."""
    if needed > (free := shutil.disk_usage(folder).free):
        raise ComposeError(
            f"the random weights do not fit in the model's own memory, and the other {shown_size(needed)} need a disk. "
            f"{folder} has {shown_size(free)} free. Set HF_ASSETS_CACHE to a folder with more."
        )
