"""The precision that a loaded model really runs in. A quantised one may ignore the dtype that was asked for."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Precision:
    """The dtype of a model's activations, and how its weights are quantised, if they are."""

    dtype: str
    quantisation: str = ""

    @classmethod
    def of(cls, model: Any) -> "Precision":
        """Look at a loaded transformers model."""
        dtype = str(model.dtype).removeprefix("torch.")
        if not getattr(model, "is_quantized", False):  # a control has its model's config, and plain weights
            return cls(dtype)
        settings = model.hf_quantizer.quantization_config.to_dict()
        method = getattr(settings["quant_method"], "value", settings["quant_method"])
        if settings.get("load_in_4bit"):  # its layers have a dtype of their own
            return cls(dtype, f"{method} {settings['bnb_4bit_quant_type']} in {settings['bnb_4bit_compute_dtype']}")
        bits = 8 if settings.get("load_in_8bit") else settings.get("bits")
        return cls(dtype, f"{method} {bits}-bit" if bits else method)

    def __str__(self) -> str:
        return f"{self.dtype} (quantised: {self.quantisation})" if self.quantisation else self.dtype
