"""What predicts a model's errors without its hidden states: the question, its answer's text, and the right answer."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import pad

from compose.activations import Embeddings
from compose.errors import notice
from compose.results.texts import between_template
from compose.targets import Classes
from compose.verdicts.errors import RIGHT_ANSWER
from probes.baselines import TextModels, baseline_predictions, majority
from probes.errors.answers import Answers
from probes.items import Fold, Items
from probes.patterns import Patterns
from probes.surface import Surface


def error_baselines(answers: Answers) -> pd.DataFrame:
    """Fit each baseline, and return a row for each validation or test item and `method`."""
    items, questions = answers.items, between_template(answers.table["question"].tolist())
    if (both := answers.embeddings) is None:
        notice(
            f"{answers.result.subject} gets no lexical baseline of its errors, as "
            f"{Embeddings.path(answers.caches[0])} is missing. Run the study again, which adds it."
        )
    of_questions = both and replace(both, words=both.words[:, :1], repeated=both.repeated[:, :1])
    answered = [f"{question}\n{output}" for question, output in zip(questions, answers.table["output"], strict=True)]
    with_answer = baseline_predictions(items, answered, both).query("method != 'group_majority'")
    tables = [
        baseline_predictions(items, questions, of_questions),
        with_answer.assign(method=with_answer["method"] + "_with_answer"),
        *(items.held_out(fold, _by_right_answer(answers, fold)).assign(method=RIGHT_ANSWER) for fold in items.folds),
    ]
    if isinstance(answers.result.subject.target, Classes):
        tables += _by_text_label(answers, questions, of_questions)
    return pd.concat(tables)


def _by_right_answer(answers: Answers, fold: Fold) -> Tensor:
    """Look up how often the model was right on the training items that have the same right answer.

    A model that gives one answer to everything is wrong just where the label is another, and this then scores 1.
    """
    keys = [pd.factorize(values)[0] for _, values in answers.table.filter(["label", "right_text"]).items()]
    return answers.items.chosen(fold, [majority(answers.items, fold, key) for key in keys])


def _by_text_label(answers: Answers, questions: list[str], embeddings: Embeddings | None) -> Iterator[pd.DataFrame]:
    """Solve the task from the text, and score the model's choice by the log-odds that this classifier gives it.

    Where the words give the label away, they also show which choices are wrong. No sum of a question's and an
    answer's features can say that the two disagree, so the other baselines would miss it.
    """
    items, labels, said = answers.items, answers.table["label"].to_numpy(), answers.table["prediction"].to_numpy()
    surface, patterns = Surface.of(questions), Patterns(questions)
    for fold in items.folds:
        # A class with no training item has no output. In validation it counts as the first, for every model alike.
        classes = np.unique(labels[fold.train])
        numbered = items.table.assign(label=pd.Index(classes).get_indexer(labels).clip(min=0))
        task, shares = Items(numbered, Classes(tuple(classes)), "accuracy"), torch.ones(1)
        if len(classes) > 1:
            models = TextModels(task, fold, surface, patterns)
            offered = models.of_surface() + (models.of_embeddings(embeddings) if embeddings else [])
            shares = task.chosen(fold, offered).softmax(dim=1)
        agreement = (shares * torch.tensor(said[fold.held_out, None] == classes)).sum(dim=1, keepdim=True)
        yield items.held_out(fold, pad(agreement.logit(1e-6), (1, 0))).assign(method="text_label")
