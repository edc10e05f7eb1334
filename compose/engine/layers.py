"""Which of a model's layers are read."""

from collections.abc import Sequence

from compose.errors import ComposeError


def choose_layers(layers: Sequence[int] | None, last: int, site: str = "") -> list[int]:
    """Check that a model has the given layers, and number them from 0. None stands for every fifth, and the last."""
    if layers is None:
        return sorted({int(bool(site)), *range(5, last, 5), last})
    if not len(layers) or not all(-last - 1 <= layer <= last for layer in layers):
        raise ComposeError(
            f"this model has layers 0 to {last}, or {-last - 1} to -1. Choose among them, not {list(layers)}."
        )
    numbers = [int(layer) % (last + 1) for layer in layers]
    if site and 0 in numbers:
        raise ComposeError(f'layer 0 is the embeddings, which have no "{site}". Choose layers from 1 to {last}.')
    return numbers
