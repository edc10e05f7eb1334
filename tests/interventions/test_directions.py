from dataclasses import replace

import numpy as np
import pytest
import torch

from compose.engine.edit.trials import EditedTokens
from compose.results import Score, StageResult
from compose.tasks import load_task
from compose.verdicts.use import CORRECTED, use_verdict
from functional.interventions.directions import Moments
from functional.interventions.outcomes import fresh_probe


@pytest.fixture(scope="module", params=[2, 4])
def data(request):
    generator, classes = torch.Generator().manual_seed(0), request.param
    y = torch.arange(500) % (classes + 1) % classes
    x = torch.randn(500, 7, generator=generator) * torch.tensor([5, 1, 1, 1, 1, 1, 0]) + 100 + torch.eye(7)[y + 1]
    return x, y, Moments(7, classes).add(x[:200], y[:200]).add(x[200:], y[200:]).geometry(400, generator)


def applied(change, states):
    """All of the states are one trial's."""
    return change(states, EditedTokens(*torch.zeros(3, len(states), dtype=torch.long)))


def test_erasure_makes_the_class_means_equal(data):
    x, y, geometry = data
    erased = applied(geometry.eraser(), x)
    for label in y.unique():
        torch.testing.assert_close(erased[y == label].mean(dim=0), x.mean(dim=0), rtol=0, atol=1e-4)


def test_controls_are_as_large_and_follow_the_covariance(data):
    x, y, geometry = data
    changes = [applied(geometry.eraser(draws), x) - x for draws in (None, *torch.arange(3)[:, None])]
    sizes = [float(change.square().mean()) for change in changes]
    assert sizes == pytest.approx([sizes[0]] * 4, rel=1e-3)
    assert [torch.linalg.matrix_rank(change, rtol=1e-3) for change in changes] == [y.max()] * 4
    power = geometry.random[:, 0].square().mean(dim=0)
    assert power[0] > 5 * power[2] and power[6] < 1e-9
    strength, difference = torch.tensor([2.0]), x[y == 0].mean(dim=0) - x[y == 1].mean(dim=0)
    step = applied(geometry.step(geometry.means, torch.tensor([[1, 0]]), strength), x)[0] - x[0]
    random = applied(geometry.random_step(torch.tensor([0]), strength), x)[0] - x[0]
    spread = (x - x.mean(dim=0)).square().sum(dim=1).mean().sqrt()
    torch.testing.assert_close(step, 2 * spread * difference / difference.norm(), rtol=0, atol=1e-2)
    assert float(random.norm()) == pytest.approx(float(2 * spread), rel=1e-4)


def test_a_layer_without_spread_is_left_alone():
    x, y, one = torch.full((10, 4), 3.0), torch.arange(10) % 2, torch.tensor([1])
    geometry = Moments(4).add(x, y).geometry(2, torch.Generator())
    for change in (geometry.eraser(), geometry.eraser(one), geometry.step(torch.eye(4), torch.tensor([[0, 1]]), one)):
        assert torch.equal(applied(change, x), x)


def test_a_fresh_probe_does_not_read_rounding():
    y = np.arange(40) % 2
    x = np.stack([5 + 1e-7 * y, np.repeat(np.arange(20.0), 2)], axis=1)
    assert fresh_probe(x, y, x) == pytest.approx(0, abs=1e-6)
    x[:, 0] = 5 + 0.01 * y
    assert (fresh_probe(x, y, x).argmax(axis=1) == y).all()


_USED = {
    ("unedited", "auroc", None, ""): (0.8, 0.75, 0.85),
    ("probe", "auroc", 4, ""): (0.95, 0.9, 1),
    ("unedited", "fresh_auroc", 4, ""): (0.9, 0.85, 0.95),
    ("unedited", "fresh_auroc", 8, ""): (0.9, 0.85, 0.95),
    ("erase_probed", "fresh_auroc", 4, "read_layer=8"): (0.6, 0.55, 0.65),
    ("steer_probe", "slope", 4, CORRECTED): (0.5, 0.4, 0.6),
    ("steer_probe", "movement", 4, CORRECTED): (0.5, 0.4, 0.6),
    ("steer_probe", "slope_excess", 4, CORRECTED): (0.3, 0.2, 0.4),
    ("erase_probed", "auroc_drop", 4, CORRECTED): (0.2, 0.1, 0.3),
    ("erase_probed", "auroc_drop_excess", 4, CORRECTED): (0.2, 0.1, 0.3),
}
_INERT = {"slope": (0, -0.09, 0.09), "movement": (0.05, 0.01, 0.09), "auroc_drop": (0, -0.029, 0.029)}
_RETURNS, _UNSURE = (0.71, 0.65, 0.77), (0.2, -0.01, 0.4)


def layer_scores(changes, layer=4, steer=("probe",), erase=("probed",)):
    """Scores that say "used", but for the `changes`, which are by metric or by method/metric."""
    kinds = {"steer_probe": [f"steer_{kind}" for kind in steer], "erase_probed": [f"erase_{kind}" for kind in erase]}
    for (kind, metric, at, part), usual in _USED.items():
        for method in kinds.get(kind, [kind]):
            value, low, high = changes.get(f"{method}/{metric}") or changes.get(metric) or usual
            yield Score("intervention", method, metric, value, 100, "1", layer if at == 4 else at, part, low, high)


def verdict_of(*layers, **scope):
    return use_verdict(StageResult(None, None, {"scope": scope}, [score for layer in layers for score in layer]))


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({}, "used"),
        ({"slope_excess": (0.3, -0.01, 0.6)}, "cannot_tell"),
        ({"auroc_drop_excess": (0.2, -0.01, 0.4)}, "cannot_tell"),
        ({"slope": (0.05, 0.04, 0.06)}, "cannot_tell"),
        ({"slope": (0.5, None, None)}, "cannot_tell"),
        ({"unedited/auroc": (0.6, 0.49, 0.7)}, "cannot_tell"),
        ({"probe/auroc": (0.6, 0.49, 0.7)}, "cannot_tell"),
        ({"erase_probed/fresh_auroc": _RETURNS}, "cannot_tell"),
        ({"erase_probed/fresh_auroc": (0.69, 0.6, 0.78)}, "used"),
        ({"erase_probed/fresh_auroc": (0.4, 0.3, 0.5), "unedited/fresh_auroc": (0.45, 0.4, 0.5)}, "cannot_tell"),
        (_INERT, "present_unused"),
        (_INERT | {"movement": (0.08, 0.05, 0.11)}, "cannot_tell"),
        (_INERT | {"slope": (0, -0.11, 0.09)}, "cannot_tell"),
        (_INERT | {"auroc_drop": (0, -0.029, 0.031)}, "cannot_tell"),
        (_INERT | {"erase_probed/fresh_auroc": (0.6, 0.55, 0.71)}, "cannot_tell"),
    ],
)
def test_each_rule_of_the_verdict(changes, code):
    assert verdict_of(layer_scores(changes)).code == code


@pytest.mark.parametrize(
    ("changes", "code", "ending"),
    [
        ({}, "used", "from 0.80 to 0.60."),
        (
            {"erase_item/fresh_auroc": _RETURNS},
            "used",
            "the probed tokens in layer 4 lowers their AUROC from 0.80 to 0.60.",
        ),
        ({"erase_probed/fresh_auroc": _RETURNS}, "used", "has the label at other tokens."),
        ({"erase_probed/auroc_drop": _UNSURE}, "used", "has the label at other tokens."),
        ({"erase_probed/auroc_drop": _UNSURE, "erase_item/fresh_auroc": _RETURNS}, "cannot_tell", "another cause."),
        ({"erase_item/auroc_drop": _UNSURE, "erase_probed/fresh_auroc": _RETURNS}, "cannot_tell", "another cause."),
        ({"steer_probe/slope_excess": _UNSURE}, "cannot_tell", "does not confirm it."),
        ({"steer_mean/slope_excess": _UNSURE}, "used", ""),
        ({"steer_mean/slope": _UNSURE}, "cannot_tell", "does not confirm it."),
        (_INERT | {"erase_item/auroc_drop": (0.2, 0.1, 0.3)}, "present_unused", ""),
        (_INERT | {"steer_mean/movement": (0.3, 0.2, 0.4)}, "cannot_tell", "inside the margin."),
    ],
)
def test_the_verdict_with_both_directions_and_both_places(changes, code, ending):
    verdict = verdict_of(layer_scores(changes, steer=("probe", "mean"), erase=("probed", "item")))
    assert verdict.code == code and verdict.sentence.endswith(ending)


@pytest.mark.parametrize(("read", "code"), [((0.76, 0.7, 0.8), "used"), ((0.74, 0.7, 0.8), "cannot_tell")])
def test_a_probe_of_another_text_must_keep_half_its_lead_in_the_question(read, code):
    own = Score("intervention", "probe_own_text", "auroc", 1.0, 100, "1", 4, "", 0.98, 1.0)
    assert verdict_of(layer_scores({"probe/auroc": read}), [own], tokens="last").code == code


def test_half_precision_cannot_show_that_an_effect_is_absent():
    found = [use_verdict(StageResult(None, None, {"dtype": "bfloat16"}, layer_scores(c))) for c in (_INERT, {})]
    assert [verdict.code for verdict in found] == ["cannot_tell", "used"] and "float32" in found[0].sentence


def test_edits_that_cannot_reach_the_answers_do_not_show_them_unused():
    assert verdict_of(layer_scores(_INERT), tokens="quoted").code == "present_unused"
    verdict = verdict_of(layer_scores(_INERT | {"movement": (1e-6, 0, 2e-6)}), tokens="quoted")
    assert verdict.code == "cannot_tell" and "reaches the answers" in verdict.sentence


def test_the_verdict_says_what_was_not_run():
    for changes in ({}, _INERT):
        verdict = verdict_of(layer_scores(changes, steer=["mean"]))
        assert verdict.code == "cannot_tell" and "along the probe's direction" in verdict.sentence
    assert verdict_of(layer_scores({}, erase=["item"])).sentence.endswith("alone was not tried.")
    assert verdict_of(layer_scores(_INERT, erase=["item"])).code == "cannot_tell"


@pytest.mark.parametrize(
    ("first", "second", "opening"),
    [
        ({}, {}, "Used at layers 4 and 6:"),
        (_INERT, {}, "Used at layer 6:"),
        ({}, {"erase_probed/fresh_auroc": _RETURNS}, "Used at layer 4:"),
        ({"slope": _UNSURE}, {"auroc_drop": _UNSURE}, "Cannot tell"),
        (_INERT, _INERT, "Present but unused at layers 4 and 6:"),
        (_INERT, {"probe/auroc": (0.6, 0.49, 0.7)}, "Present but unused at layer 4:"),
        (_INERT, _INERT | {"slope": _UNSURE}, "Cannot tell"),
    ],
)
def test_one_layer_shows_use_and_all_must_show_its_absence(first, second, opening):
    assert verdict_of(layer_scores(first), layer_scores(second, layer=6)).sentence.startswith(opening)


def test_for_use_each_fresh_probe_is_held_against_its_own_layer():
    scores = list(layer_scores({}))
    for weak, code in ((4, "used"), (8, "cannot_tell")):
        weakened = [replace(s, value=0.65) if (s.method, s.layer) == ("unedited", weak) else s for s in scores]
        assert verdict_of(weakened).code == code


def test_sentiment_is_minimal_pairs_with_no_word_in_two_splits():
    task = load_task("sentiment")
    rows = task.cells.assign(split=task.items["split"])
    assert rows["split"].value_counts().to_dict() == {"train": 192, "test": 192, "validation": 96}
    assert (rows.groupby("frame")["label"].agg(sorted).map(tuple) == ("negative", "positive")).all()
    assert all(text == frame.replace("_", word) for text, frame, word in rows[["text", "frame", "word"]].to_numpy())
    assert (rows.groupby("word")[["antonyms", "split", "label"]].nunique() == 1).all(axis=None)
