"""The comparison for a model's own errors: its confidence is its output, and other models' states are baselines."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit

from compose.activations import Activations, Embeddings
from compose.results.texts import between_template
from compose.targets import Classes
from compose.tasks.sampling import spread_sample
from compose.verdicts.errors import other_models
from compose.verdicts.stored import ERROR_COMPARISON, UNTRAINED
from probes.compared.words import MOST_KINDS, embedded, shown_kinds
from probes.compared.work import ComparisonWork
from probes.errors.answers import Answers
from probes.errors.confidence import measures

_SURE = 1e-7


class ErrorComparison(ComparisonWork):
    """The label is whether the answer was right. `answered` has every model's answers in the run, by their folder."""

    def __init__(self, answers: Answers, design: dict[str, Any], answered: Mapping[Any, Answers]) -> None:
        super().__init__(answers.result.subject, answers.result.folder.with_name(ERROR_COMPARISON))
        self.answers, self.own, self.design, table = answers, answers.caches, design, answers.table
        table = table[~table["group"].astype(str).isin(design["example_groups"])]
        held_out = (table["split"] == "test").to_numpy() if design["held_out"] else None
        groups, costs = pd.factorize(table["group"])[0], np.ones(len(table), int)
        self.sample = table[spread_sample(groups, costs, design["items"], design["seed"], held_out)]
        self.rows = self.sample.assign(label=self.sample["right"].astype(int))
        others = other_models(self.subject, [one.result for one in answered.values()])
        self.rivals = {name: answered[result.folder].caches for name, result in others.items()}
        control = Answers.read(self.subject.under(random_weights=1).folder(self.folder.parents[3]))
        if control and control.result.subject.is_control_of(self.subject):
            self.rivals |= {UNTRAINED: control.caches} if control.identity == answers.identity else {}

    @property
    def made_from(self) -> dict[str, Any]:
        words = Embeddings.made_from(self.own[0])
        return self.resting_on([self.answers.result]) | {
            "words": words,
            "lacks": ["the input embeddings"] * (words is None),
            "lacks_outputs": ['its probability of "true"'] * ("p_true" not in measures(self.sample)),
        }

    def states(self, caches: Sequence[Activations]) -> NDArray:
        read = (one.take(one.layers, pd.Index(one.items["item"]).get_indexer(self.rows["item"])) for one in caches)
        return np.concatenate([states.numpy() for states in read]).swapaxes(0, 1)

    def arrays(self) -> dict[str, Any]:
        rows, embeddings = self.sample, self.answers.embeddings
        questions, confidence = between_template(rows["question"].tolist()), measures(rows).to_numpy()
        said = rows.get("prediction")
        # Where the words give the label away, they show which choices are wrong, but only crossed with the choice.
        by_choice = isinstance(self.subject.target, Classes) and said is not None and said.nunique() <= MOST_KINDS
        return {
            "labels": rows["right"].astype(bool),
            "texts": [f"{question}\n{output}" for question, output in zip(questions, rows["output"], strict=True)],
            "baselines": list(embedded(embeddings.take(rows.index.to_numpy()))) if embeddings else [],
            "outputs": [logit(confidence.clip(_SURE, 1 - _SURE)), confidence],
            "crossed_with": said if by_choice else shown_kinds(rows, questions),
            # A model that gives one answer to everything is wrong just where the right answer is another.
            "lookup": rows.get("right_text", rows["label"]),
        }
