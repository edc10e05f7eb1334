"""The command, on a random model: its numbers against plain hooks, and what it keeps and refuses."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save
from sklearn.metrics import roc_auc_score

from compose import Run
from compose.activations import Pruned, prune
from compose.conditions import Pooling
from compose.engine.edit.editor import Editor
from compose.engine.lazy import LazyModel
from compose.errors import ComposeError
from compose.job import Cost
from compose.report.comparison import Comparison
from compose.report.sections.interventions import interventions
from compose.report.terminal import summary
from compose.results import StageResult
from compose.tasks import load_task
from extract.stage import Extract
from functional.__main__ import main
from functional.interventions import cases
from functional.interventions.stage import Intervene
from probes.stage import Probe
from tests.interventions.plain import Plain, leace, plan_of, random_direction, random_removal, training_states

LAYERS = [0, 3, 6]
STAGE = Intervene(layers=LAYERS, strengths=[0, 1.5], controls=2, test_items=12, train_items=12)


@pytest.fixture(scope="module")
def done(tmp_path_factory, tiny_llama, probed):
    # The erasers are fitted on more than twice as many items as the states are wide.
    job = probed(tmp_path_factory.mktemp("run"), tiny_llama, "mini-plane", LAYERS, limit={"train": 72})
    edits = "--edits.layers 0 3 6 --edits.strengths 0 1.5 --edits.controls 2 --edits.test_items 12"
    flags = f"--config configs/functional/intervene.yaml {edits} --edits.train_items 12 --wandb.mode offline"
    flags += ' --data.limit {"train":72}'
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cases, "CHUNK_ITEMS", 8)
        main(["intervene", *flags.split(), "--model.name", tiny_llama, "--data.task", "mini-plane", f"--out={job.out}"])
        yield job


@pytest.fixture
def job(done, tmp_path):
    """A copy of the finished run."""
    return replace(done, out=shutil.copytree(done.out, tmp_path / "run", ignore=shutil.ignore_patterns("wandb")))


def result_of(job):
    return StageResult.read(job.folder / "interventions")


def test_margins_equal_plain_hooks(done):
    plain, table, (x, y) = Plain(done), result_of(done).predictions(), training_states(done)
    probe = load_file(done.folder / "probes" / "weights.safetensors")
    directions = {
        "steer_probe": probe["weight"][1, 1] / x.std(dim=0),
        "steer_mean": x[y == 1].mean(dim=0) - x[y == 0].mean(dim=0),
    }
    spread = (x - x.mean(dim=0)).square().sum(dim=1).mean().sqrt()
    checked = set()
    for row in table.query("layer == 3 and control == 0 and method != 'erase_item'").head(40).itertuples():
        at = None
        if row.method in directions:
            change = (row.strength * spread * directions[row.method] / directions[row.method].norm()).add
        elif row.method == "erase_probed":
            change = leace(x, y)
        else:
            states = plain.states(row.donor)
            change = states[-1].expand_as
            if row.method == "patch_word":
                at, given = plain.word(row.item), plain.word(row.donor)
                at = at[-len(given) :]
                change = states[list(given[-len(at) :])].expand_as
        assert row.margin == plain.margin(row.item, 3, change, at), row
        checked.add(row.method)
    assert len(checked) == 5


def test_the_items_own_tokens_are_erased_and_no_others(done):
    plain, table = Plain(done), result_of(done).predictions()
    fitted_on = done.task.items.iloc[[case.row for chunk in plan_of(done, STAGE).folds[0].training for case in chunk]]
    assert fitted_on["split"].tolist() == ["train"] * 12
    states = [plain.states(item)[plain.filled(item).start : -1] for item in fitted_on["item"]]
    before = leace(torch.cat(states), np.repeat(fitted_on["label"].to_numpy(), list(map(len, states))))
    training = done.task.items.query("split == 'train'")
    last = leace(torch.stack([plain.states(item)[-1] for item in training["item"]]), training["label"].tolist())
    both = lambda states: torch.cat([before(states[:-1]), last(states[-1:])])  # noqa: E731
    for row in table.query("layer == 3 and control == 0 and method == 'erase_item'").head(3).itertuples():
        assert row.margin == plain.margin(row.item, 3, both, plain.filled(row.item))


def test_the_controls_margins_equal_plain_hooks(done):
    plain, (x, y) = Plain(done), training_states(done)
    table = result_of(done).predictions().query("layer == 3 and control > 0")
    rows = table[table["item"] == table.query("method == 'patch_last'")["item"].iloc[-1]].query(
        "method not in ('erase_item', 'patch_word')"
    )
    assert set(rows["method"]) == {"steer_random", "erase_probed", "patch_last"}
    for row in rows.itertuples():
        direction = random_direction(done, STAGE, row)
        if row.method == "steer_random":
            change = (row.strength * x.var(dim=0, correction=0).sum().sqrt() * direction).add
        elif row.method == "erase_probed":
            state = plain.states(row.item)[-1:]
            change = (state - random_removal(x, y, direction)(state)).expand_as
        else:
            change = plain.states(row.donor)[-1].expand_as
        assert row.margin == plain.margin(row.item, 3, change), row


def test_with_mean_pooling_eraser_and_control_move_every_token_as_they_move_the_mean(tmp_path, tiny_llama, probed):
    job = probed(tmp_path, tiny_llama, "mini-plane", [3], limit=36, bare=True, pooling=Pooling("mean"))
    stage = replace(STAGE, layers=None, steer=[], erase=["probed"], patch=[], test_items=8)
    stage.run(job)
    plain, (x, y) = Plain(job), training_states(job)
    for row in result_of(job).predictions().query("method == 'erase_probed'").head(6).itertuples():
        states = plain.states(row.item)
        pooled = states[1:].mean(dim=0, keepdim=True)
        step = leace(x, y)(pooled) - pooled
        if row.control:
            step = -random_removal(x, y, random_direction(job, stage, row))(pooled)
        assert row.margin == plain.margin(row.item, 3, step.add, range(1, len(states))), row


def test_scores_follow_from_the_predictions(done):
    result = result_of(done)
    table, scores = result.predictions(), {(s.method, s.metric, s.layer, s.slice): s for s in result.scores}
    clean = table.query("method == 'unedited'").set_index("item")
    before, labels = clean["margin"], clean["label"]

    def margins(query):
        return table.query(f"layer == 3 and {query}").set_index("item")["margin"]

    def value(method, metric, part=""):
        return pytest.approx(scores[method, metric, 3, part].value, abs=1e-6)

    up, down = (margins(f"method == 'steer_probe' and strength == {s}") for s in (1.5, -1.5))
    assert (up - before).mean() == value("steer_probe", "margin_change", "strength=1.5")
    assert ((down > 0) != (before > 0)).mean() == value("steer_probe", "flip_share", "strength=-1.5")
    assert (up - down).mean() / 3 / before.std(ddof=0) == value("steer_probe", "slope")
    moved = (up - before).abs() + (down - before).abs()
    assert moved.mean() / 3 / before.std(ddof=0) == value("steer_probe", "movement")
    up, down = (margins(f"method == 'steer_random' and strength == {s}").to_numpy() for s in (1.5, -1.5))
    assert np.abs(up - down).mean() / 3 / before.std(ddof=0) == value("steer_probe", "slope_control")
    erased, *random = (roc_auc_score(labels, margins(f"method == 'erase_item' and control == {n}")) for n in range(3))
    assert roc_auc_score(labels, before) - erased == value("erase_item", "auroc_drop")
    assert np.mean(random) - erased == value("erase_item", "auroc_drop_excess")
    pairs = table.query("layer == 3 and method == 'patch_last' and control == 0").set_index("item")
    gap = pairs["donor"].map(before) - before[pairs.index]
    kept = gap[gap.abs() > 0.1 * before.std(ddof=0)]
    moved = ((pairs["margin"] - before) * np.sign(kept)).sum()
    assert moved / kept.abs().sum() == value("patch_last", "recovered")
    assert len(gap) - len(kept) == value("patch_last", "pairs_left_out")
    usual, corrected = (scores["steer_mean", "slope", 3, part] for part in ("", "interval=corrected"))
    assert corrected.low < usual.low < usual.high < corrected.high
    assert ("steer_mean", "slope", 6, "interval=corrected") not in scores


def test_strength_zero_changes_nothing_and_the_last_layer_recovers_everything(done):
    scores = result_of(done).scores
    still = [s.value for s in scores if s.slice == "strength=0"]
    assert len(still) == 36 and still == pytest.approx([0] * 36, abs=1e-4)
    (whole,) = (s for s in scores if (s.method, s.metric, s.layer) == ("patch_last", "recovered", 6))
    assert whole.value == pytest.approx(1, abs=1e-4)


def test_partners_are_minimal_pairs_and_controls_share_the_label(done):
    rows = done.task.cells.set_index(done.task.items["item"])
    table = result_of(done).predictions().query("method == 'patch_word'")
    patched, donor = (rows.loc[table[column]].reset_index() for column in ("item", "donor"))
    is_control = table["control"].to_numpy() == 1
    assert ((patched["label"] == donor["label"]) == is_control).all()
    assert (patched["item"] != donor["item"]).all()
    assert (patched == donor).loc[~is_control, ["Nn", "Hy", "inference_type"]].all(axis=None)


def test_the_probe_reads_what_it_read_in_its_own_stage(done):
    ours = result_of(done).predictions("readings").query("method == 'probe' and layer == 3").set_index("item")
    theirs = StageResult.read(done.folder / "probes").predictions().query("layer == 3").set_index("item")
    expected = [second - first for first, second in theirs["logits"][ours.index]]
    assert ours["logit"].tolist() == pytest.approx(expected, abs=1e-3)


def test_chat_and_word_pooling_steer_the_tokens_that_the_probe_read(tmp_path, tiny_llama, probed):
    job = probed(
        tmp_path, tiny_llama, "mini-addone", [3], limit=36, bare=True, chat=True, pooling=Pooling("word", "adjective")
    )
    replace(STAGE, layers=None, steer=["mean"], erase=["item"], patch=[], test_items=8).run(job)
    row = result_of(job).predictions().query("method == 'steer_mean' and strength > 0").iloc[0]
    plain, (x, y) = Plain(job), training_states(job)
    difference = x[y == 1].mean(dim=0) - x[y == 0].mean(dim=0)
    step = 1.5 * x.var(dim=0, correction=0).sum().sqrt() * difference / difference.norm()
    # Without the template, the start token stands where the template's three do.
    word, shift = Plain(replace(job, chat=False)).word(row["item"]), 2
    assert row["margin"] == plain.margin(row["item"], 3, step.add, range(word.start + shift, word.stop + shift))


def test_a_stopped_run_does_only_the_rest(job, monkeypatch):
    assert STAGE.cost(job) == Cost()
    expected, folder = result_of(job).predictions(), job.folder / "interventions"
    (folder / "result.json").unlink()
    min(file for file in (folder / "parts").iterdir() if "directions" not in file.name).unlink()
    prune(job.folder / "activations")
    assert 0 < STAGE.cost(job).tokens < replace(STAGE, controls=3).cost(job).tokens / 2
    Editor.of(job.model.backbone(False))
    calls, run = [], Editor.run
    monkeypatch.setattr(Editor, "run", lambda *args: calls.append(1) or run(*args))
    STAGE.run(job)
    STAGE.run(job)
    assert len(calls) == 1
    pd.testing.assert_frame_equal(result_of(job).predictions(), expected, atol=1e-5)
    with pytest.raises(Pruned):
        replace(STAGE, layers=[3]).run(job)


def test_a_probe_of_something_else_is_refused(job):
    refused = {
        "has no linear probe": (replace(job, chat=True), STAGE),
        "other dtype": (replace(job, model=LazyModel(replace(job.model.spec, dtype="bfloat16"))), STAGE),
        "other text": (replace(job, task=load_task("mini-plane", limit={"train": 30})), STAGE),
        r"layers \[0, 3, 6\], not 2": (job, replace(STAGE, layers=[2])),
    }
    for message, (other, stage) in refused.items():
        with pytest.raises(ComposeError, match=message):
            stage.run(other)
    assert result_of(job) is not None
    with pytest.raises(ComposeError, match="positive numbers"):
        replace(STAGE, strengths=[-1])


def test_a_probe_that_has_not_seen_new_training_labels_is_refused(job):
    items = job.task.items.copy()
    items.loc[0, "label"] = 1 - items.loc[0, "label"]
    job = replace(job, task=replace(job.task, items=items))
    with pytest.raises(ComposeError, match="other labels"):
        STAGE.run(job)
    Extract(layers=LAYERS).run(job)  # which withdraws the probe
    with pytest.raises(ComposeError, match="no linear probe"):
        STAGE.run(job)


def test_a_probe_of_other_tokens_is_refused(job):
    pooled = replace(job, pooling=Pooling("mean"))
    shutil.copytree(job.folder, pooled.folder)
    with pytest.raises(ComposeError, match="other pooling"):
        STAGE.run(pooled)


def test_the_result_goes_with_its_probe_and_only_other_weights_cost_edits(job):
    def is_listed():
        return "interventions" in [result.folder.name for result in Run.open(job.out).results]

    Probe(baselines=False, control=False).run(job)
    assert STAGE.cost(job) == Cost()
    STAGE.run(job)
    assert is_listed()
    Probe(l2=[77.0], baselines=False, control=False).run(job)
    assert STAGE.cost(job).tokens > 0
    assert not is_listed()


@pytest.mark.parametrize(("version", "said"), [("99", "has format 99.* Upgrade"), (None, "holds no weights")])
def test_weights_that_the_probe_stage_would_refuse_are_refused(job, version, said):
    file = job.folder / "probes" / "weights.safetensors"
    content = save(load_file(file), metadata={"format": version}) if version else None
    file.unlink()
    if content:
        file.write_bytes(content)
    with pytest.raises(ComposeError, match=said):
        STAGE.run(job)


def test_the_result_goes_with_its_cache(job):
    Extract(layers=[1]).run(replace(job, overwrite=True))
    assert result_of(job) is None


@pytest.mark.parametrize(
    ("reason", "change"),
    [
        ("too small", lambda task: replace(task, items=task.items.assign(cv_fold=task.items.index, split="test"))),
        ("begins another", lambda task: with_choices(task, {"0": " a", "1": " a car", "2": " c"})),
        ("no prompt template", lambda task: changed(task, prompts=[], probe_text="{{ seq }}", classes=["0", "1"])),
        ("is a number", lambda task: changed(task, kind="number", prompts=[], probe_text="{{ seq }}")),
    ],
)
def test_a_task_that_does_not_fit_is_skipped_in_a_study_and_refused_alone(
    done, caplog, capsys, monkeypatch, reason, change
):
    job = replace(done, task=change(done.task))
    STAGE.run(job)
    assert reason in caplog.text and STAGE.cost(job) == Cost()
    monkeypatch.setattr("functional.cli.load_task", lambda **_: job.task)
    with pytest.raises(SystemExit, match="1"):
        main(["intervene", "--model.name", job.model.spec.name, "--data.task", "changed", f"--out={job.out}"])
    assert reason in capsys.readouterr().err


def test_a_second_stage_keeps_its_own_result(job):
    before = result_of(job)
    replace(STAGE, layers=[3], erase=[], patch=[], steer=["mean"]).run(job.for_stage("few", "few"))
    assert result_of(job) == before
    second = StageResult.read(job.folder / "interventions-few")
    assert {score.method for score in second.scores} == {"unedited:few", "steer_mean:few", "probe:few"}


def test_a_task_without_pairs_is_not_patched(job, caplog):
    job = replace(job, task=replace(job.task, spec=job.task.spec.model_copy(update={"pairs": []})))
    replace(STAGE, steer=[], erase=[]).run(job)
    assert "no interventions" in caplog.text
    replace(STAGE, layers=[3], erase=[]).run(job)
    assert "no patching" in caplog.text
    assert set(result_of(job).predictions()["method"]) == {"unedited", "steer_probe", "steer_mean", "steer_random"}


def with_choices(task, choices):
    prompts = [task.spec.prompts[0].model_copy(update={"choices": choices})]
    return changed(task, prompts=prompts)


def changed(task, **keys):
    return replace(task, spec=task.spec.model_copy(update=keys))


def test_results_reach_the_tables_the_report_and_wandb(done):
    assert "intervention" in set(pd.read_csv(done.out / "results.csv")["view"])
    assert pd.read_csv(done.out / "verdicts.csv")["use"].tolist() == ["cannot_tell"]
    assert ", use: cannot tell\n" in summary([Run.open(done.out)])
    logs = [log.read_bytes() for log in done.out.glob("wandb/offline-run-*/run-*.wandb")]
    assert sum(b"intervention/erase_item/auroc_drop_excess" in log for log in logs) == 1
    blocks = list(interventions(Comparison.of([Run.open(done.out)])).walk())
    (figure,) = (block for block in blocks if block.kind == "Figure")
    assert all(word in figure.images.wide.svg for word in (b"Steering", b"Erasure", b"Patching", b"random directions"))
    table = next(block for block in blocks if block.kind == "ReportTable")
    (row,) = (row for row in table.rows if (row.group, row.cells[0].text) == ("Patching: last token", "Effect"))
    assert row.cells[-1].text == "+1.000"
