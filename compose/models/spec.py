"""Which model to load, and how. Light to import, so that --help answers at once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from compose.errors import ComposeError

DType = Literal["auto", "float32", "bfloat16", "float16"]
Masking = Literal["within_word", "original"]
StackName = Literal["encoder", "decoder"]

_DEVICE_MAPS = ("auto", "balanced", "sequential")


@dataclass(frozen=True)
class ModelSpec:
    """A model and how it is loaded. The commands and `Backbone.load` take their options and defaults from here.

    Args:
        name: A hub name or a local folder, of a model or of a LoRA adapter.
        revision: A branch, tag or commit of a hub model.
        trust_remote_code: Run the Python code that comes with the model. Read it first.
        dtype: `auto` is the checkpoint's own on a GPU, and float32 on a CPU, unless the run folder began in another.
            Stored values are float32.
        device: A torch device, or `auto` for CUDA or Apple's GPU where there is one.
        device_map: Spread a model that is too large for one device: `auto`, `balanced` or `sequential`.
        pack_size: Tokens in one forward pass. Lower it if the device runs out of memory. Only rounding changes.
        random_weights: A seed. The architecture and tokenizer are loaded, but with untrained weights.
        masking: What a masked encoder hides to score a token: the rest of its word too, or that token alone.
        stack: Which half of an encoder-decoder is probed. The decoder is read where its answer begins.
        tokenizer: A hub name or a folder, for a checkpoint that has no tokenizer.
        chat_template_kwargs: Arguments for the chat template, as in '{reasoning_effort: low}'.
    """

    name: str
    revision: str | None = None
    trust_remote_code: bool = False
    dtype: DType = "auto"
    device: str = "auto"
    device_map: str | None = None
    pack_size: int | None = None
    random_weights: int | None = None
    masking: Masking = "within_word"
    stack: StackName = "encoder"
    tokenizer: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        for option, literal in {"dtype": DType, "masking": Masking, "stack": StackName}.items():
            if (value := getattr(self, option)) not in (allowed := get_args(literal)):
                raise ComposeError(f'{option} is one of {", ".join(allowed)}, not "{value}".')
        if self.device_map is not None and (self.device_map not in _DEVICE_MAPS or self.device != "auto"):
            raise ComposeError(f"device_map is one of {', '.join(_DEVICE_MAPS)}, and goes with device auto only.")
        if not isinstance(self.tokenizer, str | Path | None):
            raise ComposeError(
                f"a loaded tokenizer goes with a loaded model. For {self.name}, give a name or a folder."
            )
        if self.pack_size is not None and self.pack_size < 1:
            raise ComposeError(f"pack_size must be at least 1, not {self.pack_size}.")

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}" if self.revision else self.name

    def check_processes(self, devices: int) -> None:
        """Refuse a numbered device, such as cuda:1, that several processes of one node would have to share."""
        if ":" in self.device and devices > 1:
            raise ComposeError(
                f"all {devices} processes would share the device {self.device}. Leave its number out, "
                "and choose the GPUs with CUDA_VISIBLE_DEVICES."
            )
