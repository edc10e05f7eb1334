from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from compose.engine.backbone import Backbone
from compose.engine.lazy import LazyModel
from compose.job import Cost
from compose.models.spec import ModelSpec
from extract.stage import Extract
from functional.stage import LogProbability
from tests.functional.conftest import TEMPLATES
from tests.functional.outcome import finished
from tests.tiny import save_tiny


@torch.no_grad()
def plain_lens(model, tokenizer, context, candidate, layer):
    start, ids = len(tokenizer(context).input_ids), tokenizer(context + candidate, return_tensors="pt").input_ids
    states = model(ids, output_hidden_states=True).hidden_states
    logits = model.lm_head(states[layer] if layer == len(states) - 1 else model.model.norm(states[layer]))
    return logits[0, start - 1 : -1].log_softmax(-1).gather(1, ids[0, start:, None]).sum().item()


def test_the_lens_is_a_plain_one_and_comes_from_the_answers_pass(new_job, tiny_llama, asked):
    job = new_job(prompts=TEMPLATES[::-1], probe_text="{{ adjective }} {{ noun }}")
    Extract(layers=[0, 3]).run(job)
    result = finished(LogProbability(), job)
    assert len(asked) == len(set(asked)) == 60
    lens, answers = result.predictions("lens"), result.predictions().query("prompt == '1' and split == 'test'")
    assert lens["layer"].tolist() == [0] * 15 + [3] * 15 + [6] * 15
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_llama)
    tokenizer, contexts = transformers.AutoTokenizer.from_pretrained(tiny_llama), answers.set_index("item")["text"]
    for row in lens[::4].itertuples():
        plain = [plain_lens(model, tokenizer, contexts[row.item], text, row.layer) for text in row.candidates]
        assert row.scores == pytest.approx(plain, rel=1e-4)
    assert np.array_equal(np.stack(lens["scores"][30:]), np.stack(answers["scores"]))

    for layer, rows in lens.groupby("layer"):
        scores = {s.metric: s for s in result.scores if (s.view, s.method, s.layer) == ("lens", "lens", layer)}
        expected = {
            "accuracy": accuracy_score(rows["label"], rows["prediction"]),
            "weighted_f1": f1_score(rows["label"], rows["prediction"], average="weighted"),
            "auroc": roc_auc_score(rows["label"], [yes - no for no, yes in rows["scores"]]),
        }
        assert {metric: scores[metric].value for metric in expected} == pytest.approx(expected)
        assert all(scores[metric].low <= scores[metric].value <= scores[metric].high for metric in expected)
        assert scores["top_answer_share"].value == rows["prediction"].value_counts().max() / 15


def test_a_result_gains_and_loses_the_lens_and_keeps_its_answers(new_job, asked):
    job = new_job()
    before = finished(LogProbability(lens=False), job)
    answers = before.predictions()
    assert not (before.folder / "lens.parquet").exists()
    asked.clear()
    assert LogProbability().cost(job).tokens > 0
    after = finished(LogProbability(), job)
    assert sorted(asked) == sorted(answers.query("prompt == '1' and split == 'test'")["text"])
    pd.testing.assert_frame_equal(after.predictions(), answers, check_exact=True)
    assert [score for score in after.scores if score.view != "lens"] == before.scores
    assert {score.layer for score in after.scores if score.view == "lens"} == {0, 5, 6}
    assert LogProbability().cost(job) == Cost()
    assert finished(LogProbability(lens=False), job) == before and not (before.folder / "lens.parquet").exists()


def test_a_task_that_is_not_probed_has_no_lens(new_job):
    assert "lens" not in {score.view for score in finished(LogProbability(), new_job(probe=False)).scores}


@pytest.mark.parametrize("known", ["by its kind", "once it is loaded"])
def test_a_model_without_a_lens_says_so_once(new_job, tmp_path, caplog, monkeypatch, known):
    job = new_job(prompts=TEMPLATES[:1])
    if known == "by its kind":
        job = replace(job, model=LazyModel(ModelSpec(str(save_tiny(tmp_path / "t5", "t5")))))
    else:
        monkeypatch.setattr(Backbone, "lens_fault", "it is odd")
    for _ in range(2):
        result = finished(LogProbability(0), job)
        assert {score.view for score in result.scores} == {"behaviour", "baseline"}
    assert caplog.text.count("the lens is skipped") == 1
    assert np.isfinite(np.stack(result.predictions()["scores"])).all()
