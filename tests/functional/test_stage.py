import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

from compose.__main__ import main
from compose.engine.backbone import Backbone
from compose.errors import ComposeError
from compose.job import Cost
from compose.results import StageResult
from functional import scorer
from functional.stage import LogProbability, MultipleChoice
from tests.functional.conftest import TEMPLATES
from tests.functional.outcome import finished, values

STAGES = [LogProbability(), MultipleChoice(max_new_tokens=2)]


@pytest.mark.parametrize("stage", STAGES, ids=lambda stage: stage.folder)
def test_a_new_template_alone_is_asked(new_job, asked, stage):
    before = finished(stage, new_job(prompts=TEMPLATES[:1]))
    asked.clear()
    job = new_job()
    assert stage.cost(job).tokens > 0
    after = finished(stage, job)
    assert sorted(asked) == sorted(after.predictions().query("prompt == '2'")["text"])
    assert [s for s in after.scores if s.prompt == "1"] == [s for s in before.scores if s.prompt == "1"]

    shutil.rmtree(after.folder / "parts")  # a finished result does not need them
    asked.clear()
    assert (stage.cost(job), finished(stage, job), asked) == (Cost(), after, [])


def test_a_changed_option_asks_only_what_is_new(new_job, asked, monkeypatch):
    def newly_asked(stage, **changes):
        asked.clear()
        result = finished(stage, new_job(prompts=TEMPLATES[:1], **changes))
        return len(asked), {s.method.removeprefix("logprob") for s in result.scores if s.view == "behaviour"}

    monkeypatch.setattr(scorer, "_SAMPLE_CHUNK_ITEMS", 5)
    assert newly_asked(LogProbability(0)) == (15, {""})
    assert newly_asked(LogProbability(10)) == (10, {"", "_calibrated"})
    assert newly_asked(LogProbability(15)) == (5, {"", "_calibrated"})
    assert newly_asked(LogProbability(5, length_normalised=True)) == (0, {"", "_calibrated", "_length"})
    assert newly_asked(LogProbability(0, pmi=True)) == (15, {"", "_pmi"}) and set(asked) == {""}
    assert newly_asked(MultipleChoice(1, both_orders=False, validation_items=0))[0] == 15
    assert newly_asked(MultipleChoice(1, validation_items=0))[0] == 15 and all("A. Yes" in text for text in asked)
    assert newly_asked(MultipleChoice(1, validation_items=5))[0] == 10
    assert newly_asked(MultipleChoice(1))[0] == 20
    assert newly_asked(MultipleChoice(2))[0] == 60


def test_a_newly_named_subset_is_scored_without_asking(new_job, asked):
    finished(LogProbability(), new_job(slices=["noun"]))
    asked.clear()
    result = finished(LogProbability(), new_job(slices=["noun"], subsets={"pet": {"noun": "dog"}}))
    assert not asked
    assert values(result, "logprob", slice="pet=dog") == values(result, "logprob", slice="noun=dog") != {}


def test_a_stopped_stage_goes_on_from_its_parts(new_job, asked, monkeypatch):
    job, stage, real = new_job(), LogProbability(), Backbone.score_choices
    expected = finished(stage, job).predictions()
    shutil.rmtree(job.out)
    asked.clear()

    def failing(*arguments, **options):
        if len(asked) == 45:
            raise RuntimeError("stopped")
        return real(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="stopped"):
        patch.setattr(Backbone, "score_choices", failing)
        stage.run(job)
    assert StageResult.read(job.folder / "logprob") is None
    pd.testing.assert_frame_equal(finished(stage, job).predictions(), expected)
    assert len(asked) == len(set(asked)) == 60


@pytest.mark.parametrize("damage", ["cut", "altered", "other rows"])
def test_a_damaged_part_is_named_and_alone_asked_again(new_job, asked, damage):
    job = new_job(prompts=TEMPLATES[:1])
    part = min((finished(LogProbability(), job).folder / "parts").iterdir())
    content, table = part.read_bytes(), pd.read_parquet(part)
    if damage == "other rows":
        table.head(3).to_parquet(part)
    elif damage == "cut":
        part.write_bytes(content[:100])
    else:
        at = content.index(np.float32(table["scores"][0][0]).tobytes())
        part.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
    with pytest.raises(ComposeError, match=f"{part.name} is damaged .* Delete that one file"):
        LogProbability(length_normalised=True).run(job)
    part.unlink()
    asked.clear()
    LogProbability(length_normalised=True).run(job)
    assert len(asked) == 15


@pytest.mark.parametrize("split", ["test", "validation"])
@pytest.mark.parametrize("stage", STAGES, ids=lambda stage: stage.folder)
def test_too_long_a_text_names_its_row_before_anything_is_asked(new_job, asked, tmp_path, stage, split):
    rows = pd.read_csv(tmp_path / f"{split}.csv")
    rows.loc[6, "adjective"] = "z " * 2000  # the eighth row, counting the header
    rows.to_csv(tmp_path / f"{split}.csv", index=False)
    with pytest.raises(ComposeError, match=rf"{split}\.csv, row 8 has \d+ tokens.* limit is 2048"):
        stage.run(new_job())
    assert not asked


def test_a_study_sets_the_options(tiny_llama, write_task, tmp_path, unsaved_figures):
    options = {"logprob": {"calibration_items": 0, "pmi": True}, "mcq": {"both_orders": False, "max_new_tokens": 1}}
    stages = {"extract": None, "probes": None} | {name: {"init_args": given} for name, given in options.items()}
    task = write_task(prompts=TEMPLATES[:1])
    study = {"models": [tiny_llama], "tasks": [task], "out": str(tmp_path / "run"), "stages": stages}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    main(["run", "--config", str(tmp_path / "study.yaml"), "--device", "cpu"])
    scores = pd.read_csv(tmp_path / "run" / "results.csv").query("view == 'behaviour'")
    assert set(scores["method"]) == {"logprob", "logprob_pmi", "mcq_strict", "mcq_contains"}
    assert "follows_position_share" not in set(scores["metric"])


def run_study(tiny_llama, task, out, stages, *flags):
    names = ["--models", tiny_llama, "--tasks", task, "--out", str(out), "--stages", yaml.safe_dump(stages)]
    main(["run", *names, "--device", "cpu", *flags])
    return pd.read_csv(out / "results.csv", keep_default_na=False)


def test_two_stages_of_one_class_keep_their_own_results(tiny_llama, write_task, tmp_path, asked, unsaved_figures):
    stages = {
        "extract": None,
        "probes": None,
        "few": {"class_path": "functional.stage.LogProbability", "init_args": {"calibration_items": 0, "pmi": True}},
        "short": {"class_path": "functional.stage.MultipleChoice", "init_args": {"max_new_tokens": 1}},
    }
    task = write_task(prompts=TEMPLATES[:1])
    scores = run_study(tiny_llama, task, tmp_path / "run", stages)
    first = {"logprob", "logprob_calibrated", "mcq_strict", "mcq_contains"}
    second = {"logprob:few", "logprob_pmi:few", "mcq_strict:short", "mcq_contains:short"}
    assert set(scores.query("view == 'behaviour'")["method"]) == first | second
    assert not scores.duplicated(["view", "method", "prompt", "layer", "slice", "metric"]).any()
    assert asked.count("Is a red gun a gun?\nAnswer:") == 1  # the second stage reads the first one's chunks
    written = {marker.parent.name: marker.stat().st_mtime_ns for marker in tmp_path.rglob("result.json")}
    assert set(written) == {"logprob", "logprob-few", "mcq", "mcq-short"}
    run_study(tiny_llama, task, tmp_path / "run", stages, "--report=false")
    assert {marker.parent.name: marker.stat().st_mtime_ns for marker in tmp_path.rglob("result.json")} == written


def test_another_pooling_asks_nothing_again(tiny_llama, write_task, tmp_path, asked):
    stages = {
        "probes": {"init_args": {"baselines": False, "control": False, "l2": [1.0]}},
        "mcq": {"init_args": {"max_new_tokens": 1}},
    }
    task = write_task(prompts=TEMPLATES[:1])
    run_study(tiny_llama, task, tmp_path / "run", stages, "--report=false")
    asked.clear()
    scores = run_study(tiny_llama, task, tmp_path / "run", stages, "--report=false", "--pooling", "mean")
    assert not asked
    values = scores.query("view == 'behaviour'").groupby("condition")["value"].agg(list)
    assert values["pooling-mean"] == values["default"]
