"""What the engine asks of a model's source, which is its files or the user's own process."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from typing import Any

import torch
import transformers
from torch import nn

from compose.models.devices import device_type, find_device, free_memory
from compose.models.heads import saved_as
from compose.models.onednn import use_faster_products
from compose.models.sizes import bytes_of
from compose.models.spec import DType, ModelSpec
from compose.models.untrained import Room, is_partly_on_disk, untrained

_HALVES: dict[Any, DType] = {torch.bfloat16: "bfloat16", torch.float16: "float16"}
_ROOM_FOR_WEIGHTS = 0.9
"""The share of a device's free memory that random weights may take. The passes need the rest."""


class ModelSource(ABC):
    """A source tells a model's shape and tokenizer without its weights, and hands the model over when asked."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec, self.name = spec, spec.name

    @property
    @abstractmethod
    def identity(self) -> str:
        """A name that changes whenever the weights, the adapter, the config or the tokenizer do."""

    @property
    @abstractmethod
    def config(self) -> Any:
        """The model's transformers config."""

    @property
    @abstractmethod
    def tokenizer(self) -> Any:
        """The model's tokenizer."""

    @property
    @abstractmethod
    def own_end_tokens(self) -> list[int]:
        """The end tokens of the model's generation settings."""

    @property
    @abstractmethod
    def has_head(self) -> bool:
        """Whether the model has a trained language-model head. Sentence encoders and classifiers have none."""

    @property
    def architecture(self) -> str:
        """The name of the model's class."""
        return saved_as(self.config)

    @property
    def dtype(self) -> DType:
        """The dtype that the model is loaded in. Half precision is slow on most CPUs."""
        if self.spec.dtype != "auto" or device_type(self.spec.device) == "cpu":
            return "float32" if self.spec.dtype == "auto" else self.spec.dtype
        return _HALVES.get(self.config.dtype or self.text_config.dtype, "float32")

    @property
    def text_config(self) -> Any:
        """The part of the config that describes the blocks whose hidden states are read."""
        return self.stack_config(self._stack)

    def stack_config(self, stack: str) -> Any:
        """Find the part of the config that describes the `encoder` or the `decoder`."""
        if stack in self.config.sub_configs:
            return getattr(self.config, stack).get_text_config()
        return self.config.get_text_config(**{stack: True})

    @property
    def n_layers(self) -> int:
        """The number of blocks, which is also the number of the last layer."""
        return self.depth(self._stack)

    def depth(self, stack: str) -> int:
        """Count the blocks of the `encoder` or the `decoder`."""
        # Some encoder-decoders' configs give the encoder's count under the usual name, even for the decoder.
        own = getattr(self.config, f"num_{stack}_layers", None) if self.has_head else None
        return own or self.stack_config(stack).num_hidden_layers

    @property
    def width(self) -> int:
        """The length of one hidden state."""
        return self.text_config.hidden_size

    @property
    def end_tokens(self) -> list[int]:
        """The tokens at which generation stops: those of the model's generation settings, and the tokenizer's."""
        return with_end_token(self.own_end_tokens, self.tokenizer)

    def download_size(self) -> int:
        """Count the bytes of weights that are still to be downloaded."""
        return 0

    def weight_bytes(self, auto_class: Any, dtype: str) -> int:
        """Count the bytes that the trained weights take when they run in a dtype, without reading them."""
        return self._quantised_bytes() or bytes_of(self.skeleton(auto_class).to(getattr(torch, dtype)))

    def skeleton(self, auto_class: Any) -> Any:
        """Build the model's modules without any weights, for what its config does not tell."""
        with self._explained(), torch.device("meta"):
            return auto_class.from_config(deepcopy(self.config), trust_remote_code=self.spec.trust_remote_code)

    def load_model(self, auto_class: Any) -> Any:
        """Load the model for inference through an Auto class. Random weights are drawn afresh, and none are read."""
        options = {"config": deepcopy(self.config), "dtype": getattr(torch, self.dtype)}
        if getattr(self.text_config, "attn_logit_softcapping", None):
            # Some versions of transformers would choose PyTorch's fused attention, which drops the cap in silence.
            options["attn_implementation"] = "eager"
        model = (self._trained if self.spec.random_weights is None else self._untrained)(auto_class, options)
        model.generation_config = greedy_settings(self.end_tokens)
        if self.spec.random_weights is None or not is_partly_on_disk(model):  # they would be copied into memory
            use_faster_products(model)
        return model.eval().requires_grad_(False)

    # The next five matter only for a model that stays in its owner's hands.

    def hooked(self) -> set[nn.Module]:
        """Find the modules in which the owner's code runs."""
        return set()

    def unhooked(self) -> AbstractContextManager[None]:
        """Take the owner's hooks off for a while."""
        return nullcontext()

    def build(self) -> object:
        """Describe all that the check at load rests on. It is made again when this changes."""
        return None

    def borrowed(self) -> AbstractContextManager[None]:
        """Set the model up for inference, and afterwards put everything back."""
        return nullcontext()

    def refuse_changes(self) -> None:
        """Stop unless the model in memory is still the one that `identity` names."""
        return

    def _trained(self, auto_class: Any, options: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _untrained(self, auto_class: Any, options: dict[str, Any]) -> Any:
        def build() -> Any:
            torch.default_generator.manual_seed(self.spec.random_weights or 0)
            model = auto_class.from_config(trust_remote_code=self.spec.trust_remote_code, **deepcopy(options))
            self._fit_untrained(model)
            return model

        with self._explained(), torch.random.fork_rng(devices=[]):
            return untrained(build, self._room())

    def _room(self) -> Room:
        """Random weights are never quantised, so they get what is free, and no more than a quantised model took."""
        device, most = find_device(self.spec.device), self._quantised_bytes()
        gpus = range(torch.cuda.device_count()) if self.spec.device_map else [device.index]
        places: list[str | int] = [*gpus] if device.type == "cuda" else [device.type]
        free = {place: int(_ROOM_FOR_WEIGHTS * free_memory(place)) for place in places}
        return {place: min(room, most // len(free)) for place, room in free.items()} if most else free

    def _quantised_bytes(self) -> int | None:
        """The size of the weights, if they run quantised."""
        return None

    def _fit_untrained(self, model: Any) -> None:
        """Give a model with random weights whatever its config does not tell."""
        return

    def _explained(self) -> AbstractContextManager[None]:
        return nullcontext()

    @property
    def _stack(self) -> str:
        return self.spec.stack if self.config.is_encoder_decoder else "decoder"


def end_tokens_in(settings: dict[str, Any]) -> list[int]:
    """Read the end tokens from a config or from generation settings."""
    # A model of several parts may name them only in the config of the part that writes.
    parts = (settings, settings.get("decoder"), settings.get("text_config"))
    found = (part.get("eos_token_id") for part in parts if isinstance(part, dict))
    ends = next((ends for ends in found if ends is not None), list[int]())
    return [ends] if isinstance(ends, int) else list(ends)


def with_end_token(ends: list[int], tokenizer: Any) -> list[int]:
    """Add the tokenizer's end token, if it has one that is not among them."""
    return ends if (token := tokenizer.eos_token_id) in (None, *ends) else [*ends, token]


def greedy_settings(end_tokens: list[int]) -> Any:
    """Greedy means greedy: of a model's generation settings, only its end tokens are kept."""
    return transformers.GenerationConfig(eos_token_id=end_tokens or None, pad_token_id=0)
