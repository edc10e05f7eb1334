from dataclasses import replace

import numpy as np
import pytest
import torch

from compose.errors import ComposeError
from compose.job import runner
from compose.job.trainer import quiet_trainer
from compose.results import StageResult
from compose.tracking.settings import Wandb
from probes import work as module
from probes.linear import LinearProbe
from probes.memory import within_memory
from tests.probes.caches import logits_of, planted, probed, probing, table, write_cache


def test_probes_take_fewer_layers_and_then_the_cpu_for_the_same_result(tmp_path, monkeypatch, caplog):
    items, fit, devices, attempts = table(), LinearProbe.fit_layers, [], []
    roomy, tight = (write_cache(tmp_path / name, items, planted(items["label"])) for name in "ab")
    expected = probed(roomy).predictions()

    def pretended(logger, options, *callbacks):
        devices.append(options["accelerator"])
        return quiet_trainer(logger, {}, *callbacks)

    def fitting(self, fold, layers, *states):
        attempts.append((devices[-1], len(layers)))
        if devices[-1] == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory")
        return fit(self, fold, layers, *states)

    monkeypatch.setattr(module, "quiet_trainer", pretended)
    monkeypatch.setattr(LinearProbe, "fit_layers", fitting)
    runner.run(work := replace(probing(tight), trainer_options={"accelerator": "cuda", "devices": [0]}), Wandb())
    assert attempts == [("cuda", 3), ("cuda", 1), *[("cpu", 1)] * 3] and "fitted on the CPU" in caplog.text
    np.testing.assert_allclose(logits_of(StageResult.read(work.folder).predictions()), logits_of(expected), atol=1e-3)


@pytest.mark.parametrize(
    ("text", "raised"), [("CUBLAS_STATUS_ALLOC_FAILED", ComposeError), ("shapes differ", RuntimeError)]
)
def test_the_fallback_ends_and_hides_no_other_fault(text, raised):
    def work(layers, on_cpu):
        raise RuntimeError(text)

    with pytest.raises(raised):
        within_memory(work, 4, False, "a task")
