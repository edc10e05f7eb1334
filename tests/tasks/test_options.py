"""Options from the row: where they stand, which is right, and what is refused."""

import json

import numpy as np
import pytest

from compose.conditions import Pooling
from compose.errors import ComposeError
from compose.tasks import multiple_choice, preview, probe_texts, questions
from tests.tasks.conftest import noted

PROMPT = {"context": "{{ question }}\nAnswer:", "option": " {{ option }}"}


def words(i):
    return [f"{letter}{i}" for letter in "vwxyz"[: 3 + i % 3]]


def right(i):
    return i // 3 % len(words(i))


@pytest.fixture
def ask(load):
    """Loads 120 rows of a pattern, with three to five options each."""

    def loaded(row, **keys):
        text = "\n".join(json.dumps({"question": f"q{i}?"} | row(i)) for i in range(120))
        usual = {"label": None, "options": "choices", "correct": "gold", "prompts": [PROMPT], "probe": False}
        return load(text, file="rows.jsonl", **usual | keys)

    return loaded


def answers(task):
    """Each item's right candidate, and all of them."""
    asked = questions(task, task.spec.prompts[0])
    pairs = zip(asked.candidates, asked.items["label"], strict=True)
    return [(listed[label].strip(), sorted(map(str.strip, listed))) for listed, label in pairs]


@pytest.mark.parametrize(
    "gold",
    [right, lambda i: right(i) + 1.0, lambda i: "ABCDE"[right(i)], lambda i: words(i)[right(i)].upper()],
    ids=["from 0", "from 1", "letter", "text"],
)
@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (lambda i: {"choices": words(i)}, "choices"),
        (lambda i: {"choices": [{"text": word, "note": "no"} for word in words(i)]}, "choices"),
        (lambda i: {"choices": str(words(i))}, "choices"),
        (lambda i: dict(zip("ABCDE", words(i), strict=False)), list("ABCDE")),
    ],
    ids=["list", "objects", "one cell", "columns"],
)
def test_every_way_to_save_options_gives_the_same_items(ask, cells, options, gold):
    task = ask(lambda i: cells(i) | {"gold": gold(i)}, options=options)
    assert answers(task) == [(words(i)[right(i)], words(i)) for i in range(120)]
    assert task.items["n_options"].tolist() == [3, 4, 5] * 40


def test_the_right_option_takes_each_place_equally_often_and_the_order_does_not_show_it(ask):
    task = ask(lambda i: {"choices": words(i), "gold": "A"})
    for count, labels in task.items.groupby("n_options")["label"]:
        assert len(np.bincount(labels)) == count and np.ptp(np.bincount(labels)) <= 1
    for listed in questions(task, task.spec.prompts[0]).candidates:
        assert "".join(text[1] for text in listed) in "vwxyz"[: len(listed)] * 2


@pytest.mark.parametrize(
    ("choices", "gold", "keys", "meant"),
    [
        (["u", "v", "w"], [1, 2], ["position_from_0", "position_from_1"], [["v", "w"], ["u", "v"]]),
        (["2", "0", "1"], [0, 1, 2], ["text", "position_from_0"], [["0", "1"], ["2", "0"]]),
        (["B", "A"], ["A", "B"], ["text", "letter"], [["A", "B"], ["B", "A"]]),
    ],
)
def test_a_file_that_reads_two_ways_names_the_key_that_settles_it(ask, choices, gold, keys, meant):
    def row(i):
        return {"choices": choices, "gold": gold[i % len(gold)]}

    with pytest.raises(ComposeError, match=f"`correct_as: {keys[0]}` or `correct_as: {keys[1]}`"):
        ask(row)
    assert [[text for text, _ in answers(ask(row, correct_as=key))[:2]] for key in keys] == meant


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ({"gold": 3}, "as a position from 0 names none of its 3 options"),
        ({"gold": -1}, "unlabelled"),
        ({"gold": None}, '"gold" is empty'),
        ({"choices": ["a"]}, "fewer than two"),
        ({"choices": ["a", "", "c"]}, "option 2 is empty"),
        ({"choices": ["a", "a "]}, "fewer than two different"),
    ],
)
def test_a_faulty_row_is_named_or_left_out(ask, fault, problem):
    def row(i):
        return {"choices": words(i), "gold": right(i)} | (fault if i == 6 else {})

    with pytest.raises(ComposeError, match=f"line 7: .*{problem}"):
        ask(row)
    assert answers(ask(row, skip_invalid=True)) == [(words(i)[right(i)], words(i)) for i in range(120) if i != 6]


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"correct": None}, "give `options` and `correct`"),
        ({"options": None}, "go with `options`"),
        ({"options": "question"}, "holds no list"),
        ({"options": "answers"}, 'no column "answers"'),
        ({"correct": "question", "skip_invalid": True}, "neither the text, the letter nor the position"),
        ({"options_by": "question"}, "goes with `options: all`"),
        ({"metric": "weighted_f1"}, "is accuracy"),
        ({"prompts": [PROMPT | {"option": " yes"}]}, "each prompt needs an `option`"),
        ({"probe_text": "{{ question }} {{ option }}"}, "belongs under `option`"),
    ],
)
def test_a_slip_in_the_keys_is_named(ask, keys, problem):
    with pytest.raises(ComposeError, match=problem):
        ask(lambda i: {"choices": words(i), "gold": right(i)}, **keys)


def test_an_option_that_is_given_twice_counts_once(ask):
    task = ask(lambda i: {"choices": ["a", "b", "a", "c"], "gold": "ABCD"[i % 4]}, correct_as="letter")
    assert answers(task)[:4] == [(text, ["a", "b", "c"]) for text in "abac"]
    assert [(note.flag, "once: 120" in note.text) for note in task.notes].count(("repeated_options", True)) == 1


def test_all_values_are_the_options_within_each_set(ask):
    def row(i):
        return {"set": "Ab"[i % 2], "gold": ["red", "cat", "Red", "dog", "blue", "cow"][i % 6]}

    assert answers(ask(row, options="all"))[2] == ("red", ["blue", "cat", "cow", "dog", "red"])
    by_set = answers(ask(row, options="all", options_by="set"))
    assert by_set[2:4] == [("red", ["blue", "red"]), ("dog", ["cat", "cow", "dog"])]


def test_each_option_is_probed_after_its_own_examples(ask):
    task = ask(lambda i: {"choices": words(i), "gold": right(i)}, shots=5, probe=True)
    rows, asked = probe_texts(task).items, questions(task, task.spec.prompts[0])
    pairs = zip(asked.contexts, asked.candidates, strict=True)
    assert rows["text"].tolist() == [context + option for context, listed in pairs for option in listed]
    assert all(row.text[row.own_start :].count("?") == 1 for row in rows.itertuples())
    for example in asked.contexts[0].split("\n\n")[:-1]:
        i = int(example[1 : example.index("?")])
        assert example.endswith(f" {words(i)[right(i)]}")


def test_options_can_be_probed_without_prompts(ask):
    task = ask(lambda i: {"choices": words(i), "gold": right(i)}, prompts=None, probe=True, probe_text="{{ question }}")
    assert sorted(probe_texts(task).texts[:3]) == ["q0? v0", "q0? w0", "q0? x0"]


def test_show_warns_of_a_text_that_is_always_right(load, rows):
    prompt = {"context": "A. {{ text }}\nB. {{ other }}\nAnswer:", "choices": {"right": " A", "wrong": " B"}}
    task = load(rows(20), label=None, answer="right", probe=False, prompts=[prompt])
    assert 'The right answer is "A" in 20 of the 20 test items' in noted(task)
    pairs = {"context": "", "choices": {"right": "{{ text }}", "wrong": "{{ other }}"}}
    assert "right_text" not in load(rows(20), label=None, answer="right", probe=False, prompts=[pairs]).items


def test_more_classes_than_letters_are_shown_without_multiple_choice(load):
    prompt = {"context": "{{ text }}:", "choices": {f"c{i}": f" w{i}" for i in range(30)}}
    task = load([{"text": f"t{i}", "label": f"c{i}"} for i in range(30)], prompts=[prompt], probe=False)
    assert "Multiple choice is skipped, because an item has 30 options" in "".join(
        preview.prompts(task, 1, Pooling(), None)
    )


def test_metadata_gives_each_file_its_options(load, tmp_path):
    for name, gold in {"pets": 0, "hues": 2}.items():
        (tmp_path / f"{name}.csv").write_text(f"question,gold\n{name}?,{gold}\n")
    source = {"files": ["pets.csv", "about.json", "hues.csv"], "metadata": "about.json"}
    keys = {
        "source": source,
        "label": None,
        "options": "choices",
        "correct": "gold",
        "prompts": [PROMPT],
        "probe": False,
    }
    entries = {"pets": {"choices": ["cat", "dog"]}, "hues": {"choices": ["blue", "green", "red"]}}
    task = load(json.dumps(entries), file="about.json", **keys)
    assert answers(task) == [("cat", ["cat", "dog"]), ("red", ["blue", "green", "red"])]
    for content, problem in [
        ({"pets": {}}, 'no entry "hues"'),
        ([], "object of objects"),
        ({"pets": {"gold": 1}}, "both"),
    ]:
        with pytest.raises(ComposeError, match=problem):
            load(json.dumps(content), file="about.json", **keys)


@pytest.mark.parametrize("gold", [lambda i: "ABCDE"[right(i)], lambda i: f"{'ABCDE'[right(i)]}){words(i)[right(i)]}"])
def test_letters_that_begin_the_options_are_taken_off(ask, gold):
    task = ask(
        lambda i: {"choices": [f"{a}){word}" for a, word in zip("ABCDE", words(i), strict=False)], "gold": gold(i)}
    )
    assert answers(task) == [(words(i)[right(i)], words(i)) for i in range(120)]


def test_initials_in_a_few_rows_stay(ask):
    task = ask(lambda i: {"choices": words(i) if i else ["A. Smith", "B. Jones"], "gold": "A"})
    assert answers(task)[0] == ("A. Smith", ["A. Smith", "B. Jones"])


def test_a_list_saved_from_numpy_is_read(ask):
    task = ask(lambda i: {"choices": str(np.array(words(i))), "gold": right(i)})
    assert answers(task) == [(words(i)[right(i)], words(i)) for i in range(120)]


def test_rows_that_letter_or_number_their_options_are_read_by_their_own_labels(ask):
    def row(i):
        labels = list("12345" if i % 7 == 0 else "ABCDE")[: len(words(i))]
        return {"choices": {"text": words(i), "label": labels}, "gold": labels[right(i)]}

    assert answers(ask(row, options="choices_text")) == [(words(i)[right(i)], words(i)) for i in range(120)]


def test_a_question_with_other_wrong_options_stays_in_one_fold(ask):
    task = ask(lambda i: {"question": f"q{i % 30}?", "choices": [f"a{i % 30}", f"b{i}"], "gold": "A"}, probe=True)
    assert task.items["group"].nunique() == 30
    assert task.items["cv_fold"].groupby(task.cells["question"]).nunique().max() == 1


@pytest.mark.parametrize(
    "last",
    [
        "A and C",
        "both (a) and (b)",
        "A, B and C only",
        "None of these",
        "All of the above",
        "Both 1 and 2",
        "All are correct",
        "None of the foregoing",
        "A,B",
    ],
)
def test_rows_whose_options_point_at_others_keep_their_order(ask, last):
    task = ask(lambda i: {"choices": [*words(i), *[last] * (i < 30)], "gold": right(i)})
    asked = questions(task, task.spec.prompts[0])
    assert asked.candidates[:30] == [[f" {text}" for text in [*words(i), last]] for i in range(30)]
    assert asked.items["label"].tolist()[:30] == list(map(right, range(30)))
    plain, turned = (multiple_choice(task, task.spec.prompts[0], reverse).contexts for reverse in (False, True))
    assert [a == b for a, b in zip(plain, turned, strict=True)] == [True] * 30 + [False] * 90


@pytest.mark.parametrize("option", ["None", "a and the", "vitamins A and C", "all of Spain", "A cat", "1 and 2"])
def test_other_options_are_rotated(ask, option):
    assert "keeps_order" not in ask(lambda i: {"choices": [*words(i), option], "gold": right(i)}).items


def test_letters_in_several_styles_are_taken_off(ask):
    def row(i):
        style = ("{} {}", "({}){}", "{}. {}")[i % 3]
        return {"choices": list(map(style.format, "ABCDE", words(i))), "gold": "ABCDE"[right(i)]}

    assert answers(ask(row)) == [(words(i)[right(i)], words(i)) for i in range(120)]
    assert answers(ask(lambda i: {"choices": ["A minor", "B minor"], "gold": "B"}))[0][0] == "B minor"


def test_options_may_map_to_their_scores(ask):
    def row(i):
        return {"choices": {word: int(place == right(i) or i == 6) for place, word in enumerate(words(i))}}

    with pytest.raises(ComposeError, match="line 7: not exactly one option has a score"):
        ask(row, correct="choices")
    task = ask(row, correct="choices", skip_invalid=True)
    assert answers(task) == [(words(i)[right(i)], words(i)) for i in range(120) if i != 6]
    assert task.cells.shape[1] < 15


def test_an_unlabelled_row_is_no_option_of_all(ask):
    def row(i):
        return {"gold": ["red", "green", "blue", "-1"][i % 4]}

    with pytest.raises(ComposeError, match="unlabelled"):
        ask(row, options="all")
    assert answers(ask(row, options="all", skip_invalid=True))[0] == ("red", ["blue", "green", "red"])
