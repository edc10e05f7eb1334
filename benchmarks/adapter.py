"""lm-eval with the model `compose`, beside lm-eval with its own `hf` model."""

import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from benchmarks.lineup import Lineup
from benchmarks.made_up import made_up
from benchmarks.race import OURS, STOCK, Outcome, race, within
from compose.harness import ComposeLM

_WORK, _ITEMS, _SHOTS = "A five-shot task in MMLU's layout, through the adapter", 32, 5


def five_shot(lineup: Lineup) -> Iterator[Outcome]:
    setting, tools = lineup.setting, lineup.tools
    contexts = _contexts(setting.scaled(_ITEMS))
    pairs = [(context, f" {letter}") for context in contexts for letter in "ABCD"]

    def scores(harness: HFLM, pairs: list[tuple[str, str]]) -> torch.Tensor:
        requests = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
        return torch.tensor([score for score, _ in harness.loglikelihood(requests, disable_tqdm=True)])

    options: dict[str, Any] = {"tokenizer": tools.tokenizer, "softmax_dtype": "float32"}
    adapter, theirs = ComposeLM(tools.model, **options), partial(tools.lm_eval_scores, pairs)
    scores(adapter, pairs[:1])  # the first call checks the model
    size = lineup.batch_size(_WORK, "lm-eval", theirs, setting.batch_sizes(16))
    contenders = {OURS: partial(scores, adapter, pairs), "lm-eval": partial(theirs, size)}
    if lineup.stock:
        contenders[STOCK] = partial(lineup.stock.lm_eval_scores, pairs, size)
    yield race(_WORK, len(contexts), "lm-eval", contenders, within(setting.tolerance), setting.rounds)


def _contexts(items: int) -> list[str]:
    """One subject's questions, each after the same worked examples. Every question has its own first words."""
    draw, statements = random.Random(0), [text.split('"')[1] for text in made_up("plane", 4096).contexts]

    def question() -> str:
        premise, *options = draw.sample(statements, 5)
        lettered = (f"{letter}. {option}" for letter, option in zip("ABCD", options, strict=True))
        return "\n".join([f"{premise}. Which of these is also true?", *lettered, "Answer:"])

    examples = "".join(f"{question()} {draw.choice('ABCD')}\n\n" for _ in range(_SHOTS))
    return [f"These are questions about the meaning of adjectives.\n\n{examples}{question()}" for _ in range(items)]
