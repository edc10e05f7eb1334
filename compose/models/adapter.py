"""LoRA adapters, which peft saves apart from the model that they change."""

import json
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from compose.errors import ComposeError
from compose.models.files import ModelFiles

_CONFIG = "adapter_config.json"
_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")


@dataclass
class Adapter:
    """An adapter's files, and those of its base model."""

    files: ModelFiles
    base: ModelFiles

    @classmethod
    def within(cls, files: ModelFiles) -> "Adapter | None":
        """Find the adapter that `files` hold. If a folder holds the base's weights too, transformers loads both."""
        file = files.find(_CONFIG)
        if file is None or (files.is_local and files.find("config.json") and files.has_weights()):
            return None
        with files.explained():
            config = json.loads(file.read_bytes())
        # Other kinds act through peft's own forward pass, which the engine does not call.
        if config.get("peft_type") != "LORA" or config.get("alora_invocation_tokens"):
            raise ComposeError(
                f"{files.name} is not a plain LoRA adapter. If it can be merged, save the result of peft's "
                "merge_and_unload(), and give that folder."
            )
        fix = f"Correct base_model_name_or_path in its {_CONFIG}"
        if not (name := config.get("base_model_name_or_path")):
            raise ComposeError(f"{files.name} is an adapter that names no base model. {fix}.")
        base = ModelFiles(name, None if Path(name).is_dir() else config.get("revision"), files.trust_remote_code)
        try:
            base.folder  # noqa: B018  (the user never typed this name, so say where it comes from)
        except ComposeError as error:
            raise ComposeError(f"{files.name} is an adapter, and its base {error} Or: {fix.lower()}.") from None
        return cls(replace(files, landmarks=[_CONFIG], weight_names=_WEIGHTS), base)

    def applied_to(self, model: Any) -> Any:
        """Put the adapter's layers into the base model. They are not merged, which half precision would round."""
        import peft  # slow to import

        name, folder = self.files.name, self._downloaded()
        with self.files.explained(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*adapter keys")
            self.grow_vocabulary(model)
            config = peft.PeftConfig.from_pretrained(folder)
            wrapped = peft.PeftModel(model, config)
            found = wrapped.load_adapter(folder, "default", torch_device="cpu")
        # peft only warns of weights that fit no layer, and the base model would be measured in the adapter's name.
        if stray := [*found.missing_keys, *found.unexpected_keys]:
            raise ComposeError(
                f"{name} does not fit {self.base.name} as a language model: {stray[0]} has no counterpart "
                f"({len(stray)} in all). Check its base model, and that it was trained with the language-model head. "
                "For a classifier, save the result of peft's merge_and_unload(), and give that folder."
            )
        return wrapped.get_base_model()

    def grow_vocabulary(self, model: Any) -> None:
        """Give the model as many tokens as the adapter has embeddings for, if it was trained with added ones."""
        import peft

        embeddings = model.get_input_embeddings()
        path = next(path for path, module in model.named_modules() if module is embeddings)
        weights = peft.load_peft_weights(self._downloaded(), device="cpu")
        for key in (f"base_model.model.{path}.{part}weight" for part in ("", "base_layer.")):
            if key in weights and len(weights[key]) != len(embeddings.weight):
                model.resize_token_embeddings(len(weights[key]), mean_resizing=False)

    def _downloaded(self) -> str:
        if not self.files.has_weights():
            self.files.fetch()
        return str(self.files.folder)
