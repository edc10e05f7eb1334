"""The generated reference is current and whole, and the manual's task files are valid."""

import re
import runpy

import pytest

from compose import bundled
from compose.results.table import COLUMNS
from compose.tasks.entries import Prompt, Sets, Source
from compose.tasks.spec import TaskSpec, read_spec
from compose.verdicts import CODES, Judged

DOCS = bundled.ROOT / "docs"


def text(name):
    return (DOCS / name).read_text(encoding="utf-8")


def unnamed(names, page):
    return {name for name in names if f"`{name}`" not in page}


EXAMPLES = re.findall(r"```yaml\n(.*?)```", text("tasks.md") + text("free-answers.md"), re.S)


@pytest.mark.parametrize("block", EXAMPLES, ids=lambda block: block[:30])
def test_each_example_is_a_task_file(block, tmp_path):
    (tmp_path / "task.yaml").write_text(block, encoding="utf-8")
    spec = read_spec(tmp_path / "task.yaml")
    assert spec.prompts or spec.probe_text


def test_the_reference_is_current():
    page = runpy.run_path(str(DOCS / "make_reference.py"))["page"]()
    assert page == text("reference.md"), "Run `make reference`."


@pytest.mark.parametrize(
    ("heading", "entry"),
    [("Top level", TaskSpec), ("Under `source`", Source), ("Under `prompts`", Prompt), ("Under `sets`", Sets)],
)
def test_every_key_is_described(heading, entry):
    section = text("reference.md").partition(f"### {heading}")[2].partition("##")[0]
    assert set(re.findall(r"^- `(\w+)`", section, re.M)) == set(entry.model_fields)


def test_every_column_and_code_of_the_tables_is_described():
    results, verdicts = text("reference.md").partition("### results.csv")[2].split("### verdicts.csv")
    assert unnamed(COLUMNS, results) == set()
    assert unnamed([*Judged(None, []).table.columns, *CODES], verdicts) == set()


def test_every_built_in_task_is_listed():
    tasks = [file.stem for file in (bundled.ROOT / "configs" / "tasks").glob("*.yaml")]
    assert unnamed(tasks, text("datasets.md")) == set()
