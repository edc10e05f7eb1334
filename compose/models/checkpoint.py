"""A model as the user has it: its weights, perhaps an adapter, and a tokenizer that may lie elsewhere."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers

from compose.errors import ComposeError
from compose.models.adapter import Adapter
from compose.models.devices import find_device, spread
from compose.models.digests import sha256
from compose.models.files import ModelFiles
from compose.models.spec import ModelSpec
from compose.storage import fingerprint

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
_GIVE_TOKENIZER = "Name the model that it was trained from with --tokenizer, or save the tokenizer beside the weights."


class Checkpoint:
    """A model's files, on the hub or in a folder. Only `load_model` and `fetch` download or load the weights."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec, self.name = spec, spec.name
        self._named = ModelFiles(spec.name, spec.revision, spec.trust_remote_code)

    @cached_property
    def identity(self) -> str:
        """A name that changes whenever the weights, the adapter, the config or the tokenizer do."""
        names = [part.identity for part in self._parts]
        if file := self._processor_template:
            names.append(sha256(file))
        return names[0] if len(names) == 1 else "parts:" + fingerprint(names)

    @cached_property
    def config(self) -> Any:
        """The model's transformers config."""
        base, folder = self._base, self._base.folder
        with base.explained():
            return transformers.AutoConfig.from_pretrained(
                base.location if base.trust_remote_code else folder, **base.source
            )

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
        return getattr(self.config, f"num_{stack}_layers", None) or self.stack_config(stack).num_hidden_layers

    @property
    def width(self) -> int:
        """The length of one hidden state."""
        return self.text_config.hidden_size

    @cached_property
    def tokenizer(self) -> Any:
        """The model's tokenizer, which is loaded once."""
        self.config  # noqa: B018  (its errors are the clearer ones)
        files = self._tokenizer_files
        missing = ComposeError(f"{files.name} has no tokenizer files. {_GIVE_TOKENIZER}")
        try:
            with files.explained():
                tokenizer = transformers.AutoTokenizer.from_pretrained(files.location, **files.source)
        except ComposeError as error:
            raise (error if any(map(files.find, _TOKENIZER_FILES)) else missing) from error.__cause__
        # Without its files, transformers may hand back a tokenizer that knows only special tokens and a space.
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise missing
        if self.spec.tokenizer and tokenizer.vocab_size > (known := self.text_config.vocab_size):
            raise ComposeError(
                f"{files.name} has {tokenizer.vocab_size:,} tokens, but {self.name} knows {known:,}. "
                "Give the --tokenizer that it was trained with."
            )
        if file := self._processor_template:
            with files.explained():
                tokenizer.chat_template = json.loads(file.read_bytes())["chat_template"]
        return tokenizer

    @cached_property
    def end_tokens(self) -> list[int]:
        """The tokens at which generation stops: those of the model's generation settings, and the tokenizer's."""
        return [*self._saved_end_tokens, *([] if self.added_end_token is None else [self.added_end_token])]

    @property
    def added_end_token(self) -> int | None:
        """The tokenizer's end token, if the generation settings lack it, as they often do after tuning for chat."""
        return None if (token := self.tokenizer.eos_token_id) in self._saved_end_tokens else token

    def download_size(self) -> int:
        """Count the bytes of weights that are still to be downloaded. This fails if they are out of reach."""
        return sum(files.download_size() for files in self._weights)

    def fetch(self) -> None:
        """Download all that a run needs, so that it can do without the network."""
        self.tokenizer  # noqa: B018  (its faults show before the long download)
        for files in self._weights:
            files.fetch()

    def skeleton(self, auto_class: Any) -> Any:
        """Build the model's modules without any weights, for what its config does not tell."""
        with self._base.explained(), torch.device("meta"):
            return auto_class.from_config(deepcopy(self.config), trust_remote_code=self.spec.trust_remote_code)

    def load_model(self, auto_class: Any) -> Any:
        """Load the model for inference through an Auto class. Random weights are drawn afresh, and none are read."""
        options = {"config": deepcopy(self.config), "dtype": getattr(torch, self.spec.dtype)}
        if getattr(self.text_config, "attn_logit_softcapping", None):
            # Some versions of transformers would choose PyTorch's fused attention, which drops the cap in silence.
            options["attn_implementation"] = "eager"
        with self._unchanged():
            model = (self._trained if self.spec.random_weights is None else self._untrained)(auto_class, options)
            ends = self.end_tokens or None
        # Greedy means greedy: of the checkpoint's generation settings, only its end tokens are kept.
        model.generation_config = transformers.GenerationConfig(eos_token_id=ends, pad_token_id=0)
        return model.eval().requires_grad_(False)

    @contextmanager
    def _unchanged(self) -> Iterator[None]:
        """Check the files before a load, which takes long, and after it, as they may be saved over meanwhile."""
        for part in self._parts:
            part.refuse_changes()
        try:
            yield
        finally:
            for part in self._parts:
                part.refuse_changes()

    def _trained(self, auto_class: Any, options: dict[str, Any]) -> Any:
        base, device_map = self._base, self.spec.device_map or {"": find_device(self.spec.device)}
        with base.explained(bars=not base.has_weights()):
            # On a GPU, transformers may otherwise fetch kernels from the hub, which is remote code with other values.
            options |= base.source | {"device_map": device_map, "output_loading_info": True, "use_kernels": False}
            model, found = auto_class.from_pretrained(base.location, **options)
        if missing := sorted(found["missing_keys"]):
            raise ComposeError(
                f"{base.name} has no weights for {missing[0]} ({len(missing)} missing in all), "
                "which would be random. Choose a checkpoint of a whole language model."
            )
        if base.is_local:
            _copy_mapped_weights(model)
        return self._adapter.applied_to(model) if self._adapter else model

    def _untrained(self, auto_class: Any, options: dict[str, Any]) -> Any:
        spec, target = self.spec, find_device(self.spec.device)
        # Drawn on the CPU, so that a seed means the same weights on every device.
        with self._base.explained(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(spec.random_weights or 0)
            model = auto_class.from_config(trust_remote_code=spec.trust_remote_code, **options)
            if self._adapter:
                self._adapter.grow_vocabulary(model)
        return spread(model, spec.device_map) if spec.device_map else model.to(target)

    @cached_property
    def _adapter(self) -> Adapter | None:
        return Adapter.within(self._named)

    @property
    def _base(self) -> ModelFiles:
        return self._adapter.base if self._adapter else self._named

    @property
    def _weights(self) -> list[ModelFiles]:
        return [self._base, self._adapter.files] if self._adapter else [self._base]

    @property
    def _parts(self) -> list[ModelFiles]:
        return [*self._weights, *([self._tokenizer_files] if self.spec.tokenizer else [])]

    @cached_property
    def _saved_end_tokens(self) -> list[int]:
        """Read as `from_pretrained` reads them, but without the weights."""
        base = self._base
        with base.explained():
            file = base.find("generation_config.json") or base.folder / "config.json"
            saved = json.loads(file.read_bytes())
            # A model of several parts may name them only in the config of the part that writes.
            parts = (saved, saved.get("decoder"), saved.get("text_config"))
            found = (part.get("eos_token_id") for part in parts if isinstance(part, dict))
            ends = next((ends for ends in found if ends is not None), list[int]())
        return [ends] if isinstance(ends, int) else ends

    @cached_property
    def _tokenizer_files(self) -> ModelFiles:
        if given := self.spec.tokenizer:
            folder = Path(given).expanduser()
            name, _, revision = (str(folder), "", "") if folder.is_dir() else str(given).partition("@")
            files = ModelFiles(name, revision or None, self.spec.trust_remote_code, _TOKENIZER_FILES, weight_names=())
            files.folder  # noqa: B018  (its errors are the clearer ones)
            return files
        return self._named if self._adapter and any(map(self._named.find, _TOKENIZER_FILES)) else self._base

    @cached_property
    def _processor_template(self) -> Path | None:
        """The file in which a multimodal model may keep its only chat template, where the tokenizer does not look."""
        files = self._tokenizer_files
        if not self.config.sub_configs or files.find("chat_template.jinja"):
            return None
        with files.explained():
            settings = json.loads(file.read_bytes()) if (file := files.find("tokenizer_config.json")) else {}
        return None if settings.get("chat_template") else files.find("chat_template.json")

    @property
    def _stack(self) -> str:
        return self.spec.stack if self.config.is_encoder_decoder else "decoder"


def _copy_mapped_weights(model: Any) -> None:
    """On a CPU, transformers leaves weights mapped to their file, and a `cp` over that would change them in mid-run."""
    for tensor in (*model.parameters(), *model.buffers()):
        if tensor.is_cpu and type(tensor.data) is torch.Tensor and not tensor.untyped_storage().resizable():
            tensor.data = tensor.data.clone()
