"""The probe of a model's own errors, on new questions: the model answers, and the probe rates that answer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from compose.engine.answers import ModelAnswer
from compose.engine.backbone import Backbone
from compose.engine.encoding import Encoder
from compose.errors import ComposeError
from compose.job.recipe import item_key
from compose.statistics.choices import choose, padded
from compose.study.prediction.probe import LoadedProbe
from compose.targets import WrittenAnswer
from compose.tasks import Questions, Task
from compose.tasks.items import asked_items
from compose.tasks.spelling import has_equal
from compose.tasks.templates import columns_of

_CLASSES = ("wrong", "right")


class ErrorProbe(LoadedProbe[Questions]):
    """A probe that reads the states from which the model's own answer came."""

    @property
    def output_columns(self) -> list[str]:
        about = ["answer", "cut_off"] if isinstance(self.subject.target, WrittenAnswer) else ["answer"]
        return [*about, "prediction", *(f"probability_{name}" for name in _CLASSES)]

    @property
    def _columns(self) -> set[str]:
        first = self.recipe.spec.prompts[0]
        return {*columns_of(first.context), *first.choice_columns}

    def _texts(self, task: Task) -> Questions:
        items = list(asked_items(task, prompt := task.spec.prompts[0], task.items))
        keys, candidates = [item_key(item.texts) for item in items], [list(item.options) for item in items]
        if any(map(has_equal, candidates)):
            raise ComposeError("two candidates are equal. Change one.")
        contexts = [self._examples(key) + item.text for key, item in zip(keys, items, strict=True)]
        return Questions(prompt.name, task.items.assign(key=keys), contexts, candidates)

    def _check_lengths(self, task: Task, texts: Questions, encoder: Encoder) -> None:
        with task.naming_rows(texts.items):
            if isinstance(task.target, WrittenAnswer):
                encoder.prompts(texts.contexts, room=task.spec.max_new_tokens)
            else:
                encoder.answers(texts.contexts, texts.candidates)

    def _predictions(self, task: Task, texts: Questions, backbone: Backbone) -> dict[str, Sequence[Any]]:
        keys = texts.items["key"].tolist()
        answers, outputs = self._answers(task, texts, backbone)
        states = torch.stack([torch.cat([one.question_state, one.answer_state], dim=1) for one in answers])
        logits = self.classifier.logits(states, list(map(self._fold, keys)))
        shares = zip(_CLASSES, logits.softmax(dim=1).T.tolist(), strict=True)
        return {
            "answer": outputs,
            "cut_off": [one.cut_off for one in answers],
            "prediction": [_CLASSES[place] for place in choose(logits.numpy(), keys)[0]],
            **{f"probability_{name}": values for name, values in shares},
        }

    def _answers(self, task: Task, texts: Questions, backbone: Backbone) -> tuple[list[ModelAnswer], list[str]]:
        spec, layers = task.spec, self.classifier.layers
        if isinstance(task.target, WrittenAnswer):
            written = backbone.answer(texts.contexts, spec.max_new_tokens, spec.stop, layers)
            return written, [one.text.strip() for one in written]
        offered = backbone.choose(texts.contexts, texts.candidates, layers)
        scores = padded([np.array([one.score for one in row]) for row in offered], max(map(len, offered)))
        places = choose(scores, texts.items["key"])[0]
        outputs = [candidates[place].strip() for candidates, place in zip(texts.candidates, places, strict=True)]
        return [row[place] for row, place in zip(offered, places, strict=True)], outputs
