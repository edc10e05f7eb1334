"""docs/tasks.md stays true."""

import re

import pytest

from compose import bundled
from compose.tasks.entries import Prompt, Source
from compose.tasks.spec import TaskSpec, read_spec

PAGE = (bundled.ROOT / "docs" / "tasks.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("block", re.findall(r"```yaml\n(.*?)```", PAGE, re.S), ids=lambda block: block[:30])
def test_each_example_is_a_task_file(block, tmp_path):
    (tmp_path / "task.yaml").write_text(block, encoding="utf-8")
    spec = read_spec(tmp_path / "task.yaml")
    assert spec.prompts or spec.probe_text


def test_every_key_and_built_in_task_has_a_row():
    listed = {name for cell in re.findall(r"^\| (.*?) \|", PAGE, re.M) for name in re.findall("`(.*?)`", cell)}
    keys = {key for entry in (TaskSpec, Source, Prompt) for key in entry.model_fields}
    tasks = {file.stem for file in (bundled.ROOT / "configs" / "tasks").glob("*.yaml")}
    assert (keys | tasks) - listed == set()
