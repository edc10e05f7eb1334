"""The probes that were tested on other tasks, arranged as matrices, and the words that go with their scores."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from compose.report.comparison import Comparison
from compose.report.entry import Entry
from compose.report.names import clip, metric_title
from compose.report.series import Series
from compose.results import Headline
from compose.results.directions import Cosines
from compose.results.transfers import PREFIX, TransferScores


@dataclass(frozen=True)
class Matrix:
    """One model's probes of one kind, each on every task that it was tested on, its own among them."""

    series: Series
    probe: str
    """The name of a user's network. It is empty for the linear probe."""
    cells: Mapping[tuple[str, str], TransferScores]
    """By the task that the probe was fitted on, and the task that it was tested on."""
    sources: Sequence[str]
    targets: Sequence[str]
    cosines: Cosines | None = None
    """Between the probes of the tasks in each cell."""

    @property
    def title(self) -> str:
        return self.series.label + (f", {clip(self.probe)} probe" if self.probe else "")


def transferred(entry: Entry, method: str) -> TransferScores | None:
    """Return the scores of one of an entry's probes, if that was fitted on another task."""
    return TransferScores.of(entry.measured, method) if method.startswith(PREFIX) else None


def accuracy_metric(scores: TransferScores) -> str:
    """Name the metric that stands beside the ranking's."""
    return "accuracy" if "accuracy" in scores.by_metric else "r2"


def remarks(scores: TransferScores) -> str:
    """Say in a few words how a transferred probe ranks the items, and which items were counted."""
    ranking, seen = scores.standing(scores.ranking_metric), scores.seen_share
    said = [f"{metric_title(scores.ranking_metric)} {ranking.value:.2f}"] if ranking else []
    said += [scores.flag] * bool(scores.flag)
    if scores.may_be_inflated:
        said.append(f"but fitted on {seen:.0%} of these items or their groups" if seen else "overlap not checked")
    elif ranking and scores.leaves_out_seen:
        said.append(f"on {ranking.n:,} unseen items")
    return ", ".join(said)


def matrices(comparison: Comparison) -> list[Matrix]:
    """Arrange the transfers by series and probe. The folds of a published split stand in one matrix."""
    entries = defaultdict(list)
    for entry in comparison.entries:
        series = entry.series
        entries[series.run, series.model, replace(series.condition, fold=1)].append(entry)
    found: list[Matrix] = []
    for (*_, condition), members in entries.items():
        names = {stage.folder.name for entry in members for stage in entry.stages}
        endings = sorted({"", *(name.removeprefix("probes") for name in names if name.startswith("probes-"))})
        series = replace(members[0].series, condition=condition)
        found += filter(None, (_matrix(series, members, ending, endings) for ending in endings))
    return found


def _matrix(series: Series, entries: Sequence[Entry], ending: str, endings: Sequence[str]) -> Matrix | None:
    tasks, cells = [entry.subject.task for entry in entries], {}
    for entry in entries:
        for method in filter(lambda method: method.startswith(PREFIX), entry.other_probes):
            name = method.removeprefix(PREFIX)  # a task's name, and then the network's
            if ending == ("" if name in tasks else max(filter(name.endswith, endings), key=len)):
                cells[name.removesuffix(ending), _column(entry)] = TransferScores.of(entry.measured, method)
    if not cells:
        return None
    sources, targets = (set(names) for names in zip(*cells, strict=True))
    probes = {}
    for entry in entries:
        own = entry.stage(f"probes{ending}")
        if own and (entry.subject.task in sources or _column(entry) in targets):
            cells[entry.subject.task, _column(entry)] = TransferScores.of(own.scores, Headline(own).method)
            probes[_column(entry)] = own
    rows = sorted({source for source, _ in cells}, key=lambda name: [*tasks, name].index(name))
    columns = [name for name in map(_column, entries) if any(name == target for _, target in cells)]
    return Matrix(series, ending.removeprefix("-"), cells, rows, columns, Cosines.of(probes, cells))


def _column(entry: Entry) -> str:
    fold = entry.series.condition.fold
    return entry.subject.task + (f", fold {fold}" if fold != 1 else "")
