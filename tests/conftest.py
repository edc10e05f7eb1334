import gc
import importlib.metadata
import os
from functools import cache
from pathlib import Path

import pytest

_LONGEST = ("test_processes.py", "test_tutorial.py", "test_accidents.py", "test_audit.py", "test_verdicts.py")

gc.set_threshold(100_000)  # as a command does
# Every Trainer looks for plugins in the files of all installed packages. Set here, before Lightning is imported.
importlib.metadata.entry_points = cache(importlib.metadata.entry_points)
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # each core has its own worker


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no worker is left to finish one alone."""
    items.sort(key=lambda item: item.path.name not in _LONGEST)


def pytest_collection_finish():
    """The imports have made a million lasting objects, which every release of a model would walk through."""
    gc.freeze()


def pytest_runtest_setup(item):
    gc.collect()
    gc.freeze()  # or each release would walk through all that earlier tests have imported or kept
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True, scope="session")
def no_waiting_for_the_disk():
    """Only a power cut could tell whether a file was synced. A killed process leaves the same files either way."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)  # which also refuses a closed file
        yield


@pytest.fixture(autouse=True, scope="session")
def no_wandb_account(tmp_path_factory):
    """No test may reach a W&B server, whoever is logged in. Tests of logging ask for offline runs."""
    home = tmp_path_factory.mktemp("wandb")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("WANDB_API_KEY", raising=False)
        patch.setenv("WANDB_MODE", "disabled")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("NETRC", str(home / "netrc"))
        for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(home))
        yield


@pytest.fixture(autouse=True, scope="session")
def no_remembered_digests(tmp_path_factory):
    """The digests of the tests' models stay out of the user's Hugging Face cache."""
    folder = str(tmp_path_factory.mktemp("assets"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ASSETS_CACHE", folder)
        patch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", folder, raising=False)
        yield


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    """The folder of a tiny random model with six blocks and a chat template."""
    from tests.tiny import save_tiny

    return str(save_tiny(tmp_path_factory.mktemp("models") / "tiny-llama"))


@pytest.fixture
def unsaved_figures(monkeypatch):
    """The report's figures are drawn, wide and narrow, but not turned into files, which is the slow part."""
    from compose.report.plots.saving import Drawing, Images
    from compose.report.plots.style import styled

    def only_draw(draw):
        with styled():
            draw(False), draw(True)
        return Images(b"png", b"pdf", Drawing(b"<svg/>", 1, 1), None, False)

    monkeypatch.setattr("compose.report.plots.saving.save_all", only_draw)


_PUBLIC_DATA = os.environ.get("COMPOSE_DATA") and Path(os.environ["COMPOSE_DATA"]).resolve()


@pytest.fixture
def public_data(monkeypatch):
    """The folder of local copies of AddOne, PLANE and SCAN."""
    if not _PUBLIC_DATA:
        pytest.skip("set COMPOSE_DATA to a folder with the public data")
    monkeypatch.setenv("COMPOSE_DATA", str(_PUBLIC_DATA))
    return _PUBLIC_DATA
