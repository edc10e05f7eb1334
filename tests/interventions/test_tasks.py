"""Cross-validation, many classes, `probe_text` and options on a random model, against plain hooks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from safetensors.torch import load_file
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import roc_auc_score
from torch.nn.functional import one_hot

from compose import Run
from compose.engine.edit.editor import Editor
from compose.engine.lazy import LazyModel
from compose.engine.steps import unwatched
from compose.errors import ComposeError
from compose.job import Cost
from compose.report.comparison import Comparison
from compose.report.sections.interventions import interventions
from compose.report.statements import USE, statements
from compose.results import StageResult
from compose.tasks.splits import rows_in
from compose.verdicts.use import Scope
from functional.interventions import fitting
from functional.interventions.editing import ChunkEditor
from functional.interventions.stage import Intervene
from probes.items import _folds
from tests.engine.waits import counting_waits
from tests.interventions.hooks import Hooked
from tests.interventions.plain import leace, plan_of

STAGE = Intervene(strengths=[1], controls=1, test_items=18, judgement=" is a", judgement_choices=[" No", " Yes"])
ADJECTIVES, NOUNS = ["red", "small", "old", "fake", "big"], ["car", "dog", "mat", "gun"]
ANSWERS = [" No", " Yes", " dog sat"]
LAYER = 3


class Finished:
    """A finished stage on 60 rows, and what plain hooks make of the same texts."""

    def __init__(self, folder, model, probed, keys, **condition):
        rows = pd.DataFrame([(a, b, n) for n in NOUNS for a in ADJECTIVES for b in ADJECTIVES[:3]], columns=[*"abn"])
        rows = rows.assign(three=rows.index % 3, two=rows.index % 2, frame=rows.index // 3)
        rows["options"] = [NOUNS[: 2 + row % 3] for row in rows.index]
        rows.assign(right=[options[-1] for options in rows["options"]]).to_json(
            folder / "rows.jsonl", orient="records", lines=True
        )
        (folder / "task.yaml").write_text(yaml.safe_dump({"source": {"files": "rows.jsonl"}} | keys))
        self.job = probed(folder / "run", model, str(folder / "task.yaml"), [LAYER], bare=True, **condition)
        STAGE.run(self.job)
        self.result, self.model = StageResult.read(self.job.folder / "interventions"), Hooked(model)
        self.table, self.items = self.result.predictions(), self.job.task.items.set_index("item")
        self.cells = self.job.task.cells.set_index(self.items.index)

    def tokens(self, text):
        return self.model.tokenizer(text).input_ids

    def states(self, text):
        return self.model.run(self.tokens(text))[1][:, LAYER]

    def scores(self, context, answers, at, change):
        wholes = [self.tokens(context + one) for one in answers]
        return list(map(float, self.model.scores(wholes, len(self.tokens(context)), LAYER, at, change)[0]))

    def normals(self, fold=None):
        probe = load_file(self.job.folder / "probes" / f"weights{'' if fold is None else f'-fold-{fold}'}.safetensors")
        return probe["weight"][0] * probe["inverse_std"][0]

    def score(self, method, metric, part=""):
        (found,) = (
            s for s in self.result.scores if (s.method, s.metric, s.slice) == (method, metric, part) and s.layer
        )
        return pytest.approx(found.value, abs=1e-6)


def step(x, direction, strength):
    return (strength * x.var(dim=0, correction=0).sum().sqrt() * direction / direction.norm()).add


def macro_auroc(labels, logits):
    logits = np.stack(logits)
    against = [logits[:, k] - np.logaddexp.reduce(np.delete(logits, k, axis=1), axis=1) for k in range(3)]
    return np.mean([roc_auc_score(labels == k, against[k]) for k in range(3)])


@pytest.fixture(scope="module")
def crossed(tmp_path_factory, tiny_llama, probed):
    """Three classes, cross-validated."""
    prompts = [{"context": "The {{ a }} {{ b }} {{ n }} is", "choices": dict(enumerate(ANSWERS))}]
    keys = {"label": "three", "pairs": ["frame"], "prompts": prompts}
    done = Finished(tmp_path_factory.mktemp("crossed"), tiny_llama, probed, keys)
    done.texts = {item: f"The {row.a} {row.b} {row.n} is" for item, row in done.cells.iterrows()}
    done.last = {item: done.states(text)[-1] for item, text in done.texts.items()}
    return done


def training(done, fold):
    """The states and labels of the three folds that are neither tested nor validated with `fold`."""
    rows = done.items[~done.items["cv_fold"].isin([fold, (fold + 1) % 5])]
    return torch.stack([done.last[item] for item in rows.index]), torch.tensor(rows["label"].to_numpy())


def test_the_folds_are_those_of_the_probe(crossed):
    items = crossed.job.task.items
    for fold in _folds(items):
        for split in ("train", "validation", "test"):
            assert rows_in(items, split, fold.number).tolist() == getattr(fold, split).tolist()


def test_each_item_is_edited_with_what_its_own_fold_fitted(crossed):
    rows = crossed.table.query("control == 0 and strength >= 0 and method not in ('unedited', 'erase_item')")
    rows = rows[rows["item"].isin(rows.drop_duplicates("cv_fold")["item"])]
    assert rows["cv_fold"].nunique() >= 4 and rows["method"].nunique() == 4
    for row in rows.itertuples():
        (x, y), normals, text = training(crossed, row.cv_fold), crossed.normals(row.cv_fold), crossed.texts[row.item]
        change = {
            "steer_probe": step(x, normals[row.label] - normals[row.rival], 1),
            "steer_mean": step(x, x[y == row.label].mean(dim=0) - x[y == row.rival].mean(dim=0), 1),
            "erase_probed": leace(x, one_hot(y)),
            "patch_last": crossed.last.get(row.donor, x).expand_as,
        }[row.method]
        end = len(crossed.tokens(text))
        expected = crossed.scores(text, ANSWERS, range(end - 1, end), change)
        assert row.scores.tolist() == pytest.approx(expected, abs=2e-3), row
        assert row.rival != row.label and row.margin == pytest.approx(row.scores[row.label] - row.scores[row.rival])


def test_the_control_removes_a_random_plane_by_as_much(crossed):
    plan, row = plan_of(crossed.job, STAGE), crossed.table.query("method == 'erase_probed' and control == 1").iloc[-1]
    order = crossed.items.index[[case.row for part in plan.parts for case in part.cases]].tolist()
    plane = load_file(plan.folds[row.cv_fold].directions)[f"probed/{LAYER}/random"][order.index(row["item"])]
    (x, y), text = training(crossed, row.cv_fold), crossed.texts[row["item"]]
    along = lambda states: (states - x.mean(dim=0)) @ plane.pinverse() @ plane  # noqa: E731
    gain, end = (leace(x, one_hot(y))(x) - x).norm() / along(x).norm(), len(crossed.tokens(text))
    expected = crossed.scores(text, ANSWERS, range(end - 1, end), lambda states: states - gain * along(states))
    assert plane.shape == (2, 32) and row["scores"].tolist() == pytest.approx(expected, abs=2e-3)


def test_a_folds_fresh_probe_learns_from_the_next_fold_under_its_own_eraser(crossed):
    rows = crossed.result.predictions("readings").query(f"method == 'erase_probed' and read_layer == {LAYER}")
    rows = rows[rows["cv_fold"] == (fold := rows["cv_fold"].max())]
    x, y = training(crossed, fold)
    erase, learning = leace(x, one_hot(y)), crossed.items[crossed.items["cv_fold"] == (fold + 1) % 5]
    x, test = (
        erase(torch.stack([crossed.last[i] for i in items])).double() for items in (learning.index, rows["item"])
    )
    x, test = ((states - x.mean(dim=0)) / x.std(dim=0, correction=0) for states in (x, test))
    ridge = RidgeClassifierCV(alphas=len(x) * np.logspace(-3, 3, 7)).fit(x, learning["label"])
    learnt = ridge.decision_function(x)
    expected = (ridge.decision_function(test) - learnt.mean(axis=0)) / learnt.std(axis=0).mean()
    assert np.stack(rows["logits"]) == pytest.approx(expected, abs=2e-2)


def test_the_scores_of_many_classes_follow_from_the_predictions(crossed):
    def rows(query):
        return crossed.table.query(query).set_index("item")

    clean, erased = rows("method == 'unedited'"), rows("method == 'erase_item' and control == 0")
    lost = macro_auroc(clean["label"], clean["scores"]) - macro_auroc(erased["label"], erased["scores"])
    assert lost == crossed.score("erase_item", "auroc_drop")
    up, down = (rows(f"method == 'steer_probe' and strength == {strength}") for strength in (1, -1))
    liking = np.stack(clean["scores"]).mean(axis=0)
    unit = np.sqrt(np.mean((clean["margin"] - liking[clean["label"]] + liking[clean["rival"]]) ** 2))
    assert (up["margin"] - down["margin"]).mean() / 2 / unit == crossed.score("steer_probe", "slope")
    flips = down["scores"].map(np.argmax) != clean["scores"].map(np.argmax)
    assert flips.mean() == crossed.score("steer_probe", "flip_share", "strength=-1")
    moves = []
    for item, row in rows("method == 'patch_last' and control == 0").iterrows():
        three = np.stack([clean["scores"][item], clean["scores"][row.donor], row.scores])
        before, partner, after = three[:, row.label] - three[:, clean["label"][row.donor]]
        if abs(partner - before) > 0.1 * unit:
            moves.append(((after - before) * np.sign(partner - before), abs(partner - before)))
    assert np.divide(*np.sum(moves, axis=0)) == crossed.score("patch_last", "recovered")
    probe = crossed.result.predictions("readings").query("method == 'probe'").set_index("item")
    theirs = StageResult.read(crossed.job.folder / "probes").predictions().set_index("item")["logits"][probe.index]
    assert macro_auroc(probe["label"], theirs) == crossed.score("probe", "auroc")


def test_directions_fitted_a_few_at_a_time_are_the_same(crossed, monkeypatch):
    assert STAGE.cost(crossed.job) == Cost()
    plan = plan_of(crossed.job, STAGE)
    expected = load_file(file := plan.folds[2].directions)
    file.unlink()
    plan.parts[0].path.unlink()
    (crossed.result.folder / "result.json").unlink()
    monkeypatch.setattr(fitting, "_MOST_BYTES", 1)
    STAGE.run(crossed.job)
    torch.testing.assert_close(load_file(file), expected)


@pytest.mark.parametrize("pack_size", [16, 4096])
def test_the_host_waits_for_the_device_only_when_a_chunk_is_done(crossed, tmp_path, pack_size):
    job = replace(crossed.job, model=LazyModel(replace(crossed.job.model.spec, pack_size=pack_size)))
    (work,), backbone = STAGE.work(job), job.backbone()
    plan = work.plan
    Editor.of(backbone)
    with counting_waits(backbone.network.model) as waits:
        editor = ChunkEditor(plan, work.probe, backbone)
        moments = {(site, LAYER): fitting.Moments(32, 3) for site in ("probed", "before", "last")}
        waits.clear()  # the directions are uploaded once
        fitting._add_tokens(job, plan, plan.folds[0], moments)
        assert not waits
        editor.run(replace(plan.parts[0], path=tmp_path / "part"), unwatched)
    assert [(place.split(":")[0], count) for place, count in waits.items()] == [("sweep.py", 1)] * 2, waits


def check_two_classes(done, asked, answers):
    """`asked` gives each question's split, label, text, and the part of that whose last token is to be edited."""
    at = {name: range(len(done.tokens(head)) - 1, len(done.tokens(head))) for name, (*_, head) in asked.items()}
    train = [name for name, (split, *_) in asked.items() if split == "train"]
    x = torch.stack([done.states(asked[name][2])[at[name].start] for name in train])
    y, normal = torch.tensor([asked[name][1] for name in train]), done.normals()[1] - done.normals()[0]
    changes = {
        "steer_probe": step(x, normal, 1),
        "steer_mean": step(x, x[y == 1].mean(dim=0) - x[y == 0].mean(dim=0), 1),
        "erase_probed": leace(x, y),
    }
    clean = done.table.query("method == 'unedited'").set_index("item")["margin"]
    for row in done.table.query("control == 0 and strength >= 0 and method in @changes").head(6).itertuples():
        first, second = done.scores(asked[row.item][2], answers, at[row.item], changes[row.method])
        assert row.margin == pytest.approx(second - first, abs=2e-3), row
        assert row.margin != pytest.approx(clean[row.item], abs=1e-5)


@pytest.mark.parametrize(
    ("probe_text", "tokens", "head"),
    [("{{ b }} {{ n }}", "quoted", "The {a} {b} {n}"), ("A {{ n }} is {{ b }}", "last", "The {a} {b} {n} is")],
)
def test_probe_text_is_edited_where_it_is_quoted_or_else_at_the_end(
    tmp_path, tiny_llama, probed, probe_text, tokens, head
):
    prompts = [{"context": "The {{ a }} {{ b }} {{ n }} is", "choices": dict(enumerate(ANSWERS[:2]))}]
    keys = {"label": "two", "cross_validate": False, "probe_text": probe_text, "prompts": prompts}
    done = Finished(tmp_path, tiny_llama, probed, keys)
    assert Scope.of(done.result) == Scope(tokens=tokens)
    asked = {
        item: (*done.items.loc[item, ["split", "label"]], f"The {row.a} {row.b} {row.n} is", head.format(**row))
        for item, row in done.cells.iterrows()
    }
    check_two_classes(done, asked, ANSWERS[:2])
    assert {score.prompt for score in done.result.scores} == {"1"}
    own = StageResult.read(done.job.folder / "probes").predictions().query("split == 'test'")
    own = own[own["item"].isin(done.table["item"])]
    assert roc_auc_score(own["label"], np.diff(np.stack(own["logits"]))) == done.score("probe_own_text", "auroc")


def test_an_option_is_edited_where_the_probe_read_it_and_then_judged(tmp_path, tiny_llama, probed):
    prompts = [{"context": "The {{ a }} {{ b }} {{ n }} sat on the", "option": " {{ option }}"}]
    keys = {"options": "options", "correct": "right", "cross_validate": False, "prompts": prompts}
    done = Finished(tmp_path, tiny_llama, probed, keys)
    cached = pd.read_parquet(done.job.folder / "activations" / "items.parquet")
    cached, asked = cached.set_index(cached["item"] + "/" + cached["candidate"].astype(str)), {}
    for name, label in plan_of(done.job, STAGE).asked.items[["item", "label"]].to_numpy():
        text = cached["text"][name]
        assert text.endswith(done.cells["right"][cached["item"][name]]) == label
        asked[name] = (cached["split"][name], label, f"{text} is a", text)
    assert len(asked) == 120
    check_two_classes(done, asked, STAGE.judgement_choices)
    # The question follows the option, so the edited states are the very ones that the probe read.
    logits = done.result.predictions("readings").pivot_table("logit", "item", "method")
    assert logits["probe"].tolist() == pytest.approx(logits["probe_own_text"].tolist(), abs=1e-3)
    patched = done.table.query("method == 'patch_last' and control == 0")
    assert len(patched) == 18 and (cached["item"][patched["item"]].values == cached["item"][patched["donor"]]).all()
    comparison = Comparison.of([Run.open(done.job.out)])
    (use,) = (said for said in statements(comparison.tasks[0]) if said.topic == USE)
    assert "choice by log-probability was not tested" in use.sentence
    assert "towards judging an option correct" in str(list(interventions(comparison).walk()))


@pytest.mark.parametrize(
    "change", [{"judgement": " "}, {"judgement_choices": [" No"]}, {"judgement_choices": ["a", " a"]}]
)
def test_a_judgement_needs_a_question_and_two_answers(change):
    with pytest.raises(ComposeError, match="judgement"):
        replace(STAGE, **change)
