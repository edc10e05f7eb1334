"""Masked encoders, such as BERT. A text is scored by its pseudo-log-likelihood, with one pass for each token."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
import transformers
from torch import Tensor, nn

from compose.conditions import Chars
from compose.engine.bidirectional import EqualLengths, Stack, WholeTextEncoder
from compose.engine.encoding import Encoder
from compose.engine.kinds.kind import ModelKind
from compose.engine.steps import Progress, Span, mean_states, owners_of, refuse_nan
from compose.engine.transfer import to_host
from compose.errors import ComposeError, TextError
from compose.models.checkpoint import Checkpoint
from compose.models.spec import Masking, ModelSpec

Blank = tuple[tuple[int, ...], int]
"""A sequence with some tokens masked, and the position in it that is predicted."""


@dataclass(frozen=True)
class MaskedSpan(Span):
    """A span whose tokens are predicted one at a time, each with the rest of its word masked too."""

    words: Sequence[int | None] = ()
    """For each token, the number of its word. None stands for a token that is masked alone."""

    def blanks(self, mask: int) -> Iterator[Blank]:
        """Yield a masked copy of the sequence for each token that is read."""
        for at in range(self.start, self.stop):
            end = at + 1
            while end < len(self.words) and self.words[at] is not None and self.words[end] == self.words[at]:
                end += 1
            yield (*self.tokens[:at], *[mask] * (end - at), *self.tokens[end:]), at


@dataclass
class MaskingEncoder(WholeTextEncoder):
    """An encoder whose scored spans know which tokens are masked together."""

    masking: Masking = ModelSpec.masking

    def choices(self, contexts: Sequence[str], candidates: Sequence[Sequence[str]]) -> list[Span]:
        for index, options in enumerate(candidates):
            if not all(map(str.strip, options)):  # a tokenizer may drop white space, and leave nothing to score
                raise TextError(index, "has an empty candidate. Give each candidate some text.")
        return self._with_words(super().choices(contexts, candidates), self._joined(contexts, candidates)[1])

    def answers(self, contexts: Sequence[str], candidates: Sequence[Sequence[str]]) -> list[Span]:
        """Tokenise items with no end to score, as every token already sees where its candidate ends."""
        return self.choices(contexts, candidates)

    def scored(self, texts: Sequence[str], ranges: Sequence[Chars]) -> list[Span] | None:
        spans = super().scored(texts, ranges)
        return spans and self._with_words(spans, self._written(texts))

    def scoring_cost(self, spans: Sequence[Span]) -> int:
        return sum(len(tokens) for tokens, _ in set(_blanks(spans, self.tokenizer.mask_token_id)))

    def reading_cost(self, pooled: Sequence[Span], scored: Sequence[Span] | None = None) -> int:
        return super().reading_cost(pooled) + self.scoring_cost(scored or [])

    def _with_words(self, spans: list[Span], texts: list[str]) -> list[Span]:
        if self.masking == "original":
            return [MaskedSpan(span.tokens, span.start, span.unread) for span in spans]
        if not self.tokenizer.is_fast:
            raise ComposeError("this tokenizer cannot say where its words lie. Pass --masking original.")
        marked: list[Span] = []
        for span, words in zip(spans, (found.word_ids for found in self._located(texts)), strict=True):
            opening = [None] * (len(span.tokens) - len(self.closing) - len(words))
            marked.append(MaskedSpan(span.tokens, span.start, span.unread, [*opening, *words]))
        return marked


@dataclass
class MaskedEncoder(ModelKind):
    """A masked encoder gives each token its probability when it is masked, and cannot generate."""

    batching: EqualLengths
    mask: int

    description = "a masked encoder"

    @classmethod
    def accepts(cls, checkpoint: Checkpoint) -> bool:
        config = checkpoint.config
        remote = checkpoint.spec.trust_remote_code and "AutoModelForMaskedLM" in getattr(config, "auto_map", {})
        return (remote or type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING) and not config.is_encoder_decoder

    @classmethod
    def settings(cls, spec: ModelSpec) -> dict[str, Any]:
        return {} if spec.masking == ModelSpec.masking else {"masking": spec.masking}

    @classmethod
    def encoder(cls, checkpoint: Checkpoint, chat: bool) -> Encoder:
        if checkpoint.tokenizer.mask_token_id is None:
            raise ComposeError(
                f"{checkpoint.name} is a masked encoder, but its tokenizer has no mask token. "
                "Use the tokenizer that it was trained with."
            )
        spec, limit = checkpoint.spec, _limit(checkpoint)
        return MaskingEncoder(checkpoint.tokenizer, limit, chat, spec.chat_template_kwargs, masking=spec.masking)

    @classmethod
    def load(cls, checkpoint: Checkpoint) -> Self:
        model = checkpoint.load_model(transformers.AutoModelForMaskedLM)
        network = Stack(model, model.base_model, checkpoint.text_config, checkpoint.n_layers)
        size = checkpoint.spec.pack_size or network.default_pack_size
        return cls(EqualLengths(network, size), checkpoint.tokenizer.mask_token_id)

    def log_probabilities(self, spans: Sequence[Span], progress: Progress) -> Tensor:
        return torch.zeros(len(spans)).index_add_(0, owners_of(spans), self._terms(spans, progress))

    def mean_states(self, spans: Sequence[Span], layers: Sequence[int], progress: Progress) -> Tensor:
        return mean_states(self.batching, spans, layers, progress)

    def states_and_token_scores(
        self, pooled: Sequence[Span], layers: Sequence[int], scored: Sequence[Span], progress: Progress
    ) -> tuple[Tensor, Sequence[Tensor] | None]:
        share = len(pooled) / (len(pooled) + sum(map(len, scored)))  # of the passes, those that give the states
        states = self.mean_states(pooled, layers, lambda done: progress(done * share))
        return states, self._terms(scored, lambda done: progress(done * (1 - share))).split(list(map(len, scored)))

    @torch.no_grad()
    def _terms(self, spans: Sequence[Span], progress: Progress) -> Tensor:
        """The log-probability of each read token. Candidates that are the same once masked share their pass."""
        network, targets = self.batching.network, [token for span in spans for token in span.read]
        readers: dict[Blank, list[int]] = {}
        for number, blank in enumerate(_blanks(spans, self.mask)):
            readers.setdefault(blank, []).append(number)
        blanks = list(readers)

        def read(batch: list[int], tokens: Tensor) -> tuple[list[int], Tensor]:
            log_p = self._logits(tokens, network.tensor([blanks[i][1] for i in batch])).log_softmax(dim=-1)
            rows, numbers = zip(*((row, n) for row, i in enumerate(batch) for n in readers[blanks[i]]), strict=True)
            return list(numbers), log_p[network.tensor(rows), network.tensor([targets[n] for n in numbers])]

        values = torch.empty(len(targets))
        for numbers, found in to_host(read(*batch) for batch in self.batching.batches([b[0] for b in blanks])):
            values[numbers] = found
            progress(len(spans) * len(numbers) / len(targets))
        refuse_nan(values)
        return values

    def _logits(self, tokens: Tensor, at: Tensor) -> Tensor:
        """Compute [rows, vocabulary]. The model's own head runs, but is handed only one position of each row."""
        network = self.batching.network

        def narrow(_: nn.Module, args: Any, output: Any) -> None:
            hidden = output[0]
            output[next(iter(output))] = hidden[torch.arange(len(hidden)), at.to(hidden.device)][:, None]

        with network.decoder.register_forward_hook(narrow):
            logits = network.model(input_ids=tokens, attention_mask=torch.ones_like(tokens)).logits
        if logits.shape[:2] != (len(tokens), 1):
            raise ComposeError("this model's head does not read one vector for each token. Choose another model.")
        return logits[:, 0].to(network.device, torch.float32)


def _blanks(spans: Sequence[Span], mask: int) -> Iterator[Blank]:
    for span in spans:
        assert isinstance(span, MaskedSpan)
        yield from span.blanks(mask)


def _limit(checkpoint: Checkpoint) -> int | None:
    """The longest text. Some models count positions on from the padding token's, which their config does not say."""
    limit = getattr(checkpoint.config, "max_position_embeddings", None)
    for name, module in checkpoint.skeleton(transformers.AutoModelForMaskedLM).named_modules():
        if limit and name.endswith("position_embeddings") and getattr(module, "padding_idx", None) is not None:
            return limit - module.padding_idx - 1
    return limit
