"""The model `compose` for lm-eval. `python -m compose.harness` is lm-eval's command line with that model."""

from contextlib import nullcontext
from functools import cached_property
from itertools import islice
from typing import Any

from torch import Tensor

from compose.cli.exits import exit_on_error
from compose.engine.backbone import Backbone
from compose.engine.endings import END, EndedSpan
from compose.engine.request import Request, by_span
from compose.engine.steps import Span
from compose.tasks.harness import require_lm_eval

with exit_on_error() if __name__ == "__main__" else nullcontext():
    require_lm_eval()

from lm_eval.__main__ import cli_evaluate
from lm_eval.api.registry import register_model
from lm_eval.models.huggingface import HFLM

_CHUNK_REQUESTS = 2048
_GREEDY_TOKENS = 4
"""So many of a continuation's tokens are compared with the likeliest. Few continuations agree with all of them."""


def _likeliest(log_p: Tensor) -> Tensor:
    """Give a span's end the number of the likeliest token there, in place of a log-probability."""
    return log_p.argmax(dim=-1).float()


@register_model("compose")
class ComposeLM(HFLM):
    """lm-eval's `hf` model with all its arguments, whose log-likelihoods compute each shared token once.

    lm-eval still loads, tokenises, truncates and generates.
    """

    @cached_property
    def backbone(self) -> Backbone:
        """The engine, around the model that lm-eval has loaded."""
        return Backbone.load(self.model, tokenizer=self.tokenizer)

    def _loglikelihood_tokens(self, requests: list[Any], *others: Any, **options: Any) -> list[tuple[float, bool]]:
        plain = super()._loglikelihood_tokens
        if self.backend != "causal" or self.mixed_precision_dtype or not self.backbone.packed:
            return plain(requests, *others, **options)
        # Sorted, so that the requests which begin alike fall into one chunk.
        order = sorted(range(len(requests)), key=lambda place: requests[place][1])
        results: dict[int, tuple[float, bool]] = {}
        for start in range(0, len(order), _CHUNK_REQUESTS):
            results |= self._scored({place: requests[place] for place in order[start : start + _CHUNK_REQUESTS]})
        if left := [place for place in order if place not in results]:
            results |= zip(left, plain([requests[place] for place in left], *others, **options), strict=True)
        return [results[place] for place in range(len(requests))]

    def _scored(self, requests: dict[int, Any]) -> dict[int, tuple[float, bool]]:
        """Give the log-likelihoods, and whether each is greedy. What is too long to score or to tell is left out."""
        spans, likeliest = {}, list[Span]()
        for place, (_, context, continuation) in requests.items():
            if continuation and len(context) + len(continuation) <= self.max_length + 1:
                spans[place] = Span(context + continuation, len(context))
                ends = range(len(context), len(context) + min(len(continuation), _GREEDY_TOKENS))
                likeliest += [EndedSpan([*spans[place].tokens[:end], END], end, end_score=_likeliest) for end in ends]
        scored = [*spans.values(), *likeliest]
        found = iter(by_span(self.backbone.read(Request(scored=scored)).scored, scored))
        scores, results = [terms.sum().item() for terms in islice(found, len(spans))], {}
        for (place, span), score in zip(spans.items(), scores, strict=True):
            first = list(span.read[:_GREEDY_TOKENS])
            is_greedy = list(map(int, islice(found, len(first)))) == first
            if not is_greedy or len(span) <= _GREEDY_TOKENS:
                results[place] = (score, is_greedy)
                if texts := requests[place][0]:
                    self.cache_hook.add_partial("loglikelihood", texts, results[place])
        return results


if __name__ == "__main__":
    cli_evaluate()
