"""Instruct and large models against the base model of their family."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path

from compose.results import Score
from compose.results.predictions import Predictions
from compose.verdicts.evidence import Evidence


def contrasts(subjects: Mapping[Path, Evidence]) -> dict[Path, list[Score]]:
    """Estimate the paired differences, by subject. All of them hold together with 95% confidence (Bonferroni)."""
    pairs = [
        (folder, evidence.metric, *pair)
        for folder, evidence, base in _with_their_base(subjects)
        for pair in _alike(evidence, base)
        if all(side.has(evidence.metric) for side in pair[2:])
    ]
    scores = defaultdict(list)
    for folder, metric, method, prompt, ours, theirs in pairs:
        found = ours.minus(theirs, metric, level=1 - 0.05 / len(pairs))
        n = ours.n // 2 if method == "cosine" else ours.n  # a triple is two answers
        scores[folder].append(Score("gap", f"{method}_vs_base", metric, n=n, prompt=prompt, **asdict(found)))
    return dict(scores)


def _with_their_base(subjects: Mapping[Path, Evidence]) -> Iterator[tuple[Path, Evidence, Evidence]]:
    # A stage's own command cannot know a family that only a study's config names.
    kin = {r.subject.model: r.subject for e in subjects.values() for r in e.results if r.subject.family}
    families = defaultdict(list)
    for folder, evidence in subjects.items():
        subject = evidence.subject
        if subject.model in kin:
            key = (kin[subject.model].family, subject.task, subject.condition, subject.test_items)
            families[key].append((kin[subject.model].variant, folder, evidence))
    for members in families.values():
        bases = [evidence for variant, _, evidence in members if variant == "base"]
        for variant, folder, evidence in members:
            if variant in ("instruct", "large") and len(bases) == 1:
                yield folder, evidence, bases[0]


def _alike(ours: Evidence, base: Evidence) -> Iterator[tuple[str, str, Predictions, Predictions]]:
    """The method, the prompt, and both models' answers, wherever both were measured in the same way."""
    for method in ("logprob", "logprob_calibrated", "mcq_strict"):
        if ours.asked_alike(base, method):
            answers, theirs = ours.asked[method].test, base.asked[method].test
            if answers.items.equals(theirs.items) and answers.pairs_with(theirs):
                yield method, "mean", answers, theirs
    named, other = ours.probe_score, base.probe_score
    same = named and other and (named.method, named.prompt) == (other.method, other.prompt) and ours.read_alike(base)
    if named and same and ours.probe and base.probe and ours.probe.pairs_with(base.probe):
        yield "cosine" if named.method == "cosine" else "probe", named.prompt, ours.probe, base.probe
