"""What a kind of model cannot do is one line: a notice in a study, and an error in the stage's own command."""

import pytest

from compose.engine.lazy import LazyModel
from compose.job import Cost, Job
from compose.models.spec import ModelSpec
from compose.tasks import load_task
from functional.__main__ import main
from functional.interventions.stage import Intervene
from functional.stage import MultipleChoice
from tests.tiny import save_tiny


@pytest.mark.parametrize(
    ("architecture", "stage", "command", "reason"),
    [
        ("bert", MultipleChoice(), ["test", "--model.method=mcq"], "a masked encoder cannot generate text"),
        ("bert", Intervene(), ["intervene"], "the model is a masked encoder"),
        ("t5", Intervene(), ["intervene"], "the model is an encoder-decoder"),
    ],
)
def test_a_stage_that_does_not_apply_says_so(
    tmp_path, write_task, caplog, capsys, architecture, stage, command, reason
):
    model, task, out = str(save_tiny(tmp_path / "model", architecture)), write_task(), tmp_path / "run"
    job = Job(out, LazyModel(ModelSpec(model)), load_task(task))
    assert stage.cost(job) == Cost()
    stage.run(job)
    (line,) = caplog.messages
    assert reason in line
    capsys.readouterr()
    with pytest.raises(SystemExit, match="1"):
        main([*command, "--model.name", model, "--data.task", task, "--out", str(out)])
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: ") and reason in line
    assert not out.exists()
