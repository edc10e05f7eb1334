"""Whether a probe carries over to other tasks: a heat map for each model, and the table behind it."""

from compose.report import tables
from compose.report.blocks import Cell, Heading, Paragraph, ReportBlock, ReportTable, Section, file_only, section
from compose.report.comparison import Comparison
from compose.report.names import axis_title, clip, metric_title
from compose.report.plots.heat_map import draw_heat_map
from compose.report.plots.saving import Figure
from compose.report.transfers import Matrix, accuracy_metric, matrices
from compose.results.transfers import UNSEEN, TransferScores

_INTRODUCTION = (
    "Each probe is applied to other tasks with its weights, scaling and layer unchanged. Accuracy also depends on its "
    "threshold, which seldom carries over, while AUROC asks only whether it ranks the items in the right order."
)
_LEFT_OUT = "‡ Test items that the probe was fitted on, or whose groups it was, are left out."
_INFLATED = (
    "† All test items are counted, so the score may be inflated: too few are new to the probe, or it is not known "
    "which are."
)
_UNSURE = "A question mark means that the interval still includes chance."
_NOTES = [
    "Seen is the share of test items that the probe was fitted or validated on, by their text or their group.",
    "A probe is inverted if the whole interval of its ranking lies below chance, on unseen items if those are shown.",
]


def transfer(comparison: Comparison) -> Section | None:
    """Build the section on the probes that were tested on other tasks."""
    blocks: list[ReportBlock | None] = [Paragraph(_INTRODUCTION)]
    for matrix in matrices(comparison):
        blocks += [_figure(matrix), file_only(_table(matrix))]
    return section("Does the probe carry over?", blocks)


def _name(matrix: Matrix) -> str:
    return "-".join(filter(None, ["transfer", matrix.series.label, matrix.probe]))


def _figure(matrix: Matrix) -> Figure:
    cells = matrix.cells.values()
    first = " or ".join(dict.fromkeys(metric_title(one.ranking_metric) for one in cells if one.ranking_metric))
    second = " or ".join(dict.fromkeys(metric_title(accuracy_metric(one)) for one in cells))
    caption = [
        f"{matrix.title}: a cell gives {first or 'the ranking'}, with {second} in brackets, on the test items.",
        _LEFT_OUT * any(one.leaves_out_seen for one in cells),
        _INFLATED * any(one.may_be_inflated for one in cells),
        _UNSURE * any(one.flag and not one.is_inverted for one in cells),
        "A blank pair does not fit or was not tested." * (len(cells) < len(matrix.sources) * len(matrix.targets)),
    ]
    if cosines := matrix.cosines:
        caption.append(
            f"The cosines are between the two tasks' own probes, as directions among the raw states of layer "
            f"{cosines.layer}, which does best on their validation items on average. Random directions lie within "
            f"±{cosines.chance:.2f} of 0, 95 times in 100. Probes of unrelated labels can be more alike than that, "
            "since states vary in few directions, and a probe can carry over with a small cosine."
        )
    return Figure(_name(matrix), " ".join(filter(None, caption)), lambda narrow: draw_heat_map(narrow, matrix))


def _table(matrix: Matrix) -> ReportTable | None:
    rows = [
        (
            matrix.series,
            f"Fitted on {clip(source)}",
            {Heading("Tested on", numeric=False): Cell(clip(target))} | _cells(scores),
        )
        for source in matrix.sources
        for target in matrix.targets
        if (scores := matrix.cells.get((source, target)))
    ]
    caption = (
        f"{matrix.title}: the table gives each probe's scores on each task, with and without the items it has seen."
    )
    return tables.table(_name(matrix), caption, rows, _NOTES)


def _cells(scores: TransferScores) -> tables.Cells:
    def scored(group: str, prefix: str) -> tables.Cells:
        names = filter(None, [scores.ranking_metric, accuracy_metric(scores)])
        found = {Heading(axis_title(name), group): scores.by_metric.get(prefix + name) for name in names}
        cells: tables.Cells = {heading: tables.estimate(score) for heading, score in found.items()}
        return cells | {Heading("Items", group): tables.count(*found.values())}

    return {
        **scored("All test items", ""),
        Heading("Seen", "All test items"): tables.share(scores.by_metric.get("seen_share")),
        **scored("Unseen items", UNSEEN),
        Heading("Flag", numeric=False): Cell(scores.flag) if scores.flag else None,
    }
