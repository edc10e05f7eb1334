"""Finding, identifying and loading a model, with one clear line for each way that can fail."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import errors as hub_errors
from huggingface_hub import hf_hub_download, snapshot_download

from compose.errors import ComposeError, first_line
from compose.models.spec import ModelSpec
from compose.storage import fingerprint

_WEIGHT_FILES = ("*.safetensors", "pytorch_model*.bin")
_HUB_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")  # some repositories hold a second copy by another name
_OTHER_FILES = (
    "config.json",
    "generation_config.json",
    "*token*",
    "vocab*",
    "merges.txt",
    "*.model",
    "*.jinja",
    "*.py",
)


class Checkpoint:
    """A model's files, on the hub or in a folder. Only `load_model` and `fetch` download or load the weights."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec, self.name, self.revision = spec, spec.name, spec.revision
        self.is_local = Path(self.name).is_dir()
        if self.is_local and self.revision:
            raise ComposeError(f"{self.name} is a folder, which has no revisions. Leave the revision out.")

    @cached_property
    def identity(self) -> str:
        """A name that changes whenever the weights, the config or the tokenizer do."""
        folder = self._config_file.parent
        if not self.is_local:
            return f"commit:{folder.name}"
        files = {file for pattern in (*_WEIGHT_FILES, *_OTHER_FILES) for file in folder.glob(pattern)}
        return "files:" + fingerprint((file.name, _sha256(file)) for file in sorted(files) if file.is_file())

    @cached_property
    def config(self) -> Any:
        """The model's transformers config."""
        folder = self._config_file.parent
        source = self.name if self.spec.trust_remote_code else folder
        with self._explained():
            return transformers.AutoConfig.from_pretrained(source, **self._source)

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
        # Some encoder-decoders' configs give the encoder's count under the usual name, even for the decoder.
        return getattr(self.config, f"num_{self._stack}_layers", None) or self.text_config.num_hidden_layers

    @property
    def width(self) -> int:
        """The length of one hidden state."""
        return self.text_config.hidden_size

    @cached_property
    def tokenizer(self) -> Any:
        """The model's tokenizer, which is loaded once."""
        self.config  # noqa: B018  (its errors are the clearer ones)
        with self._explained():
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.name, **self._source)
        # Without its files, transformers may hand back a tokenizer that knows only special tokens.
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise ComposeError(f"{self.name} has no tokenizer files. Save the tokenizer beside the weights.")
        return tokenizer

    def download_size(self) -> int:
        """Count the bytes of weights that are still to be downloaded. This fails if they are out of reach."""
        if self._has_weights():
            return 0
        if self.is_local:
            raise ComposeError(f"{self.name} holds no weights. Save the model there with save_pretrained.")
        return sum(file.file_size or 0 for file in self._hub_weights() if file.will_download)

    def fetch(self) -> None:
        """Download all that a run needs, so that it can do without the network."""
        self.tokenizer  # noqa: B018  (its faults show before the long download)
        if self.is_local:
            self.download_size()
            return
        weights = [file.filename for file in self._hub_weights()]
        with self._explained(bars=True):
            wanted = [*weights, "*.index.json", *_OTHER_FILES]
            snapshot_download(self.name, revision=self.revision, allow_patterns=wanted, ignore_patterns="*/*")

    def skeleton(self, auto_class: Any) -> Any:
        """Build the model's modules without any weights, for what its config does not tell."""
        with self._explained(), torch.device("meta"):
            return auto_class.from_config(deepcopy(self.config), trust_remote_code=self.spec.trust_remote_code)

    def load_model(self, auto_class: Any) -> Any:
        """Load the model for inference through an Auto class. Random weights are drawn afresh, and none are read."""
        spec, target = self.spec, find_device(self.spec.device)
        options = {"config": deepcopy(self.config), "dtype": getattr(torch, spec.dtype)}
        if spec.random_weights is None:
            with self._explained(bars=not self._has_weights()):
                options |= self._source | {"device_map": spec.device_map or {"": target}}
                model, found = auto_class.from_pretrained(self.name, output_loading_info=True, **options)
            if missing := sorted(found["missing_keys"]):
                raise ComposeError(
                    f"{self.name} has no weights for {missing[0]} ({len(missing)} missing in all), "
                    "which would be random. Choose a checkpoint of a whole language model."
                )
        else:
            # Drawn on the CPU, so that a seed means the same weights on every device.
            with self._explained(), torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(spec.random_weights)
                model = auto_class.from_config(trust_remote_code=spec.trust_remote_code, **options)
            model = _spread(model, spec.device_map) if spec.device_map else model.to(target)
        # Greedy means greedy: of the checkpoint's generation settings, only its end tokens are kept.
        ends = getattr(getattr(model, "generation_config", None) or model.config, "eos_token_id", None)
        model.generation_config = transformers.GenerationConfig(eos_token_id=ends, pad_token_id=0)
        return model.eval().requires_grad_(False)

    @property
    def _stack(self) -> str:
        return self.spec.stack if self.config.is_encoder_decoder else "decoder"

    @property
    def _source(self) -> dict[str, Any]:
        return {"revision": self.revision, "trust_remote_code": self.spec.trust_remote_code}

    def _has_weights(self) -> bool:
        """Whether all the weights are on this machine."""
        folder = self._config_file.parent
        for index in folder.glob("*.index.json"):
            with self._explained():
                if all((folder / name).is_file() for name in json.loads(index.read_bytes())["weight_map"].values()):
                    return True
        return any((folder / name).is_file() for name in ("model.safetensors", "pytorch_model.bin"))

    def _hub_weights(self) -> list[Any]:
        with self._explained():
            for pattern in _HUB_WEIGHTS:
                files = snapshot_download(self.name, revision=self.revision, allow_patterns=pattern, dry_run=True)
                if files := [file for file in files if "/" not in file.filename]:
                    return files
        raise ComposeError(f"{self.name} has no PyTorch weights on the hub. Choose another model.")

    @cached_property
    def _config_file(self) -> Path:
        if not self.is_local:
            with self._explained():
                return Path(hf_hub_download(self.name, "config.json", revision=self.revision))
        if not (file := Path(self.name) / "config.json").is_file():
            raise ComposeError(f"{self.name} has no config.json. Give the folder that save_pretrained wrote.")
        return file

    @contextmanager
    def _explained(self, bars: bool = False) -> Iterator[None]:
        """Turn failures into one line. Progress `bars` are for downloads of weights."""
        silenced = not bars and transformers.logging.is_progress_bar_enabled()
        if silenced:
            transformers.logging.disable_progress_bar()
        try:
            yield
        except (ComposeError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # the hub, transformers and safetensors share no base class
            raise ComposeError(self._explain(error)) from error
        finally:
            if silenced:
                transformers.logging.enable_progress_bar()

    def _explain(self, error: BaseException) -> str:
        name = self.name
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, hub_errors.GatedRepoError):
                return f"{name} is gated. Accept its terms at https://huggingface.co/{name}, then run `hf auth login`."
            if isinstance(cause, hub_errors.RevisionNotFoundError):
                return f'{name} has no revision "{self.revision}". Give a branch, tag or commit of it.'
            if isinstance(cause, hub_errors.RepositoryNotFoundError | hub_errors.HFValidationError):
                return (
                    f"{name} is neither a folder nor a model on the hub. Check its spelling, "
                    "or run `hf auth login` if it is private."
                )
            cause = cause.__cause__
        if isinstance(error, hub_errors.LocalEntryNotFoundError | hub_errors.HfHubHTTPError):
            return (
                f"{name} is not a folder, and the hub did not hand it over. Check its spelling, your network "
                "and your access (`hf auth login`), or give a local folder."
            )
        if "trust_remote_code" in str(error) and not self.spec.trust_remote_code:
            return f"{name} comes with code of its own. If you trust its authors, pass --trust_remote_code."
        return f"{name} cannot be loaded: {first_line(error)}"


def find_device(name: str) -> torch.device:
    """Find the named device and check that it works. `auto` is CUDA if there is one, and otherwise the CPU."""
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ComposeError(f'device "{name}" cannot be used ({first_line(error)}). Use "auto" or "cpu".') from None
    return torch.device("cuda", torch.cuda.current_device()) if device == torch.device("cuda") else device


def _spread(model: Any, device_map: str) -> Any:
    """What `from_pretrained` does with a device map, for a model that is already in memory."""
    from accelerate import dispatch_model, infer_auto_device_map
    from accelerate.utils import get_balanced_memory

    whole = {"no_split_module_classes": list(model._no_split_modules or [])}
    memory = None if device_map == "sequential" else get_balanced_memory(model, **whole)
    return dispatch_model(model, infer_auto_device_map(model, max_memory=memory, **whole))


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
