"""A task or a probe is edited under a finished study."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import extract.__main__
from compose import Run
from tests.study.harness import EXTRACT_ONLY, LOGPROB_ONLY, NO_MCQ, PROBES_ONLY, SIZES, errors, run, scores, write_task

BARE = {"baselines": False, "control": False}
MLP = BARE | {"network": {"class_path": "probes.mlp.MLP", "init_args": {"hidden": 2}}, "training": {"max_epochs": 1}}


def edit(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new, 1))


def probe_stage(name, **options):
    return f"--stages.{name}", json.dumps({"class_path": "probes.stage.Probe", "init_args": options})


def files():
    return {path: path.read_bytes() for path in Path("run").glob("*/*/*/*/*") if path.is_file()}


@pytest.mark.parametrize(
    ("change", "stages", "what"),
    [
        (("sizes.yaml", "small?", "little?"), LOGPROB_ONLY, "texts of prompt template 1"),
        (("sizes.yaml", " No", " Never"), LOGPROB_ONLY, "texts of prompt template 1"),
        (("sizes-test.csv", ",0", ",1"), LOGPROB_ONLY, "test items"),
        (("sizes-test.csv", "huge", "vast"), LOGPROB_ONLY, "test items"),
        (("sizes-train.csv", "huge", "vast"), PROBES_ONLY, "probed texts"),
        (("sizes-train.csv", ",0", ",1"), PROBES_ONLY, "training labels or splits"),
    ],
)
def test_models_that_got_another_task_under_one_name_are_pointed_out(first_run, capsys, change, stages, what):
    first_run(*stages)
    edit(*change)
    run(*stages, models="b")
    assert f"a on sizes and b on sizes had different {what}," in capsys.readouterr().out


def test_what_is_not_run_again_after_new_training_labels_is_not_used():
    write_task(Path(), "more")
    extras = (*probe_stage("own", **MLP), *probe_stage("transfer", source="sizes"), "--random_weights")
    run(*PROBES_ONLY, *extras, tasks="sizes.yaml more.yaml")
    assert {"mlp_best", "transfer:sizes_best"} <= set(scores()["method"])
    assert Run.open("run").mismatches() == []

    edit("sizes-train.csv", ",0", ",1")
    run(*PROBES_ONLY)
    assert "mlp_best" not in set(scores().query("task == 'sizes' and condition == 'default'")["method"])
    assert "mlp_best" in set(scores().query("task == 'more'")["method"])
    assert "transfer:sizes_best" not in set(scores()["method"])
    (transfer,) = Run.open("run").mismatches()  # a control that has run before is kept up to date
    assert "`transfer-sizes` of a on more is left out" in transfer
    assert "random_weights" in set(scores().query("task == 'sizes'")["method"])


@pytest.mark.parametrize("change", ["seed", "labels"])
def test_a_refused_run_changes_nothing(first_run, fails, change):
    first_run(*NO_MCQ)
    before, seed = files(), "1" if change == "seed" else "0"
    if change == "labels":
        edit("sizes-test.csv", ",0", ",1")
    what = "other seed" if change == "seed" else "other test items"
    assert what in fails(run, *NO_MCQ, "--seed", seed)
    assert what in fails(extract.__main__.main, f"--model a --task sizes.yaml --out run --seed {seed}".split())
    assert files() == before

    for stage in (
        "comparison",
        "components",
        "probes",
        "logprob",
    ):  # a cache alone is not refused, but a later stage's result is enough
        Path(f"run/a/sizes/default/{stage}/result.json").unlink()
        if stage == "probes":
            assert what in fails(run, *NO_MCQ, "--seed", seed)
            assert files().items() < before.items()
    run(*NO_MCQ, "--seed", seed)


def test_edits_that_leave_the_items_alone_ask_only_what_is_new(work):
    for split in SIZES:
        rows = pd.read_csv(f"sizes-{split}.csv")
        rows.assign(note="old", kind=rows["size"], hint="Well").to_csv(f"sizes-{split}.csv", index=False)
    run(*NO_MCQ)
    work.take()
    edit("sizes-test.csv", "old", "new")
    edit("sizes.yaml", "group: noun", "slices: [kind]")
    run(*NO_MCQ)
    # Groups decide the order in which validation items are drawn for calibration, and nothing else that is asked.
    assert {(method, len(texts)) for method, texts in work.take()[1]} <= {("lens", SIZES["validation"])}
    assert {"logprob", "linear_best"} <= set(scores().query("slice == 'kind=huge'")["method"])

    with Path("sizes.yaml").open("a") as file:
        file.write('  - {context: "{{ hint }}, {{ Size }} {{ noun }}?", choices: {0: " No", 1: " Yes"}}\n')
    run(*NO_MCQ)
    assert {text[:5] for _, texts in work.take()[1] for text in texts} == {"Well,"}
    assert Run.open("run").mismatches() == []
    assert "raw" in set(scores()["method"])


def test_a_new_run_at_an_old_path_gets_its_own_cache_on_scratch():
    options = ("--scratch", "fast", *EXTRACT_ONLY)
    run(*options)
    shutil.move("run", "old")
    run(*options)
    old, new = (Path(out, "a/sizes/default/activations").resolve() for out in ("old", "run"))
    assert old != new and old.is_dir() and new.is_dir()


@pytest.mark.parametrize("dry_run", ["true", "false"])
def test_a_transfer_that_cannot_work_is_refused_before_any_work(fails, work, dry_run):
    write_task(Path(), "more")
    edit("more.yaml", '1: " Yes"', '1: " Yes", 2: " Maybe"')
    with Path("more-train.csv").open("a") as rows:
        rows.write("fair,hhhhh,2\n")
    for source, cause in (("sizes", "its classes are"), ("size", "no earlier probed task"), ("more", "list that task")):
        said = fails(run, *probe_stage("moved", source=source), "--dry_run", dry_run, tasks="sizes.yaml more.yaml")
        assert cause in said and "`skip: [moved]`" in said
    assert work.take() == ([], []) and not Path("run").exists()


def test_a_transfer_finds_its_source_in_an_earlier_run(first_run):
    first_run(*PROBES_ONLY)
    write_task(Path(), "more")
    run(*PROBES_ONLY, *probe_stage("moved", source="sizes"), tasks="more.yaml")
    assert "transfer:sizes_best" in set(scores()["method"])


def test_a_study_whose_test_rows_are_all_its_training_rows_is_refused(capsys, fails):
    run("--dry_run", *LOGPROB_ONLY, tasks="sizes.yaml mini-addone")
    assert "note:" not in capsys.readouterr().err
    shutil.copy("sizes-train.csv", "sizes-test.csv")
    assert "every training row of sizes is also held out" in errors(fails(run, *LOGPROB_ONLY))[-1]


def test_a_fault_in_a_task_is_not_laid_on_a_model(fails):
    edit("sizes-test.csv", "huge", "z " * 2000)
    assert errors(fails(run, *LOGPROB_ONLY))[-1].startswith("error: a failed on sizes,")
    edit("sizes.yaml", " Yes", " No")
    (said,) = errors(fails(run, *LOGPROB_ONLY, models="a b"))
    assert "two equal candidates" in said


def test_the_probes_follow_the_device(monkeypatch):
    from probes.stage import placement

    monkeypatch.setattr("probes.stage.default_accelerator", lambda: "cuda")
    run(*PROBES_ONLY, "--device", "cpu")
    assert placement("cuda:2") == {"accelerator": "cuda", "devices": [2]}
    assert (placement("auto")["devices"], placement("mps")["accelerator"]) == ([0], "cpu")


def test_several_processes_cannot_share_one_numbered_device(fails):
    import functional.__main__

    flags = "--model.name a --data.task sizes.yaml --out run --model.device cuda:1 --trainer.devices 2"
    for said in (
        fails(run, "--device", "cuda:1", "--devices", "2"),
        fails(extract.__main__.main, ["--model=a", "--task=sizes.yaml", "--out=run", "--device=cuda:1", "--devices=2"]),
        fails(functional.__main__.main, ["test", *flags.split()]),
    ):
        assert "would share the device cuda:1" in said
