"""A user's file may have the name of one of Compose's packages."""

import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

from compose import ComposeError, bundled
from compose.estimators.user_classes import user_class
from compose.study.stages import build_stage


def test_files_in_the_working_directory_do_not_stand_in_for_the_stages():
    for name in ("extract", "functional", "probes"):
        Path(f"{name}.py").write_text("raise SystemExit('the script of the user ran')")
    Path("mine.py").touch()
    program = (
        f"import sys; sys.path.append({str(bundled.HOME)!r}); from compose import bundled;"
        "bundled.import_stage_packages(); import extract, functional.settings, probes.settings, mine"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_class_in_such_a_file_names_the_clash():
    bundled.import_stage_packages()
    Path("probes.py").write_text("class Mine: pass")
    message = r"probes\.py has the name of Compose's own package `probes`\. Rename it"
    with pytest.raises(ComposeError, match=message):
        user_class("probes.Mine", object)
    with pytest.raises(ComposeError, match=message):
        build_stage("mine", {"class_path": "probes.Mine"})
    with pytest.raises(ComposeError, match="no_such_option"):
        build_stage("probes", {"class_path": "probes.stage.Probe", "init_args": {"no_such_option": 1}})


def test_such_a_file_that_a_program_has_already_imported_is_named(tmp_path, monkeypatch):
    theirs = ModuleType("extract")
    theirs.__file__ = str(tmp_path / "extract.py")
    Path(theirs.__file__).touch()
    monkeypatch.setitem(sys.modules, "extract", theirs)
    monkeypatch.delitem(sys.modules, "extract.stage", raising=False)
    with pytest.raises(ComposeError, match=r"extract\.py has the name of Compose's own package"):
        build_stage("extract", {"class_path": "extract.stage.Extract"})
