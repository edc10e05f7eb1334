"""A model whose weights are loaded only when a stage has work for it."""

import gc
from copy import deepcopy
from dataclasses import fields, replace
from functools import cached_property
from typing import Any

from compose.engine.backbone import Backbone
from compose.engine.encoding import Encoder
from compose.engine.kinds import ModelKind, kind_of
from compose.errors import ComposeError, notice
from compose.models.devices import empty_caches
from compose.models.families import ModelChoice, identified
from compose.models.loaded import LoadedChoice, LoadedSpec, source_of
from compose.models.precision import Precision
from compose.models.spec import ModelSpec


class LazyModel:
    """A model as the stages get it. Its config and tokenizer are at hand without its weights."""

    def __init__(self, spec: ModelSpec, family: str = "", variant: str = "") -> None:
        known = identified(ModelChoice(spec.name, family, variant, spec.revision))
        self.family, self.variant = known.family, known.variant
        self.checkpoint = source_of(replace(spec, name=known.name, revision=known.revision))
        self.spec = replace(self.checkpoint.spec, dtype=self.checkpoint.dtype)
        self.fails_to_load = False
        self._loaded: Backbone | None = None
        self._encoders: dict[bool, Encoder] = {}

    @cached_property
    def kind(self) -> type[ModelKind]:
        """The kind of model, which says without weights whether it can generate and be edited."""
        return kind_of(self.checkpoint)

    @property
    def identity(self) -> str:
        """A name that changes whenever the weights, the config or the tokenizer do."""
        self.kind  # noqa: B018  (a model of no known kind is refused before its weights are hashed)
        saved, seed = self.checkpoint.identity, self.spec.random_weights
        return saved if seed is None else f"random:{seed}:{saved}"

    @property
    def settings(self) -> dict[str, Any]:
        """The options that only this kind of model heeds, where they are not the default."""
        chosen = {name: getattr(self.spec, name) for name in self.kind.options}
        return {name: value for name, value in chosen.items() if value != getattr(ModelSpec, name)}

    @property
    def stopping(self) -> dict[str, int]:
        """What shapes generated text beside the checkpoint's own settings. For most models there is nothing."""
        token = self.checkpoint.tokenizer.eos_token_id  # the settings often lack it after tuning for chat
        return {} if token in (None, *self.checkpoint.own_end_tokens) else {"end token": token}

    @property
    def config(self) -> dict[str, Any]:
        """The model's settings, as a result records them."""
        options = {option.name: getattr(self.spec, option.name) for option in fields(ModelSpec)}
        return deepcopy(options) | {"family": self.family, "variant": self.variant}

    @property
    def is_loaded(self) -> bool:
        """Whether the weights are in memory."""
        return self._loaded is not None

    def encoder(self, chat: bool) -> Encoder:
        """Make the model's encoder, with or without the chat template. No weights are loaded."""
        if chat not in self._encoders:
            self._encoders[chat] = self.kind.encoder(self.checkpoint, chat)
            if self.spec.random_weights is None:  # a control comes after its model, for which this was said
                self._encoders[chat].announce(str(self.spec))
        return self._encoders[chat]

    def backbone(self, chat: bool) -> Backbone:
        """Load the model unless that is done, and return it with or without the chat template."""
        if self._loaded is None:
            self.identity  # noqa: B018  (hashed first, so that the load can be checked against it)
            self.fails_to_load = True  # until the next line returns
            self._loaded, self.fails_to_load = Backbone.of(self.checkpoint, chat=False), False
            network, asked = self._loaded.network, self.spec.dtype
            ran = Precision.of(network.model)
            control = "" if self.spec.random_weights is None else " with random weights"
            hint = ". The flags --device and --dtype change that" if ran.dtype == asked else f", and not in {asked}"
            hint = "" if isinstance(self.spec, LoadedSpec) else hint
            notice(f"{self.spec}{control} runs on {network.placement} in {ran}{hint}.")
        self.checkpoint.refuse_changes()
        return replace(self._loaded, encoder=self.encoder(chat))

    def release(self) -> None:
        """Give back the weights' memory, to make room for the next model."""
        if self._loaded is not None:
            self._loaded = None
            gc.collect()  # hooks and Lightning's modules sit in reference cycles, and would keep the weights alive
            empty_caches()


def loaded_spec(given: Any, tokenizer: Any = None) -> LoadedSpec:
    """Describe a backbone or a loaded model as it is now. A backbone brings its own tokenizer."""
    if not isinstance(given, Backbone):
        return LoadedSpec.of(given, tokenizer)
    spec = given.runtime.source.spec
    kept = {name: getattr(spec, name) for name in ("pack_size", "masking", "stack", "chat_template_kwargs")}
    if isinstance(spec, LoadedSpec):
        return LoadedSpec.of(spec.loaded.given, given.encoder.tokenizer, alias=spec.name, **kept)
    return LoadedSpec.of(given.network.model, given.encoder.tokenizer, **kept)


def loaded_choice(given: Any, tokenizer: Any, chat: bool) -> LoadedChoice:
    """Make a study's entry for a backbone or a loaded model. Its identity is worked out anew for each entry."""
    spec = loaded_spec(given, tokenizer)
    if isinstance(given, Backbone) and given.encoder.chat and not chat:
        raise ComposeError(f"{spec} was loaded with chat=True, which a study sets for all. Give the study chat=True.")
    return LoadedChoice(spec.name, own=spec)
