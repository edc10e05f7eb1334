"""Tiny models of three blocks: a first, a middle and a last. Their loads and passes take half the time of six."""

from tests.tiny import ENCODER_DECODERS, save_tiny

DEPTH, DECODER_DEPTH = 3, 2
EVERY_LAYER = range(DEPTH + 1)

_BLOCKS = {"num_hidden_layers": DEPTH}
_T5 = {"num_layers": DEPTH, "num_decoder_layers": DECODER_DEPTH}
_BART = {"encoder_layers": DEPTH, "decoder_layers": DECODER_DEPTH}
# A model with two kinds of block keeps both.
_SIZES = {
    "qwen2": _BLOCKS | {"max_window_layers": 1},
    "gemma3_text": _BLOCKS | {"layer_types": ["sliding_attention", "full_attention", "sliding_attention"]},
    "gpt_neo": _BLOCKS | {"attention_types": [[["local", "global", "local"], 1]]},
    "llama4_text": _BLOCKS | {"no_rope_layer_interval": 2},
    "t5": _T5,
    "mt5": _T5,
    "bart": _BART,
    "pegasus": _BART,
    "t5gemma": {
        stack: ENCODER_DECODERS["t5gemma"][stack] | {"num_hidden_layers": depth}
        for stack, depth in {"encoder": DEPTH, "decoder": DECODER_DEPTH}.items()
    },
}


def save_shallow(folder, architecture="llama", **settings):
    return save_tiny(folder, architecture, **_SIZES.get(architecture, _BLOCKS) | settings)
