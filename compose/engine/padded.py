"""Length-sorted batches, for models that cannot be packed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from compose.engine.hooked import HookedModel
from compose.engine.prefix_tree import Tokens
from compose.engine.steps import Finished, Progress, Span, Step, refuse_nan


@dataclass
class Padded:
    """A way of batching that runs whole sequences, about `size` tokens at a time."""

    network: HookedModel
    size: int

    def steps(self, spans: Sequence[Span]) -> Iterator[Step]:
        first_read = np.cumsum([0, *map(len, spans)])
        order = sorted(range(len(spans)), key=lambda i: -len(spans[i].tokens))
        done = 0
        while done < len(order):
            width = len(spans[order[done]].tokens)
            batch = order[done : done + max(1, self.size // width)]
            done += len(batch)
            reads = [np.arange(first_read[i], first_read[i + 1]) for i in batch]
            at = [row * width + np.arange(spans[i].start, len(spans[i].tokens)) for row, i in enumerate(batch)]
            inputs = self._inputs([spans[i].tokens for i in batch]) | {"use_cache": False}
            yield Step(inputs, np.concatenate(reads), np.concatenate(at))

    def greedy(self, prompts: Sequence[Tokens], limit: int, finished: Finished, progress: Progress) -> list[list[int]]:
        """Generate greedily, in batches of one length, since padding on the left would enter a recurrent state."""
        answers: dict[int, list[int]] = {}
        by_length = sorted(range(len(prompts)), key=lambda i: len(prompts[i]))
        for length, group in groupby(by_length, key=lambda i: len(prompts[i])):
            members, rows = list(group), max(1, self.size // length)
            for batch in (members[i : i + rows] for i in range(0, len(members), rows)):
                inputs = self._inputs([prompts[i] for i in batch])
                answers.update(zip(batch, continue_greedily(self.network, inputs, limit, finished), strict=True))
                progress(len(batch))
        return [answers[i] for i in range(len(prompts))]

    def _inputs(self, sequences: list[Tokens]) -> dict[str, Any]:
        # Padding goes on the right, where no real token can see it, so its value does not matter.
        rows = [torch.tensor(sequence) for sequence in sequences]
        return {
            "input_ids": self.network.tensor(pad_sequence(rows, batch_first=True)),
            "attention_mask": self.network.tensor(pad_sequence([torch.ones_like(r) for r in rows], batch_first=True)),
        }


def continue_greedily(network: HookedModel, inputs: dict[str, Any], limit: int, finished: Finished) -> list[list[int]]:
    """Generate greedily for one batch, through the model's own `generate`."""
    answers: list[list[int]] = [[] for _ in inputs["input_ids"]]
    done = [False] * len(answers)

    def check(_: Tensor, logits: Tensor) -> Tensor:
        refuse_nan(logits)
        return logits

    def record(tokens: Tensor, *_: Any, **__: Any) -> Tensor:
        for row, token in enumerate(tokens[:, -1].tolist()):
            if not done[row]:
                answers[row].append(token)
                done[row] = finished(answers[row])
        return network.tensor(done)

    network.model.generate(
        **inputs,
        max_new_tokens=limit,
        logits_processor=[check],
        stopping_criteria=[record],
    )
    return answers
