"""`probes.compare` on arrays in which the truth is planted."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from benchmarks.audit.arrays import FAMILIES, TARGETS, planted
from compose.errors import ComposeError
from probes import compare

N = 500


def draw(seed=0, n=N):
    random = np.random.default_rng(seed)
    labels = random.integers(2, size=n)
    return random, labels, 2.0 * labels - 1


def holding(signal, random):
    """Three layers of noise, of which the middle one also holds the signal."""
    states = random.normal(size=(len(signal), 3, 16))
    states[:, 1] += np.outer(signal, random.normal(size=16))
    return states


def noise(random, n=N):
    return [random.normal(size=(n, 12))]


def entropy(share):
    return -share * np.log2(share) - (1 - share) * np.log2(1 - share)


def test_the_bits_are_the_planted_information():
    random, fact, signs = draw(n=1200)
    labels = fact ^ (random.random(1200) < 0.1)
    found = compare(labels, holding(signs, random), baselines=noise(random, 1200))
    assert (found.verdict, found.beyond_outputs) == ("beyond_words", None)
    assert found.beyond_baselines.low < 1 - entropy(np.mean(labels != fact)) < found.beyond_baselines.high
    assert found.beyond_baselines.value == pytest.approx(found.items["beyond_baselines"].mean())


@pytest.mark.parametrize(("said", "verdict"), [(0.0, "beyond_outputs"), (4.0, "in_outputs"), (-4.0, "in_outputs")])
def test_outputs_count_whatever_their_bias_and_sign(said, verdict):
    random, labels, signs = draw()
    scores = said * signs + random.normal(size=N) + 50
    found = compare(labels, holding(signs, random), baselines=noise(random), outputs=[scores])
    assert found.verdict == verdict
    assert "the baselines" in found.sentence
    assert len(re.findall(r"\d+\.?\d*", found.sentence)) == 3
    assert not found.next_step


def test_a_bias_towards_one_options_text_is_not_hidden_knowledge():
    random = np.random.default_rng(0)
    is_plural, right = np.tile([0, 1], N), np.eye(2, dtype=int)[random.integers(2, size=N)].ravel()
    texts = [f"The thing {number // 2} {('is', 'are')[plural]} here" for number, plural in enumerate(is_plural)]
    scores = 3 * right + 12 * is_plural + random.normal(size=2 * N) / 2
    found = compare(right, holding(right, random), texts=texts, outputs=[scores], options_of=np.arange(2 * N) // 2)
    assert (found.verdict, found.entropy) == ("in_outputs", 1)


CUES = {
    "a word": lambda label, a, b: f"{('fake', 'real')[label]} {a} {b}",
    "case": lambda label, a, b: f"{a.upper() if label else a} {b}",
    "spacing": lambda label, a, b: f"{a}{' ' * (1 + label)}{b}",
    "order": lambda label, a, b: f"{a} {'up down' if label else 'down up'} {b}",
    "a pair": lambda label, a, b: f"{('red', 'blue')[len(a) % 2]} {a} {b} {('big', 'small')[(len(a) + label) % 2]}",
}


@pytest.mark.parametrize("cue", CUES)
def test_what_the_text_shows_is_only_words(cue):
    random, labels, signs = draw(n=400)
    words = ["".join(random.choice(list("abcdefgh"), random.integers(4, 8))) for _ in range(800)]
    texts = list(map(CUES[cue], labels, words[:400], words[400:]))
    assert compare(labels, holding(signs, random), texts=texts).verdict == "only_words"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("family", "verdict"), [("an XOR of two outputs", "in_outputs"), ("hidden by 10 points", "beyond_outputs")]
)
def test_each_type_of_target(family, verdict, target):
    assert compare(**planted(FAMILIES[family], 600, target, True, 0.85, 0)).verdict == verdict


def test_a_weak_reader_of_many_words_gives_the_states_no_credit():
    assert not compare(**planted(FAMILIES["a sum of 400 words"], 500, "two classes", True, 0.95, 0)).adds


@pytest.mark.parametrize("copies", [4, 25])
def test_paraphrases_stay_together_without_groups(copies):
    random, labels, _ = draw(n=N // copies)
    item, template = np.arange(N) // copies, np.arange(N) % 4
    states = (
        random.normal(size=(N, 200))[item]
        + 3 * random.normal(size=(4, 200))[template]
        + random.normal(size=(N, 200)) / 4
    )
    found = compare(labels[item], states, baselines=noise(random))
    assert not found.adds
    assert found.items.groupby(item)["group"].nunique().max() == 1
    assert compare(labels[item], states, baselines=noise(random), groups=np.arange(N)).adds


def test_the_spans_of_a_text_and_of_its_paraphrases_stay_together():
    random, labels, _ = draw(n=100)
    text = np.arange(800) // 2
    word = text // 8 * 2 + np.arange(800) % 2
    states = random.normal(size=(100, 200))[word] + random.normal(size=(800, 200)) / 4
    found = compare(labels[word], states, baselines=noise(random, 800), spans_of=text)
    assert not found.adds
    assert found.items.groupby(text // 8)["group"].nunique().max() == 1


def test_held_out_rows_alone_are_tested_and_teach_nothing():
    random, labels, signs = draw(n=900)
    held_out = np.arange(900) >= 450
    for signal, adds in ((signs, True), (signs * held_out, False)):
        found = compare(labels, holding(signal, random), baselines=noise(random, 900), held_out=held_out)
        assert (found.adds, found.items["row"].tolist()) == (adds, list(range(450, 900)))


@pytest.mark.parametrize("seed", range(3))
def test_readers_that_fail_on_the_held_out_rows_give_no_claim(seed):
    random, labels, signs = draw(seed, n=900)
    held_out = np.arange(900) >= 450
    cue = np.where(held_out, -signs, signs) + random.normal(size=900) / 3
    states = holding(np.where(held_out, random.choice([-1, 1], 900), signs), random)
    assert compare(labels, states, baselines=[cue], held_out=held_out).verdict == "only_words"


@pytest.mark.parametrize("classes", [6, 10, 70])
def test_the_models_answer_among_many_classes_is_an_output(classes):
    random = np.random.default_rng(0)
    scores = random.normal(size=(600, classes))
    labels = np.where(random.random(600) < 0.85, scores.argmax(axis=1), random.integers(classes, size=600))
    states = random.normal(size=(classes, 32))[scores.argmax(axis=1)] + random.normal(size=(600, 32))
    assert compare(labels, states, baselines=noise(random, 600), outputs=[scores]).verdict == "in_outputs"


def test_classes_are_not_taken_for_near_duplicates():
    random, labels = np.random.default_rng(0), np.arange(600) % 30
    states = random.normal(size=(30, 64))[labels] + random.normal(size=(600, 64)) / 3
    assert compare(labels, states, baselines=noise(random, 600)).beyond_baselines.low > 0.8 * np.log2(30)
    assert compare(labels, states, baselines=noise(random, 600), groups=labels).verdict == "cannot_tell"


def test_rare_positives_are_found_without_groups():
    assert (
        compare(**planted(FAMILIES["hidden, 2% positives"], 2000, "two classes", False, 0.85, 0)).verdict
        == "beyond_outputs"
    )


def test_a_skewed_number_is_read_by_its_ranks():
    random = np.random.default_rng(0)
    size = random.normal(size=N)
    given = {"states": holding(size, random), "baselines": noise(random)}
    plain, skewed = compare(size, **given), compare(np.exp(3 * size), **given)
    assert (skewed.verdict, skewed.beyond_baselines) == ("beyond_words", plain.beyond_baselines)


def test_baselines_are_crossed_with_the_kinds_of_row():
    random = np.random.default_rng(0)
    features, voice = random.normal(size=(N, 20)), random.integers(2, size=N)
    signal = features.sum(axis=1) * (2 * voice - 1) / 4
    given = {"labels": signal + random.normal(size=N) > 0, "states": holding(signal, random), "baselines": [features]}
    plain, crossed = compare(**given), compare(**given, crossed_with=voice)
    assert (plain.verdict, crossed.verdict) == ("beyond_words", "only_words")
    assert plain.baselines_accuracy.value < 0.6 < 0.7 < crossed.baselines_accuracy.value


def test_a_lookup_is_a_baseline_but_is_never_crossed():
    random, right_answer, _ = draw()
    for said, verdict in ((np.zeros(N, int), "only_words"), (random.integers(2, size=N), "beyond_words")):
        right = said == right_answer
        given = {"baselines": [said, *noise(random)], "lookup": right_answer}
        assert compare(right, holding(2.0 * right, random), **given).verdict == verdict


def test_a_large_task_is_sampled_across_all_its_groups():
    random, labels, signs = draw(n=5000)
    groups = np.r_[np.zeros(4800, int), np.arange(1, 201)]
    found = compare(labels, holding(signs, random), baselines=noise(random, 5000), groups=groups, max_items=250)
    assert (len(found.items), found.items["group"].nunique()) == (250, 201)


@pytest.mark.parametrize(
    ("n", "groups", "positives"), [(60, 60, 30), (300, 300, 150), (500, 6, 250), (500, 500, 6), (500, 500, 0)]
)
def test_too_little_data_makes_no_claim(n, groups, positives):
    random = np.random.default_rng(0)
    labels = random.permutation(n) < positives
    found = compare(labels, holding(4.0 * labels, random), baselines=noise(random, n), groups=np.arange(n) % groups)
    assert found.verdict == "cannot_tell"
    assert "too few items" in found.sentence
    assert "400 tested items" in found.next_step


def test_arrays_from_anywhere_give_the_same_bits_and_stay_unchanged():
    random, labels, signs = draw(n=200)
    states, words = torch.tensor(holding(signs, random)).bfloat16(), random.random((200, 12)) < 0.3
    plain = states.float().numpy()
    before, expected = plain.copy(), compare(labels, plain, baselines=[words]).beyond_baselines.value
    names = pd.Series(np.array(["no", "yes"])[labels], index=range(200, 0, -1))
    found = compare(names, states.requires_grad_(), baselines=sparse.csr_matrix(words))
    assert found.beyond_baselines.value == pytest.approx(expected, abs=1e-3)
    assert np.array_equal(plain, before)


def test_rounding_and_units_change_next_to_nothing():
    random, labels, signs = draw()
    states, given = holding(signs / 3, random), {"baselines": noise(random), "groups": np.arange(N)}
    exact, rounded = (compare(labels, x, **given) for x in (states, torch.tensor(states * 1000).bfloat16()))
    assert rounded.beyond_baselines.value == pytest.approx(exact.beyond_baselines.value, abs=2e-3)


def test_views_that_never_vary_are_harmless():
    random, labels, signs = draw()
    states = np.concatenate([np.ones((N, 1, 16)), holding(signs, random)], axis=1)
    assert compare(labels, states, texts=["same"] * N, outputs=[np.zeros(N)]).verdict == "beyond_outputs"
    assert compare(labels, states[:, 0], baselines=[np.ones(N)], groups=np.arange(N)).verdict == "only_words"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"baselines": None}, "nothing to compare the states with"),
        ({"states": np.zeros((3, 50, 4))}, r"`states` has the shape \(3, 50, 4\), but there are 50 labels"),
        ({"states": np.zeros((50, 2, 2, 2))}, r"Give \[rows, width\] or"),
        ({"outputs": [np.r_[np.zeros(49), -np.inf]]}, r"`outputs\[0\]` is not finite in row 49"),
        ({"outputs": [["yes"] * 50]}, "no array of numbers"),
        ({"labels": ["a"] * 49 + [np.nan]}, "`labels` is missing in row 49"),
        ({"labels": np.arange(50)}, "give numbers as floats"),
        ({"groups": [1, 2]}, "one value for each of the 50 labels"),
        ({"texts": "one text"}, "one value for each of the 50 labels"),
        ({"held_out": ["test"] * 50}, "Give True or False"),
        ({"options_of": np.arange(50) // 5}, 'the item "0" has 2 right and 3 wrong options'),
    ],
)
def test_bad_input_is_named(change, message):
    given = {"labels": np.arange(50) % 2, "states": np.zeros((50, 4)), "baselines": [np.zeros((50, 2))]}
    with pytest.raises(ComposeError, match=message):
        compare(**given | change)
