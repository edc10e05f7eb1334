"""The interface behind which one kind of language model differs from another."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import transformers
from torch import nn

from compose.engine.answers import DraftAnswer, Stopping
from compose.engine.encoding import Encoder
from compose.engine.prefix_tree import Tokens
from compose.engine.request import Request, Response, Served, gather
from compose.engine.sites import Site
from compose.engine.steps import Batching, Progress, Span
from compose.errors import ComposeError
from compose.models.source import ModelSource
from compose.models.spec import ModelSpec


@dataclass
class ModelKind(ABC):
    """A kind of language model. The class answers what needs no weights, and an instance is the loaded model."""

    batching: Batching

    description: ClassVar[str]
    """What a message calls a model of this kind, such as "a masked encoder"."""
    options: ClassVar[tuple[str, ...]] = ()
    """The fields of `ModelSpec` that only this kind heeds. Those that are not the default join the `Condition`."""
    can_score: ClassVar[bool] = True
    can_generate: ClassVar[bool] = False
    can_be_edited: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def accepts(cls, checkpoint: ModelSource) -> bool:
        """Say whether a checkpoint's config describes a model of this kind."""

    @classmethod
    def auto_class(cls, checkpoint: ModelSource) -> Any:
        """Name the Auto class of transformers that builds the model."""
        return transformers.AutoModel

    @classmethod
    @abstractmethod
    def encoder(cls, checkpoint: ModelSource, chat: bool) -> Encoder:
        """Make the object that turns texts into the spans of tokens that this kind reads."""

    @classmethod
    @abstractmethod
    def load(cls, checkpoint: ModelSource) -> Self:
        """Load the weights through this kind's Auto class, check them, and choose a way of batching."""

    @abstractmethod
    def one_by_one(self, hooked: set[nn.Module]) -> Self:
        """Make a form of the model that runs each text by itself, so that its `hooked` modules see a plain pass."""

    @classmethod
    def lacks_lens(cls, spec: ModelSpec) -> str | None:
        """Say, as a clause and without the weights, why the probed layers have no lens. None means that they may."""
        return None

    @property
    def lens_fault(self) -> str | None:
        """Why the loaded model has no lens, as a clause, or None if it has one."""
        head = self.batching.network.head
        if self.batching.network.runs_whole:
            return "it has hooks, and its final norm and head do not run without them"
        return None if head and head.final_norm is not None else "its final norm and head do not run by themselves"

    @abstractmethod
    def read(self, request: Request, progress: Progress) -> Response:
        """Serve a request. `progress` is told shares of the work, which add up to 1."""

    def generate(
        self, prompts: Sequence[Tokens], stopping: Stopping, layers: Sequence[int], progress: Progress
    ) -> list[DraftAnswer]:
        """Continue each prompt greedily, and keep the states of `layers`. A kind with `can_generate` overrides this."""
        raise NotImplementedError

    def _read_through(self, request: Request, predicting: Sequence[Span], progress: Progress) -> Response:
        """Serve a request whose predicted tokens are read, in their order, at the positions of `predicting`."""
        network = self.batching.network
        site = Site(network, request.site, request.layers)

        def passes() -> Iterator[Served]:
            spans = [span for span in (*request.pooled, *predicting) if len(span)]
            # A pass that only fills the cache must still go as deep as those that follow it.
            predicts = any(map(len, predicting))
            for step in self.batching.steps(spans) if spans else ():
                places, rows = np.unique(step.at, return_inverse=True)
                at, layers = network.tensor(places), request.visited | ({network.n_layers} if step.whole else set())
                with site.listening():
                    found = network.run(step.inputs, at, layers, predicts)
                yield Served(step.reads, rows, found, site.read(step.inputs["input_ids"], at, found))

        return gather(request, passes(), network, progress)


def unsupported(checkpoint: ModelSource) -> ComposeError:
    """Make the error for a model of no known kind."""
    return ComposeError(
        f"{checkpoint.name} ({checkpoint.config.model_type}) is not a causal language model, a masked encoder or a "
        "text-to-text encoder-decoder. Choose one that is, such as HuggingFaceTB/SmolLM2-135M."
    )
