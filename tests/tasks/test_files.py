"""Files as people save them."""

import csv
import datetime
import gzip
import io
import json
import zipfile

import openpyxl
import pandas as pd
import pytest

from compose.errors import ComposeError
from compose.tasks import questions
from compose.tasks.labels import class_of
from compose.tasks.readers import table
from compose.tasks.readers.files import RowFile

TEXTS = ["Café, “naïve”; €5", 'She said "no"', "NA", "null", "None", "007", "yes", "two\nlines", "1.50"]
LABELS = [1, 0, 1, 0, 1, 0, 1, 0, 1]
GRID = [["text", "label"], *([text, "yes" if label else "no"] for text, label in zip(TEXTS, LABELS, strict=True))]


def delimited(grid=GRID, **options):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n"} | options).writerows(grid)
    return stream.getvalue()


def workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, grid in sheets.items():
        sheet = book.create_sheet(name)
        for row in grid:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def json_lines(grid=GRID):
    return "".join(json.dumps(dict(zip(grid[0], row, strict=True))) + "\n" for row in grid[1:])


FORMS = {
    "clean.csv": delimited(),
    "semicolons.csv": delimited(delimiter=";"),
    "bars.txt": delimited(delimiter="|"),
    "tabs.tsv": delimited(delimiter="\t"),
    "tabs.csv": delimited(delimiter="\t"),
    "excel-hint.csv": "sep=;\n" + delimited(delimiter=";"),
    "bom.csv": delimited().encode("utf-8-sig"),
    "utf-16.tsv": delimited(delimiter="\t").encode("utf-16"),
    "utf-32.csv": delimited().encode("utf-32"),
    "crlf.csv": delimited().replace("\n", "\r\n"),
    "cr.csv": delimited().replace("\n", "\r"),
    "all-quoted.CSV": delimited(quoting=csv.QUOTE_ALL),
    "blank-rows.csv": delimited([[], *GRID[:3], [], ["", ""], *GRID[3:], [" "]]),
    "title.csv": delimited([["My items", "March", "v2"], ["text"], [], *GRID], delimiter=";"),
    "spaces-and-case.csv": delimited(
        [[" Text ", "LABEL"], *([f"{a} " if a.isalnum() else a, f" {b.title()}"] for a, b in GRID[1:])]
    ),
    "index-column.csv": delimited([[i or "", *row, ""] for i, row in enumerate(GRID)]),
    "joined.csv": delimited([*GRID[:4], GRID[0], *GRID[4:]]),
    "fenced.csv": f"```csv\n{delimited()}```\n",
    "clean.jsonl": json_lines(),
    "bom-crlf.jsonl": json_lines().replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "array.json": json.dumps([dict(zip(GRID[0], row, strict=True)) for row in GRID[1:]], indent=1),
    "under-a-key.json": json.dumps({"tags": ["x"], "rows": [dict(zip(GRID[0], r, strict=True)) for r in GRID[1:]]}),
    "lines.json": json_lines(),
    "zipped.csv.gz": gzip.compress(delimited().encode("utf-8-sig")),
    "zipped.JSONL.GZ": gzip.compress(json_lines().encode()),
    "clean.parquet": pd.DataFrame(GRID[1:], columns=GRID[0]).to_parquet(),
    "clean.xlsx": workbook(items=GRID),
    "title-and-note.xlsx": workbook(items=[["Title"], [], *([None, *row] for row in GRID), [None, None, None, "note"]]),
    "second-sheet.xlsx": workbook(about=[["made by", "me"], ["in", "March"]], items=GRID),
}


@pytest.mark.parametrize("file", FORMS)
def test_every_form_gives_the_clean_table(load, file):
    task = load(FORMS[file], file=file, probe=False)
    assert task.cells["text"].tolist() == TEXTS
    assert task.items["label"].tolist() == LABELS
    assert task.items["item"].tolist() == [f"rows/{i}" for i in range(1, 10)]
    # `new` has no task file to tell it which row is the header.
    if file not in ("title.csv", "second-sheet.xlsx"):
        assert RowFile(task.file.with_name(file)).whole().cells.iloc[:, 0].tolist() == TEXTS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "text",
    ["猫が寝ている。", "Кошка спит", "القطة نائمة", "बिल्ली सो रही है", "👩‍🔬", "Ã©§¶ \x07¤¤¤", "a\u2028b", "€5", "→"],
)
def test_any_script_in_cells_headers_and_labels(load, text, encoding):
    prompt = {"context": "{{ वाक्य }}：", "choices": {"是": "是", "Нет": "否"}}
    content = delimited([["वाक्य", "标签"], [text, "是"], [text * 2, "НЕТ"]]).encode(encoding)
    task = load(content, label="标签", prompts=[prompt], probe=False)
    assert questions(task, task.spec.prompts[0]).contexts == [f"{text}：", f"{text}{text}："]
    assert task.items["label"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("text", "encoding"), [("“thé”", "cp1252"), ("Кошка спит", "cp1251"), ("猫が寝ている", "shift_jis")]
)
def test_another_encoding_is_read_when_it_is_named(load, text, encoding):
    content = f"text,label\n{text},yes\n".encode(encoding)
    assert load(content, source={"files": "rows.csv", "encoding": encoding}, probe=False).cells["text"][0] == text


@pytest.mark.parametrize("content", ["thé".encode("cp1252"), "Кошка".encode("cp1251"), "é".encode() + b"\xe9"])
def test_a_code_page_is_never_guessed(load, content):
    with pytest.raises(ComposeError, match=r"rows.csv, line 3 is not utf-8 text.*`encoding`.*cp1252"):
        load(b"text,label\na,no\n" + content + b",yes\n", probe=False)


@pytest.mark.parametrize("encoding", [None, "utf-8", "no-such"])
def test_bytes_that_cannot_be_decoded_are_refused(load, encoding):
    source = {"files": "rows.csv"} | ({"encoding": encoding} if encoding else {})
    with pytest.raises(ComposeError, match="Save it as UTF-8"):
        load(b"text,label\n\x81,yes\n", source=source, probe=False)


def test_unquoted_tab_separated_text_keeps_its_quotation_marks(load):
    texts = ['"Stop', "he said", 'and left"']
    content = "text\tlabel\n" + "".join(f"{text}\tyes\n" for text in texts)
    assert load(content, file="rows.tsv", probe=False).cells["text"].tolist() == texts


@pytest.mark.parametrize("texts", [["def f():\n\treturn 1", "a"], ["a\tb\nc\td", 'say "x"'], ["if a:\n\tb\n\tc"] * 2])
@pytest.mark.parametrize("order", [1, -1])
def test_quoted_tab_separated_cells_may_hold_tabs_and_lines(load, texts, order):
    content = delimited([row[::order] for row in [GRID[0], *([text, "no"] for text in texts)]], delimiter="\t")
    assert load(content, file="rows.tsv", probe=False).cells["text"].tolist() == texts


@pytest.mark.parametrize("file", ["r.csv", "r.tsv", "r.xlsx", "header.csv"])
def test_named_columns_stand_in_for_a_header(load, file):
    forms = {
        "r.csv": delimited(GRID[1:]),
        "r.tsv": delimited(GRID[1:], delimiter="\t"),
        "r.xlsx": workbook(a=GRID[1:]),
        "header.csv": delimited([row[::-1] for row in GRID]),
    }
    task = load(forms[file], file=file, source={"files": file, "columns": GRID[0]}, probe=False)
    assert (task.cells["text"].tolist(), task.items["label"].tolist()) == (TEXTS, LABELS)


def test_too_few_named_columns_are_refused(load):
    with pytest.raises(ComposeError, match="row 1 has 3 cells, but `columns` names 2"):
        load("1,a,no\n2,b,yes\n", source={"files": "rows.csv", "columns": GRID[0]})


def test_a_gzipped_file_is_measured_unpacked(load, monkeypatch):
    monkeypatch.setattr(table, "MAX_BYTES", 100_000)
    with pytest.raises(ComposeError, match="too large, as it is or unpacked"):
        load(gzip.compress(b" " * 100_001), file="r.csv.gz")


@pytest.mark.parametrize("classes", [("0", "1"), ("false", "true"), ("0.0", "1.0")])
@pytest.mark.parametrize("values", [(1, 0), (1.0, 0.0), (True, False), ("TRUE", "FALSE"), ("1,0", "0,0")], ids=str)
def test_labels_are_numbers_or_booleans_in_every_format(load, classes, values):
    grid = [["text", "label"], ["a", values[0]], ["b", values[1]]]
    prompt = {"context": "{{ text }}", "choices": dict(zip(classes, (" No", " Yes"), strict=True))}
    parquet = pd.DataFrame(grid[1:], columns=grid[0]).to_parquet()
    forms = {"r.csv": delimited(grid), "r.jsonl": json_lines(grid), "r.xlsx": workbook(a=grid), "r.parquet": parquet}
    for file, content in forms.items():
        assert load(content, file=file, prompts=[prompt], probe=False).items["label"].tolist() == [1, 0], file


@pytest.mark.parametrize(
    ("cell", "classes", "expected"),
    [
        ("a", ["A", "a"], 1),
        ("AB", ["Ab", "aB"], None),
        ("007", ["7", "007"], 1),
        ("007", ["7", "8"], None),
        ("1.000", ["1", "1000"], None),
        ("2.000000000000000000e+00", ["1", "2"], 1),
        ("TRUE", ["0", "1", "2"], None),
        ("yes", ["0", "1"], None),
        ("e\u0301", ["e", "é"], 1),
    ],
)
def test_a_label_is_matched_only_where_that_is_certain(cell, classes, expected):
    assert class_of(cell, classes) == expected


def test_values_of_other_types_become_the_text_that_was_saved(tmp_path):
    (tmp_path / "r.jsonl").write_text('{"n": 1.50, "options": ["a", "b"], "meta": {"ok": true}}\n{"n": "x"}\n')
    assert RowFile(tmp_path / "r.jsonl").whole(table.Layout(reads_all=True)).cells.to_dict("list") == {
        "n": ["1.50", "x"],
        "options_1": ["a", ""],
        "options_2": ["b", ""],
        "meta_ok": ["true", ""],
    }
    book = openpyxl.load_workbook(io.BytesIO(workbook(a=[list("abc"), [7, datetime.date(2024, 2, 1), "#REF!"]])))
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "r.xlsx")
    assert RowFile(tmp_path / "r.xlsx").whole().cells.to_numpy().tolist() == [["007", "2024-02-01", ""]]


TOP = [["A title"], [], ["text", "label"], ["two\nlines", "yes"], []]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("r.csv", delimited([*TOP, ["b", "maybe"]]), 'r.csv, row 6: the label "maybe" is none of no, yes. Correct it'),
        ("r.csv", delimited([*TOP, ["", "no"]]), 'r.csv, row 6: "text" is empty. Fill it in'),
        ("r.csv", delimited([*TOP, ["b"]]), 'r.csv, row 6: "label" is empty'),
        ("r.csv", delimited([*TOP, ["well", "no", "yes"]]), "row 6 has 3 cells, but the header in row 3 names 2"),
        ("r.csv", delimited(TOP) + '"b,no\nc,yes\n', "r.csv, row 6: a quotation mark does not close"),
        ("r.xlsx", workbook(a=[*TOP, ["=A1", "no"]]), 'r.xlsx, row 6: "text" is empty'),
        ("r.xlsx", workbook(a=[["x"]], b=[*TOP, ["b", 2]]), 'r.xlsx, sheet "b", row 6: the label "2"'),
        ("r.xlsx", workbook(a=GRID, b=GRID), "several sheets that may hold the rows: a, b. Name one as `sheet`"),
        ("r.xlsx", "text,label\n", "r.xlsx cannot be read"),
        ("r.jsonl", '{"text": "a", "label": "no"}\n\n{"text": "b"}\n', 'r.jsonl, line 3: "label" is empty'),
        ("r.jsonl", '{"text": "a", "label": "no"}\n{"text": \n', "r.jsonl, line 2 is not JSON"),
        ("r.jsonl", '{"text": "\\ud83d", "label": "no"}\n', "r.jsonl, line 1 is not JSON"),
        ("r.jsonl", "[1]\n", "r.jsonl, line 1 is not an object"),
        ("r.json", '[{"text": "a", "label": "no"}, ["b", "no"]]', "r.json, record 2 is not an object"),
        ("r.json", '[{"text": "a", "label": "no"},\n{"text"', "r.json is not JSON (Expecting ':' delimiter: line 2"),
        ("r.json", '{"text": ["a"], "label": ["no"]}', "holds one value with the keys text, label, and no array"),
        ("r.json", '{"train": [{"text": "a"}], "test": [{"text": "b"}]}', 'rows under both "train" and "test"'),
        ("r.csv.gz", gzip.compress(delimited().encode())[:-20], "r.csv.gz is not a whole gzip file"),
        ("r.csv.gz", delimited(), "r.csv.gz is not a whole gzip file"),
        ("r.gz", gzip.compress(b"text,label"), "as in rows.csv.gz"),
        ("r.tsv", "a b\tno\nc d\tno\ne f\tno\n", "no header. Name the columns with `columns`"),
        ("r.parquet", pd.DataFrame({"text": ["a", None], "label": "no"}).to_parquet(), 'record 2: "text" is empty'),
        (
            "r.csv",
            "text,lable\na,no\n",
            'no column "label". It has: text, lable. Correct `label` in task.yaml: did you',
        ),
        ("r.csv", "text,label,label\na,no,yes\n", 'two columns are named "label"'),
        ("r.csv", "text,Label,LABEL\na,no,yes\n", 'the columns "Label" and "LABEL"'),
        ("r.csv", "text,label\na\0,no\n", "line 2 holds a NUL"),
        ("r.csv", "text,label\n", "r.csv has no rows"),
        ("r.csv", "", "r.csv has no rows"),
        ("r.csv", None, "r.csv does not exist"),
        ("r.xls", "x", "Save it as .csv"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_an_error_names_the_file_the_row_and_the_fix(load, file, content, message):
    with pytest.raises(ComposeError) as error:
        load(content, file=file, probe=False)
    assert message in str(error.value)
    assert "\n" not in str(error.value)


def test_a_named_sheet_is_read(load):
    content = workbook(a=GRID, b=GRID[:3])
    assert len(load(content, file="r.xlsx", source={"files": "r.xlsx", "sheet": "b"}, probe=False).items) == 2
    with pytest.raises(ComposeError, match=r'no sheet "c"\. It has: a, b'):
        load(source={"files": "r.xlsx", "sheet": "c"})


def test_a_file_past_the_size_limit_is_refused_unread(load, tmp_path):
    with (tmp_path / "rows.csv").open("wb") as stream:
        stream.truncate(table.MAX_BYTES + 1)
    with pytest.raises(ComposeError, match="the limit is 500 MB"):
        load()


def test_a_workbook_is_measured_unpacked(load, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MAX_BYTES", 100_000)
    with zipfile.ZipFile(tmp_path / "r.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 200_000)
    with pytest.raises(ComposeError, match="too large, as it is or unpacked"):
        load(file="r.xlsx")


@pytest.mark.parametrize(("file", "write"), [("r.csv", delimited), ("r.jsonl", json_lines)])
def test_a_row_may_be_as_long_as_the_limit_and_no_longer(load, file, write):
    text = "a" * (table.MAX_ROW_LENGTH - len("no"))
    assert load(write([GRID[0], [text, "no"]]), file=file, probe=False).cells["text"][0] == text
    for extra in ("a", "a" * 10):
        with pytest.raises(ComposeError, match=r"(row 2|line 1) is longer than the limit of 1,000,000 characters"):
            load(write([GRID[0], [text + extra, "no"]]), file=file, probe=False)


@pytest.mark.parametrize("file", ["clean.csv", "clean.jsonl", "clean.parquet", "clean.xlsx"])
def test_too_many_rows_are_refused(load, monkeypatch, file):
    monkeypatch.setattr(table, "MAX_ROWS", len(TEXTS) - 1)
    with pytest.raises(ComposeError, match="limit of 8 rows"):
        load(FORMS[file], file=file, probe=False)


@pytest.mark.parametrize("mark", ",;\t")
def test_spaces_inside_quotation_marks_are_kept(load, mark):
    content = 'text,label\n" ran",no\n"a ""b"" ",no\n  bare  ,no\n "\tin ",no\n'.replace(",", mark)
    assert load(content, probe=False).cells["text"].tolist() == [" ran", 'a "b" ', "bare", "\tin "]


def test_every_row_that_is_left_out_is_counted(tmp_path):
    (path := tmp_path / "r.csv").write_text("Title\ntext,label\na,no\ntext,label\n,,see above\nb,no\ntext,label\n")
    left = []
    found = RowFile(path).whole(table.Layout(["text", "label"], on_invalid=lambda problem, fix: left.append(problem)))
    assert found.cells["text"].tolist() == ["a", "b"] and len(left) == 1
    assert [note.text for note in found.notes] == [
        f"Rows that stand above the header are left out: 1 ({path}, row 1).",
        f"Rows that repeat the header are left out: 2 ({path}, row 4).",
    ]


def test_in_a_single_column_a_word_may_equal_the_header(tmp_path):
    (path := tmp_path / "r.csv").write_text("word\npear\nword\n")
    assert RowFile(path).whole().cells["word"].tolist() == ["pear", "word"]


def test_lists_and_objects_that_the_task_does_not_use_make_no_columns(load):
    rows = [{"text": "a", "label": "no", "about": {"topic": "x"}, "votes": {f"voter {i}": 1}} for i in range(50)]
    task = load("\n".join(map(json.dumps, rows)), file="r.jsonl", slices=["about_topic"], probe=False)
    assert list(task.cells) == ["text", "label", "about_topic", "votes"]


def named_splits(names):
    return [{"text": f"t{i}", "label": ("no", "yes")[i % 2], "part": names[i // 10]} for i in range(30)]


@pytest.mark.parametrize(
    ("names", "source"),
    [
        (["tr", "va", "te"], {"split_column": "part"}),
        (["Train", "dev", "TEST"], {}),
        (["0", "1", "2.0"], {"split_column": "part", "splits": {"train": "0", "validation": "1", "test": "2"}}),
        (["train", "tune", "test"], {"split_column": "part", "splits": {"validation": "tune"}}),
    ],
)
def test_the_splits_that_a_table_names_are_kept(load, names, source):
    task = load(named_splits(names), source={"files": "rows.csv"} | source)
    assert task.items["split"].tolist() == ["train"] * 10 + ["validation"] * 10 + ["test"] * 10


def test_an_unknown_split_is_refused_unless_the_column_is_ignored(load):
    rows = named_splits(["train", "tune", "test"])
    with pytest.raises(ComposeError, match=r'row 12: "part" is "tune".*`splits: {test: NAME}`'):
        load(rows)
    assert "cv_fold" in load(rows, source={"files": "rows.csv", "split_column": "false"}).items
    assert "cv_fold" in load(rows, slices=["part"]).items


@pytest.mark.parametrize(("column", "names"), [("part", ["train", "train", "eval"]), ("data split", ["A", "B", "C"])])
def test_a_column_that_seems_to_name_splits_is_never_ignored_in_silence(load, column, names):
    with pytest.raises(ComposeError, match=f'"{column}" is "(eval|A)"'):
        load([{"text": row["text"], "label": row["label"], column: row["part"]} for row in named_splits(names)])
