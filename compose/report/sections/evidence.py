"""What a verdict rests on: the gap, the contrasts between variants, and the checks of answers and probes."""

from collections.abc import Callable

from compose.report import tables
from compose.report.blocks import Cell, Heading, ReportTable, Section, section
from compose.report.comparison import Comparison
from compose.report.entry import BASELINES, Entry, control_method
from compose.report.names import probe_title, sentence_case
from compose.report.tables import Cells
from compose.report.transfers import in_matrix_alone

_GAPS = {
    "over_baseline": "Strongest baseline",
    "over_untrained": "Untrained",
    "raw": "Answer",
    "calibrated": "Calibrated answer",
    "best_wording": "Best template",
    "over_best_showing": "Best showing",
    "over_token_probabilities": "Token probabilities",
}
_PAIRS = "Right-wrong pairs ranked rightly"
_BITS = {"beyond_baselines": "The baselines", "beyond_outputs": "Those and the outputs"}
_OUTCOMES = {
    "both_right": "Both",
    "only_probe_right": "Only probe",
    "only_answer_right": "Only answer",
    "both_wrong": "Neither",
}
_CONTRASTS = {
    "logprob": "Log-probability",
    "logprob_calibrated": "Calibrated",
    "mcq_strict": "Multiple choice (strict)",
    "probe": "Probe",
    "cosine": "Cosine test",
}


def evidence(comparison: Comparison) -> Section | None:
    """Build the section of tables that let a reader check a verdict."""

    def table(name: str, caption: str, cells: Callable[[Entry, str], Cells], *notes: str) -> ReportTable | None:
        rows = [(e.series, t.heading(t.metric), cells(e, t.metric)) for t in comparison.tasks for e in t.entries]
        return tables.table(name, caption, rows, notes, folded=name not in ("gap", "bits", "contrasts"))

    entries = comparison.entries
    blocks = [
        table(
            "gap",
            "The gap is how far the probe or cosine test is above each other rung.",
            _gap,
            "The intervals are paired, on the same test items.",
            "The best prompt template is chosen on validation items, and calibrated."
            * any(entry.gap("best_wording", entry.metric) for entry in entries),
        ),
        table(
            "bits",
            "What do the hidden states add? These are the bits an item that the probe saves other classifiers.",
            _bits,
            "The baselines are those of the text and, where it ran, the untrained control. The outputs are the token "
            "probabilities and the answers.",
        ),
        table(
            "who-is-right",
            "Who is right: the probe or cosine test, the answer, both or neither?",
            _who_is_right,
            "These are shares of the test items.",
        ),
        table(
            "contrasts",
            "Each score is an instruct or large model's minus that of the base model of its family.",
            _contrasts,
            "The intervals are paired, and widened for the number of these comparisons in the run.",
        ),
        table(
            "behaviour",
            "Is the behaviour real? These are the answers by log-probability.",
            _behaviour,
            "Scores are means over the prompt templates, and the spread is their standard deviation. Top answer is the "
            "share of items that get the commonest answer, and Ties that on which the best candidates score the same. "
            "An AUROC above 0.5 with a poor score points to bias.",
        ),
        table(
            "multiple-choice",
            "Is the behaviour real? These are the generated answers to multiple choice.",
            lambda entry, metric: _choices(entry, metric, comparison),
            "Scores are means over the prompt templates.",
            tables.option_orders(comparison.tasks),
            "Follows position is the share of items on which the model keeps its letter when the options are reversed."
            * any(entry.both_orders for entry in entries),
            "An answer is unreadable if the strict reading finds no choice in it.",
        ),
        table(
            "probes",
            "Is the probe real? These are its baselines and controls.",
            _probes,
            "Code length is a share of the uniform code, so lower is better."
            * any(entry.curve("code_length") for entry in entries),
        ),
        table(
            "cosine",
            "Is the cosine test real? These are accuracies at the deepest layer extracted.",
            _cosine,
            "Hidden states share a large common direction, which centring each layer removes. Chance is 0.5.",
        ),
        _other_probes(comparison),
    ]
    return section("The evidence", blocks)


def _gap(entry: Entry, metric: str) -> Cells:
    return {Heading(name, "Hidden states minus"): tables.difference(entry.gap(k, metric)) for k, name in _GAPS.items()}


def _bits(entry: Entry, _: str) -> Cells:
    return {Heading(name, "Bits added to"): tables.difference(entry.gap(key, "bits")) for key, name in _BITS.items()}


def _who_is_right(entry: Entry, _: str) -> Cells:
    return {
        Heading(title, f"Against the {_GAPS[way].lower()}"): tables.share(entry.gap(way, outcome))
        for way in ("raw", "calibrated")
        for outcome, title in _OUTCOMES.items()
    }


def _contrasts(entry: Entry, metric: str) -> Cells:
    return {title: tables.difference(entry.gap(f"{method}_vs_base", metric)) for method, title in _CONTRASTS.items()}


def _behaviour(entry: Entry, metric: str) -> Cells:
    return {
        "Score": tables.answered(entry, "logprob", metric),
        "Spread": tables.number(entry.spread("logprob", metric)),
        "Top answer": tables.share(entry.answer("logprob", "top_answer_share")),
        "Ties": tables.share(entry.answer("logprob", "tie_share")),
        "AUROC": tables.estimate(entry.answer("logprob", "auroc")),
        _PAIRS: tables.estimate(entry.answer("logprob", "pairwise_accuracy")),
        "Calibrated": tables.answered(entry, "logprob_calibrated", metric),
        "Length-normalised": tables.answered(entry, "logprob_length", metric),
        "PMI": tables.answered(entry, "logprob_pmi", metric),
    }


def _choices(entry: Entry, metric: str, comparison: Comparison) -> Cells:
    return {
        "Strict": tables.answered(entry, "mcq_strict", metric),
        "Contains": tables.answered(entry, "mcq_contains", metric),
        f"Spread ({comparison.reading})": tables.number(entry.spread(comparison.mcq, metric)),
        "Top answer": tables.share(entry.answer("mcq_strict", "top_answer_share")),
        "Follows position": tables.share(entry.answer("mcq_strict", "follows_position_share")),
        "Unreadable": tables.share(entry.answer("mcq_strict", "unreadable_share")),
    }


def _probes(entry: Entry, metric: str) -> Cells:
    if not (entry.kind.trains_probe and (best := entry.probed(metric))):
        return {}
    chosen = "At the chosen layer"
    baselines = {sentence_case(name): entry.score(method, metric) for method, name in BASELINES.items()}
    return {
        Heading("Score", "Probe"): tables.estimate(best),
        Heading("AUROC", "Probe"): tables.estimate(entry.probed("auroc")),
        Heading(_PAIRS, "Probe"): tables.estimate(entry.probed("pairwise_accuracy")),
        **{Heading(name, "Baselines"): tables.number(score) for name, score in baselines.items()},
        Heading("Control accuracy", chosen): tables.number(entry.at_its_layer(control_method(entry.probe), "accuracy")),
        Heading("Selectivity", chosen): tables.number(entry.at_its_layer(entry.probe, "selectivity")),
        Heading("Code length", chosen): tables.number(entry.at_its_layer(entry.probe, "code_length")),
    }


def _cosine(entry: Entry, _: str) -> Cells:
    return {
        "Cosine test": tables.estimate(entry.at_its_layer("cosine", "accuracy")),
        "After centring": tables.estimate(entry.at_its_layer("cosine_centred", "accuracy")),
        "Token overlap": tables.estimate(entry.score("token_overlap", "accuracy")),
        "Layer": tables.layer(entry.at_its_layer("cosine", "accuracy")),
    }


def _other_probes(comparison: Comparison) -> ReportTable | None:
    def cells(entry: Entry, method: str, metric: str) -> Cells:
        best = entry.other_probes[method].score(metric)
        return {
            Heading("Probe", numeric=False): Cell(probe_title(method)),
            "Score": tables.estimate(best),
            "Layer": tables.layer(best),
            "Leading probe": tables.estimate(entry.probed(metric)),
            "Constant": tables.number(entry.score("constant", metric)),
        }

    rows = [
        (entry.series, task.heading(task.metric), cells(entry, method, task.metric))
        for task in comparison.tasks
        for entry in task.entries
        for method in entry.other_probes
        if not in_matrix_alone(entry, method)
    ]
    caption = "These are the other probes, and the probes that were fitted on another task."
    return tables.table("other-probes", caption, rows, ["The leading probe is the one behind the verdict."])
