from compose.conditions import Condition
from compose.report.plots.curves import Curve, draw_curves
from compose.report.series import Look, Series
from compose.results import Score

SERIES = Series(0, "m", "", "", Condition(), "m", "", Look("#0072b2", "o", 0))


def scores(values):
    return {layer: Score("probe", "linear", "accuracy", value, 10, layer=layer) for layer, value in values.items()}


def drawn(points, answers, **controls):
    curve = Curve(SERIES, scores(points), None, answers, None, {name: scores(line) for name, line in controls.items()})
    return next(axes for axes in draw_curves(False, "Task", "accuracy", "probe", [curve]).axes if axes.lines)


def test_the_lens_goes_on_to_the_last_layer_where_the_probe_stops_early():
    axes = drawn({2: 0.8, 4: 0.9}, {}, lens={2: 0.5, 4: 0.7, 8: 0.6})
    assert [line.get_xydata().tolist() for line in axes.lines] == [
        [[0.25, 0.8], [0.5, 0.9]],
        [[0.25, 0.5], [0.5, 0.7], [1, 0.6]],
    ]


def test_a_negative_score_is_in_view():
    axes = drawn({0: -0.35, 4: 0.2}, {"tokens": scores({0: 0.1})[0]})
    assert axes.get_ylim()[0] == -0.4
