"""The scores of one or more runs, arranged by task and series, under the names that the report uses."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from compose.conditions import Condition, Pooling
from compose.errors import ComposeError
from compose.report.entry import Entry
from compose.report.names import metric_title, one_line
from compose.report.published import Paper, Role, TaskFacts, published
from compose.report.series import Series, find_series, run_names
from compose.results import StageResult, StoredRun, same_items
from compose.results.agreement import across_runs
from compose.results.notes import read_level, read_notes
from compose.targets import NearerWord, Target
from compose.verdicts import judge

READINGS = ("strict", "contains")


@dataclass(frozen=True, eq=False)
class TaskResults:
    """The results of every series on one task."""

    name: str
    target: Target
    facts: TaskFacts
    entries: Sequence[Entry]

    @property
    def title(self) -> str:
        return one_line(self.facts.title)

    @property
    def metric(self) -> str:
        """The headline metric. Runs that disagree about it are all shown in the first one's."""
        return min(self.entries, key=lambda entry: entry.series.run).metric

    @property
    def answer_metric(self) -> str:
        """The metric for chosen answers, which have no scores for an AUROC to rank."""
        return "balanced_accuracy" if self.metric == "auroc" else self.metric

    @property
    def metrics(self) -> list[str]:
        is_asked = self.has("logprob") or self.has("mcq_strict")
        return list(dict.fromkeys([self.metric, *[self.answer_metric] * is_asked, *self.facts.also]))

    @property
    def reader(self) -> str:
        """The name of what reads the hidden states."""
        return "cosine test" if isinstance(self.target, NearerWord) else "probe"

    @property
    def is_probed(self) -> bool:
        return any(entry.probed(self.metric) for entry in self.entries)

    def heading(self, metric: str) -> str:
        """Return the title above the task's scores in this metric."""
        return f"{self.title}, {metric_title(metric)}"

    def has(self, method: str) -> bool:
        """Return whether any series has a score of this method."""
        return any(score.method == method for entry in self.entries for score in entry.measured)

    @cached_property
    def notes(self) -> list[str]:
        """What is known about the task's data, each thing once. One that holds for only some series names them."""
        labels = defaultdict(list)
        for entry in self.entries:
            for note in read_notes(entry.stages[0].folder.parent):
                labels[one_line(note.text)].append(entry.series.label)
        return [
            text if len(some) >= len(self.entries) else f"{text} This is noted for {one_line(', '.join(some))}."
            for text, some in labels.items()
        ]

    @cached_property
    def level(self) -> str:
        """The level that the task's file names, if it does."""
        return next(filter(None, (read_level(entry.stages[0].folder.parent) for entry in self.entries)), "")

    @cached_property
    def slices(self) -> dict[str, list[str]]:
        """The values of each slice column."""
        values = defaultdict(list)
        for name in sorted({score.slice for entry in self.entries for score in entry.measured} - {""}):
            column, _, value = name.partition("=")
            values[column].append(value)
        return dict(values)


@dataclass(frozen=True)
class Comparison:
    """Everything that a report shows: the series and the tasks of its runs."""

    runs: Sequence[StoredRun]
    reading: str
    series: Sequence[Series]
    tasks: Sequence[TaskResults]

    @classmethod
    def of(cls, runs: Sequence[StoredRun], reading: str | None = None) -> "Comparison":
        """Judge the runs and arrange their results. `reading` is by default the first run's."""
        if not runs:
            raise ComposeError("there is no run to report on. Give at least one run folder.")
        reading = reading or runs[0].reading
        if reading not in READINGS:
            raise ComposeError(f'there is no reading "{reading}". Choose {" or ".join(READINGS)}.')
        judged = [judge(run) for run in runs]
        verdicts = {
            (i, v.subject.model, v.subject.task, v.subject.setting): v
            for i, one in enumerate(judged)
            for v in one.verdicts
        }
        stages = defaultdict(list)
        for index, one in enumerate(judged):
            for result in one.run.results:
                stages[index, result.subject.model, result.subject.task, result.subject.setting].append(result)
        # A control goes with the model that it controls for. Only without one does it get a row.
        untrained: dict[tuple[int, str, str, Condition], list[StageResult]] = {}
        for control in sorted((key for key in stages if key[3].random_weights), key=lambda key: key[3].random_weights):
            if (trained := (*control[:3], replace(control[3], random_weights=0))) in stages:
                untrained.setdefault(trained, stages.pop(control))  # the first draw is drawn by layer
        series = find_series(runs, [(key[0], result.subject) for key, results in stages.items() for result in results])
        names, known, tasks = {task for _, _, task, _ in stages}, published().tasks, []
        for name in [*(name for name in known if name in names), *sorted(names - set(known))]:
            keys = {one: key for one in series if (key := (one.run, one.model, name, one.condition)) in stages}
            # Runs can disagree about a task's kind, and a cosine test must not be read as a probe.
            targets = [result.subject.target for key in keys.values() for result in stages[key]]
            target, entries = max(targets, key=lambda target: isinstance(target, NearerWord)), []
            for member, key in keys.items():
                unpooled = stages.get((*key[:3], replace(member.condition, pooling=Pooling())), [])
                entries.append(Entry(member, target, stages[key], verdicts.get(key), untrained.get(key, []), unpooled))
            facts = known.get(name, TaskFacts(title=name))
            tasks.append(TaskResults(name, target, facts, [replace(entry, peers=entries) for entry in entries]))
        return cls(runs, reading, series, tasks)

    @property
    def mcq(self) -> str:
        """The method that stands for multiple choice under the chosen reading."""
        return f"mcq_{self.reading}"

    @property
    def entries(self) -> list[Entry]:
        return [entry for task in self.tasks for entry in task.entries]

    @property
    def labels(self) -> list[str]:
        return [series.label for series in self.series]

    def roles(self, paper: Paper) -> list[tuple[Role, TaskResults]]:
        """Return the tasks that play a role in `paper`, each with that role."""
        return [
            (role, task) for role in paper.roles for task in self.tasks if task.name in (role.task, *role.stand_ins)
        ]

    def mismatches(self) -> list[str]:
        """Return a sentence for each reason why scores that stand side by side do not compare."""
        named = list(zip(run_names(self.runs), self.runs, strict=True))
        within = [f"[{name}] {line}" if len(named) > 1 else line for name, run in named for line in run.mismatches()]
        across = across_runs([(name, run.results) for name, run in named])
        return [*within, *across, *self._other_settings(), *self._other_items()]

    def _other_items(self) -> Iterator[str]:
        for task in self.tasks:
            # One row for each run and fold: within those, the run's own mismatches say it.
            if not same_items({(e.series.run, e.series.condition.fold): e.subject for e in task.entries}.values()):
                yield (
                    f"The rows of {task.title} were not all scored on the same test items (another fold, limit or "
                    "version of the data), so compare them with care."
                )

    def _other_settings(self) -> Iterator[str]:
        """A sentence for each way in which the runs of a task differ in a setting that moves its scores."""
        for what, settings in (("dtype", _dtypes), ("option orders", _orders)):
            titles = defaultdict(list)
            for task in self.tasks:
                by_run: dict[str, set[str]] = defaultdict(set)
                for entry in task.entries:
                    by_run[entry.series.run_name] |= settings(entry)
                used = {name: " and ".join(sorted(values)) for name, values in by_run.items() if values}
                if len(set(used.values())) > 1:
                    titles["; ".join(f"{text} in [{name}]" for name, text in sorted(used.items()))].append(task.title)
            for how, names in titles.items():
                yield f"On {', '.join(names)}, the runs differ in {what} ({how}), so compare them with care."


def _dtypes(entry: Entry) -> set[str]:
    return {dtype for stage in entry.stages if (dtype := stage.inputs.get("states", stage.inputs).get("dtype"))}


def _orders(entry: Entry) -> set[str]:
    return set() if entry.both_orders is None else {"both" if entry.both_orders else "one"}
