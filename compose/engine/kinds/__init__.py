"""The kinds of language model. A new kind is a subclass of `ModelKind` in a file of its own, listed in `KINDS`."""

from compose.engine.kinds.causal import CausalDecoder
from compose.engine.kinds.encoder_decoder import EncoderDecoder
from compose.engine.kinds.headless import HeadlessDecoder, HeadlessEncoder
from compose.engine.kinds.kind import ModelKind, unsupported
from compose.engine.kinds.masked import MaskedEncoder
from compose.models.source import ModelSource

KINDS: list[type[ModelKind]] = [HeadlessDecoder, HeadlessEncoder, CausalDecoder, MaskedEncoder, EncoderDecoder]


def kind_of(checkpoint: ModelSource) -> type[ModelKind]:
    """Find the first kind that accepts a checkpoint, from its config alone."""
    for kind in KINDS:
        if kind.accepts(checkpoint):
            return kind
    raise unsupported(checkpoint)
