"""Tasks in which the model writes its answer: the scores, the unfinished answers, and samples of the rest."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from compose.report import tables
from compose.report.blocks import Cell, Heading, Paragraph, ReportTable, Section, section
from compose.report.comparison import Comparison, TaskResults
from compose.report.entry import Entry
from compose.report.names import one_line
from compose.results.predictions import answers_to
from compose.storage import fingerprint
from compose.targets import MARKINGS

_STAGE = "answers"
_EACH_WAY = 5
_LONGEST = 200
_BESIDE = {"open_exact": "Exact match", "open_contains": "Contains"}


def free_answers(comparison: Comparison) -> Section | None:
    """Build the section on the answers that the models wrote."""
    tasks = [task for task in comparison.tasks if task.has("open")]
    introduction = Paragraph(
        "The model wrote these answers greedily. They are compared with the accepted texts as whole words, in any "
        "letter case, and numbers by their value. A true answer in other words is marked wrong, so read the samples."
    )
    parts = [section(task.title, _blocks(task), folded=task is not tasks[0]) for task in tasks]
    return section("Free answers", [introduction, *parts])


def _blocks(task: TaskResults) -> Iterator[ReportTable | None]:
    entries = [entry for entry in task.entries if entry.answer("open", "accuracy")]
    yield answer_scores(task)
    yield _samples(task, entries)
    for column, values in task.slices.items():
        rows = [(e.series, f"{column}={value}", _cells(e, f"{column}={value}")) for value in values for e in entries]
        caption = f"{task.title}: the table gives the written answers' accuracy by {column}."
        yield tables.table(f"answers-{task.name}-by-{column}", caption, rows, folded=True)


def answer_scores(task: TaskResults) -> ReportTable | None:
    """Tabulate the accuracy of the written answers, and the number that are unfinished."""
    entries = [entry for entry in task.entries if entry.answer("open", "accuracy")]
    prompts = list(dict.fromkeys(prompt for entry in entries for prompt in entry.prompts("open")))
    groups = {prompt: f"Prompt template {prompt}" for prompt in prompts} if len(prompts) > 1 else {}
    groups["mean"] = "Mean over the templates" if groups else ""
    rows = [(e.series, group, _cells(e, prompt=prompt)) for prompt, group in groups.items() for e in entries]
    markings = dict.fromkeys(stage.inputs["marking"] for entry in entries if (stage := entry.stage(_STAGE)))
    rule = " or, in another row, if ".join(MARKINGS.get(name, f"{name} says so") for name in markings)
    notes = [
        f"An answer is right if {rule}.",
        "The constant always writes the text that is most often accepted.",
        "No rule can mark an unsettled answer. It is not counted as right, and the error probe leaves it out."
        * ("sole" in markings),
        "A cut-off answer reached the task's max_new_tokens. An empty one ended at once, and is wrong.",
    ]
    caption = f"{task.title}: the table gives the accuracy of the written answers on the test items."
    return tables.table(f"answers-{task.name}", caption, rows, notes)


def _cells(entry: Entry, part: str = "", prompt: str = "mean") -> tables.Cells:
    right = entry.answer("open", "accuracy", part, prompt)

    def counted(metric: str) -> Cell | None:
        share = entry.answer("open", metric, part, prompt)
        is_mean = prompt == "mean" and len(entry.prompts("open")) > 1  # which is no count
        return Cell(f"{round(share.value * share.n):,}") if share and not is_mean else None

    return {
        "Items": tables.count(right),
        Heading("Right", "Accuracy"): tables.number(right)
        if part
        else tables.answered(entry, "open", "accuracy", prompt),
        **{
            Heading(title, "Accuracy"): tables.estimate(entry.answer(method, "accuracy", part, prompt))
            for method, title in _BESIDE.items()
        },
        Heading("Constant", "Accuracy"): tables.number(right and entry.score("constant", "accuracy", part)),
        Heading("Unsettled", "Answers"): counted("unsettled_share"),
        Heading("Cut off", "Answers"): counted("cut_off_share"),
        Heading("Empty", "Answers"): counted("empty_share"),
    }


def _samples(task: TaskResults, entries: list[Entry]) -> ReportTable | None:
    sampled = [(entry, _test_rows(entry)) for entry in entries]
    rows = [
        (entry.series, title, _sample_cells(row))
        for title in ("Marked right", "Unsettled", "Marked wrong")
        for entry, table in sampled
        for _, row in table[table["mark"] == title].head(_EACH_WAY).iterrows()
    ]
    caption = f"{task.title}: the table shows some answers to test items, under the first prompt template."
    notes = ["They are picked by a hash of the item's name. Every answer is in answers/predictions.parquet."]
    return tables.table(f"answers-{task.name}-samples", caption, rows, notes)


def _test_rows(entry: Entry) -> pd.DataFrame:
    """The first template's test rows, in an order that parts the related items that a data set keeps together."""
    table = answers_to(next(stage for stage in entry.stages if stage.folder.name == _STAGE))
    marks = np.select([table["right"], table.get("unsettled", False)], ["Marked right", "Unsettled"], "Marked wrong")
    return table.assign(mark=marks).sort_values("item", key=lambda items: items.map(lambda item: fingerprint([item])))


def _sample_cells(row: pd.Series) -> tables.Cells:
    question = row["question"].strip()
    # A long question, such as one about a passage, asks at its end.
    question = question if len(question) <= _LONGEST else f"…{question[-_LONGEST:]}"
    remark = "cut off" if row["cut_off"] else "" if row["output"] else "empty"
    return {
        Heading("Question", numeric=False): Cell(one_line(question), detail=row["item"]),
        Heading("Answer", numeric=False): Cell(_shortened(row["output"]), detail=remark),
        Heading("Accepted", numeric=False): Cell(_shortened("; ".join(row["accepted"]))),
    }


def _shortened(text: str) -> str:
    return one_line(text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…")
