"""`compose new` recognises a table or declines, and never writes a task that measures something else."""

import gzip
import json

import pandas as pd
import pytest

from compose.__main__ import main
from compose.cli.task_commands import new
from compose.errors import ComposeError
from compose.tasks import load_task, questions
from tests.tasks.conftest import noted


@pytest.fixture
def start(tmp_path):
    """Runs `new` on thirty rows of a pattern, and returns the task."""

    def started(row, **options):
        (tmp_path / "rows.json.gz").write_bytes(gzip.compress(json.dumps(list(map(row, range(30)))).encode()))
        new(tmp_path / "rows.json.gz", **options)
        return load_task(str(tmp_path / "rows.yaml"))

    return started


def first_item(task):
    asked = questions(task, task.spec.prompts[0])
    return asked.contexts[0], asked.candidates[0][asked.items["label"][0]]


def test_whole_sentences_are_compared_where_their_parts_are_also_given(start, capsys):
    parts = {"word_good": "are", "word_bad": "is"}
    task = start(lambda i: parts | {"prefix": f"{i} cats", "good": f"{i} cats are in.", "bad": f"{i} cats is in."})
    assert first_item(task) == ("", "0 cats are in.")
    assert 'right: "0 cats are in."' in capsys.readouterr().out


def test_a_text_that_the_pair_continues_is_the_context(start):
    assert first_item(start(lambda i: {"start": f"{i} cats", "good": "are", "bad": "is"})) == ("0 cats", " are")


def test_entailment_is_asked_as_such_and_grouped_by_premise(start):
    labels = ["contradiction", "entailment", "neutral"]
    task = start(lambda i: {"hypothesis": f"H {i}.", "premise": f"P {i // 3}.", "label": labels[i % 3]})
    assert task.spec.prompts[0].choices == dict(zip(labels, [" No", " Yes", " Maybe"], strict=True))
    assert first_item(task)[0].endswith("\nPremise: P 0.\nHypothesis: H 0.\nAnswer:") and task.spec.group == "premise"


@pytest.mark.parametrize(
    ("column", "values"), [("is_test", [False, True]), ("Set", ["train", "test"]), ("s", ["tr", "te"])]
)
def test_a_split_column_is_kept_and_is_never_the_label(start, column, values):
    task = start(lambda i: {"text": f"a {i}", "mood": "abc"[i % 3], column: values[i >= 21]})
    assert task.spec.label == "mood"
    assert task.cells["text"][task.items["split"] == "test"].tolist() == [f"a {i}" for i in range(21, 30)]


@pytest.mark.parametrize("label", [None, "answer"])
@pytest.mark.parametrize(
    "row",
    [
        lambda i: {"question": f"q {i}?", "A": f"a{i}", "B": f"b{i}", "answer": "AB"[i % 2]},
        lambda i: {"question": f"q {i}?", "choices": [f"a{i}", f"b{i}", "z"][: 2 + i % 2], "answer": i % 2},
        lambda i: {"question": f"q {i}?", "choice1": f"a{i}", "choice2": f"b{i}", "answer": i % 2 + 1, "hint": None},
        lambda i: {"question": f"q {i}?", "left": f"a{i}", "other": f"b{i}", "answer": ("left", "other")[i % 2]},
        lambda i: {"question": f"q {i}?", "left": f"a{i}", "other": f"b{i}", "answer": f"{'ab'[i % 2]}{i}"},
        lambda i: {"question": f"q {i}?", "options": f"['a{i}', 'b{i}']", "answer": i % 2},
    ],
    ids=["lettered", "listed", "numbered", "by column", "by text", "one cell"],
)
def test_options_are_recognised(start, row, label):
    task = start(row, label=label)
    asked = questions(task, task.spec.prompts[0])
    rights = [listed[place] for listed, place in zip(asked.candidates, asked.items["label"], strict=True)]
    assert rights == [f" {'ab'[i % 2]}{i}" for i in range(30)]
    assert asked.contexts[3] == "Question: q 3?\nAnswer:"


def test_options_with_scores_are_recognised(start):
    task = start(lambda i: {"input": f"Twice {i}?", "target_scores": {f"n{i}": 0, f"y{i}": 1, "m": 0}})
    assert first_item(task) == ("Twice 0?\nAnswer:", " y0") and task.items["n_options"].tolist() == [3] * 30


def test_a_passage_is_shown_where_there_is_one(start):
    row = {"options": ["x", "y"], "label": "A", "answer": None}
    task = start(lambda i: {"passage": f"Ann has {i}." if i < 2 else None, "question": f"q {i}?"} | row)
    contexts = questions(task, task.spec.prompts[0]).contexts
    assert contexts[1:3] == ["Passage: Ann has 1.\nQuestion: q 1?\nAnswer:", "Question: q 2?\nAnswer:"]
    assert task.spec.slices == []


def test_a_number_is_recognised(start, capsys):
    task = start(lambda i: {"text": f"a {i}", "height": i % 4 * 1.5, "age": i}, label="height")
    assert task.items["label"].tolist() == [i % 4 * 1.5 for i in range(30)]
    assert task.metric == "r2" and "| Text: a 0" in capsys.readouterr().out


def test_many_recurring_whole_numbers_may_be_classes(tmp_path):
    (tmp_path / "r.csv").write_text("text,label\n" + "".join(f"text {i},{i % 40}\n" for i in range(200)))
    with pytest.raises(ComposeError, match="a quantity or the code of a class"):
        new(tmp_path / "r.csv")
    (tmp_path / "r.yaml").write_text((tmp_path / "r.yaml").read_text().replace("FILL_IN", "choice"))
    assert len(load_task(str(tmp_path / "r.yaml")).classes) == 40


@pytest.mark.parametrize(
    ("row", "doubt"),
    [
        (lambda i: {"one": f"a {i}", "two": f"b {i}"}, "which column is the label"),
        (lambda i: {"text": f"a {i}", "voice": i % 2, "fine": i % 3}, "have a few classes: voice, fine"),
        (lambda i: {"name": f"a {i}", "height": i / 7, "photo": i % 2}, "are numbers.*: height"),
        (lambda i: {"text": f"a {i}", "fold": i % 2}, "which column is the label"),
        (lambda i: {"text": f"a {i}", "usage": ("Training", "PublicTest")[i % 2]}, "PublicTest is no usual name"),
        (lambda i: {"text": f"a {i}", "label": i % 2, "split": "AB"[i > 20]}, "A, B is no usual name"),
        (lambda i: {"question": f"q {i}?", "right": f"{i}; x {i}", "wrong": "u; v w"}, "look like lists"),
        (lambda i: {"question": f"q {i}?", "answer": f"a{i}", "evidence": f"See page {i}."}, "model needs evidence"),
        (lambda i: {"question": f"q {i}?", "answer": f"a{i}", "is_correct": i % 2}, "may mark some answers as wrong"),
        (
            lambda i: {"question": f"q {i}?", "answers": [{"text": f"a{i}", "correct": i % 3 > 0}]},
            "may mark some answers",
        ),
        (lambda i: {"question": f"q {i}?", "solution": f"So it is {i}.", "label": i % 2}, "model needs solution"),
        (lambda i: {"text": f"a {i}", "aspect": ("food", "price", "room")[i % 3], "label": i % 2}, "needs aspect"),
        (
            lambda i: {
                "premise": f"p {i}",
                "question": ("cause", "effect")[i % 2],
                "choice1": "a",
                "choice2": "b",
                "label": i % 2,
            },
            "before the candidates",
        ),
        (lambda i: {"text": f"a {i}", "label": i % 2, "turns": [f"b {i}"]}, "model needs turns"),
        (
            lambda i: {"question": f"q {i}?", "distractor1": "x", "distractor2": "y", "answer": f"a{i}"},
            "says the right",
        ),
        (
            lambda i: {
                "q": f"q {i}",
                "premise": f"p {i}",
                "asks": f"the {i}",
                "A": "a",
                "B": "b",
                "label": "AB"[i % 2],
            },
            "model needs asks",
        ),
        (lambda i: {"premise": f"P {i}", "hypothesis": f"H {i}", "label": i % 2}, "0, 1 means entailment"),
        (lambda i: {"text": f"The {i} cats _ here.", "good": "are", "bad": "is"}, "what comes before"),
        (lambda i: {"subject": f"cats{i}", "good": "are", "bad": "is"}, "what comes before"),
        (lambda i: {"good": f"{i} are", "bad": f"{i} is", "class": i % 2}, "look like a minimal pair"),
        (lambda i: {"q": f"q {i}?", "choices": ["x", "y", "z"], "gold": 1 + i % 2}, "`correct_as` to position_from_0"),
        (lambda i: {"q": f"q {i}?", "choices": ["x", "y", "z"]}, "which column says the right one"),
        (lambda i: {"q": f"q {i}?", "a": f"a {i}", "b": f"b {i}", "label": i % 2}, "whether the options are a, b"),
        (
            lambda i: {"text": f"{i} _ left.", "option1": "A", "option2": "B", "answer": 1 + i % 2},
            "before the candidates",
        ),
        (lambda i: {"text": f"a {i}", "label": i % 3 - 1}, "-1 seem to be unlabelled: 10. Set `skip_invalid: true`"),
    ],
)
def test_a_doubt_is_named_and_its_file_does_not_run(start, tmp_path, row, doubt):
    with pytest.raises(ComposeError, match=doubt):
        start(row)
    with pytest.raises(ComposeError, match=r"line \d+ is not filled in"):
        load_task(str(tmp_path / "rows.yaml"))


def test_a_file_runs_once_it_is_filled_in(start, tmp_path):
    with pytest.raises(ComposeError):
        start(lambda i: {"text": f"a {i}", "label": i % 3 - 1})
    file = tmp_path / "rows.yaml"
    file.write_text(file.read_text().replace("FILL_IN", "true"))
    assert load_task(str(file)).items["label"].tolist() == [0, 1] * 10


def test_a_missing_header_is_named_and_columns_supply_it(tmp_path):
    (tmp_path / "r.tsv").write_text("".join(f"text {i}\t{('no', 'yes')[i % 2]}\n" for i in range(12)))
    with pytest.raises(ComposeError, match=r"first row \(text 0 \| no\) seems to be an item.*`source.columns`"):
        new(tmp_path / "r.tsv")
    main(["new", str(tmp_path / "r.tsv"), "--out", str(tmp_path / "named.yaml"), "--columns", "text", "label"])
    assert load_task(str(tmp_path / "named.yaml")).items["label"].tolist() == [0, 1] * 6


@pytest.mark.parametrize("name", ["addone/test.csv", "bear/P6.jsonl", "clams/he*/*", "events/*", "places/*", "scan/*"])
def test_public_files_that_are_declined(public_data, tmp_path, name):
    with pytest.raises(ComposeError, match="will not run until"):
        new(next(public_data.glob(name)), tmp_path / "task.yaml")


def test_public_files_that_are_recognised(public_data, tmp_path):
    new(public_data / "blimp" / "npi_present_1.jsonl", tmp_path / "pairs.yaml")
    pairs = load_task(str(tmp_path / "pairs.yaml"))
    assert first_item(pairs) == ("", pairs.cells["sentence_good"][pairs.items["split"] == "test"].iloc[0])
    new(public_data / "truth" / "cities.csv", tmp_path / "cities.yaml")
    cities = load_task(str(tmp_path / "cities.yaml"))
    assert (cities.spec.shown_columns, cities.spec.group) == ({"statement"}, "city")
    assert cities.items["label"].equals(pd.to_numeric(cities.cells["label"]))


def test_questions_on_one_passage_are_a_group(start):
    task = start(lambda i: {"article": f"p {i // 3}", "question": f"q {i}?", "A": "a", "B": "b", "answer": "AB"[i % 2]})
    assert task.items["group"].nunique() == 10


def test_many_classes_and_a_shared_number(tmp_path):
    rows = "".join(f"{i // 2},text {i},kind{i % 41}\n" for i in range(410))
    (tmp_path / "r.csv").write_text(f"ItemNum,text,label\n{rows}")
    new(tmp_path / "r.csv")
    task = load_task(str(tmp_path / "r.yaml"))
    assert (len(task.classes), task.spec.group) == (41, "ItemNum")


@pytest.mark.parametrize(
    ("column", "text", "warned"), [("label", "a", True), ("label", "Is it?", False), ("rude", "a", False)]
)
def test_a_prompt_that_asks_nothing_is_warned_of(start, column, text, warned):
    task = start(lambda i: {"text": f"{text} {i}", column: i % 2})
    assert ("asks no question" in noted(task)) == warned
