"""A folder or a repository on the hub, with one clear line for each way that reading it can fail."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import errors as hub_errors
from huggingface_hub import hf_hub_download, snapshot_download

from compose import trace
from compose.errors import ComposeError, first_line
from compose.models.devices import one_memory_error
from compose.models.digests import remembered_sha256
from compose.storage import fingerprint, sha256

_WEIGHT_FILES = ("*.safetensors", "pytorch_model*.bin", "adapter_model.bin")
_HUB_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")  # some repositories hold a second copy by another name
_OTHER_FILES = (
    "config.json",
    "adapter_config.json",
    "generation_config.json",
    "*token*",
    "vocab*",
    "merges.txt",
    "*.model",
    "*.jinja",
    "*.py",
)


@dataclass
class ModelFiles:
    """The files of a model, an adapter or a tokenizer, on the hub or in a folder."""

    name: str
    revision: str | None = None
    trust_remote_code: bool = False
    landmarks: Sequence[str] = ("config.json",)
    """Files of which there must be one."""
    weight_names: Sequence[str] = _HUB_WEIGHTS
    """Patterns for the weights on the hub, of which the first that matches is used. A tokenizer has none."""
    location: str = ""
    """The name to load by. For a folder it is the absolute path, as the working directory may change."""
    commit: str | None = None
    """The commit of the first file from the hub. All others come from it too, as a branch may move on."""

    def __post_init__(self) -> None:
        trace.reads(Path(self.location or self.name), "*")
        self.is_local = Path(self.location or self.name).is_dir()
        if self.is_local and self.revision:
            raise ComposeError(f"{self.name} is a folder, which has no revisions. Leave the revision out.")
        self.location = self.location or (str(Path(self.name).absolute()) if self.is_local else self.name)
        # Hashed before any of them is read, so that no config or tokenizer can be older than its hash.
        self._others = self._digests(_OTHER_FILES, sha256)
        self._weights: dict[str, str] | None = None

    @cached_property
    def identity(self) -> str:
        """A name that changes whenever the weights, the config or the tokenizer do."""
        if not self.is_local:
            return f"commit:{self.folder.name}"
        self._weights = self._digests(_WEIGHT_FILES if self.weight_names else (), remembered_sha256)
        return "files:" + fingerprint(sorted((self._others | self._weights).items()))

    def refuse_changes(self) -> None:
        """Stop unless the files are still those that were hashed."""
        then, now = self._others | (self._weights or {}), self._digests(_OTHER_FILES, sha256)
        if self._weights is not None and self.weight_names:
            now |= self._digests(_WEIGHT_FILES, remembered_sha256)
        if changed := [name for name in sorted(then | now) if then.get(name) != now.get(name)]:
            raise ComposeError(
                f"{self.name} has changed since Compose first read it ({changed[0]}), so it is another model now. "
                "Give a copy that nothing writes to, or start again."
            )

    def _digests(self, patterns: Sequence[str], digest: Callable[[Path], str]) -> dict[str, str]:
        files = {file for pattern in patterns if self.is_local for file in Path(self.location).glob(pattern)}
        return {file.name: digest(file) for file in files if file.is_file()}

    @cached_property
    def folder(self) -> Path:
        """The folder that holds the files, or those of them that have been downloaded."""
        *others, last = self.landmarks
        if found := next(filter(None, map(self.find, others)), None):
            return found.parent
        if not self.is_local:
            with self.explained():
                return self._download(last).parent
        if not self.find(last):
            raise ComposeError(f"{self.name} has no {last}. Give the folder that save_pretrained wrote.")
        return Path(self.location)

    @property
    def source(self) -> dict[str, Any]:
        """The arguments that go with `location` in transformers' `from_pretrained`."""
        return {"revision": self._revision, "trust_remote_code": self.trust_remote_code}

    def find(self, name: str) -> Path | None:
        """Return the path of a small file, which is downloaded if need be, or None if there is no such file."""
        if self.is_local:
            return path if (path := Path(self.location) / name).is_file() else None
        with self.explained(), suppress(hub_errors.EntryNotFoundError):
            return self._download(name)
        return None

    def has_weights(self) -> bool:
        """Say whether all the weights are on this machine."""
        for index in self.folder.glob("*.index.json"):
            with self.explained():
                parts = json.loads(index.read_bytes())["weight_map"].values()
            if all((self.folder / part).is_file() for part in parts):
                return True
        return any((self.folder / pattern.replace("*", "")).is_file() for pattern in self.weight_names)

    def download_size(self) -> int:
        """Count the bytes of weights that are still to be downloaded. This fails if they are out of reach."""
        if self.has_weights():
            return 0
        if self.is_local:
            raise ComposeError(f"{self.name} holds no weights. Save the model there with save_pretrained.")
        return sum(file.file_size or 0 for file in self._hub_weights() if file.will_download)

    def weights_size(self) -> int:
        """Count the bytes of the weights' files, downloaded or not."""
        if not (self.is_local or self.has_weights()):
            return sum(file.file_size or 0 for file in self._hub_weights())
        sizes = (sum(file.stat().st_size for file in self.folder.glob(pattern)) for pattern in self.weight_names)
        return next(filter(None, sizes), 0)

    def fetch(self) -> None:
        """Download the weights, and the small files that go with them."""
        if self.is_local:
            self.download_size()
            return
        weights = [file.filename for file in self._hub_weights()]
        with self.explained(bars=True):
            wanted = [*weights, "*.index.json", *_OTHER_FILES]
            snapshot_download(self.name, revision=self._revision, allow_patterns=wanted, ignore_patterns="*/*")

    @property
    def _revision(self) -> str | None:
        return self.commit or self.revision

    def _download(self, name: str) -> Path:
        path = Path(hf_hub_download(self.name, name, revision=self._revision))
        if self.commit is None:
            trace.consults("model", self.name, name, self.revision, found=path.parent.name)
        self.commit = path.parent.name
        return path

    def _hub_weights(self) -> list[Any]:
        with self.explained():
            for pattern in self.weight_names:
                files = snapshot_download(self.name, revision=self._revision, allow_patterns=pattern, dry_run=True)
                if files := [file for file in files if "/" not in file.filename]:
                    return files
        raise ComposeError(f"{self.name} has no PyTorch weights on the hub. Choose another model.")

    @contextmanager
    def explained(self, bars: bool = False) -> Iterator[None]:
        """Turn failures into one line. Progress `bars` are for downloads of weights."""
        silenced = not bars and transformers.logging.is_progress_bar_enabled()
        if silenced:
            transformers.logging.disable_progress_bar()
        try:
            with one_memory_error():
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
        if "trust_remote_code" in str(error) and not self.trust_remote_code:
            return f"{name} comes with code of its own. If you trust its authors, pass --trust_remote_code."
        return f"{name} cannot be loaded: {first_line(error)}"
