"""Linear probes of acceptability on BLiMP's single sentences, beside the scores of Holmes (Waldis et al.).

Both read the mean of the last layer. Holmes's splits are not at hand, so expect agreement only within some points.
Run `python -m benchmarks.holmes`, or name the models.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

from compose import Backbone
from compose.statistics import Estimate, estimate
from compose.tasks import load_task
from probes import Logistic

MODELS = ("google-bert/bert-base-uncased", "FacebookAI/roberta-base", "openai-community/gpt2")
HOLMES = {
    "anaphor_gender_agreement": (95.6, 86.4, 72.8),
    "distractor_agreement_relational_noun": (71.9, 83.5, 57.6),
    "regular_plural_subject_verb_agreement_1": (86.8, 87.8, 78.8),
}
"""The macro-F1 of each of `MODELS`, from data/leaderboards/holmes.csv in Holmes-Benchmark/holmes-evaluation."""


def macro_f1(lm: Backbone, pairs: pd.DataFrame) -> Estimate:
    """Test every sentence once, in five folds that keep each `group` of minimal pairs whole."""
    states = lm.hidden_states([*pairs["sentence_good"], *pairs["sentence_bad"]], layers=[-1], pooling="mean")
    x, labels, groups = states[:, 0].numpy(), np.repeat([1, 0], len(pairs)), np.tile(pairs["group"], 2)
    predicted = np.empty_like(labels)
    for train, test in GroupKFold(5, shuffle=True, random_state=0).split(x, groups=groups):
        predicted[test] = Logistic().fit(x[train], labels[train], groups=groups[train]).predict(x[test])
    # Every pair has one sentence of each class, so the weighted F1 is the macro-F1, also in a resample.
    return estimate("weighted_f1", labels, groups, [predicted])


def main(models: list[str]) -> None:
    """Print a row of a Markdown table for each model and paradigm."""
    task = load_task("blimp")
    pairs = task.cells.assign(group=task.items["group"])
    print("| Model | Paradigm | Compose (95% interval) | Holmes |\n|---|---|---|---|")
    for model in models or MODELS:
        lm = Backbone.load(model)
        for paradigm, scores in HOLMES.items():
            ours = macro_f1(lm, pairs[pairs["UID"] == paradigm]).scaled(100)
            theirs = dict(zip(MODELS, scores, strict=True)).get(model, "")
            print(f"| {model} | {paradigm} | {ours.value:.1f} ({ours.low:.1f} to {ours.high:.1f}) | {theirs} |")


if __name__ == "__main__":
    main(sys.argv[1:])
