"""The attention mask of a tree, which lets one forward pass hold many packs.

Matrix products want many tokens a pass, but attention over all of them costs their number squared, nearly
all of it on keys that are masked. So where a model hands this mask to torch's own attention, the queries are
cut into packs, and each pack gets only the keys that it can see. To any other operation it is a plain mask.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from compose.engine.prefix_tree import Nodes

_PACK = {"cpu": 32}
_ACCELERATOR_PACK = 128
_WORTH_GATHERING = 0.6  # of the work of plain attention


def tree_mask(queries: Nodes, keys: Nodes, window: int | None, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Make the mask [1, 1, queries, keys] that shows a node itself and its ancestors, less than `window` back."""
    first, depth = (torch.as_tensor(values, device=device)[:, None] for values in (queries.first, queries.depth))
    low, high, key_depth = (torch.as_tensor(values, device=device) for values in (keys.first, keys.last, keys.depth))
    visible = (low <= first) & (first < high) & (key_depth <= depth)
    if window is not None:
        visible &= key_depth > depth - window
    mask = _additive(visible, dtype)[None, None].as_subclass(_TreeMask)
    mask.packs = _Packs(visible, dtype)
    return mask


def _additive(visible: Tensor, dtype: torch.dtype) -> Tensor:
    # Never boolean, since eager attention would add a boolean mask to its scores without complaint.
    return torch.full(visible.shape, torch.finfo(dtype).min, dtype=dtype, device=visible.device).masked_fill_(
        visible, 0
    )


class _Packs:
    def __init__(self, visible: Tensor, dtype: torch.dtype) -> None:
        self._visible, self._dtype = visible, dtype
        self._size = min(len(visible), _PACK.get(visible.device.type, _ACCELERATOR_PACK))

    @cached_property
    def _plan(self) -> tuple[Tensor, Tensor] | None:
        """Each pack's keys [packs, kept] and mask [packs, 1, size, kept]; None if too few keys would go."""
        visible = self._visible
        # The last pack is filled up with copies of its last query, whose output is dropped.
        rows = torch.cat([visible, visible[-1:].expand(-len(visible) % self._size, -1)]).unflatten(0, (-1, self._size))
        needed = rows.any(dim=1)
        kept = int(needed.sum(dim=1).max())
        if kept > _WORTH_GATHERING * visible.shape[1]:
            return None
        index = (~needed).to(torch.uint8).argsort(dim=1, stable=True)[:, :kept]
        return index, _additive(rows.gather(2, index[:, None].expand(-1, self._size, -1)), self._dtype)[:, None]

    def attend(self, query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]) -> Tensor | None:
        """Attention for inputs [1, heads, tokens, width], or None where the plain way is the one to take."""
        fits = query.ndim == 4 and (len(query), query.shape[2], key.shape[2]) == (1, *self._visible.shape)
        if not fits or options.get("is_causal") or self._plan is None:
            return None
        (index, mask), tokens = self._plan, query.shape[2]
        if spare := -tokens % self._size:
            query = pad(query, (0, 0, 0, spare))
        query, key, value = (
            heads.unflatten(1, (len(index), -1)).transpose(0, 1)
            for heads in (query[0], key[0].index_select(1, index.flatten()), value[0].index_select(1, index.flatten()))
        )
        options = options | {"attn_mask": mask}
        packs = scaled_dot_product_attention(query, key, value, **options)
        return packs.transpose(1, 2).flatten(0, 1)[None, :tokens].transpose(1, 2)


class _TreeMask(Tensor):
    packs: _Packs

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():  # so that whatever is made from the mask is a plain tensor
            if func is scaled_dot_product_attention and len(args) == 3:
                packs = getattr(kwargs.get("attn_mask"), "packs", None)
                if packs is not None and (output := packs.attend(*args, kwargs)) is not None:
                    return output
            return func(*args, **kwargs)
