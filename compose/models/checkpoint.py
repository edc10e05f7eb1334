"""A model as the user has it: its weights, perhaps an adapter, and a tokenizer that may lie elsewhere."""

import json
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
import transformers

from compose.errors import ComposeError
from compose.models.adapter import Adapter
from compose.models.devices import find_device
from compose.models.files import ModelFiles
from compose.models.heads import is_bare_language_model, saved_without_head
from compose.models.sizes import misfit, stays_quantised
from compose.models.source import ModelSource, end_tokens_in
from compose.models.spec import ModelSpec
from compose.storage import fingerprint, sha256

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
_SENTENCE_ENCODER_FILE = "modules.json"  # sentence-transformers writes it
_GIVE_TOKENIZER = "Name the model that it was trained from with --tokenizer, or save the tokenizer beside the weights."


class Checkpoint(ModelSource):
    """A model's files, on the hub or in a folder. Only `load_model` and `fetch` download or load the weights."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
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

    @cached_property
    def tokenizer(self) -> Any:
        """The model's tokenizer, which is loaded once."""
        self.config  # noqa: B018  (its errors are the clearer ones)
        files = self._tokenizer_files
        tokenizer = read_tokenizer(files)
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
    def has_head(self) -> bool:
        """A sentence encoder's config may still name the language model that it was trained from."""
        config, base = self.config, self._base
        with base.explained():
            is_headless = saved_without_head(config) and not is_bare_language_model(config)
        return not (is_headless or base.find(_SENTENCE_ENCODER_FILE))

    def download_size(self) -> int:
        """Count the bytes of weights that are still to be downloaded. This fails if they are out of reach."""
        return sum(files.download_size() for files in self._weights)

    def fetch(self) -> None:
        """Download all that a run needs, so that it can do without the network."""
        self.tokenizer  # noqa: B018  (its faults show before the long download)
        self.has_head  # noqa: B018  (it looks for a file)
        for files in self._weights:
            files.fetch()

    def load_model(self, auto_class: Any) -> Any:
        """Check the files before a load, which takes long, and after it, as they may be saved over meanwhile."""
        for part in self._parts:
            part.refuse_changes()
        try:
            return super().load_model(auto_class)
        finally:
            for part in self._parts:
                part.refuse_changes()

    def _trained(self, auto_class: Any, options: dict[str, Any]) -> Any:
        base, device_map = self._base, self.spec.device_map or {"": find_device(self.spec.device)}
        if fault := misfit(replace(self.spec, dtype=self.dtype), partial(self.weight_bytes, auto_class)):
            raise ComposeError(fault)
        with base.explained(bars=not base.has_weights()):
            # On a GPU, transformers may otherwise fetch kernels from the hub, which is remote code with other values.
            options |= base.source | {"device_map": device_map, "output_loading_info": True, "use_kernels": False}
            model, found = auto_class.from_pretrained(base.location, **options)
        # A pooler comes after the last layer, and some classifiers are saved without one.
        if missing := sorted(key for key in found["missing_keys"] if self.has_head or "pooler" not in key.split(".")):
            raise ComposeError(
                f"{base.name} has no weights for {missing[0]} ({len(missing)} missing in all), "
                "which would be random. Choose a whole checkpoint. If only the head is missing, load the model with "
                "transformers' AutoModel, and save it or give it as it is: its states can then be probed."
            )
        if base.is_local:
            _copy_mapped_weights(model)
        return self._adapter.applied_to(model) if self._adapter else model

    def _quantised_bytes(self) -> int | None:
        return self._base.weights_size() if stays_quantised(self.config) else None

    def _explained(self) -> AbstractContextManager[None]:
        return self._base.explained()

    def _fit_untrained(self, model: Any) -> None:
        if self._adapter:
            self._adapter.grow_vocabulary(model)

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
    def own_end_tokens(self) -> list[int]:
        """Read as `from_pretrained` reads them, but without the weights."""
        base = self._base
        with base.explained():
            file = base.find("generation_config.json") or base.folder / "config.json"
            return end_tokens_in(json.loads(file.read_bytes()))

    @cached_property
    def _tokenizer_files(self) -> ModelFiles:
        if self.spec.tokenizer:
            return tokenizer_files(self.spec.tokenizer, self.spec.trust_remote_code)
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


def tokenizer_files(given: str | Path, trust_remote_code: bool) -> ModelFiles:
    """Find the files of a tokenizer that is named apart from its model."""
    folder = Path(given).expanduser()
    name, _, revision = (str(folder), "", "") if folder.is_dir() else str(given).partition("@")
    files = ModelFiles(name, revision or None, trust_remote_code, _TOKENIZER_FILES, weight_names=())
    files.folder  # noqa: B018  (its errors are the clearer ones)
    return files


def read_tokenizer(files: ModelFiles) -> Any:
    """Load the tokenizer that some files hold."""
    missing = ComposeError(f"{files.name} has no tokenizer files. {_GIVE_TOKENIZER}")
    try:
        with files.explained():
            tokenizer = transformers.AutoTokenizer.from_pretrained(files.location, **files.source)
    except ComposeError as error:
        raise (error if any(map(files.find, _TOKENIZER_FILES)) else missing) from error.__cause__
    # Without its files, transformers may hand back a tokenizer that knows only special tokens and a space.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise missing
    return tokenizer


def _copy_mapped_weights(model: Any) -> None:
    """On a CPU, transformers leaves weights mapped to their file, and a `cp` over that would change them in mid-run."""
    for tensor in (*model.parameters(), *model.buffers()):
        if tensor.is_cpu and type(tensor.data) is torch.Tensor and not tensor.untyped_storage().resizable():
            tensor.data = tensor.data.clone()
