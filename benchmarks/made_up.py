"""Texts and a model that need no download, and no library beyond those of the engine.

The texts have the form and the shared prefixes of the public tasks. Their words come from the bundled mini sets.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice, product
from pathlib import Path

import pandas as pd
import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

from compose import bundled

SHAPES: dict[str, dict[str, int]] = {
    "llama-2-7b-shape": {},
    "tiny-shape": {
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 6,
        "num_attention_heads": 2,
        "vocab_size": 2048,
    },
}
"""The random models, by how they differ from transformers' default Llama."""


@dataclass(frozen=True)
class Asked:
    """Some items, each with a context, its candidates and the number of the right one."""

    contexts: list[str]
    candidates: list[list[str]]
    labels: list[int]

    def __len__(self) -> int:
        return len(self.contexts)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [(context, c) for context, options in zip(self.contexts, self.candidates, strict=True) for c in options]


def made_up(form: str, items: int) -> Asked:
    """Write so many items in the form of a public task, or as many as the words allow."""
    contexts, candidates, labels = zip(*islice(_FORMS[form](), items), strict=True)
    return Asked(list(contexts), list(candidates), list(labels))


def save_random_llama(folder: Path, device: str, dtype: str, texts: list[str] | None = None, **sizes: int) -> str:
    """Save a random model, with a tokenizer that is trained on the `texts`, or else on the made-up ones."""
    texts = texts or [a + b for form in _FORMS for a, b in made_up(form, 2048).pairs]
    config = LlamaConfig(bos_token_id=0, eos_token_id=0, max_position_embeddings=16384, **sizes)
    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator(texts, config.vocab_size, min_frequency=1, show_progress=False, special_tokens=["<s>"])
    special = dict.fromkeys(("bos_token", "eos_token", "unk_token"), "<s>")  # CTranslate2 needs all three
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bpe._tokenizer, **special)
    # Otherwise a random model would write mostly ids that have no text, and any two answers would agree.
    tokenizer.add_tokens([f"<{number}>" for number in range(config.vocab_size - len(tokenizer))])
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    with torch.device(device):
        AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype)).save_pretrained(folder)
    return str(folder)


_Items = Iterator[tuple[str, list[str], int]]


@cache
def _rows(name: str) -> pd.DataFrame:
    return pd.concat(pd.read_csv(file) for file in sorted((bundled.ROOT / "data" / name).glob("*.csv")))


def _statements() -> Iterator[tuple[str, int]]:
    rows = _rows("mini-plane")
    adjectives, nouns = rows.drop_duplicates("Adj"), rows.drop_duplicates("Nn")
    for first, second in product(adjectives.itertuples(), nouns.itertuples()):
        ends = (second.Nn, second.Hy, f"{first.Adj} {second.Hy}")
        for end, label in zip(ends, {"I": (1, 1, 1), "O": (0, 0, 1)}.get(first.Adj_Class, (1, 1, 0)), strict=True):
            yield f"A {first.Adj} {second.Nn} is a {end}", label


def _plane() -> _Items:
    for text, label in _statements():
        yield f'Is the following statement true or false? "{text}" is', [" false", " true"], label


def _lettered() -> _Items:
    for text, label in _statements():
        yield f"Choose one of these options.\nA. False\nB. True\n\nTrue or false: {text}?\nAnswer:", [" A", " B"], label


def _addone() -> _Items:
    rows = _rows("mini-addone")
    for before, row in product(rows["premise"].unique(), rows.itertuples()):
        premise, hypothesis = (f"{row.premise} {before}", f"{row.hypothesis} {before}")
        yield f"Premise: {premise}\nHypothesis: {hypothesis}\nDoes it follow?\nAnswer:", [" No", " Yes"], row.label


def _few_shot() -> _Items:
    def command(text: str) -> str:
        return f'The command "{text}" is written as'

    texts = [text for text, _ in islice(_statements(), 0, None, 7)]
    examples = "".join(f'{command(text)} "{text} and {text}".\n' for text in texts[:4])
    for text in texts[4:]:
        yield examples + command(text), [f' "{text} and {text}".', f' "{text} or {text}".'], 0


def _questions() -> _Items:
    rows = _rows("mini-plane").drop_duplicates("Nn")
    examples = "".join(f"Q: What kind of thing is a {row.Nn}?\nA: {row.Hy}\n\n" for row in rows[:4].itertuples())
    for adjective, row in product(_rows("mini-plane")["Adj"].unique(), rows[4:].itertuples()):
        yield f"{examples}Q: What kind of thing is a {adjective} {row.Nn}?\nA:", [f" {row.Hy}"], 0


_FORMS = {"plane": _plane, "lettered": _lettered, "addone": _addone, "scan": _few_shot, "bear-open": _questions}
