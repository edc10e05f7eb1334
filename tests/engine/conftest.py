import shutil

import pytest

from compose import Backbone
from tests.engine.reference import Reference
from tests.engine.shallow import save_shallow
from tests.tiny import save_tiny


@pytest.fixture(scope="session")
def llama_folder(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def llama(llama_folder):
    return Backbone.load(llama_folder, device="cpu")


@pytest.fixture(scope="session")
def plain(llama_folder):
    return Reference(llama_folder)


@pytest.fixture
def copy(llama_folder, tmp_path):
    """The tiny Llama, in a folder that the test may change."""
    return shutil.copytree(llama_folder, tmp_path / "model")


@pytest.fixture(scope="session")
def shallow_folders(tmp_path_factory):
    return {name: save_shallow(tmp_path_factory.mktemp(name), name) for name in ("llama", "bloom")}


@pytest.fixture(params=["llama", "bloom"], ids=["packed", "padded"])
def either(request, shallow_folders, tmp_path):
    """The folder of a shallow model for each way of batching, which the test may change."""
    return shutil.copytree(shallow_folders[request.param], tmp_path / "model")
