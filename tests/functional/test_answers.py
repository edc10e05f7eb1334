"""The stage `answers`, against transformers' own generation and plain forward passes."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
import yaml

from compose import Activations, Backbone, Run
from compose.activations import Pruned, prune, unprune
from compose.activations.answers import probed_rows, state_folders
from compose.engine.lazy import LazyModel
from compose.errors import ComposeError
from compose.job import Cost, Job
from compose.models.spec import ModelSpec
from compose.report import summary
from compose.report.comparison import Comparison
from compose.report.sections.answers import free_answers
from compose.results import StageResult, StoredRun
from compose.tasks import load_task
from extract.stage import Extract
from functional.__main__ import main
from functional.answers.stage import Answer
from functional.stage import LogProbability, MultipleChoice
from probes.stage import Probe
from tests.tiny import save_tiny

STAGE = Answer(layers=[2, 6], shard_size=16)
WORDS = ["dog", "cat", "gun", "car", "mat"]
ROWS = [{"question": f"{a} or {b}?", "answers": ["none"], "first": a} for a in WORDS for b in [*WORDS, "house"]]
KEYS = {
    "kind": "open",
    "source": {"files": "rows.jsonl"},
    "correct": "answers",
    "cross_validate": False,
    "slices": ["first"],
    "shots": 1,
    "stop": ["e", "\n"],
    "max_new_tokens": 4,
    "prompts": [{"context": "Q: {{ question }}\nA:"}, {"context": "{{ question }} Answer:"}],
    "p_true": {"context": "{{ question }} {{ output }}?", "choices": {"true": " Yes", "false": " No"}},
}


def job_in(folder, model, rows=ROWS, **keys):
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "qa.yaml").write_text(yaml.safe_dump({k: v for k, v in (KEYS | keys).items() if v is not None}))
    return Job(folder / "run", model, load_task(str(folder / "qa.yaml")))


def result(job):
    return StageResult.read(job.folder / "answers")


def states(job):
    return torch.stack([Activations.open(folder).layer(2) for folder in state_folders(job.folder)])


@pytest.fixture(scope="module")
def model(tiny_llama):
    return LazyModel(ModelSpec(tiny_llama, device="cpu"))


@pytest.fixture(scope="module")
def plain(tiny_llama):
    load = (transformers.AutoModelForCausalLM, transformers.AutoTokenizer)
    return [auto.from_pretrained(tiny_llama) for auto in load]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, model):
    STAGE.run(job := job_in(tmp_path_factory.mktemp("open"), model))
    return job


@pytest.fixture
def again(finished, tmp_path, model):
    """Make a job on a copy of the finished run, with other rows or keys."""
    shutil.copytree(finished.out, tmp_path / "run")
    return lambda *rows, **keys: job_in(tmp_path, model, *rows, **keys)


@pytest.fixture
def calls(monkeypatch):
    """The engine's methods that are called, each with its number of texts."""
    seen = []

    def watch(name, method):
        def watched(backbone, texts, *others, **options):
            seen.append((name, len(texts)))
            return method(backbone, texts, *others, **options)

        monkeypatch.setattr(Backbone, name, watched)

    for name in ("answer", "read_answers", "score_choices"):
        watch(name, getattr(Backbone, name))
    return seen


@torch.no_grad()
def test_answers_states_and_confidences_are_those_of_transformers(finished, plain):
    network, tokenizer = plain
    rows, stored = probed_rows(result(finished)), states(finished)
    assert rows["item"].tolist() == finished.task.items["item"].tolist() and 0 < rows["cut_off"].mean() < 1
    for place, row in list(rows.iterrows())[::2]:
        prompt = tokenizer(row["text"], return_tensors="pt").input_ids
        written = network.generate(prompt, do_sample=False, max_new_tokens=4)[0, prompt.shape[1] :]
        text = tokenizer.decode(written, skip_special_tokens=True)
        assert row["output"] == text.split("e")[0].split("\n")[0].strip()
        tokens, start = written[: len(row["tokens"])], prompt.shape[1]
        passed = network(torch.cat([prompt[0], tokens])[None], output_hidden_states=True)
        hidden = passed.hidden_states[2][0]
        expected = [hidden[start - 1], hidden[start:].mean(dim=0) if len(tokens) else hidden[start - 1]]
        torch.testing.assert_close(stored[:, place], torch.stack(expected), rtol=1e-3, atol=1e-3)
        chances = passed.logits[0, start - 1 : -1].softmax(dim=-1)[range(len(tokens)), tokens].tolist() or [0]
        found = [row["mean_probability"], row["least_probability"]]
        assert found == pytest.approx([np.mean(chances), min(chances)], rel=1e-3)
        about = tokenizer(f"{finished.task.cells['question'][place]} {row['output']}?", return_tensors="pt")
        yes_no = network(**about).logits[0, -1, tokenizer(" Yes No", add_special_tokens=False).input_ids]
        assert row["p_true"] == pytest.approx(yes_no.softmax(dim=0)[0].item(), abs=1e-4)


def test_other_templates_are_asked_on_test_items_only(finished):
    counts = result(finished).predictions().groupby(["prompt", "split"]).size()
    assert counts["2"].to_dict() == {"test": counts["1", "test"]} and counts["1"].sum() == len(ROWS)


def test_new_accepted_texts_are_marked_scored_and_shown_without_the_model(finished, again, calls):
    rows = probed_rows(result(finished)).query("split == 'test' and output != ''")[:2]
    said = {int(item.split("/")[1]) - 1: output for item, output in zip(rows["item"], rows["output"], strict=True)}
    job = again([row | {"answers": ["none", said.get(i, "")]} for i, row in enumerate(ROWS)], marking="exact")
    assert STAGE.cost(job).tokens == 0
    STAGE.run(job)
    test = result(job).predictions().query("split == 'test'")
    assert not calls and test["item"][test["right"] & (test["prompt"] == "1")].tolist() == rows["item"].tolist()
    scores = {(s.method, s.metric, s.prompt): s.value for s in result(job).scores if not s.slice}
    assert scores["open", "accuracy", "1"] == scores["open_exact", "accuracy", "1"] == 4 / len(test)
    assert scores["open", "accuracy", "mean"] == pytest.approx(test["right"].mean())
    assert scores["open", "cut_off_share", "mean"] == pytest.approx(test["cut_off"].mean())
    assert scores["constant", "accuracy", ""] == 1
    table, samples, _ = free_answers(Comparison.of([StoredRun.open(job.out)])).blocks[1].blocks
    assert table.rows[0].cells[-2].text == str(test["cut_off"][test["prompt"] == "1"].sum())
    assert {row.cells[0].detail for row in samples.rows if row.group == "Marked right"} == set(rows["item"])


def test_stored_answers_are_marked_anew_and_the_unsettled_are_counted_and_shown(again, calls):
    job = again(marking="contains")
    for path in (job.folder / "answers" / "parts").iterdir():
        if "output" in (part := pd.read_parquet(path)):
            part.assign(output=np.resize(["none", "none or some", "not none"], len(part))).to_parquet(path)
    (stage := replace(STAGE, p_true=False)).run(job)
    assert result(job).predictions()["right"].all()
    stage.run(job := again())
    test = probed_rows(result(job)).query("split == 'test'")
    unsettled = test["output"] == "none or some"
    assert not calls and test["unsettled"].equals(unsettled) and test["right"].equals(test["output"] == "none")
    scores = {(s.method, s.metric): s.value for s in result(job).scores if not s.slice and s.prompt == "1"}
    assert scores["open", "unsettled_share"] == unsettled.mean() > 0 and scores["open_contains", "accuracy"] == 1
    table, samples, _ = free_answers(Comparison.of([run := StoredRun.open(job.out)])).blocks[1].blocks
    assert table.rows[0].cells[-3].text == str(unsettled.sum())
    assert {row.cells[0].detail for row in samples.rows if row.group == "Unsettled"} == set(test["item"][unsettled])
    header, line = re.search(r"(.*)Unsettled.*\n(?:\S.*\n)?(.*)", summary([run])).groups()
    assert line[len(header) :].split()[0] == str(unsettled.sum())
    assert Run.open(job.out).items()["unsettled"].tolist() == unsettled.tolist()


def test_accepted_texts_that_cannot_be_written_in_time_are_refused_before_the_weights_load(tmp_path, model, plain):
    long = " ".join(WORDS)
    needed = min(len(plain[1].tokenize(text)) for text in (long, f" {long}"))
    rows, unloaded = [row | {"answers": [long]} for row in ROWS], LazyModel(model.spec)
    with pytest.raises(ComposeError, match=rf"can write in 4 tokens \(.*rows.jsonl.* at least {needed} in qa.yaml"):
        STAGE.cost(job_in(tmp_path, unloaded, rows))
    assert STAGE.cost(job_in(tmp_path, unloaded, rows, max_new_tokens=needed)).tokens
    assert STAGE.cost(job_in(tmp_path, unloaded, [row | {"answers": [long, "dog"]} for row in ROWS])).tokens


def test_a_stopped_run_does_only_the_rest(finished, again, calls):
    job = again()
    parts = {path: pd.read_parquet(path) for path in (job.folder / "answers" / "parts").iterdir()}
    for path in (path for path, part in parts.items() if len(part) == len(ROWS) - 16):
        path.unlink()
    STAGE.run(job)
    assert calls == [("answer", 14), ("score_choices", 14)]
    pd.testing.assert_frame_equal(result(job).predictions(), result(finished).predictions())


def test_pruned_states_are_read_again_from_the_stored_answers_when_they_are_needed(finished, again, calls):
    folders = state_folders((job := again()).folder)
    for folder in folders:
        prune(folder)
    STAGE.run(job)
    with pytest.raises(Pruned):
        states(job)
    assert not calls
    for folder in folders:
        unprune(folder)
    STAGE.run(job)
    assert calls == [("read_answers", 16), ("read_answers", 14)]
    torch.testing.assert_close(states(job), states(finished), rtol=1e-3, atol=1e-3)


def test_states_that_were_wiped_from_a_scratch_disk_count_as_pruned(again, calls, tmp_path):
    job = again()
    shutil.rmtree(link := job.folder / "answer-states")
    link.symlink_to(tmp_path / "scratch" / "gone")
    STAGE.run(job)
    with pytest.raises(Pruned):
        states(job)
    assert not calls and result(job)


def test_other_settings_replace_the_answers_only_when_told_to(again):
    job = again([row | {"answers": ["none", "a"]} for row in ROWS], max_new_tokens=1)
    with pytest.raises(ComposeError, match="other max_new_tokens"):
        STAGE.run(job)
    assert result(job).predictions()["tokens"].map(len).max() == 4
    STAGE.run(replace(job, overwrite=True))
    assert result(job).predictions()["tokens"].map(len).max() == 1


def test_the_control_reads_the_trained_models_answers(finished, again, calls, model):
    control = replace(again(), model=LazyModel(replace(model.spec, random_weights=0)))
    STAGE.run(control)
    assert {name for name, _ in calls} == {"read_answers"} and not result(control).scores
    assert result(control).predictions()["output"].tolist() == probed_rows(result(finished))["output"].tolist()
    assert not torch.allclose(states(control), states(finished))


def test_a_choice_is_the_answer_of_logprob_and_adds_no_score(tmp_path, model):
    rows = [row | {"options": WORDS[: 2 + i % 3], "answers": WORDS[i % 2]} for i, row in enumerate(ROWS)]
    keys = dict.fromkeys(["kind", "stop", "max_new_tokens", "cross_validate", "shots"]) | {"options": "options"}
    job = job_in(tmp_path, model, rows, **keys, prompts=[{"context": "{{ question }}", "option": " {{ option }}"}])
    STAGE.run(job)
    assert result(job) is None
    for stage in (replace(STAGE, choices=True), LogProbability()):
        stage.run(job)
    ours, theirs = result(job).predictions(), StageResult.read(job.folder / "logprob").predictions()
    assert ours["right"].tolist() == (theirs["prediction"] == theirs["label"]).tolist() and not result(job).scores
    chances = torch.tensor(np.stack(theirs["scores"])).softmax(dim=1).amax(dim=1)
    np.testing.assert_allclose(ours["probability"], chances, atol=1e-4)
    read = model.backbone(False).hidden_states(ours["text"].tolist(), [2])[:, 0]
    torch.testing.assert_close(states(job)[0], read, rtol=1e-3, atol=1e-3)


def test_the_other_stages_pass_over_an_open_task(again, caplog):
    job = again()
    before = set(job.folder.iterdir())
    for stage in (Extract(), Probe(), LogProbability(), MultipleChoice()):
        assert stage.cost(job) == Cost()
        stage.run(job)
    assert set(job.folder.iterdir()) == before and not caplog.text


def test_a_masked_encoder_skips_an_open_task(tmp_path, caplog):
    job = job_in(tmp_path, LazyModel(ModelSpec(str(save_tiny(tmp_path / "bert", "bert")))))
    STAGE.run(job)
    assert "cannot generate text" in caplog.text and not job.out.exists()


def test_functional_test_asks_in_a_chat_and_keeps_no_states_without_a_probe(tmp_path, model, plain):
    job = replace(job_in(tmp_path, model, ROWS[:3], probe=False, shots=0, p_true=None), chat=True)
    flags = ["test", "--model.name", model.spec.name, "--data.task", str(job.task.file), "--out", str(job.out)]
    main([*flags, "--model.chat", "true"])
    turn = [{"role": "user", "content": "Q: dog or dog?\nA:"}]
    assert result(job).predictions()["text"][0] == plain[1].apply_chat_template(
        turn, tokenize=False, add_generation_prompt=True
    )
    assert not (job.folder / "answer-states").exists()
