import datasets
import huggingface_hub.constants
import pytest
import torch
import transformers

from tests.harness.layouts import NUMBERS, write_all
from tests.tiny import save_tiny


@pytest.fixture(autouse=True)
def workdir(tmp_path, monkeypatch):
    """The data sets lie here under their names on the hub, which is never asked."""
    write_all(folder := tmp_path / "work")
    monkeypatch.chdir(folder)
    for library in (huggingface_hub.constants, datasets.config):
        monkeypatch.setattr(library, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    return folder


@pytest.fixture
def no_description_of_the_machine(monkeypatch):
    """lm-eval adds one to its finished results, for which it starts `pip list` and several other programs."""
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A tiny model that often writes a number as GSM8K does, or a stop string, so that its marks vary."""
    folder = save_tiny(tmp_path_factory.mktemp("harness") / "tiny", num_hidden_layers=2)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    added = tokenizer.add_tokens([*NUMBERS, "Question:"])
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        network.lm_head.weight[-added:] *= 2.5
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
