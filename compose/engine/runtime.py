"""Choosing how a model runs, at every call, since the owner of a loaded model may change it in between."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from compose.engine.attention import without_cudnn_attention
from compose.engine.kinds import ModelKind, kind_of
from compose.errors import notice
from compose.models.devices import one_memory_error
from compose.models.source import ModelSource
from compose.models.tf32 import full_float32


class Runtime:
    """A runtime holds a model with the short cuts that were proved for it, and drops them while it has hooks."""

    _fast: ModelKind
    _build: object
    """What the model was like when `_fast` was checked."""
    _plain: ModelKind
    _hooked: set[torch.nn.Module]
    """The modules that `_plain` was made for."""

    def __init__(self, source: ModelSource) -> None:
        self.source = source
        self._running: ModelKind | None = None
        self._check()

    @property
    def kind(self) -> ModelKind:
        """The model, in the fastest way of running that is right for it as it is now."""
        if self._running:  # the engine's own hooks are on the model, and must not be taken for the user's
            return self._running
        if self.source.build() != self._build:
            self._check()
        if not (hooked := self.source.hooked()):
            return self._fast
        if hooked != self._hooked:
            if not self._hooked:
                notice(f"{self.source.name} has hooks, so each text gets a forward pass of its own, which is slower.")
            self._hooked, self._plain = hooked, self._fast.one_by_one(hooked)
        return self._plain

    @contextmanager
    def running(self) -> Iterator[None]:
        """Have the model ready for inference, and afterwards leave it as it was."""
        outer, self._running = self._running, self.kind
        try:
            with self._ready():
                yield
        finally:
            self._running = outer

    def _check(self) -> None:
        # What holds without hooks still holds once they are removed, and they never see the check's made-up tokens.
        with self._ready(), self.source.unhooked():
            self._fast = self._plain = kind_of(self.source).load(self.source)
        self._build, self._hooked = self.source.build(), set()

    @contextmanager
    def _ready(self) -> Iterator[None]:
        with self.source.borrowed(), torch.no_grad(), without_cudnn_attention(), full_float32(), one_memory_error():
            yield
