"""Causal decoders: models that predict each token from those before it, so that texts can share their prefixes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
import transformers
from torch import Tensor

from compose.engine.encoding import Encoder
from compose.engine.endings import END, EndedSpan
from compose.engine.hooked import HookedModel
from compose.engine.kinds.kind import ModelKind, unsupported
from compose.engine.packed import Packed
from compose.engine.padded import Padded
from compose.engine.prefix_tree import Ints, Tokens, ints
from compose.engine.self_check import SelfCheck
from compose.engine.steps import Finished, Progress, Span, Step, mean_states, owners_of, refuse_nan
from compose.engine.token_scores import states_and_token_scores
from compose.engine.transfer import to_host
from compose.errors import notice
from compose.models.checkpoint import Checkpoint


@dataclass
class CausalDecoder(ModelKind):
    """A causal decoder runs on the prefix tree if that gives a plain pass's values, and otherwise in padded batches."""

    batching: Packed | Padded
    head_runs_alone: bool = False

    description = "a causal language model"
    can_generate = can_be_edited = True

    @classmethod
    def accepts(cls, checkpoint: Checkpoint) -> bool:
        config = checkpoint.config
        if checkpoint.spec.trust_remote_code and "AutoModelForCausalLM" in getattr(config, "auto_map", {}):
            return True
        if _wraps_text_model(config):
            return True
        # BERT and its kin count as causal models too, but are that only when saved as decoders.
        masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)
        return type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not (masked or config.is_encoder_decoder)

    @classmethod
    def encoder(cls, checkpoint: Checkpoint, chat: bool) -> Encoder:
        config = checkpoint.text_config
        limit = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
        rope = getattr(config, "rope_parameters", None) or {}
        if rope.get("rope_type") == "longrope":
            # Past this length every position is rescaled, so one long text would change its neighbours.
            limit = rope.get("original_max_position_embeddings", limit)
        return Encoder(checkpoint.tokenizer, limit, chat, checkpoint.spec.chat_template_kwargs)

    @classmethod
    def load(cls, checkpoint: Checkpoint) -> Self:
        wrapped = _wraps_text_model(checkpoint.config)
        auto_class = transformers.AutoModelForImageTextToText if wrapped else transformers.AutoModelForCausalLM
        network = HookedModel(checkpoint.load_model(auto_class))
        check = SelfCheck(network, min(len(checkpoint.tokenizer), network.config.vocab_size))
        if check.looks_ahead():
            raise unsupported(checkpoint)
        check.allow_skipping_unread()
        if fault := check.packing_fault():
            notice(f"{checkpoint.name} runs in padded batches, which is slower, because {fault}.")
        size = checkpoint.spec.pack_size or network.default_pack_size
        return cls((Padded if fault else Packed)(network, size), check.head_runs_alone())

    @torch.no_grad()
    def log_probabilities(self, spans: Sequence[Span], progress: Progress) -> Tensor:
        network = self.batching.network
        targets = ints([token for span in spans for token in span.read])
        lasts = (np.cumsum(list(map(len, spans))) - 1).tolist()
        ended = {last: span for last, span in zip(lasts, spans, strict=True) if isinstance(span, EndedSpan)}

        def read(step: Step) -> tuple[Ints, Tensor]:
            at, row = map(network.tensor, np.unique(step.at, return_inverse=True))
            wanted = network.tensor(targets[step.reads])
            with network.reading_only(at):
                log_p = network.logits(step.inputs, at).log_softmax(dim=-1)
            found = log_p[row, wanted]
            for place in np.flatnonzero(targets[step.reads] == END).tolist():
                found[place] = ended[step.reads[place]].end_score(log_p[row[place]])
            return step.reads, found

        values = torch.empty(len(targets))
        # A token is predicted one position earlier, so the last one is never an input.
        for reads, found in to_host(map(read, self.batching.steps([Span(s.tokens[:-1], s.start - 1) for s in spans]))):
            values[reads] = found
            progress(len(spans) * len(reads) / len(targets))
        refuse_nan(values)
        return torch.zeros(len(spans)).index_add_(0, owners_of(spans), values)

    def mean_states(self, spans: Sequence[Span], layers: Sequence[int], progress: Progress) -> Tensor:
        return mean_states(self.batching, spans, layers, progress)

    def states_and_token_scores(
        self, pooled: Sequence[Span], layers: Sequence[int], scored: Sequence[Span], progress: Progress
    ) -> tuple[Tensor, Sequence[Tensor] | None]:
        if not self.head_runs_alone:
            return self.mean_states(pooled, layers, progress), None
        return states_and_token_scores(self.batching, pooled, layers, scored, progress)

    def generate(self, prompts: Sequence[Tokens], limit: int, done: Finished, progress: Progress) -> list[list[int]]:
        return self.batching.greedy(prompts, limit, done, progress)


def _wraps_text_model(config: Any) -> bool:
    """Whether this is a decoder that also takes images, which transformers does not list as a causal model."""
    multimodal = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and not config.is_encoder_decoder
    return multimodal and type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
