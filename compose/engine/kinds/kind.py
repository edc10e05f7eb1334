"""The interface behind which one kind of language model differs from another."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from torch import Tensor

from compose.engine.encoding import Encoder
from compose.engine.prefix_tree import Tokens
from compose.engine.steps import Batching, Finished, Progress, Span
from compose.errors import ComposeError
from compose.models.checkpoint import Checkpoint
from compose.models.spec import ModelSpec


@dataclass
class ModelKind(ABC):
    """A kind of language model. The class answers what needs no weights, and an instance is the loaded model."""

    batching: Batching

    description: ClassVar[str]
    """What a message calls a model of this kind, such as "a masked encoder"."""
    can_generate: ClassVar[bool] = False
    can_be_edited: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def accepts(cls, checkpoint: Checkpoint) -> bool:
        """Say whether a checkpoint's config describes a model of this kind."""

    @classmethod
    def settings(cls, spec: ModelSpec) -> dict[str, Any]:
        """Pick out the options that only this kind heeds, where they are not the default. They join the `Condition`."""
        return {}

    @classmethod
    @abstractmethod
    def encoder(cls, checkpoint: Checkpoint, chat: bool) -> Encoder:
        """Make the object that turns texts into the spans of tokens that this kind reads."""

    @classmethod
    @abstractmethod
    def load(cls, checkpoint: Checkpoint) -> Self:
        """Load the weights through this kind's Auto class, check them, and choose a way of batching."""

    @abstractmethod
    def log_probabilities(self, spans: Sequence[Span], progress: Progress) -> Tensor:
        """Score the spans of `Encoder.answers`. The result is [spans]."""

    @abstractmethod
    def mean_states(self, spans: Sequence[Span], layers: Sequence[int], progress: Progress) -> Tensor:
        """Average the hidden states over the spans of `Encoder.pooled`. The result is [spans, layers, width]."""

    def states_and_token_scores(
        self, pooled: Sequence[Span], layers: Sequence[int], scored: Sequence[Span], progress: Progress
    ) -> tuple[Tensor, Sequence[Tensor] | None]:
        """Compute `mean_states`, and the log-probability of each token in the same texts' spans of `Encoder.scored`.

        A kind that gives no probabilities to its input returns None for them, as is done here.
        """
        return self.mean_states(pooled, layers, progress), None

    def generate(self, prompts: Sequence[Tokens], limit: int, done: Finished, progress: Progress) -> list[list[int]]:
        """Continue each prompt greedily, by at most `limit` tokens. A kind with `can_generate` overrides this."""
        raise NotImplementedError


def unsupported(checkpoint: Checkpoint) -> ComposeError:
    """Make the error for a model of no known kind."""
    return ComposeError(
        f"{checkpoint.name} ({checkpoint.config.model_type}) is not a causal language model, a masked encoder or a "
        "text-to-text encoder-decoder. Choose one that is, such as HuggingFaceTB/SmolLM2-135M."
    )
