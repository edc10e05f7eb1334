"""The scores that describe a run: the main ones, their gaps, and the checks of answers and probes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from compose.report import tables
from compose.report.blocks import Cell, Heading, Paragraph, ReportTable, Section, section
from compose.report.comparison import Comparison, TaskResults
from compose.report.entry import BASELINES, Entry, control_method, value
from compose.report.names import sentence_case
from compose.report.sections.recall import recall_table
from compose.report.sections.scores import further_scores, main_scores
from compose.report.sections.terms import glossary
from compose.report.tables import Cells
from compose.targets import WrittenAnswer

_INTRODUCTION = "These scores describe the run. The findings above rest on bits, which are measured apart from them."
_GAPS = {
    "over_baseline": "Strongest baseline",
    "raw": "Answer",
    "calibrated": "Calibrated answer",
    "over_best_showing": "Best other answer",
    "over_token_probabilities": "Token probabilities",
}
_PAIRS = "Right-wrong pairs ranked rightly"
_CONTRASTS = {
    "logprob": "Log-probability",
    "logprob_calibrated": "Calibrated",
    "mcq_strict": "Multiple choice (strict)",
    "probe": "Probe",
    "cosine": "Cosine test",
}


def evidence(comparison: Comparison) -> Section | None:
    """Build the section of tables. On the page, no score stands in two of them."""

    def table(name: str, caption: str, cells: Callable[[Entry, str], Cells], *notes: str) -> ReportTable | None:
        rows = [(e.series, t.heading(t.metric), cells(e, t.metric)) for t in comparison.tasks for e in t.entries]
        return tables.table(name, caption, rows, notes, folded=name not in ("gap", "contrasts"))

    blocks = [
        main_scores(comparison),
        recall_table(comparison),
        _other_prompts(comparison),
        table(
            "gap",
            "The gap: how far the probe or cosine test is above each other score",
            _gap,
            "The intervals are paired, on the same test items.",
        ),
        table(
            "contrasts",
            "Each instruct or large model's score minus that of the base model of its family",
            _contrasts,
            "The intervals are paired, and widened for the number of these comparisons in the run.",
        ),
        further_scores(comparison),
        table("baselines", "Every baseline", _baselines),
        table("probes", "The checks of the probe or cosine test, at the layer that was read", _probes),
        tables.table(
            "behaviour",
            "The answers by log-probability, to each prompt template",
            _by_prompt(comparison, "logprob", _behaviour),
            [
                "Top answer is the share of items that get the commonest answer, and Ties that on which the best "
                "candidates score the same. An AUROC above 0.5 with a poor score points to bias."
            ],
            folded=True,
        ),
        tables.table(
            "multiple-choice",
            "The generated answers to multiple choice, to each prompt template",
            _by_prompt(comparison, "mcq_strict", partial(_choices, mcq=comparison.mcq)),
            [
                tables.option_orders(comparison.tasks),
                "Follows position is the share of items on which the model keeps its letter when the options are "
                "reversed. An answer is unreadable if the strict reading finds no choice in it.",
            ],
            folded=True,
        ),
    ]
    terms = Section("What the words mean", [glossary(comparison)], folded=True)
    return section("Scores", [Paragraph(_INTRODUCTION), *blocks, terms]) if any(blocks) else None


def _other_prompts(comparison: Comparison) -> Paragraph | None:
    def differ(task: TaskResults, method: str) -> bool:
        return len({frozenset(entry.prompts(method)) for entry in task.entries} - {frozenset()}) > 1

    titles = [task.title for task in comparison.tasks if differ(task, "logprob") or differ(task, "mcq_strict")]
    text = (
        f"On {', '.join(titles)}, the rows were not all asked in the same prompt templates, so their means cover "
        "different prompts. Each template's score is given below."
    )
    return Paragraph(text, caution=True) if titles else None


def _gap(entry: Entry, metric: str) -> Cells:
    gaps = {name: entry.gap(method, metric) for method, name in _GAPS.items()}
    if (best := gaps["Best other answer"]) and best.value in map(value, (gaps["Answer"], gaps["Calibrated answer"])):
        del gaps["Best other answer"]
    return {Heading(name, "Hidden states minus"): tables.difference(gap) for name, gap in gaps.items()}


def _contrasts(entry: Entry, metric: str) -> Cells:
    return {title: tables.difference(entry.gap(f"{method}_vs_base", metric)) for method, title in _CONTRASTS.items()}


def _baselines(entry: Entry, metric: str) -> Cells:
    if isinstance(entry.target, WrittenAnswer) or not (strongest := entry.strongest(metric)):
        return {}
    return {
        sentence_case(name): cell and replace(cell, repeats=name == strongest[0])
        for method, name in BASELINES.items()
        for cell in [tables.number(entry.score(method, metric))]
    }


def _probes(entry: Entry, metric: str) -> Cells:
    others = {"auroc": "AUROC", "pairwise_accuracy": _PAIRS, "r2": "R²", "spearman": "Rank correlation"}
    trained = entry.score(entry.probe, "train_items")
    return {
        "Training items": Cell(f"{trained.value:,.0f}") if trained else None,
        **{name: tables.estimate(entry.probed(other)) for other, name in others.items() if other != metric},
        "After centring": tables.estimate(entry.at_its_layer("cosine_centred", "accuracy")),
        "Control accuracy": tables.number(entry.at_its_layer(control_method(entry.probe), "accuracy")),
        "Selectivity": tables.number(entry.at_its_layer(entry.probe, "selectivity")),
        "Code length": tables.number(entry.at_its_layer(entry.probe, "code_length")),
    }


def _by_prompt(comparison: Comparison, method: str, cells: Callable[[Entry, str, str], Cells]) -> list[tables.Line]:
    """A row for each prompt template, and one for their mean where there are several."""
    rows = []
    for task in comparison.tasks:
        for prompt in [*dict.fromkeys(prompt for entry in task.entries for prompt in entry.prompts(method)), "mean"]:
            group = f"{task.heading(task.answer_metric)}, {'mean' if prompt == 'mean' else f'template {prompt}'}"
            entries = [entry for entry in task.entries if prompt != "mean" or len(entry.prompts(method)) > 1]
            rows += [(entry.series, group, cells(entry, task.answer_metric, prompt)) for entry in entries]
    return rows


def _answered(entry: Entry, method: str, metric: str, prompt: str, main: str) -> Cell | None:
    """`main` is the template whose score the table of main scores has. The mean of one template is that one's."""
    cell = tables.answered(entry, method, metric, prompt)
    repeats = prompt == main or (main == "mean" and len(entry.prompts(method)) == 1)
    return cell and replace(cell, repeats=repeats)


def _behaviour(entry: Entry, metric: str, prompt: str) -> Cells:
    auroc = tables.estimate(entry.answer("logprob", "auroc", prompt=prompt))
    return {
        "Score": _answered(entry, "logprob", metric, prompt, entry.prompt),
        "Calibrated": _answered(entry, "logprob_calibrated", metric, prompt, entry.prompt),
        "Length-normalised": tables.answered(entry, "logprob_length", metric, prompt),
        "PMI": tables.answered(entry, "logprob_pmi", metric, prompt),
        "Spread": tables.number(entry.answer("logprob", f"{metric}_spread", prompt=prompt)),
        "AUROC": _answered(entry, "logprob", "auroc", prompt, entry.prompt) if entry.metric == "auroc" else auroc,
        _PAIRS: tables.estimate(entry.answer("logprob", "pairwise_accuracy", prompt=prompt)),
        "Top answer": tables.share(entry.answer("logprob", "top_answer_share", prompt=prompt)),
        "Ties": tables.share(entry.answer("logprob", "tie_share", prompt=prompt)),
    }


def _choices(entry: Entry, metric: str, prompt: str, mcq: str) -> Cells:
    return {
        "Strict": _answered(entry, "mcq_strict", metric, prompt, "mean" * (mcq == "mcq_strict")),
        "Contains": _answered(entry, "mcq_contains", metric, prompt, "mean" * (mcq == "mcq_contains")),
        "Spread": tables.number(entry.answer(mcq, f"{metric}_spread", prompt=prompt)),
        "Top answer": tables.share(entry.answer("mcq_strict", "top_answer_share", prompt=prompt)),
        "Follows position": tables.share(entry.answer("mcq_strict", "follows_position_share", prompt=prompt)),
        "Unreadable": tables.share(entry.answer("mcq_strict", "unreadable_share", prompt=prompt)),
    }
