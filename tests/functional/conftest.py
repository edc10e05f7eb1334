import pandas as pd
import pytest
import yaml

from compose.engine.backbone import Backbone
from compose.engine.lazy import LazyModel
from compose.job import Job
from compose.models.spec import ModelSpec
from compose.tasks import load_task
from tests.engine.reference import Reference

TEMPLATES = [
    {"context": "Is a {{ adjective }} {{ noun }} a {{ noun }}?\nAnswer:", "choices": {"no": " No", "yes": " Yes"}},
    {"context": "A {{ adjective }} {{ noun }} is", "choices": {"no": " not a {{ noun }}", "yes": " a {{ noun }}"}},
]
ADJECTIVES = {"train": "big toy tall", "validation": "old false new", "test": "red fake small"}
NOUNS = ["gun", "car", "dog", "house", "mat"]


@pytest.fixture
def write_task(tmp_path):
    """Writes a task file, with keys changed as given. Each split has 15 rows, of which a third are `no`."""
    for split, adjectives in ADJECTIVES.items():
        labelled = zip(adjectives.split(), ["yes", "no", "yes"], strict=True)
        rows = [(adjective, noun, label) for adjective, label in labelled for noun in NOUNS]
        pd.DataFrame(rows, columns=["adjective", "noun", "label"]).to_csv(tmp_path / f"{split}.csv", index=False)

    def write(**changes):
        files = {split: f"{split}.csv" for split in ADJECTIVES}
        content = {"source": {"files": files}, "label": "label", "prompts": TEMPLATES} | changes
        given = {key: value for key, value in content.items() if value is not None}
        (tmp_path / "toy.yaml").write_text(yaml.safe_dump(given, sort_keys=False))
        return str(tmp_path / "toy.yaml")

    return write


@pytest.fixture(scope="session")
def reference(tiny_llama):
    return Reference(tiny_llama)


@pytest.fixture(scope="session")
def model(tiny_llama):
    return LazyModel(ModelSpec(tiny_llama, device="cpu"))


@pytest.fixture
def new_job(tmp_path, model, write_task):
    def make(task=None, *, chat=False, seed=0, **changes):
        return Job(tmp_path / "run", model, load_task(task or write_task(**changes), seed=seed), chat)

    return make


@pytest.fixture
def asked(monkeypatch):
    """The contexts that have reached the model."""
    contexts = []
    for name in ("lens", "generate"):  # all scoring goes through the first
        method = getattr(Backbone, name)

        def spy(self, texts, *others, real=method, **options):
            contexts.extend(texts)
            return real(self, texts, *others, **options)

        monkeypatch.setattr(Backbone, name, spy)
    return contexts
