"""The one interface to a language model: score, read hidden states, generate."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from compose.conditions import Chars, Pooling
from compose.engine.encoding import Encoder
from compose.engine.hooked import HookedModel
from compose.engine.kinds import ModelKind, kind_of
from compose.engine.packed import Packed
from compose.engine.steps import Progress, refuse_nan, unwatched
from compose.errors import ComposeError, TextError, notice
from compose.models.checkpoint import Checkpoint
from compose.models.spec import ModelSpec

Result = TypeVar("Result")


@dataclass
class TokenScores:
    """A request that `Backbone.hidden_states` also read, in the same pass, the log-probabilities of some tokens."""

    ranges: Sequence[Chars]
    """For each text, the characters whose tokens are scored."""
    rows: Sequence[Tensor] | None = None
    """For each text, [tokens], once the pass has run. It stays None if the model gives its input no probabilities."""


@dataclass(frozen=True)
class Backbone:
    """A language model that owns its device and dtype. Results are float32, on the CPU.

    Each method takes `progress`, a function that is told how many more inputs are done.
    """

    kind: ModelKind
    encoder: Encoder

    @classmethod
    def load(cls, name: str | Path, *, chat: bool = False, **options: Any) -> "Backbone":
        """Load a model from the hub or a folder.

        Args:
            name: A hub name or a local folder.
            chat: Make each context the user's turn, and each candidate the start of the reply.
            options: The other fields of `ModelSpec`, such as `dtype`, `device` and `revision`.
        """
        return cls.of(Checkpoint(ModelSpec(str(name), **options)), chat)

    @classmethod
    def of(cls, checkpoint: Checkpoint, chat: bool) -> "Backbone":
        """Load a checkpoint's weights as the kind of model that its config describes."""
        kind = kind_of(checkpoint)
        encoder = kind.encoder(checkpoint, chat)  # first, as its faults take no time to find
        encoder.announce(checkpoint.name)
        return cls(kind.load(checkpoint), encoder)

    @property
    def network(self) -> HookedModel:
        """The loaded transformers model, with its device, config and blocks."""
        return self.kind.batching.network

    @property
    def n_layers(self) -> int:
        """The number of blocks, which is also the number of the last layer."""
        return self.network.n_layers

    @property
    def pack_size(self) -> int:
        """The number of tokens in one forward pass."""
        return self.kind.batching.size

    @property
    def packed(self) -> bool:
        """Whether the model runs on the prefix tree, rather than in padded batches."""
        return isinstance(self.kind.batching, Packed)

    def with_chat(self, chat: bool) -> "Backbone":
        """Make a backbone on the same weights, with or without the chat template."""
        return replace(self, encoder=replace(self.encoder, chat=chat))

    def score(self, pairs: Sequence[tuple[str, str]], *, progress: Progress = unwatched) -> Tensor:
        """Sum the log-probabilities of each (context, candidate) pair's candidate. The result is [pairs].

        Pairs with the same context count as one item's candidates: see `score_choices`.
        """
        items = defaultdict(list)
        for index, (context, _) in enumerate(pairs):
            items[context].append(index)
        members = list(items.values())
        try:
            found = self.score_choices(
                list(items),
                [[pairs[i][1] for i in m] for m in members],
                progress=lambda n: progress(n * len(pairs) / len(items)),
            )
        except TextError as error:
            # The pair at fault has an empty candidate, or else the longest one.
            culprit = max(members[error.index], key=lambda i: (not pairs[i][1], len(pairs[i][1])))
            raise TextError(culprit, error.problem) from None
        scores = torch.empty(len(pairs))
        for indices, values in zip(members, found, strict=True):
            scores[indices] = values
        return scores

    def score_choices(
        self,
        contexts: Sequence[str],
        candidates: Sequence[Sequence[str]],
        *,
        ends: bool = False,
        progress: Progress = unwatched,
    ) -> list[Tensor]:
        """Sum the log-probabilities of each context's candidates. The result holds a [candidates] for each context.

        Context and candidate are tokenised as one text. If a token spans the join, all of that
        context's candidates are scored from the boundary before it, so that they still compare.
        With `ends`, if one candidate's tokens begin another's, as " 1" and " 10" may, each of that context's
        candidates also gets the log-probability that the answer ends after it, so that either can win.
        """
        if not len(contexts):
            return []
        spans = (self.encoder.answers if ends else self.encoder.choices)(
            _texts(contexts), list(map(_texts, candidates))
        )
        scores = self.within_memory(
            partial(self.kind.log_probabilities, spans), lambda n: progress(n * len(contexts) / len(spans))
        )
        return list(scores.split(list(map(len, candidates))))

    def hidden_states(
        self,
        texts: Sequence[str],
        layers: Sequence[int] | None = None,
        *,
        pooling: Pooling | str | Sequence[Chars] = Pooling(),
        token_scores: TokenScores | None = None,
        progress: Progress = unwatched,
    ) -> Tensor:
        """Read the hidden states of texts, as [texts, layers, width].

        Args:
            texts: What the model reads.
            layers: By default every fifth, and the last. 0 is the embedding output; the last includes the final norm.
            pooling: `last` token, `mean` over the text's tokens, or for each text a (start, stop) range
                of characters whose tokens are averaged. No mean includes a causal model's first position.
                An encoder also has `first`, which is its [CLS] token.
            token_scores: Filled in, if it is given. The pass then runs through every block.
        """
        layers = choose_layers(layers, self.n_layers)
        if not len(texts):
            return torch.empty(0, len(layers), self.network.config.hidden_size)
        spans = self.encoder.pooled(_texts(texts), Pooling.of(pooling))
        if token_scores and (scored := self.encoder.scored(texts, token_scores.ranges)):
            work = partial(self.kind.states_and_token_scores, spans, layers, scored)
            states, token_scores.rows = self.within_memory(work, progress)
        else:
            states = self.within_memory(partial(self.kind.mean_states, spans, layers), progress)
        if broken := [layer for i, layer in enumerate(layers) if not states[:, i].isfinite().all()]:
            raise ComposeError(
                f"layer {min(broken)} holds NaN or infinity. Use dtype float32 or bfloat16, or check the weights."
            )
        if token_scores and token_scores.rows:
            refuse_nan(torch.cat(list(token_scores.rows)))
        return states

    def embeddings(self, token_ids: Sequence[int]) -> Tensor:
        """Look up the input embeddings of tokens, as [ids, width]. This takes no forward pass."""
        return self.network.model.get_input_embeddings()(self.network.tensor(list(token_ids)).long()).float().cpu()

    def generate(
        self,
        prompts: Sequence[str],
        max_new_tokens: int = 8,
        *,
        stop: Callable[[str], bool] | None = None,
        progress: Progress = unwatched,
    ) -> list[str]:
        """Continue each prompt greedily, until an end token comes or `stop` holds of the text so far."""
        if not self.kind.can_generate:
            raise ComposeError(f"{self.kind.description} cannot generate text. Score the candidates instead.")
        if max_new_tokens < 1:
            raise ComposeError(f"max_new_tokens must be at least 1, not {max_new_tokens}.")
        decode = self.encoder.decode
        ends = self.network.model.generation_config.eos_token_id
        ends = [ends] if isinstance(ends, int) else ends or []

        def finished(tokens: list[int]) -> bool:
            return tokens[-1] in ends or (stop is not None and stop(decode(tokens)))

        sequences = self.encoder.prompts(_texts(prompts), room=max_new_tokens)
        answers = self.within_memory(partial(self.kind.generate, sequences, max_new_tokens, finished), progress)
        return list(map(decode, answers))

    def within_memory(self, work: Callable[[Progress], Result], progress: Progress) -> Result:
        """Do the work, and whenever the device runs out of memory, do it again in passes of half the size."""
        done = 0.0

        def counted(more: float) -> None:
            nonlocal done
            done += more
            progress(more)

        while True:
            try:
                return work(counted)
            except torch.OutOfMemoryError:
                if self.pack_size == 1:
                    raise
            # Outside the handler, whose traceback holds on to the failed pass's tensors.
            counted(-done)
            torch.cuda.empty_cache()
            self.kind.batching.size //= 2
            notice(f"the device ran out of memory, so a pass now holds {self.pack_size} tokens.")


def choose_layers(layers: Sequence[int] | None, last: int) -> list[int]:
    """Check that a model has the given layers. None stands for every fifth layer, and the last."""
    if layers is None:
        return [*range(0, last, 5), last]
    if not len(layers) or not all(0 <= layer <= last for layer in layers):
        raise ComposeError(f"this model has layers 0 to {last}. Choose among them, not {list(layers)}.")
    return [int(layer) for layer in layers]


def _texts(texts: Sequence[str]) -> list[str]:
    if isinstance(texts, str):
        raise ComposeError("one string was given where a list of texts belongs. Write [text].")
    return list(texts)
