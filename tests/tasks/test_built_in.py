"""The tasks that come with Compose."""

import json
import re

import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline

from compose import bundled
from compose.errors import ComposeError
from compose.tasks import load_task, multiple_choice, probe_texts, questions, scan

PLANE_SAMPLE = {"train": 100, "validation": 50}


def in_test(task):
    return task.items[task.items["split"] == "test"]


def test_scan_is_the_public_file(public_data):
    spelt = {"LTURN": "TURN_LEFT", "RTURN": "TURN_RIGHT"}
    ours = [f"IN: {c} OUT: {' '.join('I_' + spelt.get(a, a) for a in actions)}" for c, actions in scan.commands()]
    assert len(ours) == 20_910
    assert sorted(ours) == sorted((public_data / "scan" / "tasks.txt").read_text().splitlines())


def test_scan_asks_100_seeded_commands_after_four_others():
    task = load_task("scan")
    truth = {command: " ".join(actions) for command, actions in scan.commands()}
    assert truth["jump left after walk twice"] == "WALK WALK LTURN JUMP"
    assert task.cells["command"].nunique() == 100 and task.items["label"].sum() == 50 and not task.is_probed
    assert set(task.cells["command"]) != set(load_task("scan", seed=1).cells["command"])
    templates = [("is written as", "is written as"), ("translates to", "can be translated to")]
    for prompt, (shown, asks) in zip(task.spec.prompts, templates, strict=True):
        asked = questions(task, prompt)
        for command, label, context, candidates in zip(
            task.cells["command"], asked.items["label"], asked.contexts, asked.candidates, strict=True
        ):
            *examples, last = context.split("\n")
            worked = dict(re.fullmatch(f'The command "(.+)" {shown} "(.+)"\\.', line).groups() for line in examples)
            assert len(worked) == 4 and command not in worked and worked.items() <= truth.items()
            assert last == f'The command "{command}" {asks}'
            assert candidates[label] == f' "{truth[command]}".'


def test_a_wrong_sequence_has_one_other_action():
    for row in scan.rows():
        pairs = zip(row["actions"].split(), row["wrong"].split(), strict=True)
        assert sum(right != wrong for right, wrong in pairs) == 1
        assert set(row["wrong"].split()) <= {"WALK", "LOOK", "RUN", "JUMP", "LTURN", "RTURN"}


def test_scans_description_gives_the_score_of_ignoring_the_command():
    task = load_task("scan")
    right, wrong = (task.cells[column].str.split().map(set).map(len) for column in ("actions", "wrong"))
    assert (right < wrong).mean() + (right == wrong).mean() / 2 == pytest.approx(0.8, abs=0.02)
    assert "about 0.8" in task.spec.description


@pytest.mark.parametrize(("seed", "limit", "count"), [(0, None, 100), (1, 21, 20)])
def test_in_scan_swapped_each_answer_is_as_often_right_as_wrong(seed, limit, count):
    task = load_task("scan-swapped", seed=seed, limit=limit)
    cells, truth = task.cells, {command: " ".join(actions) for command, actions in scan.commands()}
    assert len(cells) == count and task.items["group"].value_counts().eq(2).all()
    assert sorted(cells["actions"]) == sorted(cells["wrong"])
    asked = questions(task, task.spec.prompts[0])
    for command, label, (first, second) in zip(cells["command"], asked.items["label"], asked.candidates, strict=True):
        assert (first, second)[label] == f' "{truth[command]}".'
        assert first != second and (len(first), first.count(" ")) == (len(second), second.count(" "))


@pytest.mark.parametrize(
    ("name", "rows", "low", "high"), [("scan", scan.rows, 0.8, 1), ("scan-swapped", scan.swapped_rows, 0.5, 0.5)]
)
def test_a_classifier_of_the_candidates_alone_wins_scan_but_not_its_variant(name, rows, low, high):
    test, table = load_task(name).cells, pd.DataFrame(rows())
    train = table[~table["command"].isin(test["command"])].sample(2000, random_state=0)
    classifier = make_pipeline(CountVectorizer(ngram_range=(1, 4), binary=True), RidgeClassifier())
    classifier.fit([*train["actions"], *train["wrong"]], [1] * 2000 + [0] * 2000)
    right, wrong = (classifier.decision_function(test[column]) for column in ("actions", "wrong"))
    accuracy = ((right > wrong).sum() + (right == wrong).sum() / 2) / len(test)
    assert low <= accuracy <= high


def test_addone_keeps_its_published_splits(public_data):
    task = load_task("addone")
    counts = task.items.groupby("split")["label"].agg(["size", "sum"]).T.to_dict("list")
    assert counts == {"train": [4481, 1032], "validation": [510, 127], "test": [387, 57]}
    assert f1_score(in_test(task)["label"], [0] * 387, average="weighted") == pytest.approx(0.7849, abs=5e-5)


def test_antails_is_70_balanced_addone_test_items(public_data):
    task = load_task("antails")
    published = pd.read_csv(public_data / "addone" / "test.csv")
    chosen = published.iloc[task.items["item"].str.removeprefix("test/").astype(int) - 1]
    assert task.items["label"].value_counts().to_dict() == {0: 35, 1: 35}
    assert chosen["label"].tolist() == task.items["label"].tolist()
    premise, hypothesis = chosen.iloc[0][["premise", "hypothesis"]]
    first, second = (questions(task, prompt) for prompt in task.spec.prompts)
    assert f"\nPremise: {premise}\nHypothesis: {hypothesis}\n" in first.contexts[0]
    assert second.contexts[0] + second.candidates[0][0] == f'"{premise}" does not entail "{hypothesis}"'
    assert len(multiple_choice(task, task.spec.prompts[1]).contexts) == 70


def test_plane_has_its_folds_slices_and_pairs(public_data):
    task = load_task("plane", fold=2, limit=PLANE_SAMPLE)
    published = json.loads(next((public_data / "plane").glob("*.json")).read_text())["test_2"]
    test = in_test(task)
    assert task.cells["seq"][test.index].tolist() == published["seq"]
    assert test["label"].tolist() == published["label"] and test["label"].sum() == 1008
    labels = test.groupby(["slice:Adj_Class", "slice:inference_type"])["label"].mean().unstack().T.to_dict("list")
    assert labels == {"I": [1, 1, 1], "N": [1, 1, 0], "O": [0, 0, 1]}
    assert test["label"][test["slice:hard"] != ""].value_counts().to_dict() == {0: 112, 1: 112}
    assert task.items.groupby("group")["split"].nunique().max() == 1
    assert task.items["split"].value_counts().to_dict() == {"train": 99, "validation": 48, "test": 2016}
    pairs = test["label"].groupby([task.cells[column][test.index] for column in task.spec.pairs])
    assert pairs.nunique().min() == 2


def test_plane_given_judges_each_triple_from_its_first_two(public_data):
    task = load_task("plane-given")
    assert (len(task.items), task.items["label"].sum()) == (672, 560)
    published = json.loads(next((public_data / "plane").glob("*.json")).read_text())["test_1"]
    asked, seq, truth = questions(task, task.spec.prompts[0]), published["seq"], published["label"]
    given = [f'"{text}" is {["false", "true"][label]}.' for text, label in zip(seq, truth, strict=True)]
    assert asked.contexts == [f"{a} {b}" for a, b in zip(given[::3], given[1::3], strict=True)]
    assert [candidates[1] for candidates in asked.candidates] == [f"\nIt is the case that {text}" for text in seq[2::3]]


@pytest.mark.parametrize(("task", "fold", "message"), [("plane", 6, "folds 1 to 5"), ("addone", 2, "only fold 1")])
def test_a_fold_that_does_not_exist(task, fold, message):
    with pytest.raises(ComposeError, match=message):
        load_task(task, fold=fold)


def test_a_limit_keeps_triples_whole():
    task = load_task("mini-plane", limit=20)
    assert task.items["split"].value_counts().tolist() == [18, 18, 18]
    assert task.items["slice:inference_type"].tolist() == ["IT1", "IT2", "IT3"] * 18
    assert task.cells.groupby(task.cells.index // 3)[["Adj", "Nn"]].nunique().eq(1).all(axis=None)
    with pytest.raises(ComposeError, match="3 rows belong together"):
        load_task("mini-plane", limit=2)


@pytest.mark.parametrize(("name", "sizes"), [("mini-addone", [168, 48, 80]), ("mini-plane", [216, 54, 108])])
def test_the_mini_sets_are_balanced_and_share_no_adjective(name, sizes):
    task = load_task(name)
    by_split = task.items.groupby("split", sort=False)
    assert by_split.size().tolist() == sizes and "cv_fold" not in task.items
    assert by_split["label"].mean().eq(0.5).all()
    (adjective,) = task.spec.words
    assert task.items["split"].groupby(task.cells[adjective].str.lower()).nunique().max() == 1
    texts = probe_texts(task).texts
    assert all(word.lower() in text.lower() for word, text in zip(task.cells[adjective], texts, strict=True))
    assert len(set(texts)) == sum(sizes)


def test_compcomb_has_100_triples_spelt_alike():
    triples = pd.read_csv(bundled.ROOT / "data" / "compcomb.csv", keep_default_na=False)
    assert len(triples) >= 100 and triples.stack().is_unique
    for noun, *compounds in triples.itertuples(index=False):
        joins = {re.fullmatch(f"[a-z']+?([ -]?){noun}", compound)[1] for compound in compounds}
        assert len(joins) == 1, noun


def test_compcomb_is_asked_in_both_orders_and_embedded_after_a_carrier():
    task = load_task("compcomb")
    assert len(task.spec.prompts) == 3 and "cv_fold" not in task.items
    for prompt in task.spec.prompts:
        asked = questions(task, prompt)
        assert asked.items["label"].tolist() == [0, 1] * len(task.items)
        for index, (near, far) in enumerate(task.cells[["transparent", "exocentric"]].to_numpy()):
            assert asked.candidates[2 * index : 2 * index + 2] == [[f" {near}", f" {far}"], [f" {far}", f" {near}"]]
            assert asked.contexts[2 * index] != asked.contexts[2 * index + 1]
    probed = probe_texts(task)
    words = task.cells.to_numpy().ravel().tolist()
    assert task.target.name == "similarity" and probed.texts == [f"Here is a word: {word}" for word in words]
    assert [text[a:b] for text, (a, b) in zip(probed.texts, probed.pooling.ranges, strict=True)] == words
