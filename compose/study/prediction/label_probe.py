"""The probe of a task's labels, on new rows: it predicts a class, a candidate, an option or a number."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from compose.conditions import Pooling
from compose.engine.backbone import Backbone
from compose.engine.encoding import Encoder
from compose.job.recipe import item_key
from compose.statistics.choices import choose
from compose.study.prediction.probe import Probe
from compose.tasks import ProbeTexts, Task, probe_texts
from compose.tasks.templates import columns_of


class LabelProbe(Probe[ProbeTexts]):
    """A probe that reads the states of the task's probed text."""

    @property
    def output_columns(self) -> list[str]:
        kind = self.recipe.spec.task_kind
        if kind.predicts_number:
            return ["prediction"]
        if kind.names_answers_by_row:
            return ["prediction", "probability", "probabilities"]
        return ["prediction", *(f"probability_{name}" for name in self._names({}))]

    @property
    def _pooling(self) -> Pooling:
        return Pooling.of(self.recipe.config["pooling"])

    @property
    def _columns(self) -> set[str]:
        spec = self.recipe.spec
        context = spec.prompts[0].context if spec.probe_text is None else spec.probe_text
        reads_candidates = spec.prompts and spec.task_kind.rows_each(len(self.subject.classes)) > 1
        of_candidates = spec.prompts[0].choice_columns if reads_candidates else ()
        return {*columns_of(context), *of_candidates, *spec.span_columns, self._pooling.column} - {""}

    def _names(self, row: dict[str, str]) -> list[str]:
        spec = self.recipe.spec
        kind = spec.task_kind
        return list(self.subject.classes) if kind.has_fixed_classes else kind.answer_names(spec, row)

    def _texts(self, task: Task) -> ProbeTexts:
        bare = probe_texts(task, self._pooling)
        assert bare is not None
        keys = bare.items.groupby("item", sort=False)["text"].transform(item_key).tolist()
        texts = [self._examples(key) + text for key, text in zip(keys, bare.texts, strict=True)]
        shifts = (len(self._examples(key)) for key in keys)
        ranges = tuple((start + by, end + by) for (start, end), by in zip(bare.pooling.ranges, shifts, strict=False))
        return replace(
            bare, items=bare.items.assign(text=texts, key=keys), pooling=replace(bare.pooling, ranges=ranges)
        )

    def _check_lengths(self, task: Task, texts: ProbeTexts, encoder: Encoder) -> None:
        with task.naming_rows(texts.items):
            encoder.probed(texts.texts, texts.pooling)

    def _predictions(self, task: Task, texts: ProbeTexts, backbone: Backbone) -> dict[str, Sequence[Any]]:
        states = backbone.hidden_states(texts.texts, self.classifier.layers, pooling=texts.pooling)
        logits = self.classifier.logits(states, list(map(self._fold, texts.items["key"])))
        if task.kind.predicts_number:
            return {"prediction": logits[:, 0].tolist()}
        items = texts.items.groupby("item", sort=False)["key"]
        predictions, probabilities = [], []
        for row, key, part in zip(
            task.rows(task.items.index), items.first(), logits.split(items.size().tolist()), strict=True
        ):
            names = self._names(row)
            rated = task.kind.by_item(part, len(names))
            predictions.append(names[choose(np.asarray(rated), [key])[0][0]])
            probabilities.append(dict(zip(names, rated[0].softmax(dim=0).tolist(), strict=True)))
        if task.kind.names_answers_by_row:
            chosen = [shares[name] for name, shares in zip(predictions, probabilities, strict=True)]
            return {"prediction": predictions, "probability": chosen, "probabilities": probabilities}
        by_name = {f"probability_{name}": [shares[name] for shares in probabilities] for name in self._names({})}
        return {"prediction": predictions, **by_name}
