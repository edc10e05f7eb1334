import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from compose.results.texts import without_template
from compose.targets import Classes
from compose.tasks import load_task, probe_texts
from probes import lexical, patterns
from probes.baselines import baseline_predictions
from probes.items import Items
from probes.surface import Surface, words_of
from tests.probes.caches import embeddings_of, planted, probed, score, table, write_cache


def predictions(items, embeddings=None):
    classes = tuple(map(str, sorted(set(items["label"]))))
    probed_items = Items(items.drop(columns="text"), Classes(classes), "accuracy")
    return baseline_predictions(probed_items, items["text"].tolist(), embeddings).query("split == 'test'")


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


def _inserted(words, places, inserted):
    for place, word in zip(sorted(places), inserted, strict=True):
        words.insert(place, word)
    return " ".join(words)


SHORTCUTS = {
    "characters": lambda words, label, rng: " ".join(words) + ["ish", "ly"][label] + f" w{rng.integers(999)}",
    "case": lambda words, label, rng: _inserted(
        words[1:], [rng.integers(7)], [words[0].title() if label else words[0]]
    ),
    "spacing": lambda words, label, rng: _inserted(words[1:], [rng.integers(1, 7)], [" " * label + words[0]]),
    "space at the end": lambda words, label, rng: " ".join(words) + " " * label,
    "order": lambda words, label, rng: _inserted(
        words, [rng.integers(1, 4), rng.integers(6, 9)], ["sun", "ice"][:: 1 - 2 * label]
    ),
    "position": lambda words, label, rng: _inserted(words, [2 * rng.integers(1, 3) + label], ["sun"]),
    "exclusive or": lambda words, label, rng: _inserted(
        words,
        [rng.integers(3), rng.integers(5, 9)],
        [["sun", "ice"][one := rng.integers(2)], ["up", "on"][one ^ label]],
    ),
}


@pytest.mark.parametrize("shortcut", SHORTCUTS)
def test_surface_sees_a_shortcut_among_words_that_never_come_again(shortcut):
    items, rng = table(n=600), np.random.default_rng(0)
    fillers = [["".join(rng.choice(list("abcdefghklmt"), rng.integers(4, 9))) for _ in range(8)] for _ in range(600)]
    texts = [SHORTCUTS[shortcut](words, label, rng) for words, label in zip(fillers, items["label"], strict=True)]
    assert accuracies(items.assign(text=[f"Read: {text}\nWell?" for text in texts]))["surface"] > 0.95


def test_patterns_are_counted_exactly_across_chunks_and_chosen_by_training_rows(monkeypatch):
    monkeypatch.setattr(patterns, "_CHARACTERS_AT_ONCE", 500)
    rng, y, train = np.random.default_rng(0), np.arange(60) % 2, np.arange(40)
    texts = ["".join(rng.permutation([*rng.choice(list("abcdef"), 9), *"é" * (3 * label)])) for label in y]
    texts[40:] = ["".join(rng.choice(list("éab"), rng.integers(9))) for _ in range(20)]
    counts, _ = patterns.Patterns(texts).telling(train, y[train], train, 1)
    np.testing.assert_allclose(counts[:, 0].toarray().ravel(), np.log1p([text.count("é") for text in texts]), rtol=1e-6)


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
    items["text"] = [f"w{number:03} " + " ".join(f"n{i:04}" for i in rng.integers(2000, size=8)) for number in word]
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
    ours = list(
        lexical.fits(shape, ngrams, embedded, [], lexical.Rows(train, torch.tensor(y), held, np.ones_like(train)))
    )[7]  # penalties 10 and 0.1

    means = np.array([vectors[word].mean(axis=0) for word in tokens])[words].reshape(200, -1)
    means = means / means[train].std(axis=0) / np.sqrt(0.1 * 150)
    x = np.hstack([shape.weights.toarray(), ngrams.weights.toarray() / np.sqrt(10), means])
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-8).fit(x[train], y).predict_proba(x[held])
    np.testing.assert_allclose(ours.softmax(dim=1), expected, atol=1.5e-2)


def test_candidates_are_fitted_on_their_differences_from_their_items_mean():
    rng, train, held = np.random.default_rng(0), np.arange(300), np.arange(300, 360)
    x = rng.normal(size=(360, 4)) + 3 * rng.normal(size=(120, 4)).repeat(3, axis=0)
    y = np.eye(3, dtype=int)[(x[:, 0] + rng.normal(size=360)).reshape(-1, 3).argmax(axis=1)].ravel()[train]
    shape = lexical.FeatureBlock(sparse.csr_matrix(x, dtype=np.float32), torch.full([4], 10.0), penalty=1.0)
    none = lexical.FeatureBlock(sparse.csr_matrix((360, 0)), torch.ones(0))
    (ours,) = lexical.fits(shape, none, [], [], lexical.Rows(train, torch.tensor(y), held, np.full(len(train) // 3, 3)))
    centred = x - x.reshape(-1, 3, 4).mean(axis=1).repeat(3, axis=0)
    expected = LogisticRegression(tol=1e-8).fit(centred[train], y).decision_function(x[held])
    np.testing.assert_allclose(np.diff(ours[:, 1].view(-1, 3)), np.diff(expected.reshape(-1, 3)), atol=0.05)


def test_group_majority_by_hand():
    groups = {"train": "aaabbbbcc", "validation": "ab", "test": "abcd"}
    items = pd.DataFrame(
        [(split, group) for split, names in groups.items() for group in names], columns=["split", "group"]
    )
    items = items.assign(item=list(map(str, items.index)), text="", label=list(map(int, "110000110101010")))
    # c is tied and d is new, so both get the commonest label of all.
    assert predictions(items).query("method == 'group_majority'")["prediction"].tolist() == [1, 0, 0, 0]


def test_looking_up_the_adjective_on_addone(public_data):
    items = probe_texts(load_task("addone")).items.assign(text="")  # only the other baselines read it
    found = predictions(items).query("method == 'group_majority'")
    assert f1_score(found["label"], found["prediction"], average="weighted") == pytest.approx(0.906, abs=1e-3)


def test_baselines_are_scored_with_intervals_and_a_missing_one_is_announced(tmp_path, caplog):
    items = table()
    cache = write_cache(tmp_path, items, planted(items["label"], [3]))
    assert set(probed(cache, baselines=True).predictions("baselines")["method"]) == {"surface"}
    assert "no lexical baseline" in caplog.text
    embeddings_of(items["label"], [[0], [1]], np.eye(2)).write(cache, "words")
    found = score(probed(cache, baselines=True), "lexical")
    assert (found.view, found.value, found.layer, found.n) == ("baseline", 1, None, 60) and found.low < 1
