import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from compose.activations.embeddings import without_template
from compose.tasks import load_task, probe_texts
from compose.tasks.kinds import KINDS
from probes import lexical
from probes.baselines import baseline_predictions
from probes.items import Items
from probes.surface import Surface, words_of
from tests.probes.caches import embeddings_of, planted, probed, score, table, write_cache


def predictions(items, embeddings=None):
    classes = tuple(map(str, sorted(set(items["label"]))))
    own = Items(items.drop(columns="text"), classes, "accuracy", KINDS["choice"])
    return baseline_predictions(own, items["text"].tolist(), embeddings).query("split == 'test'")


def accuracies(items, embeddings=None):
    found = predictions(items, embeddings)
    return (found["prediction"] == found["label"]).groupby(found["method"]).mean().to_dict()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("A red-hot Car, isn't it?", ["a", "red", "-", "hot", "car", ",", "isn", "'", "t", "it", "?"]),
        ("这是BERT模型。", ["这", "是", "bert", "模", "型", "。"]),
        ("किताब अच्छी है।", ["किताब", "अच्छी", "है", "।"]),
    ],
)
def test_words(text, words):
    assert words_of(text) == words


def test_the_template_is_taken_off_without_cutting_a_word():
    assert without_template(["Say: A cat ran\nAnswer:", "Say: An old man\nAnswer:"]) == ["A cat ran", "An old man"]
    assert without_template(["go on", "go on and on"]) == ["on", "on and on"]


@pytest.mark.parametrize(
    ("space", "fillers", "cues"),
    [
        (" ", ["one", "two", "six", "ten", "red", "big", "old", "new"], ["bad", "fab", "meh"]),
        ("", list("我你他们的是在有"), ["不好", "好不"]),
        ("", list("กขคงจฉชซ"), ["ดี", "เล"]),
    ],
)
def test_surface_finds_the_word_that_gives_the_label_away(space, fillers, cues):
    items, rng = table(classes=len(cues)), np.random.default_rng(0)
    items["text"] = [space.join(rng.permutation([*rng.choice(fillers, 5), cues[label]])) for label in items["label"]]
    assert accuracies(items)["surface"] > 0.95


def test_surface_sees_length_and_repetition_in_words_that_it_never_met():
    items = table()
    repeated = [f"a{row:03} b{row:03} {'ac'[label]}{row:03}" for row, label in enumerate(items["label"])]
    longer = [f"x{row:03}" * (1 + label) for row, label in enumerate(items["label"])]
    assert accuracies(items.assign(text=repeated)) == accuracies(items.assign(text=longer)) == {"surface": 1}


def test_a_word_may_count_one_way_when_it_is_repeated_and_the_other_when_not():
    items, rng = table(n=800).assign(text="the same"), np.random.default_rng(2)
    kinds, repeated = rng.integers(2, size=(2, 800)).astype(bool)
    items["label"] = (kinds ^ repeated).astype(int)
    vectors = kinds[:, None] + 0.1 * rng.normal(size=(800, 4))
    embeddings = embeddings_of(np.arange(800), [[i] for i in range(800)], vectors, repeated)
    assert accuracies(items, embeddings)["lexical"] > 0.98


def test_random_labels_are_not_learnt():
    items, rng = table(n=800), np.random.default_rng(5)
    items["text"] = [" ".join(map(str, rng.integers(50, size=6))) for _ in range(800)]
    embeddings = embeddings_of(rng.integers(50, size=800), [[i] for i in range(50)], rng.normal(size=(50, 8)))
    assert all(0.4 < value < 0.6 for value in accuracies(items, embeddings).values())


def test_ngrams_do_not_drown_the_embeddings():
    """As in PLANE, the training words can be learnt by heart, and only their embeddings carry over."""
    items, rng = table(n=1600, per_group=8), np.random.default_rng(0)
    word, vectors = np.arange(1600) // 8, rng.normal(size=(200, 6)) * 0.01
    items["label"] = (vectors[word, 0] > 0).astype(int)
    items["text"] = [f"w{own:03} " + " ".join(f"n{i:04}" for i in rng.integers(2000, size=8)) for own in word]
    found = accuracies(items, embeddings_of(word, [[i] for i in range(200)], vectors))
    assert found["surface"] < 0.65 and found["lexical"] > 0.9


@pytest.mark.parametrize("classes", [2, 3])
def test_the_sparse_fit_is_scikit_learns_on_dense_features(classes):
    rng, train, held = np.random.default_rng(0), np.arange(150), np.arange(150, 200)
    texts = [" ".join(map(str, rng.integers(12, size=rng.integers(2, 7)))) for _ in range(200)]
    tokens = [rng.integers(30, size=rng.integers(1, 4)) for _ in range(40)]
    words, vectors, y = rng.integers(40, size=(200, 2)), rng.normal(size=(30, 5)), rng.integers(classes, size=150)
    shape, ngrams = lexical.surface_blocks(Surface.of(texts), train, train)
    embedded = lexical.embedding_blocks(embeddings_of(words, tokens, vectors), train)
    ours = list(lexical.fits(shape, ngrams, embedded, [], train, torch.tensor(y), held))[7]  # penalties 10 and 0.1

    means = np.array([vectors[own].mean(axis=0) for own in tokens])[words].reshape(200, -1)
    means = means / means[train].std(axis=0) / np.sqrt(0.1 * 150)
    x = np.hstack([shape.weights.toarray(), ngrams.weights.toarray() / np.sqrt(10), means])
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-8).fit(x[train], y).predict_proba(x[held])
    np.testing.assert_allclose(ours.softmax(dim=1), expected, atol=1.5e-2)


def test_group_majority_by_hand():
    groups = {"train": "aaabbbbcc", "validation": "ab", "test": "abcd"}
    items = pd.DataFrame([(split, group) for split, own in groups.items() for group in own], columns=["split", "group"])
    items = items.assign(item=list(map(str, items.index)), text="", label=list(map(int, "110000110101010")))
    # c is tied and d is new, so both get the commonest label of all.
    assert predictions(items).query("method == 'group_majority'")["prediction"].tolist() == [1, 0, 0, 0]


def test_looking_up_the_adjective_on_addone(public_data):
    task = load_task("addone")
    found = predictions(probe_texts(task).items).query("method == 'group_majority'")
    assert f1_score(found["label"], found["prediction"], average="weighted") == pytest.approx(0.906, abs=1e-3)


def test_baselines_are_scored_with_intervals_and_a_missing_one_is_announced(tmp_path, caplog):
    items = table()
    cache = write_cache(tmp_path, items, planted(items["label"]))
    assert set(probed(cache, baselines=True).predictions("baselines")["method"]) == {"surface"}
    assert "no lexical baseline" in caplog.text
    embeddings_of(items["label"], [[0], [1]], np.eye(2)).write(cache, "words")
    found = score(probed(cache, baselines=True), "lexical")
    assert (found.view, found.value, found.layer, found.n) == ("baseline", 1, None, 60) and found.low < 1
