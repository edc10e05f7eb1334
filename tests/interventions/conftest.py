from functools import cache

import pytest

from compose.engine.lazy import LazyModel
from compose.job import Job
from compose.models.spec import ModelSpec
from compose.tasks import load_task
from extract.stage import Extract
from probes.stage import Probe
from tests.interventions.wired import save_wired


@pytest.fixture(scope="session")
def wired(tmp_path_factory):
    return save_wired(tmp_path_factory.mktemp("models") / "wired")


@pytest.fixture(scope="session")
def probed():
    """Makes a job whose hidden states are cached and probed. Jobs share their model, as those of a study do."""
    lazy = cache(lambda model: LazyModel(ModelSpec(model, device="cpu")))

    def make(out, model, task, layers, limit=None, bare=False, **condition):
        job = Job(out, lazy(model), load_task(task, limit=limit), **condition)
        Extract(layers=layers, token_probabilities=not bare).run(job)
        Probe(baselines=not bare, control=not bare).run(job)
        return job

    return make
