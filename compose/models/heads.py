"""Whether a model was saved with a language-model head, as far as its config tells."""

import re
from copy import deepcopy
from typing import Any

import torch
import transformers

_WITH_HEAD = ("ForCausalLM", "ForMaskedLM", "ForConditionalGeneration", "LMHeadModel")
_CLASSIFIER = re.compile(r"For(Sequence|Token)Classification$")


def saved_as(config: Any) -> str:
    """Name the class that wrote a config. Some configs do not say."""
    return (config.architectures or [""])[0]


def saved_without_head(config: Any) -> bool:
    """Say whether the class that wrote a config gives no logits over tokens."""
    name = saved_as(config)
    if not name or name.endswith(_WITH_HEAD):
        return False
    if _CLASSIFIER.search(name):
        return True
    if (found := getattr(transformers, name, None)) and isinstance(config, found.config_class):
        with torch.device("meta"):
            return found(deepcopy(config)).get_output_embeddings() is None
    own_code = getattr(config, "auto_map", {})
    return "AutoModel" in own_code and not any(auto_class.endswith("LM") for auto_class in own_code)


def is_bare_language_model(config: Any) -> bool:
    """Say whether a model that was saved bare still predicts tokens, as BART does, with its input embeddings."""
    return saved_as(config).endswith("Model") and has_tied_head(config)


def has_tied_head(config: Any) -> bool:
    """Say whether the head is nothing but the input embeddings. A masked encoder's has layers of its own."""
    writes = config.is_encoder_decoder or is_decoder(config)
    return writes and getattr(config, "tie_word_embeddings", False) and not _is_encoder_only(saved_as(config))


def is_decoder(config: Any) -> bool:
    """Say whether each token sees only those before it. Some embedders are decoders that were made to look ahead."""
    text = config.get_text_config()
    if getattr(text, "use_bidirectional_attention", None) in (True, "all") or not getattr(text, "is_causal", True):
        return False
    if type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        return getattr(config, "is_decoder", False) and not config.is_encoder_decoder
    mappings = (transformers.MODEL_FOR_CAUSAL_LM_MAPPING, transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING)
    known = any(type(config) in mapping for mapping in mappings)
    return (known or "AutoModelForCausalLM" in getattr(config, "auto_map", {})) and not config.is_encoder_decoder


def headless_class(name: str) -> Any:
    """Find the Auto class that loads what the class of this name saved, and adds no language-model head."""
    if _is_encoder_only(name):
        return transformers.AutoModelForTextEncoding
    task = _CLASSIFIER.search(name)
    return getattr(transformers, f"AutoModel{task[0] if task else ''}")


def _is_encoder_only(name: str) -> bool:
    return name.endswith("EncoderModel")
