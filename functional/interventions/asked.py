"""What the model is asked while it is edited, and where in each question the probe's direction is applied.

Where the probe read a `probe_text`, the edit acts on its last quotation in the question, or else on the question's last
token. The probe's direction stays, and means, spread and erasers are fitted again on those tokens. An option's state
comes too late to change its own probability, so a question is put after the right option and a wrong one.
"""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose.conditions import Chars, Pooling
from compose.engine.prefix_tree import Ints, shared_length
from compose.job import Job
from compose.tasks import ProbeTexts, Task
from compose.tasks.compared import questions_about
from compose.tasks.templates import fill
from compose.verdicts.use import Scope
from functional.interventions.settings import EditSettings, rates_options


@dataclass(frozen=True)
class Asked:
    """The questions of a task, each with a label that the probe reads and the same classes of answer."""

    task: Task
    prompt: str
    scope: Scope
    classes: tuple[str, ...]
    items: pd.DataFrame
    """A row for each question. That of an option has its item's name, followed by its own number."""
    source: Ints
    """[questions]: the item's place in the task."""
    contexts: list[str]
    candidates: list[list[str]]
    pooling: Pooling
    """Where the probed tokens lie in the contexts."""
    options: pd.DataFrame | None = None
    """Each judged option's row among the probed texts."""

    @classmethod
    def of(cls, job: Job, settings: EditSettings, texts: ProbeTexts) -> "Asked":
        """Render the questions. `texts` are those that the probe read."""
        task = job.task
        if rates_options(task):
            options, asked = _judgements(task, settings, texts)
            return _located(asked, options, job.chat)
        first = questions_about(task, task.spec.prompts[0], task.items)
        scope, rows, pooling = Scope(classes=len(task.classes)), np.arange(len(task.items)), texts.pooling
        asked = cls(
            task, first.prompt, scope, task.classes, task.items, rows, first.contexts, first.candidates, pooling
        )
        return asked if task.spec.probe_text is None else _located(asked, texts, job.chat)

    @property
    def fits_on_cache(self) -> bool:
        """Whether the cached training states fit the edits of the probed tokens. Otherwise training items are run.

        An eraser only works on states like those that fitted it, which another text's are not. The few items of
        a cross-validated task are quicker to run than their cache would be to restore, if it was pruned.
        """
        return self.scope.tokens == "probed" and "cv_fold" not in self.items

    @property
    def contrasts(self) -> Ints:
        """[questions, 2]: a margin is the second of these classes' log-probability less the first's.

        Among more than two classes, the second is the item's own and the first is drawn from the others.
        """
        labels, count = self.items["label"].to_numpy(), len(self.classes)
        if count == 2:
            return np.tile([0, 1], (len(labels), 1))
        ahead = np.random.default_rng([self.task.seed, count]).integers(1, count, size=len(labels))
        return np.stack([(labels + ahead) % count, labels], axis=1)

    @property
    def pair_sets(self) -> NDArray:
        """[questions]: those with one number and different labels are minimal pairs."""
        if self.options is not None:
            return self.source
        return self.task.cells.groupby(list(self.task.spec.pairs), sort=False).ngroup().to_numpy()

    def filled(self, rows: list[int]) -> list[Chars]:
        """Find each context from the first character that can tell its label: after examples and fixed words."""
        ends = [len(self.contexts[row].rstrip()) for row in rows]
        if self.options is not None:
            return list(zip(self.options["candidate_start"].iloc[rows].tolist(), ends, strict=True))
        context = self.task.spec.prompts[0].context
        alone = (fill(context, row).rstrip() for row in self.task.rows(self.items.index[rows]))
        return [
            (end - max(1, len(question) - shared_length(question, context.partition("{")[0])), end)
            for end, question in zip(ends, alone, strict=True)
        ]


def _judgements(task: Task, settings: EditSettings, texts: ProbeTexts) -> tuple[ProbeTexts, Asked]:
    """Ask whether each item's right option is correct, and whether one of its wrong ones is.

    The probe reads an option once it is written. That state cannot change the option's own probability, so an edit
    of it shows nothing unless a question follows.
    """
    right, counts = task.items["label"].to_numpy(), np.bincount(pd.factorize(texts.items["item"])[0])
    wrong = (right + np.random.default_rng([task.seed, 1]).integers(1, counts)) % counts
    source, place = np.arange(len(right)).repeat(2), np.stack([wrong, right], axis=1).ravel()
    options = texts[((counts.cumsum() - counts)[source] + place).tolist()]
    items = task.items.iloc[source].drop(columns=["n_options", "right_text"], errors="ignore").reset_index(drop=True)
    names = [f"{item}/{number}" for item, number in zip(items["item"], place, strict=True)]
    items = items.assign(item=names, label=np.tile([0, 1], len(right)))
    contexts = [text + settings.judgement for text in options.texts]
    classes, candidates = tuple(map(str.strip, settings.judgement_choices)), [settings.judgement_choices] * len(items)
    scope = Scope(judges_options=True)
    return options, Asked(
        task, texts.prompt, scope, classes, items, source, contexts, candidates, options.pooling, options.items
    )


def _located(asked: Asked, texts: ProbeTexts, chat: bool) -> Asked:
    """Move the probed tokens to where every question quotes the probe's text, or else to the questions' last token."""
    pooling, ranges = texts.pooling, []
    at_end = replace(asked, scope=replace(asked.scope, tokens="last"), pooling=Pooling())
    if chat and pooling.method == "last":  # the probe read the chat template's last token, and none of the text's
        return at_end
    for row, (text, context) in enumerate(zip(texts.texts, asked.contexts, strict=True)):
        if asked.options is not None:
            shift = 0
        elif quotes := [*re.finditer(rf"(?<!\w){re.escape(text.strip())}(?!\w)", context)]:
            shift = quotes[-1].end() - len(text)
        else:
            return at_end
        first = len(text) - 1 if pooling.method == "last" else len(text) - len(text.lstrip())
        start, stop = pooling.ranges[row] if pooling.ranges else (first, len(text))
        ranges.append((start + shift, stop + shift))
    return replace(asked, scope=replace(asked.scope, tokens="quoted"), pooling=Pooling.of(ranges))
