"""The Python and the command lines in the docs of the first release, commit fa655bd, still run.

They run on the tiny model and the tasks of `tests/format-1`, whose run folder has the release's own scores.
"""

import inspect
import shutil
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd
import pytest
import torch
import yaml

from compose import Activations, Backbone, ComposeError, Run
from compose.activations import prune
from compose.job import Cost, Job, Stage
from compose.report import summary
from compose.study import Study, run_study
from compose.study.stages import build_stage
from compose.verdicts import judge
from probes import fit_linear

HERE = Path(__file__).parent
FORMAT_1 = HERE.parent / "format-1"
NAMES = yaml.safe_load((HERE / "python.yaml").read_text())
STAGES = yaml.safe_load((HERE / "configs" / "stages.yaml").read_text())


class UsersStage:
    """A stage with nothing but the two methods that the release asked for."""

    def run(self, job: Job) -> None:
        (job.out / "seen.txt").write_text(f"{job.task.name} in {job.folder.name}")

    def cost(self, job: Job) -> Cost:
        return Cost()


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    for name in ("tiny", "tasks"):
        shutil.copytree(FORMAT_1 / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)


def command(line):
    package, *words = line.split()
    import_module(f"{package}.__main__").main(words)


@pytest.mark.parametrize("name", NAMES)
def test_a_released_name_takes_its_released_arguments(name):
    signature = inspect.signature(resolve_name(name))
    positional, keywords = (NAMES[name].get(kind, []) for kind in ("positional", "keywords"))
    assert list(signature.parameters)[: len(positional)] == positional
    signature.bind(*positional, **dict.fromkeys(keywords))


def test_the_backbone_scores_reads_and_generates():
    lm = Backbone.load(str(FORMAT_1 / "tiny"))
    assert lm.score([("A fake gun is", " a gun")]).shape == (1,)
    assert lm.hidden_states(["A fake gun"], layers=[1, 2]).shape == (1, 2, 16)
    assert [type(text) for text in lm.generate(["A fake gun is"], max_new_tokens=2)] == [str]


def test_bad_input_raises_a_compose_error_that_is_a_value_error(tmp_path):
    with pytest.raises(ComposeError) as raised:
        Activations.open(tmp_path)
    assert isinstance(raised.value, ValueError)


def test_a_study_runs_from_python_with_the_released_stages_and_a_users(workplace):
    stages = STAGES | {"users": {"class_path": f"{__name__}.UsersStage"}}
    stages["mcq"] = STAGES["mcq"] | {"init_args": {"max_new_tokens": 2}}
    stages["interventions"] = STAGES["interventions"] | {"init_args": {"layers": [2], "strengths": [1], "controls": 1}}
    run_study(Study(["tiny"], ["tasks/sizes.yaml"], "runs/a", stages=stages, report=False))
    assert Path("runs/a/seen.txt").read_text() == "sizes in default"

    judged = judge(Run.open("runs/a"))
    assert {"linear_best", "logprob", "mcq_strict", "steer_probe"} <= set(judged.run.table["method"])
    assert len(judged.verdicts) == 1
    assert "sizes" in summary([judged.run])

    cache = Activations.open("runs/a/tiny/sizes/default")
    x = cache.layer(2, split="train")
    y = torch.tensor(cache.items.query("split == 'train'")["label"].tolist())
    fit = fit_linear(x[None], y, l2=[1e-3, 1e-2])
    assert (cache.layers, x.shape, fit.weight.shape, fit.bias.shape) == ([0, 2], (24, 16), (1, 2, 16), (1, 2))
    prune(cache.folder)
    assert (cache.folder / "pruned.txt").is_file()


def test_the_stage_commands_give_the_releases_scores(workplace):
    asked = "--model.name tiny --data.task tasks/sizes.yaml --out a"
    for line in (
        "extract --model tiny --task tasks/sizes.yaml --layers 0 1 2 --out a",
        "probes fit --config configs/probes/all.yaml --model.code_length --out a",
        "probes test --data.task sizes --model.code_length --out a",
        f"functional test --config configs/functional/logprob.yaml --model.pmi --model.length_normalised {asked}",
        f"functional test --config configs/functional/mcq.yaml --model.max_new_tokens 2 {asked}",
        "functional intervene --config configs/functional/intervene.yaml "
        f"--edits.layers 1 --edits.strengths 1 --edits.controls 1 {asked}",
    ):
        command(line)
    keys = ["task", "condition", "view", "method", "prompt", "layer", "slice", "metric"]
    old, new = (pd.read_csv(f"{run}/results.csv", dtype=dict.fromkeys(keys, str)) for run in (FORMAT_1 / "run", "a"))
    old = old.query("task == 'sizes' and condition == 'default' and view in ['probe', 'behaviour', 'intervention']")
    # The release patched the template's own "small" in "Is the small cat small?", and not the row's.
    both = old[~old["method"].str.startswith(("mlp", "patch_word"))].merge(
        new, on=keys, how="left", validate="one_to_one"
    )
    assert both["view"].nunique() == 3
    assert both["value_y"].tolist() == pytest.approx(both["value_x"].tolist(), abs=2e-3)


def test_a_task_file_is_started_shown_and_fetched_for(workplace, capsys):
    command("compose new tasks/few.csv --label label --group noun --out mine.yaml")
    assert {"label": "label", "group": "noun"}.items() <= yaml.safe_load(Path("mine.yaml").read_text()).items()
    command("compose show tasks/few.yaml --model tiny --chat --pooling mean --items 1 --fold 1 --seed 1")
    assert "<|user|>" in capsys.readouterr().out
    command("compose fetch --models tiny --tasks mine.yaml")
    assert "tiny" in capsys.readouterr().out


class Unannotated(Stage):
    def run(self, job):
        pass


def test_a_subclass_of_stage_needs_no_annotations():
    assert type(build_stage("own", {"class_path": f"{__name__}.Unannotated"})) is Unannotated
