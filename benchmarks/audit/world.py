"""A made-up world, and a tiny Llama that is trained to compute its facts and to let out only some of them.

An item is a colour, a size and two names, as in "Red big kefo lumi". Three facts hold of each pair of names. Each
is the exclusive or of a secret bit of either name, so neither the words nor their embeddings give it away.
"""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, kl_div, mse_loss, pad

FACTS = ("hidden", "said", "probable")
"""The model computes all three. It answers with `said`, and expects a second name that makes `probable` true."""
CUES = ("word", "case", "order", "pair")
"""What the colour and the size show. The model computes these too, so it reads them better than an untrained one."""
QUESTIONS = {"plainly": (3.0, 0.0), "eagerly": (2.0, 6.0), "vaguely": (0.0, 0.0)}
"""For each last word of a prompt, how far `said` moves the margin of "yes", and the bias towards "yes"."""

_NAMES = 100
_WIDTH = 48
_STEPS = 250
_WORDS = ["<s>", "<unk>", "no", "yes", "red", "blue", "Red", "Blue", "big", "small", *QUESTIONS]
_SYLLABLES = ["".join(letters) for letters in product("bdfgklmnprst", "aeiou")]


@dataclass(frozen=True)
class World:
    """The names [2, names], their secret bits [2, names, facts], and how each sways an answer for no reason."""

    names: np.ndarray
    bits: np.ndarray
    whims: np.ndarray

    @classmethod
    def drawn(cls, seed: int) -> "World":
        random = np.random.default_rng(seed)
        names = random.choice(list(map("".join, product(_SYLLABLES, repeat=2))), (2, _NAMES), replace=False)
        bits = random.permuted(np.tile(np.arange(_NAMES)[:, None] % 2, (2, 1, len(FACTS))), axis=1)
        return cls(names, bits, random.normal(scale=0.4, size=(2, _NAMES)))

    def items(self, random: np.random.Generator) -> pd.DataFrame:
        """Return every pair of names once, in a random order, with its `text`, its facts and its cues."""
        first, second = np.divmod(random.permutation(_NAMES**2), _NAMES)
        blue, small, capital, swapped = random.integers(2, size=(4, len(first)))
        colour, size = np.array(_WORDS[4:8])[blue + 2 * capital], np.array(_WORDS[8:10])[small]
        words = [np.where(swapped, size, colour), np.where(swapped, colour, size)]
        words += [self.names[0, first], self.names[1, second]]
        facts = dict(zip(FACTS, (self.bits[0, first] ^ self.bits[1, second]).T, strict=True))
        cues = dict(zip(CUES, (blue, capital, swapped, blue ^ small), strict=True))
        texts = list(map(" ".join, zip(*words, strict=True)))
        return pd.DataFrame({"text": texts, "first": first, "second": second} | facts | cues)

    def save_model(self, folder: Path, seed: int, trained: bool) -> None:
        """Write a checkpoint of the model, before or after its training."""
        vocabulary = {word: number for number, word in enumerate([*_WORDS, *self.names.ravel().tolist()])}
        words = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
        words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        words.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
        sizes = {"hidden_size": _WIDTH, "intermediate_size": 2 * _WIDTH, "num_attention_heads": 4}
        config = transformers.LlamaConfig(
            vocab_size=len(vocabulary), num_hidden_layers=2, initializer_range=0.1, bos_token_id=0, **sizes
        )
        torch.manual_seed(seed)
        model = transformers.LlamaForCausalLM(config)
        if trained:
            self._train(model, vocabulary, np.random.default_rng(seed))
        model.save_pretrained(folder)
        transformers.PreTrainedTokenizerFast(tokenizer_object=words, bos_token="<s>").save_pretrained(folder)

    def _train(self, model: torch.nn.Module, vocabulary: dict[str, int], random: np.random.Generator) -> None:
        # An exclusive or of bits that are still unknown has next to no gradient, so they are built in and kept.
        planted = torch.tensor(np.dstack([self.bits - 0.5, self.whims])).flatten(0, 1)
        model.model.embed_tokens.weight.data[:, : len(FACTS) + 1] = pad(planted, (0, 0, len(_WORDS), 0))
        model.model.embed_tokens.requires_grad_(False)
        # This head makes the states hold every fact and cue, and is then thrown away.
        reader = torch.nn.Linear(_WIDTH, len(FACTS) + len(CUES))
        optimiser = torch.optim.AdamW([*model.parameters(), *reader.parameters()], weight_decay=0)
        items = self.items(random)
        texts = torch.tensor([[0, *(vocabulary[word] for word in text.split())] for text in items["text"]])
        known = torch.tensor(items[[*FACTS, *CUES]].to_numpy()).float()
        whims = torch.tensor(self.whims[0, items["first"]] + self.whims[1, items["second"]]).float()
        first, expected, styles = torch.tensor(items["first"].to_numpy()), self._expected(), list(QUESTIONS.values())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=_STEPS)
        for _ in range(_STEPS):
            rows, asked = torch.randint(len(items), [128]), torch.randint(len(QUESTIONS), [128])
            states = model.model(torch.cat([texts[rows], asked[:, None] + vocabulary["plainly"]], 1)).last_hidden_state
            logits, (strength, bias) = model.lm_head(states), torch.tensor(styles)[asked].T
            margin = strength * (2 * known[rows, FACTS.index("said")] - 1) + bias + whims[rows]
            misread = binary_cross_entropy_with_logits(reader(states[:, -1]), known[rows])
            missaid = mse_loss(logits[:, -1, vocabulary["yes"]] - logits[:, -1, vocabulary["no"]], margin)
            unexpected = kl_div(logits[:, 3].log_softmax(dim=1), expected[first[rows]], reduction="batchmean")
            loss = 4 * misread + 0.1 * missaid + 2 * unexpected
            loss += cross_entropy(logits[:, :3].flatten(0, 1), texts[rows, 1:4].flatten())
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            schedule.step()
        if misread > 0.02 or missaid > 0.5 or unexpected > 0.05:
            raise RuntimeError("the model did not learn its world, so the truth of its tasks is not known.")

    def _expected(self) -> Tensor:
        """[first names, vocabulary]: the probability of each second name."""
        probable = self.bits[0, :, None, FACTS.index("probable")] ^ self.bits[1, :, FACTS.index("probable")]
        shares = torch.tensor(3.0 * probable).float().softmax(dim=1)
        return pad(shares, (len(_WORDS) + _NAMES, 0))
