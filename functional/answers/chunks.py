"""The chunks of the stage's work. Each is one batch of the model, and is done once its `path` exists."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from compose.activations import Manifest, write_shard
from compose.engine.answers import ModelAnswer
from compose.engine.backbone import Backbone
from compose.engine.encoding import Encoder
from compose.engine.steps import Progress
from compose.job.parts import write_part
from compose.statistics.choices import padded
from compose.targets import WrittenAnswer
from compose.tasks import Questions, Task
from functional.requests import Requests, best

_Asked = tuple[list[ModelAnswer], dict[str, object]]
"""The engine's answers, and the columns that say what they were."""


@dataclass(frozen=True)
class AnswerChunk:
    """Some questions, with the files that take their answers and their states."""

    task: Task
    asked: Questions
    """Its items keep their index in the task, which is also their row in the caches."""
    part: Path
    """The file of the answers. Its name stands for all that shapes them."""
    shards: tuple[tuple[Path, Manifest], ...] = ()
    """The shards that are still to be written, each with the manifest of its cache."""
    given: pd.DataFrame | None = None
    """The answers, if they are known and only their states are lacking."""

    @property
    def path(self) -> Path:
        """The file that is written last."""
        return self.part if self.given is None else self.shards[-1][0]

    def __len__(self) -> int:
        return len(self.asked.items)

    def tokens(self, encoder: Encoder) -> int:
        """Count at most how many tokens `compute` takes. This fails on any text that `compute` would fail on."""
        asked = self._requests.asked
        contexts, room = asked.contexts, self.task.spec.max_new_tokens
        with self.task.naming_rows(asked.items):
            if not isinstance(self.task.target, WrittenAnswer):
                return encoder.scoring_cost(encoder.answers(contexts, asked.candidates)) + sum(
                    map(len, asked.candidates)  # a candidate's last token is run too, for its state
                )
            return encoder.prompting_cost(encoder.prompts(contexts, room=room)) + len(contexts) * room

    def compute(self, backbone: Backbone, progress: Progress) -> None:
        """Ask the questions, or read the given answers, and write the files."""
        layers = self.shards[0][1].inputs["layers"] if self.shards else None
        ask = self._written if isinstance(self.task.target, WrittenAnswer) else self._chosen
        with self.task.naming_rows(self._requests.asked.items):
            answers, columns = ask(backbone, layers, progress)
        for path, manifest in self.shards:
            at_question = manifest.inputs["pooling"] == "question"
            states = torch.stack([one.question_state if at_question else one.answer_state for one in answers])
            write_shard(path, manifest.fingerprint, self.asked.items.index.tolist(), layers or [], states.numpy())
        if self.given is None:
            tokens = [np.array(answer.tokens, dtype=np.int64) for answer in answers]
            scores = [np.asarray(answer.log_probabilities, dtype=np.float32) for answer in answers]
            write_part(self.part, pd.DataFrame(columns | {"tokens": tokens, "log_probabilities": scores}))

    @cached_property
    def _requests(self) -> Requests:
        return Requests.of(self.asked)

    def _written(self, backbone: Backbone, layers: list[int] | None, progress: Progress) -> _Asked:
        spec, prompts = self.task.spec, self.asked.contexts
        if self.given is not None:
            tokens = [row.tolist() for row in self.given["tokens"]]
            return backbone.read_answers(prompts, tokens, layers, progress=progress), {}
        answers = backbone.answer(prompts, spec.max_new_tokens, spec.stop, layers, progress=progress)
        outputs = [one.text if self.task.spec.is_verbatim else one.text.strip() for one in answers]
        return answers, {"output": outputs, "cut_off": [one.cut_off for one in answers]}

    def _chosen(self, backbone: Backbone, layers: list[int] | None, progress: Progress) -> _Asked:
        asked, requests = self.asked, self._requests
        found = backbone.choose(requests.asked.contexts, requests.asked.candidates, layers, progress=progress)
        offered = [list(chain(*rows)) for rows in requests.by_question(found)]
        if self.given is not None:
            return [row[place] for row, place in zip(offered, self.given["prediction"], strict=True)], {}
        scores = padded([np.array([one.score for one in row]) for row in offered], len(self.task.classes))
        places, _ = best(self.task, scores, asked.items.assign(prompt=asked.prompt))
        return [row[place] for row, place in zip(offered, places, strict=True)], {
            "output": [texts[place].strip() for texts, place in zip(asked.candidates, places, strict=True)],
            "cut_off": False,
            "prediction": places,
            "probability": torch.from_numpy(scores).softmax(dim=1).numpy()[np.arange(len(places)), places],
        }


@dataclass(frozen=True)
class TruthChunk:
    """Questions about the model's own answers, and the file that takes its probability of "true" for each."""

    asked: Questions
    outputs: list[str]
    path: Path

    def __len__(self) -> int:
        return len(self.asked.items)
