"""The figure of levels, and that of principal components."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from compose import Run
from compose.report.sections.levels import levels
from compose.report.sections.tasks import task_details
from compose.results import StageResult
from compose.results.notes import write_notes
from probes.components import first_components
from tests.report.synthetic import Made, make_run

BITS = [(0.6, 0.15), (0.3, 0.0), (0.4,), (0.0, 0.0), (0.03, 0.0), (0.2, 0.03), ()]
"""Beyond the outputs, in them, unasked, only words, cannot tell, beyond the words, and untested."""
LEVELS = {"sentence": 5, "subword": 6, "phrase": 3}


def by_level(folder, tasks=LEVELS):
    names = [(level, f"{level} task {number}") for level, count in tasks.items() for number in range(count)]
    for place, (level, task) in enumerate(names):
        for shift, model in enumerate(["org/causal", "org/masked"]):
            probe = {0: 0.55, 3: 0.8, 6: 0.82, 9: 0.81, 12: 0.7}
            bits = BITS[(place + shift) % len(BITS)]
            Made(model, task, probe=probe, best=3 * (1 + place % 3), bits=bits, logprob=(), strict=()).write(folder)
        for result in folder.glob(f"*/{task.replace(' ', '_')}*/default"):
            write_notes(result, [], level)
    return Run.open(folder)


def with_components(run, labels, **subject):
    random = np.random.default_rng(0)
    for result in (result for result in run.results if result.folder.name == "probes"):
        rows = pd.DataFrame({"item": "train/1", "label": labels, "y": random.normal(size=len(labels))})
        layers = [
            rows.assign(
                layer=layer, share=layer / 50, x=layer * rows["label"].rank(pct=True) + random.normal(size=len(rows))
            )
            for layer in (0, 5, 10, 15)
        ]
        replace(result, subject=replace(result.subject, **subject)).write(result.predictions(), {})
        stage = StageResult(result.folder.with_name("components"), replace(result.subject, **subject), {}, [])
        stage.write(pd.concat(layers), {})
    return Run.open(run.folder)


def dots(axes):
    return [line for line in axes.lines if line.get_marker() in ("o", "s") and len(line.get_xdata())]


def test_levels_claim_no_more_than_the_verdicts(tmp_path, build):
    added, carried, depth = build(levels, by_level(tmp_path)).figures["levels"].axes
    assert [text.get_text() for text in added.texts if text.get_weight() == "bold"] == ["Subword", "Phrase", "Sentence"]
    remarks = pd.Series([text.get_text() for text in carried.texts if text.get_text()]).value_counts().to_dict()
    assert remarks == dict.fromkeys(["not asked", "nothing beyond the words", "cannot tell", "not tested"], 4)
    shown = {(round(line.get_xdata()[0], 2), line.get_alpha() == 1) for line in dots(carried)}
    assert shown == {(0.75, True), (1.0, True), (0.85, False)}
    assert {round(line.get_xdata()[0], 2) for line in dots(added) if line.get_alpha() < 1} == {0.03}
    assert {line.get_xdata()[0] for line in dots(depth)} <= {0.25, 0.5, 0.75}
    assert len(dots(depth)) == 16


def test_bits_are_shares_of_the_labels_entropy(tmp_path, build):
    for result in by_level(tmp_path, {"subword": 1, "phrase": 1}).results:
        if result.folder.name == "comparison":
            result.write(result.predictions().assign(entropy=2.0), {})
    added = build(levels, Run.open(tmp_path)).figures["levels"].axes[0]
    assert [line.get_xdata()[0] for line in dots(added)] == pytest.approx([0.3, 0.15, 0.15, 0.2])


def test_one_level_has_no_figure(tmp_path, build):
    assert build(levels, by_level(tmp_path, {"phrase": 2, "": 1})).section is None


@pytest.mark.parametrize(
    ("labels", "subject", "legend"),
    [
        ([0, 1, 1], {"classes": ("_$a$", "<b>")}, ["_$a$", "<b>"]),
        ([0, 1, 1], {"kind": "candidates"}, ["wrong candidate", "right candidate"]),
        ([*range(10), *range(1, 9)], {"classes": tuple("abcdefghij")}, [*"bcdefghi", "2 more"]),
        (
            [1.0, 2.0, 3.0, 4.0, 5e3],
            {"classes": ("km",), "kind": "number"},
            ["km 1", "km 2", "km 3", "km 4", "km 5,000"],
        ),
    ],
)
def test_components_are_coloured_by_label(tmp_path, build, labels, subject, legend):
    run = with_components(make_run(tmp_path, Made(task="mine", logprob=(), strict=())), labels, **subject)
    figure = build(task_details, run).figures["components-mine"]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == legend
    assert [axes.get_xlabel() for axes in figure.axes] == ["Layer 0", "Layer 5, 10%", "Layer 10, 20%", "Layer 15, 30%"]
    assert len(np.unique(figure.axes[1].collections[0].get_facecolors(), axis=0)) == len(legend)


def test_states_that_differ_only_by_rounding_have_no_components():
    points, share = first_components((1 + 1e-7 * np.random.default_rng(0).normal(size=(20, 8))).astype(np.float32))
    assert (share, points.any()) == (0, False)
