"""The attention mask of a tree, which lets one forward pass hold many packs.

Matrix products want many tokens a pass, but attention over all of them costs their number squared, nearly
all of it on keys that are masked. So where a model hands this mask to torch's own attention, the queries are
cut into packs, and each pack gets only the keys that it can see. To any other operation it is a plain mask.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from compose.engine.device_copies import to_device
from compose.engine.prefix_tree import Nodes

_PACK = {"cpu": 32}
_ACCELERATOR_PACK = 128
_WORTH_GATHERING = 0.8  # of the work of plain attention
_KEY_STEP = 8  # CUDA's kernel copies a mask whose rows are not a multiple of this


def tree_mask(queries: Nodes, keys: Nodes, window: int | None, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Make the mask [1, 1, queries, keys] that shows a node itself and its ancestors, less than `window` back."""
    packs = _Packs(queries, keys, window, dtype, device)
    mask = packs.mask(queries, keys)[None, None].as_subclass(TreeMask)
    mask.packs = packs
    return mask


class _Packs:
    def __init__(
        self, queries: Nodes, keys: Nodes, window: int | None, dtype: torch.dtype, device: torch.device
    ) -> None:
        self._queries, self._keys, self._window, self._dtype, self._device = queries, keys, window, dtype, device
        self._size = min(len(queries), _PACK.get(device.type, _ACCELERATOR_PACK))

    def mask(self, queries: Nodes, keys: Nodes) -> Tensor:
        """Build [..., queries, keys] on the device, for nodes whose fields are [..., nodes]."""
        first, depth = to_device(np.stack([queries.first, queries.depth]), self._device).int()[..., None]
        low, high, key_depth = to_device(np.stack([keys.first, keys.last, keys.depth]), self._device).int()[
            ..., None, :
        ]
        visible = (low <= first) & (first < high) & (key_depth <= depth)
        if self._window is not None:
            visible &= key_depth > depth - self._window
        # Never boolean, since eager attention would add a boolean mask to its scores without complaint.
        hidden = torch.full(visible.shape, torch.finfo(self._dtype).min, dtype=self._dtype, device=self._device)
        return hidden.masked_fill_(visible, 0)

    @cached_property
    def _plan(self) -> tuple[Tensor, Tensor] | None:
        """Each pack's keys [packs, kept] and mask [packs, 1, size, kept]; None if too few keys would go."""
        count = len(self._queries)
        # The last pack is filled up with copies of its last query, whose output is dropped.
        rows = np.minimum(np.arange(count + -count % self._size), count - 1).reshape(-1, self._size)
        needed = np.stack([self._needed(self._queries[pack]) for pack in rows])
        kept = -(-int(needed.sum(axis=1).max()) // _KEY_STEP) * _KEY_STEP
        if kept > _WORTH_GATHERING * len(self._keys):
            return None
        index = np.argsort(~needed, axis=1, kind="stable")[:, :kept]
        return to_device(index, self._device), self.mask(self._queries[rows], self._keys[index])[:, None]

    def _needed(self, pack: Nodes) -> np.ndarray:
        """Mark every key that a pack sees, and few others. The host does it, so as not to wait for the device."""
        keys, last = self._keys, pack.first.max()
        deepest = np.where(keys.first == last, pack.depth[pack.first == last].max(), pack.depth.max())
        in_window = True if self._window is None else keys.depth > pack.depth.min() - self._window
        return keys.on_any_path(pack.first) & (keys.depth <= deepest) & in_window

    def attend(self, query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]) -> Tensor:
        """Attention for inputs [1, heads, tokens, width]. Several heads of the query may share one of the keys."""
        fits = query.ndim == 4 and (len(query), query.shape[2], key.shape[2]) == (
            1,
            len(self._queries),
            len(self._keys),
        )
        if not fits or options.get("is_causal") or self._plan is None:
            return _grouped_attention(query, key, value, options)
        (index, mask), tokens = (part.to(query.device) for part in self._plan), query.shape[2]
        if spare := -tokens % self._size:
            query = pad(query.transpose(1, 2), (0, 0, 0, 0, 0, spare)).transpose(1, 2)
        query, key, value = (
            heads.unflatten(1, (len(index), -1)).transpose(0, 1)
            for heads in (query[0], key[0].index_select(1, index.flatten()), value[0].index_select(1, index.flatten()))
        )
        packs = _grouped_attention(query, key, value, options | {"attn_mask": mask})
        return packs.transpose(1, 2).flatten(0, 1)[None, :tokens].transpose(1, 2)


def _grouped_attention(query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]) -> Tensor:
    groups = query.shape[-3] // key.shape[-3]
    if groups > 1 and query.is_cpu:
        options = options | {"enable_gqa": True}
    elif groups > 1:  # no fused kernel on a GPU takes both a mask and shared heads
        key, value = (heads.repeat_interleave(groups, dim=-3) for heads in (key, value))
    return scaled_dot_product_attention(query, key, value, **options)


class TreeMask(Tensor):
    """A mask that takes torch's attention over when it is handed to it."""

    packs: _Packs

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():  # so that whatever is made from the mask is a plain tensor
            packs = getattr(kwargs.get("attn_mask"), "packs", None)
            if func is scaled_dot_product_attention and len(args) == 3 and packs is not None:
                return packs.attend(*args, kwargs)
            found = func(*args, **kwargs)
            # accelerate moves a block's inputs to its GPU, where attention must still go pack by pack.
            if func is Tensor.to and type(args[0]) is cls and type(found) is Tensor and found.dtype == args[0].dtype:
                found = found.as_subclass(cls)
                found.packs = args[0].packs
            return found
