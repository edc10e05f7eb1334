import shutil

import pytest

from tests.errors.planted_answers import PlantedAnswers, run_planted


@pytest.fixture(scope="session")
def planted():
    """Answers whose errors only the model's own states show."""
    return PlantedAnswers({"private": 3.5}, sizes=(200, 100, 120), per_group=2)


@pytest.fixture(scope="session")
def finished(planted, tmp_path_factory):
    """The subject's folder in a run with another model and the untrained control. It must not be changed."""
    return run_planted(planted, tmp_path_factory.mktemp("errors"))


@pytest.fixture
def folder(finished, tmp_path):
    """The same folder, in a copy of the run."""
    return shutil.copytree(finished.parents[2], tmp_path / "run") / finished.relative_to(finished.parents[2])
