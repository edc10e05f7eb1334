"""A model whose wiring is known, and tasks on which the right verdict follows from it.

An item is two words. The head reads one direction, DRIVER, at the second. The last block adds the first word's
DRIVER to that; no other block does anything. Nothing ever reads the direction READABLE. For a third class, THIRD_DRIVER
and THIRD_READABLE do likewise.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
import yaml
from tokenizers import Tokenizer, models, pre_tokenizers

WIDTH, DEPTH = 16, 5
DRIVER, READABLE, CONSTANT, THIRD_DRIVER, THIRD_READABLE, NOISE = range(6)
_EACH = 400
# The value that each kind of word has on DRIVER and on READABLE.
_KINDS = {"up": (2, 0), "down": (-2, 0), "high": (0, 2), "low": (0, -2), "blank": (0, 0), "side": (0, 0), "mid": (0, 0)}


def save_wired(folder: Path) -> str:
    words = ["<unk>", "Read", "no", "yes", *(f"{kind}{n}" for kind in _KINDS for n in range(_EACH)), "maybe"]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token="<unk>").save_pretrained(folder)
    sizes = {"hidden_size": WIDTH, "intermediate_size": 4, "num_hidden_layers": DEPTH, "num_attention_heads": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(words), **sizes))
    with torch.no_grad():
        for weight in model.parameters():
            weight.fill_(weight.ndim == 1)
        embedding = model.model.embed_tokens.weight
        states = 0.5 * torch.randn(len(_KINDS), _EACH, WIDTH, generator=torch.Generator().manual_seed(0))
        of = dict(zip(_KINDS, states, strict=True))
        for kind in ("high", "low", "mid"):
            of[kind][:, [DRIVER, THIRD_DRIVER]] = 0  # or the probe would read a little of them, by chance
        of["blank"][:, [DRIVER, THIRD_DRIVER]] *= 0.1
        states[:, :, [DRIVER, READABLE]] += torch.tensor([*_KINDS.values()])[:, None]
        of["side"][:, THIRD_DRIVER] += 3
        of["mid"][:, THIRD_READABLE] += 3
        embedding[4:-1] = states.flatten(0, 1)
        embedding[:, CONSTANT] = 50  # so that the norms scale every state almost alike
        attention = model.model.layers[-1].self_attn  # with no queries, it averages over the tokens
        for driver, answer in ((DRIVER, "yes"), (THIRD_DRIVER, "maybe")):
            attention.v_proj.weight[driver, driver], attention.o_proj.weight[driver, driver] = 1, 30
            model.lm_head.weight[words.index(answer), driver] = 10
        attention.v_proj.weight[DRIVER, NOISE] = 0.02  # so that random edits of any word reach the answer, faintly
    model.save_pretrained(folder)
    return str(folder)


def save_task(folder: Path, second: tuple[str, ...], agreement: float | None, test_items: int = 200, **keys) -> str:
    """`second` names the second word's kind for each label. The first word drives the answer towards the label in
    the share `agreement` of the items, and away from it in the rest; with None it is blank. `keys` change the task."""
    generator = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    sizes = {"train": 600, "validation": 100, "test": test_items}
    for split, size in sizes.items():
        labels = np.arange(size) % len(second)
        other = (labels + 1 + np.arange(size) // 3 % (len(second) - 1)) % len(second)
        pushed = labels if agreement is None else np.where(np.arange(size) < agreement * size, labels, other)
        first = ["blank" if agreement is None else ("down", "up", "side")[way] for way in pushed]
        numbers = generator.integers(_EACH, size=(2, size))
        rows = {
            "first": [f"{kind}{n}" for kind, n in zip(first, numbers[0], strict=True)],
            "second": [f"{second[label]}{n}" for label, n in zip(labels, numbers[1], strict=True)],
        }
        table = pd.DataFrame(rows | {"label": labels, "pair": np.arange(size) // 2})
        table.to_csv(folder / f"{split}.csv", index=False)
        texts = (table["first"] + " " + table["second"]).to_numpy()[: size // 2 * 2]
        pd.DataFrame({"wrong": texts[::2], "right": texts[1::2]}).to_csv(folder / f"{split}-options.csv", index=False)
    choices = dict(enumerate([" no", " yes", " maybe"][: len(second)]))
    task = {
        "name": "wired",
        "kind": "choice",
        "source": {"files": {split: f"{split}.csv" for split in sizes}},
        "label": "label",
        "pairs": ["pair"],
        "words": ["first"],
        "prompts": [{"context": keys.pop("context", "Read {{ first }} {{ second }}"), "choices": choices}],
    }
    task = {key: value for key, value in (task | keys).items() if value is not None}
    (folder / "task.yaml").write_text(yaml.safe_dump(task))
    return str(folder / "task.yaml")
