"""What the stages of one subject found, read from their files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from compose.errors import ComposeError, first_line
from compose.results import Score, StageResult, Subject, leading_probe, same_items
from compose.tasks.kinds import KINDS, Kind
from compose.verdicts.answers import Answers

_SHARED = {"weights": "weights", "classes": "classes", "metric": "headline metrics"}


@dataclass(frozen=True)
class Evidence:
    """Each table is read when it is first needed. What no stage has measured is None or empty."""

    results: Sequence[StageResult]
    untrained: "Evidence | None" = None
    """The same probe on random weights."""

    @property
    def subject(self) -> Subject:
        return self.results[0].subject

    @property
    def kind(self) -> Kind:
        return KINDS[(self.inside_stage or self.results[0]).subject.kind]

    @property
    def metric(self) -> str:
        return self.subject.metric if self.kind.trains_probe else self.kind.metric

    def stage(self, name: str) -> StageResult | None:
        return next((result for result in self.results if result.folder.name == name), None)

    @cached_property
    def inside_stage(self) -> StageResult | None:
        return self.stage("cosine") or leading_probe(self.results)

    @cached_property
    def inside_score(self) -> Score | None:
        """Names the layer and wording that stand for the inside view: the chosen probe's, or the final cosine's."""
        scores = [score for score in self.inside_stage.scores if not score.slice] if self.inside_stage else []
        cosines = [score for score in scores if score.method == "cosine"]
        best = [score for score in scores if score.view == "probe" and score.method.endswith("_best")]
        return max(cosines, key=lambda score: score.layer or 0) if cosines else next(iter(best), None)

    @cached_property
    def inside(self) -> Answers | None:
        result, score = self.inside_stage, self.inside_score
        if result is None or score is None:
            return None
        table = _read(result, "predictions", ["prediction", "correct"], split="test", layer=score.layer)
        return Answers.of(self.kind.as_answers(table))

    @cached_property
    def rivals(self) -> dict[str, Answers]:
        """The baselines that predict item by item without the model's learnt states, by method."""
        found, result, untrained = {}, self.inside_stage, self.untrained
        if result and (result.folder / "baselines.parquet").is_file():
            table = _read(result, "baselines", ["method", "prediction", "correct"])
            for method in table["method"].unique().to_pylist():
                found[method] = Answers.of(self.kind.as_answers(_rows(table, method=method)))
        if untrained and untrained.inside:
            found["random_weights"] = untrained.inside
        return found

    @cached_property
    def asked(self) -> dict[str, Answers]:
        """The model's answers to the test items in every wording, by method."""
        found = {}
        if self._logprob is not None:
            test = _rows(self._logprob, split="test")
            columns = {"logprob": "prediction", "logprob_calibrated": "prediction_calibrated"}
            found = {
                method: Answers.of(test, column) for method, column in columns.items() if column in test.column_names
            }
        if mcq := self.stage("mcq"):
            found["mcq_strict"] = Answers.of(_read(mcq, "predictions", ["prompt", "order", "prediction"], split="test"))
        return found

    @cached_property
    def best_wording(self) -> str | None:
        """The wording whose calibrated answers do best on the validation items; the first of several such."""
        if self._logprob is None or "logprob_calibrated" not in self.asked:
            return None
        if not len(validation := _rows(self._logprob, split="validation")):
            return None
        held = Answers.of(validation, "prediction_calibrated")
        return max(validation["prompt"].unique().to_pylist(), key=lambda name: held.only([name]).value(self.metric))

    def read_alike(self, other: "Evidence") -> bool:
        """Whether both inside views had the same texts, labels and splits, in the training items too."""
        ours, theirs = self.inside_stage, other.inside_stage
        if ours is None or theirs is None or not same_items([ours.subject, theirs.subject]):
            return False
        read = [(_states(result).get("text"), result.inputs.get("labels")) for result in (ours, theirs)]
        return read[0] == read[1]

    def asked_alike(self, other: "Evidence", method: str) -> bool:
        """Whether both models got the same wordings, word for word."""
        ours, theirs = (own.stage(method.partition("_")[0]) for own in (self, other))
        if ours is None or theirs is None or method not in other.asked:
            return False
        names = list(self.asked[method].by_prompt)
        texts = [[(r.subject.contexts.get(n), r.subject.candidates.get(n)) for n in names] for r in (ours, theirs)]
        return names == list(other.asked[method].by_prompt) and texts[0] == texts[1]

    def mismatch(self, *also: StageResult) -> str | None:
        """What the compared stages disagree on, if anything: then nothing may be paired."""
        compared = [r for r in self.results if r is self.inside_stage or r.folder.name in ("logprob", "mcq")]
        compared += also
        for field, what in _SHARED.items():
            if len({getattr(result.subject, field) for result in compared}) > 1:
                return what
        if not same_items(result.subject for result in compared):
            return "test items"
        if len({_states(result).get("dtype") for result in compared} - {None}) > 1:
            return "dtypes"
        probed = self.inside_score.prompt if self.inside_score else ""
        if len({r.subject.contexts.get(probed) for r in compared if r.folder.name != "mcq"} - {None}) > 1:
            return f"texts of prompt template {probed}"
        if self.inside and self.untrained and self.untrained.inside and not self.read_alike(self.untrained):
            return "items with random weights"
        others = [*self.rivals.values(), *(own for method, own in self.asked.items() if method != "mcq_strict")]
        return "test items" if self.inside and not all(map(self.inside.pairs_with, others)) else None

    @cached_property
    def _logprob(self) -> pa.Table | None:
        result = self.stage("logprob")
        wanted = ["split", "prompt", "prediction", "prediction_calibrated"]
        return _read(result, "predictions", wanted) if result else None


def _states(result: StageResult) -> dict[str, Any]:
    """What shaped the model's values. A probe has that from its cache."""
    return result.inputs.get("states", result.inputs)


def _read(result: StageResult, name: str, columns: Sequence[str], **where: Any) -> pa.Table:
    """Those of the columns that the table has, in the rows that match. Texts and logits stay on disk."""
    path = result.folder / f"{name}.parquet"
    try:
        with pq.ParquetFile(path) as file:
            present = file.schema_arrow.names
            if "chosen" in present:  # under cross-validation, each fold has a layer of its own
                where = {"chosen": True}
            where = {column: value for column, value in where.items() if column in present}
            wanted = ["item", "group", *where, *(column for column in ("label", *columns) if column in present)]
            return _rows(file.read(wanted, use_threads=False), **where)
    except (OSError, ValueError) as error:
        raise ComposeError(
            f"{path} cannot be read ({first_line(error)}). Delete {path.parent} and run its stage again."
        ) from None


def _rows(table: pa.Table, **where: Any) -> pa.Table:
    for column, value in where.items():
        table = table.filter(pc.equal(table[column], value))
    return table
