"""Whether the results in a run folder belong side by side, and whether they still stand."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice, product
from pathlib import Path

from compose.results.layout import Subject, same_items
from compose.results.stage_files import StageResult
from compose.storage import fingerprint

BESIDE_PROBES = ("baselines_version", "token_probabilities", "whole_text", "candidates", "pooled_word")
"""These inputs of a probe's result shape only what the probe is compared with, so no other result rests on them."""


def resting_on(folder: Path, upstream: StageResult) -> dict[str, dict[str, str]]:
    """The entry among the inputs of the result in `folder` that ties it to another result of its run."""
    place = Path(os.path.relpath(upstream.folder.resolve(), folder.resolve())).as_posix()
    return {"rests_on": {place: _foundation(upstream)}}


def is_outdated(result: StageResult) -> bool:
    """Whether a result that this one was made from has since been replaced or withdrawn."""
    for place, made_from in result.inputs.get("rests_on", {}).items():
        upstream = StageResult.read(result.folder / place)
        if upstream is None or _foundation(upstream) != made_from:
            return True
    return False


def _foundation(result: StageResult) -> str:
    return fingerprint([{key: value for key, value in result.inputs.items() if key not in BESIDE_PROBES}])


def told_apart(results: Sequence[StageResult]) -> list[StageResult]:
    """Add the checkpoint to a model's name where that stands for several, as after it was retrained in place."""
    checkpoints = defaultdict(set)
    for subject in (result.subject for result in results if not result.subject.setting.random_weights):
        checkpoints[subject.model, subject.setting.revision].add(subject.checkpoint)

    def named(subject: Subject) -> Subject:
        is_shared = len(checkpoints[subject.model, subject.setting.revision]) > 1
        return replace(subject, model=f"{subject.model}@{subject.checkpoint}") if is_shared else subject

    return [replace(result, subject=named(result.subject)) for result in results]


def shared_names(results: Sequence[StageResult]) -> Iterator[str]:
    """A sentence for each name that `told_apart` has split."""
    split = {result.subject.given_name for result in results if result.subject.given_name != result.subject.model}
    for name in sorted(split):
        yield f"{name} changed between its results, so each checkpoint is shown as a model of its own, by its hash."


def within_subjects(results: Sequence[StageResult]) -> Iterator[str]:
    """A sentence for each subject whose stages saw different weights or test items."""
    by_subject = defaultdict(list)
    for result in results:
        by_subject[result.folder.parent].append(result.subject)
    for subjects in by_subject.values():
        agree = {"weights": len({subject.weights for subject in subjects}) == 1, "test items": same_items(subjects)}
        for what in (what for what, same in agree.items() if not same):
            yield f"The stages of {subjects[0]} ran on different {what}, so their scores do not compare."


def across_subjects(results: Sequence[StageResult]) -> Iterator[str]:
    """A sentence for each task that was not the same for all models and conditions, as after an edit between jobs."""
    by_task = defaultdict(list)
    for result in results:
        by_task[result.subject.task, result.subject.setting.fold].append(result)
    for of_task in by_task.values():
        for first, second in combinations([(result, _texts(result)) for result in of_task], 2):
            if first[0].folder.parent != second[0].folder.parent and (what := _difference(*first, *second)):
                yield (
                    f"{first[0].subject} and {second[0].subject} had different {what}, so their scores do not "
                    "compare. Run both again with the present task file, and with --overwrite if that is refused."
                )
                break


def across_runs(runs: Sequence[tuple[str, Sequence[StageResult]]]) -> Iterator[str]:
    """A sentence for each task in which two named runs put the same test items into different texts."""
    by_task = defaultdict(list)
    for name, results in runs:
        of_run = defaultdict(list)
        for result in results:
            of_run[result.subject.task, result.subject.setting.fold].append((result, _texts(result)))
        for task, texts in of_run.items():
            by_task[task].append((name, texts))
    for named in by_task.values():
        for (name, ours), (other, theirs) in combinations(named, 2):
            # With other test items every hash differs, and says nothing of the prompts.
            pairs = (pair for pair in product(ours, theirs) if same_items(result.subject for result, _ in pair))
            differences = ((a[0].subject, b[0].subject, what) for a, b in pairs if (what := _difference(*a, *b)))
            for first, second, what in islice(differences, 1):
                yield f"{first} [{name}] and {second} [{other}] had different {what}, so their scores do not compare."


def _texts(result: StageResult) -> dict[str, object]:
    """Hashes of what the stage itself read or asked, by what a reader would call it."""
    subject, inputs = result.subject, result.inputs
    asked = {score.prompt for score in result.scores if score.view == "behaviour"}
    found: dict[str, object] = {
        f"texts of prompt template {name}": (context, subject.candidates.get(name))
        for name, context in subject.contexts.items()
        if name in asked
    }
    if "labels" in inputs:
        found |= {"probed texts": inputs["states"].get("text"), "training labels or splits": inputs["labels"]}
    return found


def _difference(first: StageResult, ours: dict[str, object], second: StageResult, theirs: dict[str, object]) -> str:
    if not same_items([first.subject, second.subject]):
        return "test items"
    return next((what for what, value in ours.items() if theirs.get(what, value) != value), "")
