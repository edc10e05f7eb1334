"""Sparing a pass's last block the tokens that nobody reads. It needs their keys and values, and nothing else."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from compose.engine.tolerance import differ
from compose.models.devices import is_out_of_memory


@contextmanager
def only_at(parts: Sequence[nn.Module], at: Tensor) -> Iterator[None]:
    """Have each part compute only the flattened positions `at`, and give zeros at the others."""
    shapes = []

    def gather(_: nn.Module, args: tuple[Tensor]) -> tuple[Tensor]:
        shapes.append(args[0].shape[:2])
        return (args[0].flatten(0, 1)[at.to(args[0].device)][None],)

    def scatter(_: nn.Module, args: Any, output: Tensor) -> Tensor:
        whole = output.new_zeros(*shapes.pop(), output.shape[-1])
        whole.flatten(0, 1)[at.to(output.device)] = output[0]
        return whole

    with ExitStack() as hooks:
        for part in parts:
            hooks.enter_context(part.register_forward_pre_hook(gather))
            hooks.enter_context(part.register_forward_hook(scatter))
        yield


def skippable_parts(blocks: Sequence[nn.Module], run: Callable[[], object]) -> list[list[nn.Module]]:
    """For each block, find the parts that may run `only_at` the tokens that are read.

    `run` makes a plain pass over a few tokens, without a cache. One block of each build is tried again by itself.
    """
    builds = [tuple((name, type(part)) for name, part in block.named_modules()) for block in blocks]
    examples, calls = dict(zip(builds, blocks, strict=True)), {}

    def note(block: nn.Module, args: Any, kwargs: Any) -> None:
        calls[block] = partial(block, *args, **kwargs)

    with ExitStack() as hooks:
        for block in examples.values():
            hooks.enter_context(block.register_forward_pre_hook(note, with_kwargs=True))
        run()
    names = {build: _proved(block, calls[block]) if block in calls else [] for build, block in examples.items()}
    return [list(map(block.get_submodule, names[build])) for block, build in zip(blocks, builds, strict=True)]


def _proved(block: nn.Module, call: Callable[[], Any]) -> list[str]:
    def output() -> Tensor:
        found = call()
        return found if isinstance(found, Tensor) else found[0]

    try:
        plain = output()
        read = plain.shape[1] // 2  # it has unread tokens on either side
        names = list(_unneeded(block, "", output, plain.shape[:2], read))
        with only_at(list(map(block.get_submodule, names)), torch.tensor([read])):
            return (
                []
                if plain.ndim != 3 or differ(output()[0, read].float(), plain[0, read].float(), plain.dtype)
                else names
            )
    except Exception as error:  # a block that cannot run by itself
        if is_out_of_memory(error):
            raise
        return []


def _unneeded(module: nn.Module, path: str, output: Callable[[], Tensor], shape: Any, read: int) -> Iterator[str]:
    """Name the outermost parts with a matrix whose work at other tokens never reaches the token that is read."""
    for name, part in module.named_children():
        if any(weight.ndim > 1 for weight in part.parameters()):
            if _stays_with_its_token(part, output, shape, read):
                yield path + name
            else:
                yield from _unneeded(part, f"{path}{name}.", output, shape, read)


def _stays_with_its_token(part: nn.Module, output: Callable[[], Tensor], shape: Any, read: int) -> bool:
    """Put NaN into the part at the other tokens. Unlike a tolerance, it shows the weakest tie."""
    spared = _with_nans(part, output, shape, spared=[read])
    if spared is None or not spared[read].isfinite().all():
        return False
    # A part that never shows, such as one that sums up far keys, proves nothing. Attention may turn NaN into zeros.
    unspared = _with_nans(part, output, shape, spared=[])
    return unspared is not None and not torch.equal(unspared[read], spared[read])


def _with_nans(part: nn.Module, output: Callable[[], Tensor], shape: Any, spared: list[int]) -> Tensor | None:
    """Give the block's output [tokens, width] with NaN in what a part takes and gives, at all tokens but some.

    None stands for a part that does not map one tensor to another.
    """
    fits = []

    def spoiled(values: Any) -> Any:
        fits.append(isinstance(values, Tensor) and values.ndim == 3 and values.shape[:2] == shape)
        if not all(fits):
            return values
        nans = torch.full_like(values, torch.nan)
        nans[0, spared] = values[0, spared]
        return nans

    def before(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        fits.append(len(args) == 1 and not kwargs)
        return ((spoiled(args[0]),), kwargs) if all(fits) else None

    with (
        part.register_forward_pre_hook(before, with_kwargs=True),
        part.register_forward_hook(lambda _, args, values: spoiled(values)),
    ):
        found = output()[0]
    return found if fits and all(fits) else None
