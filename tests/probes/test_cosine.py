import numpy as np
import pandas as pd
from scipy.spatial.distance import cosine

from tests.probes.caches import embeddings_of, probed, score, write_cache


def triples(n):
    rows = np.arange(3 * n)
    names = [f"test/{row // 3 + 1}" for row in rows]
    return pd.DataFrame({"item": names, "split": "test", "group": names, "word": rows.astype(str), "text": ""})


def test_cosines_are_scipys_before_and_after_centring_and_a_tie_is_no_success(tmp_path):
    states = np.random.default_rng(0).normal(size=(60, 2, 4)) + 9 * np.eye(4)[0]
    states[2] = states[1]
    result = probed(write_cache(tmp_path, triples(20), states, kind="similarity"))
    rows = result.predictions().query("layer == 5")
    for ending, x in (("", states[:, 1]), ("_centred", states[:, 1] - states[:, 1].mean(axis=0))):
        near, far = np.array([[1 - cosine(a, b), 1 - cosine(a, c)] for a, b, c in x.reshape(20, 3, 4)]).T
        np.testing.assert_allclose(rows[[f"cos_near{ending}", f"cos_far{ending}"]].T, [near, far], atol=1e-5)
        assert rows[f"correct{ending}"].tolist() == (near > far).tolist()
        assert score(result, f"cosine{ending}", layer=5).value == (near > far).mean()
    assert not rows["correct"].equals(rows["correct_centred"])


def test_token_overlap_by_hand(tmp_path):
    cache = write_cache(tmp_path, triples(4), np.ones((12, 1, 2)), kind="similarity")
    tokens = [[0], [1, 0], [2, 3, 0], [4], [5]]
    embeddings_of([0, 1, 2, 0, 3, 1, 0, 3, 4, 0, 2, 4], tokens, np.empty((6, 0))).write(cache, "words")
    result = probed(cache, baselines=True)
    assert result.predictions("baselines")["correct"].tolist() == [1, 0, 0.5, 1]
    assert score(result, "token_overlap").value == 0.625
