"""A model that the user has loaded. It stays theirs: Compose borrows it for one call at a time."""

import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn

from compose.errors import ComposeError
from compose.models.checkpoint import Checkpoint, read_tokenizer, tokenizer_files
from compose.models.contents import checksum, contents_digest
from compose.models.families import ModelChoice
from compose.models.heads import has_tied_head, saved_without_head
from compose.models.hooks import has_hooks, hooked_modules, is_patched, recording_last, without_hooks
from compose.models.sizes import bytes_of
from compose.models.source import ModelSource, end_tokens_in, greedy_settings, with_end_token
from compose.models.spec import ModelSpec

IN_MEMORY = "memory:"
HOOKED = ":hooked:"
"""A loaded model's identity is `IN_MEMORY` and a hash. If it has hooks, `HOOKED` and a random number follow."""

_OPTIONS = ("pack_size", "masking", "stack", "chat_template_kwargs")


class LoadedModel:
    """The user's model, out of any wrappers, with a copy of its tokenizer."""

    def __init__(self, given: Any, tokenizer: Any) -> None:
        self.given, self._tokenizer, self._checksum = given, tokenizer, None
        self._wrappers: list[Any] = []
        self.model = given
        while not isinstance(self.model, transformers.PreTrainedModel):
            self._wrappers.append(self.model)
            self.model = _unwrapped(self.model)
        self.is_remote = type(self.model).__module__.startswith("transformers_modules.")

    @cached_property
    def tokenizer(self) -> Any:
        """A copy, since tokenising resets a tokenizer's padding and truncation."""
        if isinstance(self._tokenizer, transformers.PreTrainedTokenizerBase):
            tokenizer = deepcopy(self._tokenizer)
        elif isinstance(name := self._tokenizer or self.model.name_or_path, str | Path) and name:
            tokenizer = read_tokenizer(tokenizer_files(name, self.is_remote))
        else:
            raise ComposeError("a loaded model needs its transformers tokenizer. Give that as `tokenizer`.")
        if tokenizer.vocab_size > (known := self.model.get_input_embeddings().weight.shape[0]):
            raise ComposeError(
                f"the tokenizer has {tokenizer.vocab_size:,} tokens, but the model knows {known:,}. "
                "Give the tokenizer that it was trained with."
            )
        return tokenizer

    @property
    def own_end_tokens(self) -> list[int]:
        """The end tokens of the model's generation settings."""
        return end_tokens_in((getattr(self.model, "generation_config", None) or self.model.config).to_dict())

    @cached_property
    def digest(self) -> str | None:
        """A hash of all that the model held when this was first asked for, or None if that cannot be read."""
        self._checksum = self._summed()
        return contents_digest(self.model, self.tokenizer, with_end_token(self.own_end_tokens, self.tokenizer))

    @cached_property
    def identity(self) -> str:
        """A hook may read any variable, file or random number, so a hooked model is never known to be the same."""
        weights = IN_MEMORY + (self.digest or secrets.token_hex(8))
        return weights + HOOKED + secrets.token_hex(8) if self.hooked() else weights

    def refuse_changes(self) -> None:
        """Stop unless the model is still the one that was hashed."""
        if self._checksum is not None and self._checksum != self._summed():
            raise ComposeError(
                "the loaded model's weights, adapters or hooks have changed since Compose first read it, so it is "
                "another model now. Run the study, or call load_probe, again."
            )

    def hooked(self) -> set[nn.Module]:
        """Find the modules in which the user's code runs, and refuse what acts only through a wrapper."""
        for wrapper in self._wrappers:
            _refuse_indirect(wrapper)
        return hooked_modules(self.model)

    def _summed(self) -> Any:
        return checksum(self.model), bool(self.hooked())


@dataclass(frozen=True)
class LoadedSpec(ModelSpec):
    """A spec that comes with its model. The dtype and the device say how the model was found."""

    loaded: LoadedModel = field(kw_only=True, repr=False)

    @classmethod
    def of(cls, given: Any, tokenizer: Any = None, alias: str = "", **options: Any) -> "LoadedSpec":
        """Describe a loaded model. Without a `tokenizer`, that of the checkpoint which it was loaded from is read."""
        if stray := set(options) - set(_OPTIONS):
            taken = ", ".join(["tokenizer", "alias", *_OPTIONS])
            raise ComposeError(f"a loaded model runs as it is, so it takes no `{min(stray)}`. It takes {taken}.")
        loaded = LoadedModel(given, tokenizer)
        model = loaded.model
        # Not the checkpoint's own name, under which a tuned or steered model would pass for the published one.
        name = alias or f"{Path(model.name_or_path).name or model.config.model_type}-in-memory"
        is_spread = len(set(getattr(model, "hf_device_map", {}).values())) > 1 or model.device.type == "meta"
        options |= {"device_map": "auto"} if is_spread else {"device": str(model.device)}
        options["dtype"] = str(model.dtype).removeprefix("torch.")
        return cls(name, trust_remote_code=loaded.is_remote, loaded=loaded, **options)


@dataclass(frozen=True)
class LoadedChoice(ModelChoice):
    """A loaded model of a study."""

    own: LoadedSpec = field(kw_only=True, repr=False)

    is_loaded = True

    def spec(self, options: dict[str, Any]) -> ModelSpec:
        unset = (name for name in _OPTIONS if getattr(self.own, name) == getattr(ModelSpec, name))
        return replace(self.own, **{name: options[name] for name in unset})


class LoadedSource(ModelSource):
    """A loaded model as the engine asks for it. With `random_weights`, it gives the bare architecture instead."""

    def __init__(self, spec: LoadedSpec) -> None:
        super().__init__(spec)
        self.loaded = spec.loaded
        self._is_borrowed = spec.random_weights is None

    @property
    def identity(self) -> str:
        return self.loaded.identity

    @property
    def config(self) -> Any:
        return self.loaded.model.config

    @property
    def tokenizer(self) -> Any:
        return self.loaded.tokenizer

    @property
    def own_end_tokens(self) -> list[int]:
        return self.loaded.own_end_tokens

    @cached_property
    def has_head(self) -> bool:
        """To a checkpoint that has no head, transformers adds a random one."""
        is_random = saved_without_head(self.config) and not has_tied_head(self.config)
        return self.loaded.model.get_output_embeddings() is not None and not is_random

    @property
    def architecture(self) -> str:
        return type(self.loaded.model).__name__

    def load_model(self, auto_class: Any) -> Any:
        return self.loaded.model if self._is_borrowed else super().load_model(auto_class)

    def _quantised_bytes(self) -> int | None:
        return bytes_of(model) if getattr(model := self.loaded.model, "is_quantized", False) else None

    def hooked(self) -> set[nn.Module]:
        return self.loaded.hooked() if self._is_borrowed else set()

    def unhooked(self) -> AbstractContextManager[None]:
        return without_hooks(self.loaded.model)

    def build(self) -> object:
        if not self._is_borrowed:
            return None
        model = self.loaded.model
        modules = [(module, is_patched(module)) for module in model.modules()]
        return modules, model.dtype, model.device, self.text_config._attn_implementation

    def refuse_changes(self) -> None:
        if self._is_borrowed:
            self.loaded.refuse_changes()

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        model = self.loaded.model
        with ExitStack() as undo:

            def put(owner: object, name: str, value: object) -> None:
                if (before := getattr(owner, name, value)) is not value:
                    undo.callback(setattr, owner, name, before)
                    setattr(owner, name, value)

            if self._is_borrowed:
                for module in model.modules():
                    put(module, "training", False)  # not `eval`, in which some layers merge their weights
                    if isinstance(module, transformers.PreTrainedModel):
                        put(module.config, "return_dict", True)
                put(model, "generation_config", greedy_settings(self.end_tokens))
                undo.enter_context(recording_last(model))
            for device in ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",):
                undo.enter_context(torch.autocast(device, enabled=False))
            yield


def source_of(spec: ModelSpec) -> ModelSource:
    """Find where a spec's model comes from."""
    return LoadedSource(spec) if isinstance(spec, LoadedSpec) else Checkpoint(spec)


def _unwrapped(wrapper: Any) -> Any:
    if _is_peft(wrapper):
        _refuse_indirect(wrapper)
        return wrapper.get_base_model()
    if hasattr(wrapper, "_orig_mod"):  # from torch.compile
        return wrapper._orig_mod
    raise ComposeError(
        f"a {type(wrapper).__name__} is not a model that Compose can run. Give a hub name, a folder, or a "
        "transformers model, which peft or torch.compile may have wrapped."
    )


def _is_peft(wrapper: Any) -> bool:
    return hasattr(type(wrapper), "get_base_model")  # peft is slow to import


def _refuse_indirect(wrapper: Any) -> None:
    """The engine calls the transformers model itself, so it would miss what a wrapper does in its own forward pass."""
    for config in wrapper.peft_config.values() if _is_peft(wrapper) else ():
        routed = config.peft_type in ("XLORA", "POLY") or getattr(config, "alora_invocation_tokens", None)
        if config.is_prompt_learning or routed:
            raise ComposeError(
                f"this {config.peft_type.value} adapter acts through peft's own forward pass, which Compose does not "
                "call. Use one that lies within the model's layers, such as plain LoRA or IA3."
            )
    if any(map(has_hooks, [wrapper, wrapper.base_model] if _is_peft(wrapper) else [wrapper])):
        raise ComposeError(
            f"a hook lies on the {type(wrapper).__name__} around the model, which Compose does not call. "
            "Put it on the transformers model within, or on one of its modules."
        )
