"""Where a model runs, and how much memory there is."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch

from compose.errors import ComposeError, first_line

# Apple's GPUs, the CPU, and libraries that allocate outside torch all fail with a plain RuntimeError.
_NO_MEMORY = ("out of memory", "Invalid buffer size", "ALLOC_FAILED", "can't allocate memory")


def device_type(name: str) -> str:
    """Name the type of a device, which need not be present. `auto` is CUDA or Apple's GPU, or else the CPU."""
    if name != "auto":
        return name.partition(":")[0]
    if torch.cuda.is_available():
        return "cuda"
    with suppress(RuntimeError):  # a virtual Mac lists a GPU that it cannot use
        if torch.backends.mps.is_available() and torch.ones(1, device="mps").item():
            return "mps"
    return "cpu"


def find_device(name: str) -> torch.device:
    """Find the named device and check that it works."""
    try:
        device = torch.device(device_type(name) if name == "auto" else name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ComposeError(f'device "{name}" cannot be used ({first_line(error)}). Use "auto" or "cpu".') from None
    return torch.device("cuda", torch.cuda.current_device()) if device == torch.device("cuda") else device


def is_out_of_memory(error: BaseException) -> bool:
    """Say whether an error comes from a lack of memory, on any kind of device."""
    has_sign = isinstance(error, RuntimeError) and any(sign in str(error) for sign in _NO_MEMORY)
    return has_sign or isinstance(error, torch.OutOfMemoryError)


@contextmanager
def one_memory_error() -> Iterator[None]:
    """Raise `torch.OutOfMemoryError` for a lack of memory on any kind of device, as CUDA does."""
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error) and not isinstance(error, torch.OutOfMemoryError):
            raise torch.OutOfMemoryError(first_line(error)) from None
        raise


def empty_caches() -> None:
    """Give back the memory that torch keeps for tensors that are gone."""
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()


def device_memory(name: str) -> int | None:
    """Count the bytes that a device has in all. None stands for a device that is absent or does not tell."""
    match device_type(name):
        case "cpu" | "mps":  # Apple's GPUs share the host's memory
            return host_memory()
        case "cuda" if torch.cuda.is_available():
            with suppress(AssertionError, RuntimeError):  # no GPU has that number
                return torch.cuda.get_device_properties(None if name == "auto" else name).total_memory
    return None


def free_memory(place: str | int) -> int:
    """Count the bytes that are free on a GPU, given by its number, or else on the host."""
    if isinstance(place, int):
        return torch.cuda.mem_get_info(place)[0]
    return min(psutil.virtual_memory().available, host_memory() - held_now())


def held_now() -> int:
    """Count the bytes of the host that this process holds."""
    return psutil.Process().memory_info().rss


def gpus_memory() -> int:
    """Count the bytes of all the GPUs over which a model can be spread."""
    return sum(device_memory(f"cuda:{number}") or 0 for number in range(torch.cuda.device_count()))


def host_memory() -> int:
    """Count the bytes of the host, or those to which a scheduler or a container limits this process."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            for place in (Path(group), *Path(group).parents):
                folder = Path(f"/sys/fs/cgroup/{controllers}{place}")
                files = filter(Path.is_file, (folder / "memory.max", folder / "memory.limit_in_bytes"))
                limits += [int(text) for file in files if (text := file.read_text().strip()).isdecimal()]
    return min(limits)
