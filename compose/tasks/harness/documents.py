"""One document of an lm-eval task as a row. lm-eval writes its requests, and says which answer is right."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from os.path import commonprefix
from typing import Any

import numpy as np

from compose.errors import ComposeError
from compose.tasks.kinds.kind import Row, Scored
from compose.tasks.kinds.verbatim import PREAMBLE, VerbatimOpen, VerbatimOptions

CHOOSES, WRITES = "multiple_choice", "generate_until"


class Unanswerable(ComposeError):
    """A document that has no single right option. The message is a clause."""


@dataclass(frozen=True)
class Document:
    """A document of an lm-eval task, with the requests that lm-eval would send to a model."""

    task: Any
    doc: dict[str, Any]
    requests: list[Any]

    @classmethod
    def of(cls, task: Any, doc: dict[str, Any], number: int) -> "Document":
        """Write the requests. This draws the worked examples, so call it in the order of the documents."""
        return cls(task, doc, _requests(task, doc, number, task.config.num_fewshot or 0))

    @cached_property
    def row(self) -> Row:
        """The cells. The preamble, the `question` and a candidate add up to the text of a request."""
        if self.task.OUTPUT_TYPE == WRITES:
            (context,) = self._contexts
            return self._question(context) | VerbatimOpen.cells(self._accepted())
        if len(set(self._contexts)) == 1:
            context = self._contexts[0]
        else:  # as in WinoGrande. They part at a word's start, and the rest of each goes with its candidate
            shared = commonprefix(self._contexts)  # noqa: RUF071
            context = shared[: max(shared.rfind(" "), self._own_start)]
        choices = self.task.doc_to_choice(self.doc)
        requests = [request.args for request in self.requests[: len(choices)]]
        candidates = [(before + continuation)[len(context) :] for before, continuation in requests]
        given = (len(before) - len(context) for before, _ in requests)
        scored = list(map(Scored, given, map(len, choices)))
        return self._question(context) | VerbatimOptions.cells(candidates, scored, self._right_option)

    @property
    def shows_its_answer(self) -> bool:
        """Whether it is among its own worked examples. lm-eval only prevents that for the documents that it tests."""
        chooses = self.task.OUTPUT_TYPE == CHOOSES
        solved = "".join(self.requests[self._right_option].args) if chooses else self._contexts[0]
        return solved[self._question_start :].strip() in solved[: self._question_start]

    def is_right(self, output: str) -> bool:
        """Mark a written answer by the task's first filter and its first metric."""
        metric = first_metric(self.task)
        mark = self.task.process_results(self.doc, [self._filtered(output)]).get(metric)
        if not isinstance(mark, Real | np.bool_) or mark not in (0, 1):
            raise ComposeError(
                f"the metric {metric} of {self.task.task_name} gives {repr(mark)[:60]}, and Compose needs 0 or 1 for "
                "each answer. Put such a metric first under `metric_list`, in a task file that includes this one."
            )
        return bool(mark)

    @cached_property
    def _contexts(self) -> list[str]:
        count = len(self.task.doc_to_choice(self.doc)) if self.task.OUTPUT_TYPE == CHOOSES else 1
        if count < 2 and self.task.OUTPUT_TYPE == CHOOSES:
            raise Unanswerable("has fewer than two options")
        return [request.args[0] for request in self.requests[:count]]  # mutual information adds as many again

    @cached_property
    def _question_start(self) -> int:
        """Where the description and the worked examples end."""
        whole, config = self._contexts[0], self.task.config
        bare = _requests(self.task, self.doc, 0, 0)[0].args[0] if config.num_fewshot else whole
        own = bare.removeprefix(self.task.resolve_field(self.doc, config.description) or "")
        return len(whole) - len(own) if whole.endswith(own) else 0

    @property
    def _own_start(self) -> int:
        """Where the baselines start to read. They must see a description that is filled in from the document."""
        return self._question_start if self._contexts[0].startswith(self.task.config.description or "") else 0

    def _question(self, context: str) -> Row:
        start = self._own_start if context[self._own_start :].strip() else len(context)
        return {PREAMBLE: context[:start], "question": context[start:]}

    @cached_property
    def _right_option(self) -> int:
        """Ask the task's own scoring about a model that prefers each option in turn."""
        marks = []
        for preferred in range(len(self._contexts)):
            results = [(0.0 if place == preferred else -1.0, False) for place in range(len(self.requests))]
            with np.errstate(all="ignore"):  # an option may have no characters to divide by
                found = self.task.process_results(self.doc, results)
            if (mark := found.get("acc", found.get("acc_norm"))) is None:
                raise ComposeError(
                    f"{self.task.task_name} has neither acc nor acc_norm, so its right options are unknown. "
                    "Put acc under `metric_list`, in a task file that includes this one."
                )
            marks.append(mark)
        if marks.count(1) != 1 or marks.count(0) != len(marks) - 1:
            raise Unanswerable("has several right options" if any(marks) else "has no right option")
        return marks.index(1)

    def _accepted(self) -> list[str]:
        """The targets, or the part that the filter takes from each, such as the number at the end of a solution."""
        target = self.task.doc_to_target(self.doc)
        if self.task.config.doc_to_choice is not None and isinstance(target, int):
            target = self.task.doc_to_choice(self.doc)[target]
        texts = [str(text) for text in (target if isinstance(target, list) and target else [target])]
        parts = map(self._filtered, texts)
        return [
            (part if isinstance(part, str) and part and part in text else text).strip()
            for text, part in zip(texts, parts, strict=True)
        ]

    def _filtered(self, output: str) -> Any:
        answered, first = replace(self.requests[0], resps=[output], filtered_resps={}), first_filter(self.task)
        first.apply([answered])
        return answered.filtered_resps[first.name]


def first_filter(task: Any) -> Any:
    """Return the first of the pipelines that take an answer out of a model's text. lm-eval has no public way to it."""
    return task._filters[0]


def first_metric(task: Any) -> str:
    """Name the first of a task's metrics."""
    return next(iter(task.higher_is_better()))


def _requests(task: Any, doc: dict[str, Any], number: int, shots: int) -> list[Any]:
    """What `build_all_requests` does for a document. That serves only the test split."""
    context = task.fewshot_context(doc, num_fewshot=shots, gen_prefix=task.doc_to_prefix(doc))
    found = task.construct_requests(doc=doc, ctx=context, metadata=(task.task_name, number, 1))
    return found if isinstance(found, list) else [found]
