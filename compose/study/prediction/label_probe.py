"""The probe of a task's labels, on new rows: it predicts a class, a candidate, an option or a number."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from compose.conditions import Pooling
from compose.engine.backbone import Backbone
from compose.engine.encoding import Encoder
from compose.errors import ComposeError
from compose.job.recipe import item_key
from compose.statistics.choices import choose
from compose.study.prediction.probe import LoadedProbe
from compose.study.prediction.tokens import token_logits
from compose.targets import Classes, Quantity, RightCandidate, RightOption
from compose.tasks import ProbeTexts, Task, probe_texts
from compose.tasks.readers.table import Table
from compose.tasks.templates import columns_of

_TEXTS_BY_TOKEN = 32
"""The states of every token are held for only so many texts."""


class LabelProbe(LoadedProbe[ProbeTexts]):
    """A probe that reads the states of the task's probed text."""

    @property
    def output_columns(self) -> list[str]:
        if isinstance(self.subject.target, Quantity):
            return ["prediction"]
        if isinstance(self.subject.target, RightOption):
            return ["prediction", "probability", "probabilities"]
        monitoring = ["score", *(f"flagged_at_fpr_{percent}" for percent in self.thresholds)]
        shares = (f"probability_{name}" for name in self._names({}))
        return ["prediction", *shares, *(monitoring if self.subject.metric == "auroc" else ())]

    def predict_tokens(self, table: Table) -> Iterator[pd.DataFrame]:
        """A `score` is a number, the log-odds of the second of two classes, or else those of the row's prediction."""
        spec, classes = self.recipe.spec, self.subject.classes
        if len(spec.span) > 1 or isinstance(self.subject.target, RightCandidate):
            raise ComposeError("this probe reads pairs or candidates, and no single token. Leave --per_token out.")
        task, texts, encoder = self.checked(table)
        backbone = self._backbone(encoder)
        found = pd.DataFrame(self._predictions(task, texts, backbone), task.items.index)
        for at, (index, prediction) in enumerate(found["prediction"].items()):
            tokens, logits = token_logits(
                backbone, self.classifier, texts[[at]], self._fold(texts.items["key"].iloc[at])
            )
            scores = logits[:, 0]
            if not isinstance(self.subject.target, Quantity):
                own = torch.arange(len(classes)) == (1 if len(classes) == 2 else classes.index(prediction))
                scores = logits[:, own][:, 0] - logits[:, ~own].logsumexp(dim=1)
            share = found.at[index, f"probability_{prediction}"] if prediction in classes else None
            scored = tokens.assign(score=scores.numpy(), row_prediction=prediction, row_probability=share)
            yield scored.set_axis([index] * len(scored))

    @property
    def _pooling(self) -> Pooling:
        return Pooling.of(self.recipe.config["pooling"])

    @property
    def _columns(self) -> set[str]:
        spec = self.recipe.spec
        context = spec.prompts[0].context if spec.probe_text is None else spec.probe_text
        reads_candidates = spec.prompts and isinstance(self.subject.target, RightCandidate)
        of_candidates = spec.prompts[0].choice_columns if reads_candidates else ()
        return {*columns_of(context), *of_candidates, *spec.span_columns, self._pooling.column} - {""}

    def _names(self, row: dict[str, str]) -> list[str]:
        spec, target = self.recipe.spec, self.subject.target
        return list(target.classes) if isinstance(target, Classes) else spec.task_kind.answer_names(spec, row)

    def _texts(self, task: Task) -> ProbeTexts:
        bare = probe_texts(task, self._pooling)
        assert bare is not None
        if self.classifier.reads == "pairs" and (bare.items["item"].value_counts() != 2).any():
            raise ComposeError("this probe compares two candidates. Give exactly two.")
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
        logits = self._logits(texts, backbone)
        if isinstance(task.target, Quantity):
            return {"prediction": logits[:, 0].tolist()}
        items = texts.items.groupby("item", sort=False)["key"]
        predictions, probabilities = [], []
        for row, key, part in zip(
            task.rows(task.items.index), items.first(), logits.split(items.size().tolist()), strict=True
        ):
            names = self._names(row)
            rated = replace(task.target, classes=tuple(names)).by_item(part)
            predictions.append(names[choose(np.asarray(rated), [key])[0][0]])
            probabilities.append(dict(zip(names, rated[0].softmax(dim=0).tolist(), strict=True)))
        if isinstance(task.target, RightOption):
            chosen = [shares[name] for name, shares in zip(predictions, probabilities, strict=True)]
            return {"prediction": predictions, "probability": chosen, "probabilities": probabilities}
        by_name = {f"probability_{name}": [shares[name] for shares in probabilities] for name in self._names({})}
        found = {"prediction": predictions, **by_name}
        return found | (self._flags(logits, texts) if self.subject.metric == "auroc" else {})

    def _flags(self, logits: Tensor, texts: ProbeTexts) -> dict[str, Any]:
        """A row that gets the mean of the folds' logits also gets the mean of their thresholds."""
        scores, folds = (logits[:, 1] - logits[:, 0]).numpy(), list(map(self._fold, texts.items["key"]))
        return {"score": scores} | {
            f"flagged_at_fpr_{percent}": scores > [np.mean(cuts) if fold is None else cuts[fold] for fold in folds]
            for percent, cuts in self.thresholds.items()
        }

    def _logits(self, texts: ProbeTexts, backbone: Backbone) -> Tensor:
        rows, is_pooled = range(len(texts.items)), self.classifier.reads != "tokens"
        read, size = (backbone.hidden_states, len(rows)) if is_pooled else (backbone.token_states, _TEXTS_BY_TOKEN)
        logits = []
        for part in (texts[list(rows[start : start + size])] for start in rows[::size]):
            states = read(part.texts, self.classifier.layers, pooling=part.pooling)
            logits.append(self.classifier.logits(states, list(map(self._fold, part.items["key"])), part.texts))
        return torch.cat(logits)
