"""Sentence encoders, embedders and fine-tuned classifiers. They have states, and no language-model head to score."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Self

from torch import Tensor, nn

from compose.engine.attention import keys_unrepeated
from compose.engine.bidirectional import WholeTextEncoder
from compose.engine.encoding import Encoder
from compose.engine.hooked import DeepEnough, HookedModel
from compose.engine.kinds.causal import CausalDecoder
from compose.engine.kinds.kind import ModelKind
from compose.engine.kinds.masked import OneStack, longest_text
from compose.engine.request import Request, Response
from compose.engine.steps import Progress
from compose.errors import ComposeError
from compose.models.heads import headless_class, is_decoder
from compose.models.source import ModelSource


class NoHeadError(ComposeError):
    """A score was asked of a model that gives none. A study leaves out the stages that raise this."""

    def __init__(self) -> None:
        super().__init__(
            "this model was saved with no language-model head, so it gives no scores or answers. "
            "Probe its states, or choose a language model."
        )


class _ScoresNothing(Encoder):
    """An encoder that refuses to score, so that this shows before any weights are loaded."""

    def _items(self, contexts: Sequence[str], candidates: Sequence[Sequence[str]]) -> Iterator[Any]:
        if len(contexts):
            raise NoHeadError
        return iter(())

    def scored(self, *args: Any, **kwargs: Any) -> None:
        return None


class _WholeTexts(_ScoresNothing, WholeTextEncoder):
    pass


class _Headless(ModelKind):
    can_score = can_generate = can_be_edited = False

    @classmethod
    def auto_class(cls, checkpoint: ModelSource) -> Any:
        return headless_class(checkpoint.architecture)

    @property
    def lens_fault(self) -> str:
        return "it has no language-model head"

    def read(self, request: Request, progress: Progress) -> Response:
        if request.predicted:
            raise NoHeadError
        return self._read_through(request, [], progress)


class _BareDecoder(HookedModel):
    """The last layer stands in for the logits, so that the check at load proves the same ways of batching."""

    def logits(self, inputs: dict[str, Any], at: Tensor) -> Tensor:
        outputs = []

        def keep(_: nn.Module, args: Any, output: Any) -> None:
            outputs.append(output[0])
            raise DeepEnough

        with suppress(DeepEnough), keys_unrepeated(self.grouped, inputs), self.decoder.register_forward_hook(keep):
            self.model(**inputs)
        return self.rows(outputs[0], at)


class HeadlessDecoder(_Headless, CausalDecoder):
    """A classifier or an embedder that was made from a causal model, and shares prefixes as that does."""

    description = "a decoder with no language-model head"
    network_class, encoder_class = _BareDecoder, _ScoresNothing

    @classmethod
    def accepts(cls, checkpoint: ModelSource) -> bool:
        return not checkpoint.has_head and is_decoder(checkpoint.config)


class HeadlessEncoder(_Headless, OneStack):
    """A classifier or a sentence encoder that reads in both directions. Of an encoder-decoder, the encoder is read."""

    description = "an encoder with no language-model head"

    @classmethod
    def accepts(cls, checkpoint: ModelSource) -> bool:
        if checkpoint.has_head or is_decoder(config := checkpoint.config):
            return False
        takes_images = "vision_config" in config.sub_configs and not config.is_encoder_decoder  # CLIP wants both
        return not takes_images and checkpoint.skeleton(cls.auto_class(checkpoint)).main_input_name == "input_ids"

    @classmethod
    def encoder(cls, checkpoint: ModelSource, chat: bool) -> Encoder:
        if checkpoint.config.is_encoder_decoder and checkpoint.spec.stack != "encoder":
            raise ComposeError(f"{checkpoint.name} writes no answer, so only its encoder is read. Leave --stack out.")
        limit = longest_text(checkpoint, cls.auto_class(checkpoint))
        return _WholeTexts(checkpoint.tokenizer, limit, chat, checkpoint.spec.chat_template_kwargs)

    @classmethod
    def load(cls, checkpoint: ModelSource) -> Self:
        model = checkpoint.load_model(cls.auto_class(checkpoint))
        stack = model.get_encoder() if model.config.is_encoder_decoder else model.base_model
        return cls(cls._batching(checkpoint, model, stack))
