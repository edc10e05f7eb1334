"""What is said of each model on each task. The page, the terminal, Jupyter and W&B all take their words from here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from compose.report.comparison import TaskResults
from compose.report.entry import Entry
from compose.report.names import clip, metric_title
from compose.report.transfers import transferred
from compose.targets import WrittenAnswer
from compose.verdicts import FLAGS, Finding, Verdict

LABELS, ERRORS, USE, TRANSFER = "", "its own errors", "use", "transfer"
"""The topics. The task's own labels need no name."""

_USE = {"used": "used", "present_unused": "present but unused", "cannot_tell": "cannot tell"}
_UNCORRECTED = "This verdict does not survive a correction for the number of verdicts in its run."


@dataclass(frozen=True)
class Statement:
    """One finding in words. None of them quotes a row of the task."""

    entry: Entry
    topic: str
    summary: str
    """The finding in a few words."""
    sentence: str
    next_step: str = ""
    warnings: tuple[str, ...] = ()
    finding: Finding | None = None

    @property
    def about(self) -> str:
        """The series, and the topic if it has a name."""
        return ", ".join(filter(None, [self.entry.series.label, self.topic]))

    @property
    def text(self) -> str:
        """All of it as a paragraph, for where there is no layout."""
        return " ".join([self.sentence, *self.warnings, *[f"Next: {self.next_step}"] * bool(self.next_step)])


def statements(task: TaskResults) -> list[Statement]:
    """Return the findings on a task, series by series, each one's main finding first."""
    return [said for entry in task.entries if entry.verdict for said in _of_entry(entry, entry.verdict)]


def _of_entry(entry: Entry, verdict: Verdict) -> Iterator[Statement]:
    unprobed = "free answers" if isinstance(entry.target, WrittenAnswer) else "not probed"
    summary = verdict.summary if entry.headline else unprobed
    found = [Statement(entry, LABELS, summary, verdict.sentence, verdict.next_step, finding=verdict.finding)]
    if verdict.errors:
        words = verdict.errors_summary, verdict.errors_sentence, verdict.errors_next_step
        # Where no probe reads the label, the errors are all that the states were tested on.
        found.insert(1 if entry.headline else 0, Statement(entry, ERRORS, *words, finding=verdict.errors_finding))
    warnings = [_UNCORRECTED] * (verdict.survives_correction is False)
    warnings += [f"The model {FLAGS[flag]}." for flag in verdict.flags]
    yield replace(found[0], warnings=tuple(warnings))
    yield from found[1:]
    if verdict.use:
        yield Statement(entry, USE, _USE[verdict.use], verdict.use_sentence)
    yield from _inversions(entry)


def _inversions(entry: Entry) -> Iterator[Statement]:
    for method in entry.other_probes:
        if (scores := transferred(entry, method)) and scores.is_inverted:
            sentence = (
                f"The probe fitted on {clip(method.partition(':')[2])} ranks this task's items the wrong way round: "
                f"its {metric_title(scores.ranking_metric)} is surely below chance, so it reads something that the "
                "two tasks label in opposite ways."
            )
            seen = ("It may have been fitted on some of these items.",) * scores.may_be_inflated
            yield Statement(entry, TRANSFER, "inverted", sentence, warnings=seen)
