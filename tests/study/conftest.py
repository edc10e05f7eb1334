import shutil

import datasets
import huggingface_hub.constants
import pytest
import torch

from tests.study.harness import Work, run, write_task
from tests.study.hub import Hub
from tests.tiny import save_tiny


@pytest.fixture(scope="session")
def study_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for seed, name in enumerate("abc"):
        save_tiny(folder / name, seed=seed, num_hidden_layers=2)
    write_task(folder)
    return folder


@pytest.fixture(autouse=True)
def workdir(study_files, tmp_path, monkeypatch):
    """A working directory with the models `a`, `b` and `c`, and the task `sizes.yaml`."""
    folder = shutil.copytree(study_files, tmp_path / "work")
    monkeypatch.chdir(folder)
    for library in (huggingface_hub.constants, datasets.config):  # a name that is no folder must not reach the hub
        monkeypatch.setattr(library, "HF_HUB_OFFLINE", True)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as in a fork, so that sums are taken in the same order
    yield folder
    torch.set_num_threads(threads)


@pytest.fixture
def work(tmp_path, monkeypatch):
    return Work(tmp_path / "work.jsonl", monkeypatch)


@pytest.fixture(scope="session")
def kept_runs():
    return {}


@pytest.fixture
def first_run(work, kept_runs, tmp_path_factory):
    """`run`, for a test that has changed nothing yet. It gives the batches that were computed.

    Later tests with the same options get a copy of the folder.
    """

    def run_or_copy(*options):
        if options in kept_runs:
            shutil.copytree(kept_runs[options][0], "run")
        else:
            run(*options)
            kept_runs[options] = shutil.copytree("run", tmp_path_factory.mktemp("first") / "run"), work.take()[1]
        return kept_runs[options][1]

    return run_or_copy


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path / "hf", monkeypatch)
    yield hub
    hub.close()


@pytest.fixture
def fails(capsys):
    """Calls a command that must fail, and gives what it said on stderr."""

    def call(command, *args, **options):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            command(*args, **options)
        assert stop.value.code not in (0, None)
        said = capsys.readouterr().err
        assert "Traceback" not in said
        return said

    return call
