"""CTranslate2 in float32. It reuses one prefix, its static prompt, and only when it generates.

So scoring goes through generation too, unless the texts share no prefix.
"""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import torch
from torch import Tensor

from benchmarks.peers.peer import Pairs, Peer, Stop, Tokens, first_predicting, shared_length, summed


class CTranslate2(Peer):
    """A model that is converted into `folder` on first use."""

    def __init__(self, name: str, folder: Path) -> None:
        super().__init__(name)
        converted = folder / "ctranslate2"
        if not converted.exists():
            partial = converted.with_suffix(".partial")
            ctranslate2.converters.TransformersConverter(name).convert(partial, quantization="float32", force=True)
            shutil.move(partial, converted)
        threads = torch.get_num_threads()
        self.generator = ctranslate2.Generator(str(converted), compute_type="float32", intra_threads=threads)

    def scores(self, pairs: Pairs, batch_size: int) -> Tensor:
        groups, scores = self.by_input(pairs), torch.empty(len(pairs))
        inputs = list(groups)
        shared = min(shared_length(inputs), *map(first_predicting, groups.values()))
        if not shared:
            return self.scores_without_reuse(pairs, batch_size)
        one_token = all(first_predicting(group) == len(tokens) - 1 for tokens, group in groups.items())
        for tokens, logits in (self._next_logits if one_token else self._forced_logits)(inputs, shared, batch_size):
            needed = logits[first_predicting(groups[tokens]) - len(tokens) :]
            log_p = torch.from_numpy(np.stack([np.asarray(step).ravel() for step in needed])).log_softmax(dim=-1)
            for place, pair in groups[tokens].items():
                scores[place] = summed(log_p, pair)
        return scores

    def generate(self, prompts: Sequence[str], limit: int, stop: Stop, batch_size: int) -> list[list[int]]:
        inputs, answers = self.encode(prompts), {}
        shared = min(shared_length(inputs), min(map(len, inputs)) - 1)
        for batch in _equal_lengths(inputs, batch_size):
            written: dict[int, list[int]] = defaultdict(list)

            def is_done(step: Any, written: dict[int, list[int]] = written) -> bool:
                written[step.batch_id].append(step.token_id)
                return stop(self.decode(written[step.batch_id]))

            results = self._run(batch, shared, max_length=limit, include_prompt_in_result=False, callback=is_done)
            answers |= {tokens: result.sequences_ids[0] for tokens, result in zip(batch, results, strict=True)}
        return [answers[tokens] for tokens in inputs]

    def _next_logits(self, inputs: list[Tokens], shared: int, batch_size: int) -> Iterator[tuple[Tokens, list[Any]]]:
        for batch in _equal_lengths(inputs, batch_size):
            results = self._run(batch, shared, max_length=1, include_prompt_in_result=False, **_LOGITS)
            yield from ((tokens, result.logits[0]) for tokens, result in zip(batch, results, strict=True))

    def _forced_logits(self, inputs: list[Tokens], shared: int, batch_size: int) -> Iterator[tuple[Tokens, list[Any]]]:
        """Each step is forced to write the input's next token, and leaves its logits."""
        inputs = sorted(inputs, key=len)
        for start in range(0, len(inputs), batch_size):
            batch = inputs[start : start + batch_size]
            steps = [len(tokens) - shared for tokens in batch]

            def is_done(step: Any, left: list[int] = steps.copy()) -> bool:  # noqa: B008
                left[step.batch_id] -= 1
                return left[step.batch_id] <= 0

            results = self._run(batch, shared, max_length=max(steps), callback=is_done, **_LOGITS)
            yield from ((t, result.logits[0][:n]) for t, n, result in zip(batch, steps, results, strict=True))

    def scores_without_reuse(self, pairs: Pairs, batch_size: int) -> Tensor:
        """Score in the usual way, which may be faster where long candidates follow a short static prompt."""
        found = {place: pair for group in self.by_input(pairs).values() for place, pair in group.items()}
        ordered = [found[place] for place in range(len(pairs))]
        results = self.generator.score_batch([self._spelt(pair.tokens) for pair in ordered], max_batch_size=batch_size)
        return torch.tensor([sum(r.log_probs[pair.start - 1 :]) for r, pair in zip(results, ordered, strict=True)])

    def _run(self, batch: list[Tokens], shared: int, **options: Any) -> list[Any]:
        static = self._spelt(batch[0][:shared])
        return self.generator.generate_batch([self._spelt(t[shared:]) for t in batch], static_prompt=static, **options)

    def _spelt(self, tokens: Tokens) -> list[str]:
        return self.tokenizer.convert_ids_to_tokens(list(tokens))


_LOGITS = {"return_logits_vocab": True, "return_end_token": True}


def _equal_lengths(inputs: list[Tokens], batch_size: int) -> Iterator[list[Tokens]]:
    """CTranslate2 reads a batch's prompts at once only as far as the shortest goes, and the rest token by token."""
    for _, group in groupby(sorted(inputs, key=len), key=len):
        alike = list(group)
        yield from (alike[start : start + batch_size] for start in range(0, len(alike), batch_size))
