"""Task files, and the texts made from them."""

import pytest

from compose.errors import ComposeError, TextError
from compose.tasks import load_task, multiple_choice, probe_texts, questions, word_ranges

PAIR = {"context": "Start:", "choices": {"good": " {{ text }}", "bad": " {{ other }}"}}


def test_a_cell_is_never_a_template(load):
    texts = ["{{ 7*7 }}", "{0}", "%s", "{% raw %}", "<script>$x$", "=1+1", r"\n"]
    task = load([{"text": text, "label": "no"} for text in texts], probe=False)
    assert questions(task, task.spec.prompts[0]).contexts == [f"Is it right? {text}\nAnswer:" for text in texts]


def test_unquoted_words_in_a_task_file_stay_text(tmp_path):
    (tmp_path / "r.csv").write_text("Sentence 1,no\na,null\nb,007\nc,Yes\nd,No\n")
    (tmp_path / "t.yaml").write_text(
        "source: {files: r.csv}\nlabel: no\ngroup:\nprobe: no\nprompts:\n"
        "- context: '{{ sentence_1 }} '\n  choices: {Yes: Yes, No: No, null: null, 007: 007}\n"
    )
    task = load_task(str(tmp_path / "t.yaml"))
    asked = questions(task, task.spec.prompts[0])
    assert (asked.contexts[0], asked.candidates[0]) == ("a ", ["Yes", "No", "null", "007"])
    assert asked.items["label"].tolist() == [2, 3, 0, 1]


def prompt(context):
    return [{"context": context, "choices": {"no": " No", "yes": " Yes"}}]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"lable": "label", "label": None}, "`lable` is not a key of a task file. Did you mean `label`?"),
        ({"source": None}, "`source` is missing"),
        ({"source": "rows.csv"}, "`source: {files: rows.csv}`"),
        ({"source": {"files": {"train": "rows.csv", "test": "rows.csv"}}}, "two splits name the same rows"),
        ({"answer": "yes"}, "either `label`"),
        ({"kind": "similar"}, "`kind` is one of candidates, choice, "),
        ({"shots": -1}, "under `shots`"),
        ({"cross_validate": True, "probe": False}, "`cross_validate` goes with none"),
        ({"words": ["wrod"]}, "Correct `words` in task.yaml: did you mean word?"),
        ({"pairs": "nothing"}, "Correct `pairs`"),
        ({"prompts": prompt("{text}")}, "prompt 1 is the same for every row"),
        ({"prompts": prompt("{{ my text }}")}, "with _ for a space"),
        ({"prompts": prompt("{{ text }} {{ true }}")}, "write {{ _true }}"),
        ({"prompts": prompt("{{ txet }}")}, 'no column "txet"'),
        ({"prompts": [*prompt("{{ text }}"), PAIR]}, "the same keys under `choices`"),
    ],
)
def test_a_fault_in_a_task_file_is_named(load, rows, keys, message):
    with pytest.raises(ComposeError) as error:
        load(rows(20), **keys)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"), [("label: a\nlabel: b\n", "line 2 .* `label` is given twice"), ("a: b\nc: d: e", "line 2")]
)
def test_bad_yaml_is_named_by_its_line(tmp_path, text, message):
    (tmp_path / "t.yaml").write_text(text)
    with pytest.raises(ComposeError, match=message):
        load_task(str(tmp_path / "t.yaml"))


def test_a_table_or_an_unknown_name_is_not_a_task(task_file, rows, tmp_path):
    task_file(rows(3))
    with pytest.raises(ComposeError, match="compose new"):
        load_task(str(tmp_path / "rows.csv"))
    with pytest.raises(ComposeError, match="Built in: addone"):
        load_task("add-one")


def test_a_template_cannot_reach_python(load, rows):
    task = load(rows(3), prompts=prompt("{{ text.__class__.__mro__ }}"), probe=False)
    with pytest.raises(ComposeError, match="unsafe"):
        questions(task, task.spec.prompts[0])


def test_reversed_options_keep_the_candidates_in_class_order(load, rows):
    task = load(rows(3), probe=False)
    plain, turned = (multiple_choice(task, task.spec.prompts[0], reverse) for reverse in (False, True))
    assert plain.contexts[0] == "Choose one of these options.\nA. No\nB. Yes\n\nIs it right? text 0\nAnswer:"
    assert turned.contexts[0] == "Choose one of these options.\nA. Yes\nB. No\n\nIs it right? text 0\nAnswer:"
    assert plain.candidates[0] == turned.candidates[0] == ["No", "Yes"]


def test_validation_items_are_asked_and_probed_as_test_items_are(load, rows):
    task = load(rows(60), cross_validate=False, shots=1)
    probed = probe_texts(task)
    assert task.target.name == "choice"
    for split in ("validation", "test"):
        part = probed.items[probed.items["split"] == split]
        asked = questions(task, task.spec.prompts[0], split)
        assert (asked.contexts, asked.items["item"].tolist()) == (part["text"].tolist(), part["item"].tolist())


@pytest.mark.parametrize("cross_validate", [True, False])
def test_candidates_from_the_row_are_probed_one_by_one(load, rows, cross_validate):
    task = load(rows(50), label=None, answer="good", prompts=[PAIR], cross_validate=cross_validate)
    probed, asked = probe_texts(task), questions(task, task.spec.prompts[0])
    items = probed.items
    assert task.is_probed and not task.calibrates and task.target.name == "candidates"
    assert items["candidate"].tolist() == [0, 1] * 50
    assert items["text"].str.startswith("Start: text").equals((items["candidate"] == items["label"]).rename("text"))
    assert task.items.groupby("split")["label"].mean().eq(0.5).all()
    joined = [context + c for context, listed in zip(asked.contexts, asked.candidates, strict=True) for c in listed]
    assert items["text"][items["split"] == "test"].tolist() == joined


def test_equal_candidates_and_faults_in_a_text_are_named_by_row(load, rows):
    data = rows(5)
    data[3]["other"] = data[3]["text"]
    task = load(data, label=None, answer="good", prompts=[PAIR], probe=False)
    with pytest.raises(ComposeError, match=r"rows\.csv, row 5 has two equal candidates"):
        questions(task, task.spec.prompts[0])
    with pytest.raises(ComposeError, match=r"rows\.csv, row 6 is too long"), task.naming_rows(task.items[3:]):
        raise TextError(1, "is too long")


def test_a_probe_must_see_the_whole_item(load, rows):
    prompts = [{"context": "{{ text }}", "choices": {"no": " not {{ other }}", "yes": " {{ other }}"}}]
    with pytest.raises(ComposeError, match="Add `probe_text`"):
        probe_texts(load(rows(20), prompts=prompts))
    task = load(rows(20), prompts=prompts, probe_text="{{ text }} / {{ other }}")
    assert probe_texts(task).texts[1] == "text 1 / other 1"


def test_a_patched_word_is_found_whole_and_last(load):
    data = [{"text": "red, red, bored", "Word": "red", "label": "no"}, {"text": "it is", "Word": "it", "label": "no"}]
    task = load(data, prompts=[{"context": "{{ text }}, is it?", "choices": {"no": " a", "yes": " b"}}], probe=False)
    texts = questions(task, task.spec.prompts[0]).contexts
    assert word_ranges(task, "word", task.items[::-1], texts[::-1]) == ((0, 2), (5, 8))


def test_an_item_is_never_its_own_example(load, task_file, rows):
    task_file(rows(12)[:4], file="train.csv")
    task_file(rows(12)[4:8], file="dev.csv")
    files = {"train": "train.csv", "validation": "dev.csv", "test": "rows.csv"}
    task = load(rows(12)[8:], source={"files": files}, shots=3)
    for number, context in enumerate(questions(task, task.spec.prompts[0], "train").contexts):
        assert [context.count(f"text {i}\n") for i in range(4)] == [1, 1, 1, 1]
        assert context.endswith(f"text {number}\nAnswer:")
