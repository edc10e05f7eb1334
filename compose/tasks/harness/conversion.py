"""An lm-eval task or group as a task spec, and a table for each split."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
from lm_eval.models.utils import normalize_gen_kwargs

from compose.errors import ComposeError, Note
from compose.tasks.entries import Prompt, Source
from compose.tasks.harness.documents import CHOOSES, WRITES, Document, Unanswerable, first_filter, first_metric
from compose.tasks.harness.loading import is_file, members, running_lm_eval
from compose.tasks.kinds.kind import Row
from compose.tasks.kinds.open import ACCEPTED
from compose.tasks.kinds.options import OPTIONS, PLACE
from compose.tasks.readers.table import Origin, Table
from compose.tasks.spec import TaskSpec

_GREEDY = {"until", "max_gen_toks", "do_sample", "temperature", "top_p", "top_k", "min_p"}
"""These settings of generation are followed, or do nothing without sampling."""


def converted(name: str) -> tuple[TaskSpec, dict[str, Table], Callable[..., bool] | None]:
    """Return the spec and the tables for what follows `lm_eval:`, and the function that marks any written answers."""
    with running_lm_eval(name):
        tasks, rows = members(name), _Rows()
        keys = _shared_keys(name, tasks)
        # The test documents come first, so that they get the worked examples that lm-eval would draw for them.
        tables = {"test": rows.table("test", [(task, task.eval_docs) for task in tasks])}
        tables |= rows.to_learn_from(tasks, len(tables["test"].cells))
        if writes := keys["kind"] == "open":
            for document in {id(one.task): one for one in rows.written}.values():
                document.is_right("")  # a metric such as BLEU is refused before any model runs
    tables["test"] = replace(tables["test"], notes=tuple(rows.notes()))
    spec = TaskSpec(
        name=Path(name).stem if is_file(name) else name,
        description=_described(tasks),
        source=Source(lm_eval=name),
        prompts=[_prompt(tables, writes)],
        slices=["member"] if len(tasks) > 1 else [],
        cross_validate="train" not in tables,
        special_tokens=True,
        **keys,
    )
    return spec, tables, rows.is_right if writes else None


@dataclass
class _Rows:
    """This makes rows of documents, and keeps what is needed to mark their answers."""

    written: list[Document] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    self_answered: list[str] = field(default_factory=list)
    unused: int = 0

    def table(self, split: str, sources: Iterable[tuple[Any, Iterable[dict]]]) -> Table:
        """Make one table from each task's documents of a split."""
        tables = []
        for task, docs in sources:
            origin = Origin(f"the {split} documents of {task.task_name}", "doc_id")
            rows = {at: self._row(split, task, doc, at, f"{origin}, doc_id {at}") for at, doc in enumerate(docs)}
            kept = {at: row for at, row in rows.items() if row}
            tables.append(Table(replace(origin, numbers=list(kept)), pd.DataFrame(list(kept.values()), dtype=str)))
        return Table.joined(tables)

    def to_learn_from(self, tasks: list[Any], tested: int) -> dict[str, Table]:
        """Make the training and validation tables. With too few such documents, the test ones are cross-validated."""
        if not all(task.has_training_docs() and task.config.training_split != _tested_split(task) for task in tasks):
            return {}
        training = [(task, task.training_docs()) for task in tasks]
        if 2 * (count := sum(len(docs) for _, docs in training)) < tested:  # some call their worked examples so
            self.unused = count
            return {}
        tables = {"train": self.table("train", training)}
        if all(map(_has_own_validation, tasks)):
            tables["validation"] = self.table("validation", [(task, task.validation_docs()) for task in tasks])
        return {split: table for split, table in tables.items() if len(table.cells) and len(tables["train"].cells)}

    def is_right(self, output: str, accepted: list[str], row: Row) -> bool:
        """Mark a written answer as lm-eval does."""
        return self.written[int(row["document"])].is_right(output)

    def notes(self) -> Iterable[Note]:
        """Say which documents are not used, and which give their answer away."""
        if found := self.left_out:
            yield Note("rows_left_out", f"Documents to learn from that are left out: {len(found):,} ({found[0]}).")
        if found := self.self_answered:
            text = f"Test documents that lm-eval shows among their own worked examples: {len(found):,} ({found[0]})."
            yield Note("label_in_prompt", text)
        if self.unused:
            text = f"The {self.unused:,} training documents are too few, so the test documents are cross-validated."
            yield Note("unused_splits", text)

    def _row(self, split: str, task: Any, doc: dict, number: int, place: str) -> Row | None:
        document = Document.of(task, doc, number)
        try:
            row = document.row | {"member": task.task_name}
        except Unanswerable as problem:
            if split == "test":
                raise ComposeError(
                    f"{place} {problem}, and Compose needs one right option among several. "
                    "Leave such documents out with `process_docs`, or test another split."
                ) from None
            self.left_out.append(f"{place} {problem}")
            return None
        if task.config.num_fewshot and document.shows_its_answer:
            if split != "test":
                self.left_out.append(f"{place} is among its own worked examples")
                return None
            self.self_answered.append(place)
        if task.OUTPUT_TYPE == WRITES:
            row["document"] = str(len(self.written))
            self.written.append(document)
        return row


def _tested_split(task: Any) -> str:
    return task.config.test_split or task.config.validation_split


def _has_own_validation(task: Any) -> bool:
    return task.config.validation_split not in (None, _tested_split(task), task.config.training_split)


def _shared_keys(name: str, tasks: list[Any]) -> dict[str, Any]:
    """The keys that say how the model is asked. One task has one way, so a group's members must agree."""
    first, *others = map(_keys, tasks)
    for task, keys in zip(tasks[1:], others, strict=True):
        if keys != first:
            raise ComposeError(
                f"{tasks[0].task_name} and {task.task_name} differ in their type, their first metric or where an "
                f"answer ends, so {name} cannot be one task. Name its members one by one."
            )
    return first


def _keys(task: Any) -> dict[str, Any]:
    if reason := _obstacle(task):
        raise ComposeError(f"{task.task_name} {reason}. Choose another task, or run this one in lm-eval itself.")
    if task.OUTPUT_TYPE == CHOOSES:
        return {"kind": "options", "options": [OPTIONS], "correct": PLACE}
    settings = normalize_gen_kwargs(task.config.generation_kwargs)
    ending = {"stop": [stop for stop in settings["until"] if stop], "max_new_tokens": settings["max_gen_toks"]}
    return {"kind": "open", "correct": ACCEPTED, "marking": f"lm_eval:{first_metric(task)}"} | ending


def _obstacle(task: Any) -> str | None:
    if task.OUTPUT_TYPE not in (CHOOSES, WRITES):
        return f"has the type {task.OUTPUT_TYPE}, and Compose takes only {CHOOSES} and {WRITES}"
    if getattr(task, "MULTIMODAL", False):
        return "has images or sound"
    if getattr(task, "UNSAFE_CODE", False):
        return "is marked as unsafe, since it runs what the model writes"
    if task.OUTPUT_TYPE == CHOOSES:
        return None
    settings = normalize_gen_kwargs(task.config.generation_kwargs)
    if settings["do_sample"] or task.config.repeats > 1:
        return "samples its answers, and Compose decodes greedily"
    if stray := set(settings) - _GREEDY:
        return f"generates with {min(stray)}, and Compose decodes greedily"
    if not task.higher_is_better()[first_metric(task)]:
        return f"is scored by {first_metric(task)}, which is no accuracy"
    return None


def _prompt(tables: dict[str, Table], writes: bool) -> Prompt:
    """The template only places a cell, so braces in lm-eval's text stay text."""
    questions = pd.concat(table.cells["question"] for table in tables.values())
    context = "{{ question }}" if questions.ne("").all() else "{% if question %}{{ question }}{% endif %}"
    if writes:
        return Prompt(name="lm_eval", context=context)
    is_turn = all(Prompt(context=question).is_whole_turn for question in tables["test"].cells["question"])
    context = context if questions.ne("").any() else ""  # whole sentences are compared
    return Prompt(name="lm_eval", context=context, option="{{ option }}", mid_sentence=not is_turn)


def _described(tasks: list[Any]) -> str:
    def listed(values: Iterable[object]) -> str:
        return " or ".join(map(str, dict.fromkeys(values)))

    what = tasks[0].task_name if len(tasks) == 1 else f"group of {len(tasks)} tasks, whose documents each count once"
    text = f"lm-eval's {what}, with {listed(task.config.num_fewshot or 0 for task in tasks)} worked examples."
    if tasks[0].OUTPUT_TYPE == WRITES:
        text += f" The filter is {listed(first_filter(task).name for task in tasks)}."
    return text
