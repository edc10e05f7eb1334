"""Causal decoders: models that predict each token from those before it, so that texts can share their prefixes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import transformers
from torch import nn

from compose.engine.answers import DraftAnswer, Stopping
from compose.engine.candidates import Siblings
from compose.engine.encoding import Encoder
from compose.engine.endings import END
from compose.engine.forked import Forked
from compose.engine.hooked import HookedModel
from compose.engine.kinds.kind import ModelKind, unsupported
from compose.engine.packed import Packed
from compose.engine.padded import OneByOne, Padded
from compose.engine.prefix_tree import Tokens
from compose.engine.request import Request, Response
from compose.engine.self_check import SelfCheck
from compose.engine.steps import Progress, Span
from compose.errors import notice
from compose.models.source import ModelSource


@dataclass
class CausalDecoder(ModelKind):
    """A causal decoder runs in the fastest way of batching that gives a plain pass's values."""

    batching: Packed | Forked | Padded

    description = "a causal language model"
    can_generate = can_be_edited = True
    network_class: ClassVar[type[HookedModel]] = HookedModel
    encoder_class: ClassVar[type[Encoder]] = Encoder

    @classmethod
    def accepts(cls, checkpoint: ModelSource) -> bool:
        config = checkpoint.config
        if checkpoint.spec.trust_remote_code and "AutoModelForCausalLM" in getattr(config, "auto_map", {}):
            return True
        if _wraps_text_model(config):
            return True
        # BERT and its kin count as causal models too, but are that only when saved as decoders.
        masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)
        return type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not (masked or config.is_encoder_decoder)

    @classmethod
    def auto_class(cls, checkpoint: ModelSource) -> Any:
        wrapped = _wraps_text_model(checkpoint.config)
        return transformers.AutoModelForImageTextToText if wrapped else transformers.AutoModelForCausalLM

    @classmethod
    def encoder(cls, checkpoint: ModelSource, chat: bool) -> Encoder:
        config = checkpoint.text_config
        limit = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
        rope = getattr(config, "rope_parameters", None) or {}
        if rope.get("rope_type") == "longrope":
            # Past this length every position is rescaled, so one long text would change its neighbours.
            limit = rope.get("original_max_position_embeddings", limit)
        return cls.encoder_class(checkpoint.tokenizer, limit, chat, checkpoint.spec.chat_template_kwargs)

    @classmethod
    def load(cls, checkpoint: ModelSource) -> Self:
        network = cls.network_class(checkpoint.load_model(cls.auto_class(checkpoint)))
        check = SelfCheck(network, min(len(checkpoint.tokenizer), network.config.vocab_size))
        if check.looks_ahead():
            raise unsupported(checkpoint)
        check.find_short_cuts(cls.can_score)
        size, fault = checkpoint.spec.pack_size or network.default_pack_size, check.packing_fault()
        if fault is None:
            return cls(Packed(network, size))
        forked = next((Forked(network, size, stepwise) for stepwise in (False, True) if check.can_fork(stepwise)), None)
        sharing = "only long prefixes" if forked else "no prefixes"
        notice(f"{checkpoint.name} runs in padded batches that share {sharing}, which is slower, because {fault}.")
        return cls(forked or Padded(network, size, merges=True))

    def one_by_one(self, hooked: set[nn.Module]) -> Self:
        return type(self)(OneByOne(self.batching.network.without_short_cuts(hooked)))

    def read(self, request: Request, progress: Progress) -> Response:
        if isinstance(self.batching, OneByOne):
            return self._read_through(request, [one for span in request.predicted for one in _whole(span)], progress)
        # A token is predicted one position earlier, so the last one need not be an input.
        predicting = [Span(span.tokens[:-1], span.start - 1, times=span.times) for span in request.predicted]
        return self._read_through(request, predicting, progress)

    def generate(
        self, prompts: Sequence[Tokens], stopping: Stopping, layers: Sequence[int], progress: Progress
    ) -> list[DraftAnswer]:
        return self.batching.greedy(prompts, stopping, layers, progress)


def _whole(scored: Span) -> list[Span]:
    """The positions that predict each of a span's texts, with the rest of that text for a hook to see."""
    lasts = scored.lasts if isinstance(scored, Siblings) else scored.tokens[-1:]
    return [
        Span(scored.tokens[:-1], scored.start - 1, rest=() if last == END else (last, *scored.rest)) for last in lasts
    ]


def _wraps_text_model(config: Any) -> bool:
    """Whether this is a decoder that also takes images, which transformers does not list as a causal model."""
    multimodal = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and not config.is_encoder_decoder
    return multimodal and type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
