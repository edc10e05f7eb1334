"""The task files and family files of the first release, commit fa655bd, are still read as they were written."""

from pathlib import Path

import pytest
import yaml

from compose.models.families import read_family
from compose.tasks.spec import read_spec

HERE = Path(__file__).parent
TASKS = yaml.safe_load((HERE / "task_keys.yaml").read_text())


def holds(found, written):
    """Whether everything that was written is in what was read. Task files are read as text."""
    if isinstance(written, dict):
        entries = found if isinstance(found, dict) else dict(found)
        return all(holds(entries[str(key)], value) for key, value in written.items())
    if isinstance(written, list):
        return len(found) == len(written) and all(map(holds, found, written))
    return str(written) == str(found) or [written] == found


@pytest.mark.parametrize("name", TASKS)
def test_every_released_task_key_is_read(name, tmp_path):
    (tmp_path / "task.yaml").write_text(yaml.safe_dump(TASKS[name]))
    assert holds(read_spec(tmp_path / "task.yaml"), TASKS[name])


@pytest.mark.parametrize("file", sorted(HERE.glob("configs/tasks/*.yaml")), ids=lambda file: file.stem)
def test_a_released_task_file_is_read(file):
    assert holds(read_spec(file), yaml.safe_load(file.read_text()))


@pytest.mark.parametrize("file", sorted(HERE.glob("configs/models/*.yaml")), ids=lambda file: file.stem)
def test_a_released_family_file_is_read(file):
    names = yaml.safe_load(file.read_text())
    family = names.pop("family")
    assert {(m.family, m.variant, m.name) for m in read_family(file)} == {(family, *entry) for entry in names.items()}
