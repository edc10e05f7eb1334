import csv

import pytest
import yaml

from compose.tasks import load_task
from compose.tasks.checks import notes_on

PROMPT = {"context": "Is it right? {{ text }}\nAnswer:", "choices": {"no": " No", "yes": " Yes"}}


def noted(task, *pooling):
    """The texts of all the notes on a task."""
    return " ".join(note.text for note in notes_on(task, *pooling))


@pytest.fixture
def task_file(tmp_path):
    """Writes a task file over `rows`: a list of dicts, or the text or bytes of a file. None leaves a key out."""

    def write(rows=None, file="rows.csv", **keys):
        if isinstance(rows, list):
            with (tmp_path / file).open("w", newline="", encoding="utf-8") as stream:
                writer = csv.DictWriter(stream, list(rows[0]))
                writer.writeheader()
                writer.writerows(rows)
        elif rows is not None:
            (tmp_path / file).write_bytes(rows.encode() if isinstance(rows, str) else rows)
        spec = {"source": {"files": file}, "label": "label", "prompts": [PROMPT]} | keys
        text = yaml.safe_dump({k: v for k, v in spec.items() if v is not None}, sort_keys=False, allow_unicode=True)
        (tmp_path / "task.yaml").write_text(text, encoding="utf-8")
        return str(tmp_path / "task.yaml")

    return write


@pytest.fixture
def load(task_file):
    def loaded(rows=None, *, seed=0, limit=None, **keys):
        return load_task(task_file(rows, **keys), seed=seed, limit=limit)

    return loaded


@pytest.fixture
def rows():
    """Makes `count` rows in groups of `size`, of which every third is a yes."""

    def make(count, size=4):
        return [
            {"text": f"text {i}", "label": "no" if i % 3 else "yes", "word": f"w{i // size}", "other": f"other {i}"}
            for i in range(count)
        ]

    return make
