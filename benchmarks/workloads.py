"""The texts that are timed, and the model that reads them."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from compose.tasks import Questions, Task, load_task, multiple_choice, questions
from compose.tasks.spec import find_task, read_spec

RANDOM_7B = "llama-2-7b-shape"


@dataclass(frozen=True)
class Setting:
    model: str
    dtype: str
    device: str
    mini: bool
    """Use the bundled mini sets in place of the public data."""
    scale: float
    rounds: int
    folder: Path

    @property
    def tolerance(self) -> float:
        return 1e-4 if self.dtype == "float32" else 5e-2

    @property
    def batch_sizes(self) -> list[int]:
        return [8, 32, 128] if self.device == "cpu" else [16, 64, 256, 1024]

    def task_name(self, name: str) -> str:
        return f"mini-{name}" if self.mini and name != "scan" else name

    def task(self, name: str) -> Task:
        return _task(self.task_name(name))

    def asked(
        self, name: str, template: tuple[str, int], items: int | None = None, lettered: bool = False
    ) -> Questions:
        """So many test items, times the scale, or all. A template is a built-in task and its prompt's number."""
        prompt = read_spec(find_task(template[0])).prompts[template[1] - 1]
        whole = (multiple_choice if lettered else questions)(self.task(name), prompt)
        return whole if items is None else whole[_whole_groups(whole.items["group"], round(items * self.scale))]


@cache
def _task(name: str) -> Task:
    return load_task(name)


def _whole_groups(groups: pd.Series, size: int) -> list[int]:
    """Groups in a seeded order until `size` items are reached: a sample of single items would share far less."""
    codes = pd.factorize(groups)[0]
    rank = np.random.default_rng(0).permutation(codes.max() + 1)[codes]
    return sorted(np.argsort(rank, kind="stable")[:size].tolist())


def pairs(asked: Questions) -> list[tuple[str, str]]:
    return [(context, c) for context, options in zip(asked.contexts, asked.candidates, strict=True) for c in options]


def unrelated(setting: Setting, count: int) -> list[str]:
    """Sentences of AddOne, each begun with a word of its own so that none shares a prefix."""
    sentences = setting.task("addone").cells["premise"].drop_duplicates()
    words = sorted({word for sentence in sentences for word in sentence.lower().split() if word.isalpha()})
    firsts = np.random.default_rng(0).permutation(words)[: round(count * setting.scale)]
    return [f"{first} {sentence}" for first, sentence in zip(firsts, sentences, strict=False)]


def save_random_llama(folder: Path, texts: list[str], device: str, dtype: str, **sizes: int) -> str:
    """A random model, by default of Llama-2-7B's shape, with a tokenizer trained on `texts`: nothing is downloaded."""
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

    config = LlamaConfig(bos_token_id=0, eos_token_id=0, max_position_embeddings=4096, **sizes)
    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator(texts, config.vocab_size, min_frequency=1, show_progress=False, special_tokens=["<s>"])
    PreTrainedTokenizerFast(tokenizer_object=bpe._tokenizer, eos_token="<s>").save_pretrained(folder)
    torch.manual_seed(0)
    with torch.device(device):
        AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype)).save_pretrained(folder)
    return str(folder)
