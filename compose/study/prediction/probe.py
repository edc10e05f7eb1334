"""What every loaded probe does: it reads rows in batches, and has its model and its classifier at hand."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import pandas as pd

from compose.engine.backbone import Backbone
from compose.engine.encoding import Encoder
from compose.engine.lazy import LazyModel
from compose.errors import ComposeError
from compose.job.recipe import Recipe
from compose.results import Subject
from compose.study.prediction.folds import FoldEnsemble
from compose.study.prediction.rows import RowReader, Rows, tables_of
from compose.tasks import Task
from compose.tasks.readers.table import Table

Texts = TypeVar("Texts")


@dataclass(frozen=True, repr=False)
class LoadedProbe(ABC, Generic[Texts]):
    """A saved probe with its model, as `load_probe` returns it. The model's weights load on the first prediction."""

    subject: Subject
    recipe: Recipe
    states: dict[str, Any]
    """The inputs of the hidden states that it was fitted on."""
    model: LazyModel
    classifier: FoldEnsemble
    cv_fold: int | None = None
    thresholds: dict[int, list[float]] = field(default_factory=dict)
    """By per cent of false positives, the `score` above which each fold's probe flags a row."""

    def predict(self, rows: Rows) -> pd.DataFrame:
        """Predict each row of a DataFrame, or each dict of a list. They need only the columns that the probe reads.

        The result keeps the DataFrame's index, or numbers the dicts from 0.
        """
        size = self.reader.batch_size
        parts = [self.predict_table(table) for table in tables_of(rows, size, self.reader.wanted)]
        if not parts:
            return pd.DataFrame(columns=self.output_columns)
        found = pd.concat(part.set_axis(part.index + number * size) for number, part in enumerate(parts))
        return found.set_axis(rows.index[found.index]) if isinstance(rows, pd.DataFrame) else found

    def predict_table(self, table: Table) -> pd.DataFrame:
        """Predict one batch of rows, under their index."""
        task, texts, encoder = self.checked(table)
        backbone = self._backbone(encoder)
        return pd.DataFrame(self._predictions(task, texts, backbone), task.items.index)[self.output_columns]

    def predict_tokens(self, table: Table) -> Iterator[pd.DataFrame]:
        """Yield for each row a table of its tokens with their scores, under the row's index."""
        raise ComposeError(
            "this probe reads the model's answer, so it has no score for each token. Leave --per_token out."
        )

    def checked(self, table: Table) -> tuple[Task, Texts, Encoder]:
        """Make a batch's items, texts and encoder. This needs no weights, and names any row that cannot be read."""
        task = self.reader.task(table)
        try:
            texts = self._texts(task)
        except ComposeError:
            for index, item in task.items["item"].items():
                try:
                    self._texts(replace(task, items=task.items.loc[[index]], cells=task.cells.loc[[index]]))
                except ComposeError as error:
                    place = task.where(item)
                    raise ComposeError(str(error) if place in str(error) else f"{place}: {error}") from None
            raise
        encoder = self.model.encoder(self.states["chat"]).for_cells(self._literal_cells(task), task.spec.templates)
        self._check_lengths(task, texts, encoder)
        return task, texts, encoder

    @cached_property
    def reader(self) -> RowReader:
        """What finds the probe's columns in a table."""
        return RowReader(self.recipe, frozenset(self._columns) - self.recipe.spec.task_kind.template_names)

    @property
    @abstractmethod
    def output_columns(self) -> list[str]:
        """The columns of the predictions."""

    def __repr__(self) -> str:
        layers, reads = (", ".join(map(str, part)) for part in (self.classifier.layers, sorted(self.reader.columns)))
        return f"<{type(self).__name__} of {self.subject}, layer {layers}: {reads} -> {', '.join(self.output_columns)}>"

    @property
    @abstractmethod
    def _columns(self) -> set[str]:
        """The names that the probe's templates use."""

    @abstractmethod
    def _texts(self, task: Task) -> Texts:
        """Render what the model reads."""

    @abstractmethod
    def _check_lengths(self, task: Task, texts: Texts, encoder: Encoder) -> None:
        """Tokenise the texts, which fails on any that the model would fail on."""

    @abstractmethod
    def _predictions(self, task: Task, texts: Texts, backbone: Backbone) -> dict[str, Sequence[Any]]:
        """Run the model and the probe, for the values of each output column."""

    def _backbone(self, encoder: Encoder) -> Backbone:
        return replace(self.model.backbone(self.states["chat"]), encoder=encoder)

    def _examples(self, key: str) -> str:
        return self.recipe.other_examples.get(key, self.recipe.examples)

    def _fold(self, key: str) -> int | None:
        """The task's own items are read by the one probe that was not fitted on them."""
        return self.recipe.cv_folds.get(key) if self.cv_fold is None else self.cv_fold

    def _literal_cells(self, task: Task) -> list[str]:
        if task.spec.special_tokens:
            return []
        # What the cells of the worked examples spelt must stay text too.
        spelt = self.states.get("special tokens in cells", []) if self.recipe.examples else []
        of_examples = [token for token in spelt if not any(token in text for text in task.spec.templates)]
        return [*task.cells.to_numpy().ravel(), *of_examples]
