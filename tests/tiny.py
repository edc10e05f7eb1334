"""Tiny random language models, made offline, on which a mistake shows."""

from functools import cache
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

START, END, USER, ASSISTANT = SPECIAL = ("<s>", "</s>", "<|user|>", "<|assistant|>")
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)
WINDOW = 4

_CORPUS = """Is the following statement true or false? A fake gun is a gun. The red car is a car.
Premise: the small dog sat on the old mat. Hypothesis: an animal is in the house.
Does the premise entail the hypothesis? Answer: Yes No yes no True False entailment not A B C
Question: which of these options is right? Reply with one letter.
trenchcoat and a trenchcoat, a trench coat, as "JUMP" or "WALK" twice"""

_COMMON = {"hidden_size": 32, "num_hidden_layers": 6, "num_attention_heads": 4, "initializer_range": 0.2}
_CONTEXT = {"max_position_embeddings": 2048}
_LLAMA = _COMMON | _CONTEXT | {"intermediate_size": 48, "num_key_value_heads": 2}
_GEMMA = _LLAMA | {"head_dim": 8, "query_pre_attn_scalar": 2, "sliding_window": WINDOW}

ARCHITECTURES = {
    "llama": _LLAMA,
    "qwen2": _LLAMA | {"use_sliding_window": True, "sliding_window": WINDOW, "max_window_layers": 3},
    "gemma2": _GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 2.0},
    "mistral": _LLAMA | {"sliding_window": WINDOW},
    "mixtral": _LLAMA | {"num_local_experts": 3},
    "falcon": _COMMON | _CONTEXT,
    "gpt2": _COMMON | _CONTEXT,
    "bloom": _COMMON,
    "mamba": {"hidden_size": 32, "num_hidden_layers": 6, "state_size": 4, "initializer_range": 0.2},
    "gpt_neo": _COMMON | _CONTEXT | {"attention_types": [[["global", "local"], 3]], "window_size": WINDOW},
}

_BERT = _COMMON | {"intermediate_size": 48, "max_position_embeddings": 512}
MASKED = {
    "bert": _BERT,
    "roberta": _BERT,
    "albert": _BERT | {"embedding_size": 16},
    "electra": _BERT | {"embedding_size": 16},
    "deberta-v2": _BERT | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]},
    "distilbert": _COMMON | {"hidden_dim": 48},
    "modernbert": _BERT | {"local_attention": WINDOW, "cls_token_id": 0, "sep_token_id": 1},
}
MASK = "<mask>"

_T5 = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 6, "num_decoder_layers": 4, "num_heads": 4}
_BART = {"d_model": 32, "encoder_layers": 6, "decoder_layers": 4, "init_std": 0.3, "max_position_embeddings": 512} | {
    f"{stack}_{size}": n
    for stack in ("encoder", "decoder")
    for size, n in {"ffn_dim": 48, "attention_heads": 4}.items()
}
_GEMMA_STACK = _GEMMA | {"vocab_size": 512, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 2}
ENCODER_DECODERS = {
    "t5": _T5 | {"decoder_start_token_id": 2},
    "mt5": _T5 | {"decoder_start_token_id": 2},
    "bart": _BART | {"decoder_start_token_id": 1},
    "pegasus": _BART | {"decoder_start_token_id": 2, "scale_embedding": True},
    "t5gemma": {"encoder": _GEMMA_STACK, "decoder": _GEMMA_STACK | {"num_hidden_layers": 4}, "initializer_range": 0.2},
}


def save_tiny(folder: Path, architecture: str = "llama", *, seed: int = 0, **config_overrides) -> Path:
    """Save a model and its tokenizer in `folder`. A model type that is not listed takes Llama's sizes."""
    tokenizer, auto_class = tiny_tokenizer(), transformers.AutoModelForCausalLM
    sizes = ARCHITECTURES.get(architecture, _LLAMA) | {"pad_token_id": None}
    if architecture in MASKED:
        tokenizer, auto_class = tiny_tokenizer(f"{START} $A {END}", None), transformers.AutoModelForMaskedLM
        tokenizer.add_special_tokens({"mask_token": MASK, "cls_token": START, "sep_token": END, "pad_token": USER})
        sizes = MASKED[architecture] | {"pad_token_id": tokenizer.pad_token_id}
    if architecture in ENCODER_DECODERS:
        wrap = f"{START} $A {END}" if architecture == "bart" else f"$A {END}"
        tokenizer, auto_class = tiny_tokenizer(wrap, None), transformers.AutoModelForSeq2SeqLM
        sizes = ENCODER_DECODERS[architecture] | {"pad_token_id": 2}
    settings = sizes | {
        "vocab_size": len(tokenizer),
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "tie_word_embeddings": False,  # a random tied model only repeats its last token
    }
    config = transformers.AutoConfig.for_model(architecture, **settings | config_overrides)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        model = auto_class.from_config(config)
        # Norms start as ones and biases as zeros, which would hide one that is skipped or applied twice.
        for weight in model.parameters():
            if weight.ndim == 1:
                weight += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Path(folder)


def tiny_tokenizer(wrap: str = f"{START} $A", chat_template: str | None = CHAT_TEMPLATE):
    """A byte-level BPE tokenizer that pads with its end token. `wrap` is what it makes of a text `$A`."""
    bpe = Tokenizer.from_str(_trained())
    special = [(token, bpe.token_to_id(token)) for token in SPECIAL]
    bpe.post_processor = processors.TemplateProcessing(single=wrap, special_tokens=special)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=bpe,
        bos_token=START,
        eos_token=END,
        pad_token=END,
        unk_token=END,
        chat_template=chat_template,
    )


@cache
def _trained() -> str:
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bpe.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=list(SPECIAL),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    bpe.train_from_iterator([_CORPUS], trainer)
    return bpe.to_str()
