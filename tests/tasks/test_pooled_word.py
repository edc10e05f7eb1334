"""Where `word:COLUMN` reads."""

import pytest

from compose.cli.task_commands import show
from compose.conditions import Pooling
from compose.errors import ComposeError
from compose.tasks import probe_texts
from tests.tasks.conftest import noted

WORD = Pooling.of("word:word")
FILLERS = [{"text": f"Some {i} go.", "word": "go", "label": "yes" if i % 2 else "no"} for i in range(12)]
CHOICES = {"no": " No", "yes": " Yes"}


def marked(task):
    """The probed texts of the table's last row, from the item's own start, with the pooled word in brackets."""
    probed = probe_texts(task, WORD)
    rows = probed.items.assign(place=probed.pooling.ranges).query("item == 'rows/13'")
    before = rows.get("own_start", 0)
    assert rows["place"].tolist() == list(zip(rows["word_start"] + before, rows["word_end"] + before, strict=True))
    return [f"{text[:a]}[{text[a:b]}]{text[b:]}" for text, (a, b) in zip(rows["text"], rows["place"], strict=True)]


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("The", "[The] hen saw the fox"),
        ("the", "The hen saw [the] fox"),
        ("red", "A bored [Red] car"),
        ("cat", "Two [cat]s"),
        ("?", "Who[?]"),
        ("猫", "黑[猫]在睡觉"),
    ],
)
def test_the_word_is_found_among_the_cells_and_not_in_the_template(load, word, expected):
    row = {"text": expected.replace("[", "").replace("]", ""), "word": word, "label": "no"}
    task = load([*FILLERS, row], probe_text="The red cat:\n{%- if text %} {{ text }}{% endif %} Is the cat red?")
    assert marked(task) == [f"The red cat: {expected} Is the cat red?"]


def test_worked_examples_and_the_words_around_a_candidate_do_not_count(load):
    rows = [*FILLERS, {"text": "We go.", "word": "go", "label": "no"}]
    (text,) = marked(load(rows, shots=2, prompts=[{"context": "{{ text }} Do they go?", "choices": CHOICES}]))
    assert text.count("Some") == 2 and text.endswith("\nWe [go]. Do they go?")
    pairs = [{"context": "", "choices": {"good": "{{ text }} So go.", "bad": "No go. {{ text }}"}}]
    assert sorted(marked(load(rows, label=None, answer="good", prompts=pairs))) == [
        "No go. We [go].",
        "We [go]. So go.",
    ]


@pytest.mark.parametrize(
    ("text", "word", "problem"),
    [
        ("We can can peas.", "can", '"can" occurs 2 times'),
        ("猫, 黑猫在睡觉", "猫", '"猫" occurs 2 times'),
        ("Hens lay.", "right", '"right" is not in the probed text'),
    ],
)
def test_a_word_without_one_place_is_refused_by_row(task_file, text, word, problem):
    with pytest.raises(ComposeError, match=f"row 14: {problem}"):
        show(task_file([*FILLERS, {"text": text, "word": word, "label": "no"}]), pooling="word:word")


def test_the_words_of_a_sentence_stay_together_and_are_no_repeats(load):
    tags = {"dogs": "no", "bark": "yes"}
    task = load([{"text": f"{i} dogs bark", "word": w, "label": tag} for i in range(10) for w, tag in tags.items()])
    assert task.items["cv_fold"].groupby(task.cells["text"]).nunique().max() == 1
    assert noted(task, WORD) == "" and "with another label: 10 (" in noted(task)
