"""Numbers: the ridge probe and its metrics, against scikit-learn, SciPy and planted states."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.preprocessing import StandardScaler

from compose.statistics import estimate
from tests.probes.caches import embeddings_of, probed, score, table, write_cache


def test_the_probe_and_its_baselines_find_what_is_planted(tmp_path):
    random = np.random.default_rng(0)
    states, word, ending = random.normal(size=(400, 2, 8)), np.arange(400) % 200, random.integers(2, size=400)
    vectors = random.normal(size=(200, 4))
    y = 2000 + 4 * states[:, 1, 0] + 3 * vectors[word, 0] + 6 * ending
    texts = [f"{''.join(random.choice(list('aeiklm'), 6))}{('burg', 'ville')[end]}" for end in ending]
    items = table(400).assign(label=y, text=texts)
    cache = write_cache(tmp_path, items, states, kind="number", classes=("year",), metric="r2")
    embeddings_of(word, [[number] for number in range(200)], vectors).write(cache, "words")
    result = probed(cache, l2=[0.1], baselines=True, control=True)

    x = StandardScaler().fit(states[:200, 1]).transform(states[:, 1])
    theirs = Ridge(20).fit(x[:200], y[:200]).predict(x[300:])
    np.testing.assert_allclose(result.predictions().query("chosen")["prediction"], theirs, atol=1e-4)
    best = score(result, "linear_best", "r2")
    assert (best.layer, best.value) == (5, pytest.approx(r2_score(y[300:], theirs), abs=1e-5))
    assert score(result, "linear_best", "spearman").value == pytest.approx(spearmanr(y[300:], theirs)[0])
    assert score(result, "constant", "r2").value == 0
    for method, planted in (("surface", ending[:, None]), ("lexical", np.c_[ending, vectors[word]])):
        knowing = Ridge(0).fit(planted[:200], y[:200]).score(planted[300:], y[300:])
        assert score(result, method, "r2").value == pytest.approx(knowing, abs=0.1)
    assert probed(cache, fit=False, l2=[0.1]).scores == result.scores


@pytest.mark.parametrize(("metric", "plain"), [("r2", r2_score), ("spearman", lambda *sides: spearmanr(*sides)[0])])
def test_intervals_are_as_wide_as_those_of_a_plain_bootstrap_over_groups(metric, plain):
    random, groups = np.random.default_rng(0), np.arange(600) // 4
    true = (random.normal(size=150)[groups] + 0.3 * random.normal(size=600)).round(1)
    predicted = true + 0.5 * random.normal(size=150)[groups]
    drawn = (random.integers(150, size=(400, 150, 1)) * 4 + np.arange(4)).reshape(400, -1)
    found = estimate(metric, true, groups, [predicted])
    assert found.value == pytest.approx(plain(true, predicted))
    spread = np.std([plain(true[rows], predicted[rows]) for rows in drawn])
    assert (found.high - found.low) / 3.92 == pytest.approx(spread, rel=0.12)
