"""What people do in tables and task files that would quietly change the scores."""

import openpyxl
import pytest

from compose.cli.task_commands import new
from compose.errors import ComposeError
from compose.tasks import load_task, multiple_choice, questions
from tests.tasks.conftest import PROMPT


def test_a_merged_cell_holds_for_all_that_it_covers(load, tmp_path):
    book = openpyxl.Workbook()
    table = [["Title"], ["text", "label", "kind", "more"], ["a", "no", "x"], ["b"], [], ["c", "yes"], ["d", "no", "y"]]
    for row in [*table, ["e", "no"]]:
        book.active.append(row)
    for area in ("A1:D1", "B3:B4", "C3:C6", "C7:D7"):
        book.active.merge_cells(area)
    book.save(tmp_path / "rows.xlsx")
    items = load(file="rows.xlsx", slices=["kind", "more"], probe=False).items
    assert items["label"].tolist() == [0, 0, 1, 0, 0]
    assert items["slice:kind"].tolist() == ["x", "x", "x", "y", ""]
    assert items["slice:more"].tolist() == ["", "", "", "y", ""]


def test_a_slice_is_one_in_any_letter_case(load):
    task = load("text,label,kind\na,no,Hard\nb,yes,hard\nc,no,\nd,no,HARD\n", slices=["kind"], probe=False)
    assert task.items["slice:kind"].tolist() == ["Hard", "Hard", "", "Hard"]


def test_a_column_of_splits_is_found_and_kept(load, rows, tmp_path):
    table = [row | {"Part": ("Train", "test", "train", "dev")[n % 4]} for n, row in enumerate(rows(40))]
    assert load(table).items["split"].value_counts()["test"] == 10
    new(tmp_path / "rows.csv")
    task = load_task(str(tmp_path / "rows.yaml"))
    assert task.items["split"].value_counts().to_dict() == {"train": 20, "validation": 10, "test": 10}
    assert task.cells["text"][task.items["split"] == "test"].tolist() == [f"text {n}" for n in range(1, 40, 4)]
    assert task.where("test/2").endswith("rows.csv, row 7") and "Part" not in task.spec.slices
    table[3]["Part"] = "spare"
    with pytest.raises(ComposeError, match='row 5: "Part" is "spare"'):
        load(table, source={"files": "rows.csv", "split_column": "part"})


def test_whole_sentences_as_options_complete_no_text(load):
    prompt = {"context": "", "choices": {"right": "{{ good }}", "wrong": "{{ bad }}"}}
    task = load("good,bad\nIt is.,It are.\n", label=None, answer="right", prompts=[prompt], probe=False)
    asked = multiple_choice(task, task.spec.prompts[0])
    assert asked.contexts == ["Which of these is correct?\nA. {}\nB. {}\nAnswer:".format(*asked.candidates[0])]


@pytest.mark.parametrize(
    ("slip", "fix", "meant", "shown"),
    [
        ("\\n", "in double quotes", r"{{ '\\' }}n", "\\n"),
        ("{Other}", "write {{ other }}", "{{ '{Other}' }}", "{Other}"),
    ],
)
def test_a_template_that_was_meant_otherwise_is_refused(load, rows, slip, fix, meant, shown):
    def loaded(part):
        return load(rows(4), prompts=[PROMPT | {"context": "{{ text }} {a set} " + part}], probe=False)

    with pytest.raises(ComposeError, match=r"task\.yaml would show the model") as refused:
        loaded(slip)
    assert fix in str(refused.value) and meant.removesuffix("n") in str(refused.value)
    task = loaded(meant)
    assert questions(task, task.spec.prompts[0]).contexts[0] == "text 0 {a set} " + shown


def test_a_column_that_is_shown_only_where_it_is_filled_may_be_empty(load):
    table = [{"text": f"q{i}", "hint": hint, "label": "no"} for i, hint in enumerate(["", "Look up.", " "])]
    context = "{% if hint %}Hint: {{ hint }}\n{% endif %}{{ text }}"
    task = load(table, prompts=[PROMPT | {"context": context}], probe=False)
    assert questions(task, task.spec.prompts[0]).contexts == ["q0", "Hint: Look up.\nq1", "q2"]
    for other in (context + "{{ hint }}", "{% if text %}{{ hint }}{% endif %}", "{{ text if hint == 'a' else 'b' }}"):
        with pytest.raises(ComposeError, match='"hint" is empty'):
            load(table, prompts=[PROMPT | {"context": context}, PROMPT | {"context": other}], probe=False)
