"""Test items on which the probe and the model's answer differ."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from compose.conversations import readable
from compose.report.blocks import Disagreement, Disagreements, Paragraph, Section, section
from compose.report.comparison import Comparison
from compose.report.entry import Entry
from compose.results import same_items
from compose.results.predictions import answers_to
from compose.storage import fingerprint

_EACH_WAY = 2


def disagreements(comparison: Comparison) -> Section | None:
    """Build the section that shows items on which the probe and the answer differ."""
    introduction = Paragraph(
        "On these test items, the probe at the layer chosen on validation items and the log-probability "
        "answer differ. The examples are picked by a hash of the item's name, not for being striking."
    )
    found = {task: list(filter(None, map(_examples, task.entries))) for task in comparison.tasks}
    if first := next(filter(None, found.values()), None):
        first[0] = replace(first[0], open=True)
    tasks = [section(task.facts.title, examples, folded=examples is not first) for task, examples in found.items()]
    return section("Where probe and answer disagree", [introduction, *tasks])


def _examples(entry: Entry) -> Disagreements | None:
    headline, logprob = entry.headline, entry.stage("logprob")
    best, prompts = entry.probed("accuracy"), entry.prompts("logprob")
    if entry.is_cosine or not (headline and logprob and best and prompts):
        return None
    ours, theirs = headline.result.subject, logprob.subject
    if ours.weights != theirs.weights or not same_items([ours, theirs]):
        return None  # the same item name may then stand for two different items
    prompt = entry.prompt if entry.prompt in prompts else prompts[0]
    probed = headline.rows()[["item", "prediction"]].rename(columns={"prediction": "probe"})
    both = answers_to(logprob, prompt).merge(probed, on="item")
    decided = both[~both["tie"]]  # in a tie the model gave no answer to disagree with
    differ = decided[decided["prediction"] != decided["probe"]]
    outcomes = {
        "Only the probe is right": differ[differ["probe"] == differ["label"]],
        "Only the answer is right": differ[differ["prediction"] == differ["label"]],
    }
    probe_right, answer_right = map(len, outcomes.values())
    text = f"The probe alone is right on {probe_right:,}, and the answer alone on {answer_right:,}."
    if neither := len(differ) - probe_right - answer_right:
        text += f" Both are wrong on {neither:,}."
    if ties := len(both) - len(decided):
        text += f" Tied answers are left out: {ties:,}."
    text += f" The answers are to prompt template {prompt}, before any calibration."
    if prompt != best.prompt:
        text += f" The probe read another text ({best.prompt}) than the prompts shown."
    examples = [_example(outcome, row, theirs.classes) for outcome, items in outcomes.items() for row in _sample(items)]
    return Disagreements(entry.series, f"{len(differ):,} of {len(both):,} items differ", text, examples)


def _sample(items: pd.DataFrame) -> list[Any]:
    # The first rows would be near copies of each other, since data sets keep related items together.
    return sorted(items.itertuples(), key=lambda row: fingerprint([row.item]))[:_EACH_WAY]


def _example(outcome: str, row: Any, classes: Sequence[str]) -> Disagreement:
    def name(index: int) -> str:
        candidate = f"“{row.candidates[index].strip()}”"
        return f"{candidate} ({classes[index]})" if index < len(classes) else candidate

    return Disagreement(row.item, outcome, readable(row.text), name(row.label), name(row.prediction), name(row.probe))
