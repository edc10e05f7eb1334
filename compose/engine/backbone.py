"""The one interface to a language model: score, read hidden states, answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from compose.conditions import Chars, Pooling
from compose.engine.answers import DraftAnswer, ModelAnswer, Stopping
from compose.engine.candidates import by_context
from compose.engine.encoding import Encoder
from compose.engine.hooked import HookedModel
from compose.engine.kinds import ModelKind, kind_of
from compose.engine.layers import choose_layers
from compose.engine.packed import Packed
from compose.engine.prefix_tree import Tokens, places_of
from compose.engine.request import Request, Response, by_span
from compose.engine.runtime import Runtime
from compose.engine.side_requests import ChoiceScores, SideRequests, TokenScores, TokenStates
from compose.engine.state_requests import StateRequest, Texts, as_read, each_token
from compose.engine.steps import Progress, Span, refuse_nan, unwatched
from compose.errors import ComposeError, TextError, notice
from compose.models.devices import empty_caches
from compose.models.loaded import LoadedSpec, source_of
from compose.models.source import ModelSource
from compose.models.spec import ModelSpec

Result = TypeVar("Result")


@dataclass(frozen=True)
class Backbone:
    """A language model that owns its device and dtype. Results are float32, on the CPU.

    Each method takes `progress`, a function that is told how many more inputs are done. A negative layer counts
    from the end, so -1 is the last.
    """

    runtime: Runtime
    encoder: Encoder

    @classmethod
    def load(cls, name: str | Path | nn.Module, *, chat: bool = False, **options: Any) -> "Backbone":
        """Load a model from the hub or a folder, or wrap one that is loaded.

        Args:
            name: A hub name, a local folder, or a transformers model, which may have adapters and hooks.
            chat: Make each context the user's turn, and each candidate the start of the reply.
            options: The other fields of `ModelSpec`, such as `dtype`, `device` and `revision`. A loaded model runs
                as it is, and takes its `tokenizer` and an `alias` for its results instead.
        """
        spec = ModelSpec(str(name), **options) if isinstance(name, str | PathLike) else LoadedSpec.of(name, **options)
        return cls.of(source_of(spec), chat)

    @classmethod
    def of(cls, source: ModelSource, chat: bool) -> "Backbone":
        """Load a source's weights as the kind of model that its config describes."""
        encoder = kind_of(source).encoder(source, chat)  # first, as its faults take no time to find
        encoder.announce(source.name)
        return cls(Runtime(source), encoder)

    @property
    def kind(self) -> ModelKind:
        """The model, in the way that it runs now."""
        return self.runtime.kind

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

    @property
    def lens_fault(self) -> str | None:
        """Why this model has no lens, as a clause, or None if it has one."""
        return self.kind.lens_fault

    def score(self, pairs: Sequence[tuple[str, str]], *, progress: Progress = unwatched) -> Tensor:
        """Sum the log-probabilities of each (context, candidate) pair's candidate.

        Pairs with the same context count as one item's candidates: see `score_choices`.
        """
        items = places_of(context for context, _ in pairs)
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
        """Sum the log-probabilities of each context's candidates, as a [candidates] each.

        Context and candidate are tokenised as one text. If a token spans the join, all of that
        context's candidates are scored from the boundary before it, so that they still compare.
        With `ends`, if one candidate's tokens begin another's, as " 1" and " 10" may, each of that context's
        candidates also gets the log-probability that the answer ends after it, so that either can win.
        """
        return [scores[0] for scores in self.lens(contexts, candidates, [self.n_layers], ends, progress=progress)]

    def lens(
        self,
        contexts: Sequence[str],
        candidates: Sequence[Sequence[str]],
        layers: Sequence[int] | None = None,
        ends: bool = False,
        *,
        progress: Progress = unwatched,
    ) -> list[Tensor]:
        """Score each context's candidates from each layer, through the model's own final norm and head.

        The result holds a [layers, candidates] for each context. The last layer gives what `score_choices` does.
        """
        layers = choose_layers(layers, self.n_layers)
        if not len(contexts):
            return []
        encode = self.encoder.answers if ends else self.encoder.marked
        spans = encode(_texts(contexts), list(map(_texts, candidates)))
        response = self.read(Request(lensed=spans, lens_layers=layers), progress=_scaled(progress, len(contexts)))
        return by_context(response.lensed, spans, candidates)

    def hidden_states(
        self,
        texts: Texts,
        layers: Sequence[int] | None = None,
        *,
        pooling: Pooling | str | Sequence[Chars] = Pooling(),
        site: str | None = None,
        token_scores: TokenScores | None = None,
        token_states: TokenStates | None = None,
        choice_scores: Sequence[ChoiceScores] = (),
        progress: Progress = unwatched,
    ) -> Tensor:
        """Read the hidden states of texts, as [texts, layers, width].

        Args:
            texts: Strings, or chats as lists of {"role", "content"}, which go through the model's template.
            layers: By default every fifth, and the last. 0 is the embedding output; the last includes the final norm.
            pooling: `last` token, `mean` over the text's tokens, or for each text a (start, stop) range
                of characters whose tokens are averaged. No mean includes a causal model's first position.
                An encoder also has `first`, which is its [CLS] token. A chat also has `role:assistant`, the mean
                over those turns' content, and `turn:-1`, the last token of that turn.
            site: A submodule of each block, such as `mlp`, whose output is read in place of the block's.
            token_scores: Filled in, if it is given. The pass then runs through every block.
            token_states: Filled in likewise.
            choice_scores: Filled in likewise. What their questions share with the texts is computed once.
        """
        encoder, texts, pooling = as_read(self.encoder, texts, pooling, site)
        layers = choose_layers(layers, self.n_layers, pooling.site)
        means = encoder.selected(texts, pooling) if texts else []
        states = StateRequest(means, each_token(encoder, texts, pooling) if token_states else [])
        side = SideRequests(encoder, texts, pooling, token_scores, choice_scores, self.n_layers)
        response = self.read(side.beside(states.request(layers, pooling.site)), progress=_scaled(progress, len(texts)))
        side.fill(response)
        if token_states:
            token_states.rows = states.by_token(response)
        return states.pooled(response) if texts else torch.empty(0, len(layers), self.network.config.hidden_size)

    def token_states(
        self,
        texts: Texts,
        layers: Sequence[int] | None = None,
        *,
        pooling: Pooling | str | Sequence[Chars] | None = None,
        site: str | None = None,
        progress: Progress = unwatched,
    ) -> list[Tensor]:
        """Read the state of every token. The result holds a [tokens, layers, width] for each text or chat.

        A `pooling` keeps only the tokens among which it chooses, such as those of `role:assistant`.
        """
        encoder, texts, chosen = as_read(self.encoder, texts, Pooling() if pooling is None else pooling, site)
        states = StateRequest(
            [], [[span] for span in encoder.whole(texts)] if pooling is None else each_token(encoder, texts, chosen)
        )
        request = states.request(choose_layers(layers, self.n_layers, chosen.site), chosen.site)
        return states.by_token(self.read(request, progress=_scaled(progress, len(texts))))

    def read(self, request: Request, *, progress: Progress = unwatched) -> Response:
        """Read states, token probabilities, scores and the lens in one pass, for spans that `encoder` has made.

        Here `progress` is told shares of the work, which add up to 1.
        """
        if request.pooled:
            request = replace(request, layers=choose_layers(request.layers, self.n_layers))
        if request.lensed:
            request = replace(request, lens_layers=choose_layers(request.lens_layers, self.n_layers))
        split = request.split(self.n_layers)
        if split.lensed and (fault := self.lens_fault):
            raise ComposeError(f"this model has no lens, because {fault}.")
        found = self.within_memory(partial(self.kind.read, split), progress)
        _refuse_broken(found.states, request.layers)
        refuse_nan(found.scored)
        refuse_nan(found.lensed)
        return request.joined(found, self.n_layers)

    def embeddings(self, token_ids: Sequence[int]) -> Tensor:
        """Look up the input embeddings of tokens, as [ids, width]. This takes no forward pass."""
        with self.runtime.running(), self.runtime.source.unhooked():  # a hook expects a text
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
        decode = self.encoder.decode
        stopping = self._stopping(max_new_tokens, (), (lambda tokens: stop(decode(tokens))) if stop else None)
        drafts = self._write(prompts, stopping, [], progress)
        # An end token that is not a special one belongs to the text here.
        return [decode(draft.tokens + draft.end_token) for draft in drafts]

    def answer(
        self,
        prompts: Sequence[str],
        max_new_tokens: int,
        stop_strings: Sequence[str] = (),
        layers: Sequence[int] | None = None,
        *,
        progress: Progress = unwatched,
    ) -> list[ModelAnswer]:
        """Answer each prompt greedily, and keep the probabilities and hidden states of the generating pass.

        An answer ends where transformers' `generate` would end it, or at the tokenizer's end token. So if a line
        break is a stop string, a model that opens with one gives an empty answer.
        """
        layers = choose_layers(layers, self.n_layers)
        drafts = self._write(prompts, self._stopping(max_new_tokens, _texts(stop_strings)), layers, progress)
        for draft in drafts:
            _refuse_broken(torch.stack(draft.states), layers)
        return [draft.answer(self.encoder.decode) for draft in drafts]

    def read_answers(
        self,
        prompts: Sequence[str],
        token_lists: Sequence[Tokens],
        layers: Sequence[int] | None = None,
        *,
        progress: Progress = unwatched,
    ) -> list[ModelAnswer]:
        """Read given answers as if the model had written them. Each `text` is all that its tokens spell."""
        self._require_generation()
        answers = [list(map(int, tokens)) for tokens in token_lists]
        spans = self.encoder.continued(_texts(prompts), answers)
        return self._as_answers(spans, list(map(self.encoder.decode, answers)), layers, _scaled(progress, len(spans)))

    def choose(
        self,
        contexts: Sequence[str],
        candidates: Sequence[Sequence[str]],
        layers: Sequence[int] | None = None,
        *,
        progress: Progress = unwatched,
    ) -> list[list[ModelAnswer]]:
        """Read each context's candidates as answers. Each `score` is that of `score_choices` with `ends`."""
        if not len(contexts):
            return []
        spans = self.encoder.marked(_texts(contexts), list(map(_texts, candidates)), ends=True, apart=True)
        texts = [text for options in candidates for text in options]
        answers = iter(self._as_answers(spans, texts, layers, _scaled(progress, len(contexts))))
        return [[next(answers) for _ in options] for options in candidates]

    def _as_answers(
        self, spans: list[Span], texts: list[str], layers: Sequence[int] | None, progress: Progress
    ) -> list[ModelAnswer]:
        pairs = list(map(self.encoder.question_and_answer, spans))
        pooled = [span for question, answer in pairs for span in (question, answer if len(answer) else question)]
        response = self.read(Request(pooled, choose_layers(layers, self.n_layers), spans), progress=progress)
        scored, states = by_span(response.scored, spans), response.states
        parts = zip(texts, pairs, scored, states[::2], states[1::2], strict=True)
        return [
            ModelAnswer(text, list(span.read), terms[: len(span)], False, question, answer, terms.sum().item())
            for text, (_, span), terms, question, answer in parts
        ]

    def _stopping(
        self, limit: int, stop_strings: Sequence[str], is_decided: Callable[[list[int]], bool] | None = None
    ) -> Stopping:
        self._require_generation()
        ends = self.runtime.source.end_tokens
        return Stopping(self.encoder.tokenizer, limit, ends, stop_strings, is_decided)

    def _write(
        self, prompts: Sequence[str], stopping: Stopping, layers: list[int], progress: Progress
    ) -> list[DraftAnswer]:
        sequences = self.encoder.prompts(_texts(prompts), room=stopping.limit)
        return self.within_memory(partial(self.kind.generate, sequences, stopping, layers), progress)

    def _require_generation(self) -> None:
        if not self.kind.can_generate:
            raise ComposeError(f"{self.kind.description} cannot generate text. Score the candidates instead.")

    def within_memory(self, work: Callable[[Progress], Result], progress: Progress) -> Result:
        """Do the work, and whenever the device runs out of memory, do it again in passes of half the size."""
        done = 0.0

        def counted(more: float) -> None:
            nonlocal done
            done += more
            progress(more)

        while True:
            try:
                with self.runtime.running():
                    return work(counted)
            except torch.OutOfMemoryError:
                if self.pack_size == 1:
                    raise
            # Outside the handler, whose traceback holds on to the failed pass's tensors.
            counted(-done)
            empty_caches()
            self.kind.batching.size //= 2
            notice(f"the device ran out of memory, so a pass now holds {self.pack_size} tokens.")


def _refuse_broken(states: Tensor, layers: Sequence[int]) -> None:
    if not states.isfinite().all():
        first = min(layer for i, layer in enumerate(layers) if not states[:, i].isfinite().all())
        raise ComposeError(f"layer {first} holds NaN or infinity. Use dtype float32 or bfloat16, or check the weights.")


def _scaled(progress: Progress, inputs: int) -> Progress:
    return lambda share: progress(share * inputs)


def _texts(texts: Sequence[str]) -> list[str]:
    if isinstance(texts, str):
        raise ComposeError("one string was given where a list of texts belongs. Write [text].")
    return list(texts)
