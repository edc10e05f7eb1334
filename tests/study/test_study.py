import json
import shutil
import weakref
from pathlib import Path

import pandas as pd
import pytest
import torch
import transformers

from compose import Activations, Backbone, Run
from compose.__main__ import main
from compose.models.checkpoint import Checkpoint
from compose.models.spec import ModelSpec
from compose.verdicts import judged
from tests.study.harness import (
    BARE_PROBES,
    EXTRACT_ONLY,
    LOGPROB_ONLY,
    NO_MCQ,
    PROBES_ONLY,
    SECOND_PROMPT,
    SHORT_ANSWERS,
    SIZES,
    errors,
    run,
    scores,
    write_task,
    written_at,
)

EVERY_STAGE = (*BARE_PROBES, *SHORT_ANSWERS)


def stages(folder):
    return {marker.parent.name for marker in Path(folder).glob("*/result.json")}


def recorded(stage):
    return json.loads(Path(stage, "result.json").read_text())


def test_a_study_gives_each_model_its_own_numbers_and_a_report(work, capsys, unsaved_figures):
    run("--report", "--name", "Sizes", models="a b")
    assert work.take()[0] == ["a", "b"]
    assert "Report: run/report.html" in capsys.readouterr().out
    table = scores()
    for name in "ab":
        assert stages(f"run/{name}/sizes/default") == {"probes", "logprob", "mcq", "comparison", "components"}
        model = transformers.AutoModelForCausalLM.from_pretrained(name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        rows, right, states = pd.read_csv("sizes-test.csv"), [], []
        for size, noun, label in rows.itertuples(index=False):
            context = tokenizer(f"Is the {size} {noun} small?").input_ids
            sums = []
            for answer in (" No", " Yes"):
                ids = torch.tensor([context + tokenizer(answer, add_special_tokens=False).input_ids])
                output = model(ids, output_hidden_states=True)
                sums.append(output.logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])[len(context) - 1 :].sum())
            right.append(int(sums[1] > sums[0]) == label)
            states.append(output.hidden_states[2][0, len(context) - 1])
        own = table.query("model == @name and method == 'logprob' and prompt == '1' and metric == 'accuracy'")
        assert own["value"].tolist() == pytest.approx([sum(right) / len(right)])
        cached = Activations.open(f"run/{name}/sizes/default").layer(2, "test")
        torch.testing.assert_close(cached, torch.stack(states), rtol=1e-4, atol=1e-4)
    assert set(pd.read_csv("run/verdicts.csv")["model"]) == {"a", "b"}
    assert "Sizes" in Path("run/report.html").read_text()

    before, page = written_at(), Path("run/report.html").stat().st_ino
    run("--report", "--name", "Sizes", models="a b")
    assert work.take() == ([], [])
    assert (written_at(), Path("run/report.html").stat().st_ino) == (before, page)


def test_the_tables_and_the_summary_share_one_judgement(monkeypatch):
    compare, calls = judged.contrasts, []
    monkeypatch.setattr(judged, "contrasts", lambda subjects: calls.append(1) or compare(subjects))
    run(*LOGPROB_ONLY)
    assert len(calls) == 1


def test_adding_a_model_a_task_or_a_prompt_computes_only_that(work, first_run):
    first, finished = first_run(*EVERY_STAGE), written_at()

    run(*EVERY_STAGE, models="a b")
    assert work.take() == (["b"], first)
    assert finished.items() <= written_at().items()

    write_task(Path(), "more")
    run(*EVERY_STAGE, tasks="sizes.yaml more.yaml")
    new = work.take()[1]
    assert len(new) == len(first)
    assert not set(new) & set(first)
    assert finished.items() <= written_at().items()

    Path("sizes.yaml").write_text(Path("sizes.yaml").read_text() + SECOND_PROMPT)
    run(*EVERY_STAGE)
    asked = work.take()[1]
    assert {method for method, _ in asked} == {"lens", "generate"}
    assert all("True or false?" in text for _, texts in asked for text in texts)
    answers = pd.read_parquet("run/a/sizes/default/logprob/predictions.parquet")
    assert answers.query("split == 'test'")["prompt"].value_counts().to_dict() == {"1": 12, "2": 12}


def test_a_failing_model_is_named_and_the_others_go_on(fails):
    Path("b/model.safetensors").write_bytes(b"not weights")
    said = errors(fails(run, *LOGPROB_ONLY, models="a b c"))
    assert len(said) == 2
    assert said[0].startswith("error: b cannot be loaded")
    assert said[1].startswith("error: b failed")
    assert set(scores()["model"]) == {"a", "c"}


def test_one_model_is_in_memory_at_a_time_even_after_a_failure(monkeypatch, fails):
    load, generate, weights, alive = Backbone.of, Backbone.generate, [], []

    def loading(checkpoint, chat):
        alive.append(sum(weight() is not None for weight in weights))
        backbone = load(checkpoint, chat)
        weights.append(weakref.ref(next(backbone.network.model.parameters())))
        return backbone

    def generating(backbone, *args, **options):
        if len(weights) == 1:
            raise torch.OutOfMemoryError("out of memory")
        return generate(backbone, *args, **options)

    monkeypatch.setattr(Backbone, "of", loading)
    monkeypatch.setattr(Backbone, "generate", generating)
    assert "error: a: the device ran out of memory" in fails(run, "--random_weights", *EVERY_STAGE, models="a b")
    assert alive == [0, 0, 0]


def test_a_dry_run_counts_the_work_without_weights_and_writes_nothing(work, capsys, first_run):
    files = set(Path().rglob("*"))
    run("--dry_run", "--scratch", "fast", "--prune", *EXTRACT_ONLY, models="a b")
    assert work.take() == ([], [])
    assert set(Path().rglob("*")) == files

    tokenizer = transformers.AutoTokenizer.from_pretrained("a")
    rows = pd.concat(pd.read_csv(f"sizes-{split}.csv") for split in SIZES)
    texts = [tokenizer(f"Is the {size} {noun} small?").input_ids for size, noun, _ in rows.itertuples(index=False)]
    nodes = len({tuple(ids[:end]) for ids in texts for end in range(1, len(ids) + 1)})
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["sizes:", "24", "train,", "8", "validation,", "12", "test"] in lines
    assert [line[:3] for line in lines if line[:1] in (["0"], ["1"])] == [
        ["0", "a", f"{nodes}"],
        ["1", "b", f"{nodes}"],
    ]
    assert ["total", f"{2 * nodes:,}"] in [line[:2] for line in lines]

    first_run(*EVERY_STAGE)
    run("--dry_run", *SHORT_ANSWERS, models="a b")
    counts = {line[1]: line[2] for line in map(str.split, capsys.readouterr().out.splitlines()) if line[2:]}
    assert counts["a"] == "0"
    assert int(counts["b"].replace(",", "")) > nodes


def test_a_dry_run_gives_the_disk_that_the_states_take(capsys):
    pd.DataFrame({"size": "big", "noun": range(4000), "label": [0, 1] * 2000}).to_csv("sizes-train.csv", index=False)
    run("--dry_run", *PROBES_ONLY, "--stages.extract", "{init_args: {token_probabilities: false}}")
    items, layers, width = 4020, 2, 32
    assert f"run needs {items * layers * width * 4 / 1e6:.1f} MB" in capsys.readouterr().out


def test_a_dry_run_names_a_model_without_weights(fails):
    Path("b/model.safetensors").unlink()
    assert "error: b holds no weights" in fails(run, "--dry_run", models="a b")


def test_a_dry_run_in_which_every_model_fails_gives_no_disk(capsys):
    Path("b/model.safetensors").unlink()
    with pytest.raises(SystemExit):
        run("--dry_run", models="b")
    assert "needs" not in capsys.readouterr().out


def test_chat_variants_are_asked_a_second_time_with_the_same_weights(work):
    Path("family.yaml").write_text("family: Tiny\nbase: a\ninstruct: b\n")
    run("--chat_variants", "instruct", *LOGPROB_ONLY, models="family.yaml")
    assert work.take()[0] == ["a", "b"]
    found = set(scores()[["model", "family", "variant", "condition"]].itertuples(index=False, name=None))
    assert found == {
        ("a", "Tiny", "base", "default"),
        ("b", "Tiny", "instruct", "default"),
        ("b", "Tiny", "instruct", "chat"),
    }
    for condition, templated in (("default", False), ("chat", True)):
        texts = pd.read_parquet(f"run/b/sizes/{condition}/logprob/predictions.parquet")["text"]
        assert set(texts.str.contains("<|user|>", regex=False)) == {templated}


def test_the_random_weights_control_follows_the_seed_and_is_only_probed(fails):
    def states(out, condition="random-weights"):
        return Activations.open(f"{out}/a/sizes/{condition}").layer(2)

    run("--random_weights", *NO_MCQ)
    assert stages("run/a/sizes/random-weights") == {"probes"}
    assert not torch.allclose(states("run"), states("run", "default"), atol=0.1)
    assert pd.read_csv("run/verdicts.csv")["condition"].tolist() == ["default"]
    only_extract = ("--random_weights", *EXTRACT_ONLY)
    run(*only_extract, out="same")
    run(*only_extract, "--seed", "1", out="other")
    assert torch.equal(states("run"), states("same"))
    assert not torch.allclose(states("run"), states("other"), atol=0.1)
    assert "was made with other weights" in fails(run, *only_extract, "--seed", "1", out="same")


def test_a_result_records_weights_data_versions_and_seed():
    run("--seed", "7", *NO_MCQ)
    first, asked = (recorded(f"run/a/sizes/default/{stage}") for stage in ("probes", "logprob"))
    assert first["subject"] == asked["subject"]
    assert first["subject"]["seed"] == 7
    assert first["subject"]["weights"] == Checkpoint(ModelSpec("a")).identity != Checkpoint(ModelSpec("b")).identity
    assert first["versions"]["transformers"] == transformers.__version__
    assert first["versions"].keys() >= {"python", "compose-probes", "torch", "lightning", "datasets", "numpy"}

    train = Path("sizes-train.csv")
    train.write_text(train.read_text().replace(",0", ",1", 1))
    run("--seed", "7", *PROBES_ONLY)
    relabelled = recorded("run/a/sizes/default/probes")["subject"]
    assert {key for key, value in relabelled.items() if first["subject"][key] != value} == {"data"}


def test_models_whose_folder_names_would_collide_stay_apart():
    shutil.copytree("a", "x/y")
    shutil.copytree("b", "x--y")
    run(*LOGPROB_ONLY, models="x/y x--y a")
    found = {r.subject.model: r.predictions()["scores"].map(tuple).tolist() for r in Run.open("run").results}
    assert found["x/y"] == found["a"] != found["x--y"]


def test_remote_code_runs_only_when_asked_for(fails, monkeypatch, tmp_path):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    Path("a/own.py").write_text(
        "from pathlib import Path\nfrom transformers import LlamaConfig, LlamaForCausalLM\nPath('ran').touch()\n"
        "class OwnConfig(LlamaConfig):\n    model_type = 'own'\n"
        "class Own(LlamaForCausalLM):\n    config_class = OwnConfig\n"
    )
    code = {"model_type": "own", "auto_map": {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.Own"}}
    Path("a/config.json").write_text(json.dumps(json.loads(Path("a/config.json").read_text()) | code))
    assert "pass --trust_remote_code" in fails(run, *LOGPROB_ONLY)
    assert not Path("ran").exists()
    run(*LOGPROB_ONLY, "--trust_remote_code")
    assert Path("ran").exists()
    assert set(scores()["model"]) == {"a"}


def test_device_map_reaches_the_engine(fails):
    assert "sequential" in fails(run, *LOGPROB_ONLY, "--device_map", "everywhere")


def test_interventions_and_added_stages_run_before_the_cache_is_pruned():
    network = {"class_path": "probes.mlp.MLP", "init_args": {"hidden": 4}}
    options = {"network": network, "training": {"max_epochs": 2}, "baselines": False, "control": False}
    changes = {
        "interventions": {"init_args": {"strengths": [1], "controls": 1}},
        "own": {"class_path": "probes.stage.Probe", "init_args": options},
    }
    run("--interventions", "--prune", "--stages", json.dumps(changes), *NO_MCQ)
    assert stages("run/a/sizes/default") == {
        "probes",
        "logprob",
        "interventions",
        "probes-mlp",
        "comparison",
        "components",
    }
    assert not list(Path("run").rglob("shard-*"))


def test_report_compares_run_folders_and_leaves_their_own_pages(capsys, unsaved_figures):
    run(*LOGPROB_ONLY, out="first")
    run(*LOGPROB_ONLY, models="b", out="second")
    Path("second/results.csv").unlink()
    main(["report", "second", "first"])
    assert "Report: second/comparison/report.html" in capsys.readouterr().out
    assert "second against first" in Path("second/comparison/report.html").read_text()
    assert not Path("second/report.html").exists()
    assert set(scores("second")["model"]) == {"b"}
