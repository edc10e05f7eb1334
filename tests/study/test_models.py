"""Every kind of model goes through a study, and what decides a stored value is part of its name."""

from pathlib import Path

import pandas as pd
import pytest

from compose import Activations
from compose.__main__ import main
from compose.activations import TokenLogProbabilities
from compose.engine.encoding import Encoder
from tests.study.harness import (
    BARE_PROBES,
    LOGPROB_ONLY,
    NO_MCQ,
    PROBES_ONLY,
    SECOND_PROMPT,
    SHORT_ANSWERS,
    run,
    scores,
)
from tests.tiny import CHAT_TEMPLATE, save_tiny


def stages(folder):
    return {marker.parent.name for marker in Path(folder).glob("*/result.json")}


def change(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


@pytest.fixture
def other_kinds(workdir):
    save_tiny(Path("bert"), "bert", num_hidden_layers=2)
    save_tiny(Path("t5"), "t5", num_layers=3, num_decoder_layers=2)


def test_three_kinds_of_model_give_one_report(other_kinds, work, capsys, unsaved_figures):
    main(["fetch", "--models", "bert", "t5"])
    run("--dry_run", models="a bert t5")
    assert work.take() == ([], [])
    run("--interventions", *BARE_PROBES, *SHORT_ANSWERS, models="bert t5")
    run("--report", *BARE_PROBES, *SHORT_ANSWERS)
    said = capsys.readouterr().err
    assert said.count("a masked encoder cannot generate text") == 1
    assert said.count("only a causal one's states can be edited") == 2
    assert stages("run/bert/sizes/default") == {"probes", "logprob", "comparison", "components"}
    assert stages("run/t5/sizes/default") == {"probes", "logprob", "mcq", "comparison", "components"}
    assert set(pd.read_csv("run/verdicts.csv")["model"]) == {"a", "bert", "t5"}
    assert "bert" in Path("run/report.html").read_text()
    stored = [TokenLogProbabilities.read(Activations.open(f"run/{name}/sizes/default")) for name in ("bert", "t5")]
    assert [one.available for one in stored] == [True, False] and all(map(len, stored[0].rows))


def test_every_kind_is_costed_and_probed_with_no_question_to_score(other_kinds):
    run("--dry_run", *PROBES_ONLY, models="a bert t5")
    run(*PROBES_ONLY, "--random_weights", "false", models="bert t5")
    assert stages("run/bert/sizes/default") == stages("run/t5/sizes/default") == {"probes", "comparison", "components"}


def test_an_option_of_one_kind_is_a_condition_of_that_kind_alone(other_kinds, work):
    run(*NO_MCQ, models="a bert t5")
    work.take()
    run(*NO_MCQ, "--masking", "original", "--stack", "decoder", models="a bert t5")
    loads, batches = work.take()
    assert loads == ["bert", "t5"] and batches[-1][0] == "hidden_states"  # t5's answers serve both stacks
    conditions = scores().groupby("model")["condition"].agg(set).to_dict()
    assert conditions == {"a": {"default"}, "bert": {"default", "masking-original"}, "t5": {"default", "stack-decoder"}}
    assert Activations.open("run/t5/sizes/stack-decoder").layers == [0, 2]


def test_show_prints_the_question_that_a_probed_decoder_follows(capsys):
    save_tiny(Path("t5"), "t5")
    texts = []
    for stack in ("encoder", "decoder"):
        main(["show", "sizes.yaml", "--model", "t5", "--stack", stack])
        texts.append(capsys.readouterr().out.split("Probed text")[1].split("\n  probed:")[0])
    assert texts[1].startswith(texts[0]) and len(texts[1]) > len(texts[0])


def test_only_answers_that_were_scored_without_their_end_are_asked_again(work, monkeypatch):
    Path("sizes.yaml").write_text(Path("sizes.yaml").read_text() + SECOND_PROMPT)
    change("sizes.yaml", '{0: " No", 1: " Yes"}', '{0: " 1", 1: " 10"}')
    with monkeypatch.context() as earlier:
        earlier.setattr(Encoder, "answers", Encoder.choices)
        run(*LOGPROB_ONLY)
    before = pd.read_parquet("run/a/sizes/default/logprob/predictions.parquet")["scores"]
    work.take()
    run(*LOGPROB_ONLY)
    assert {text[:6] for _, texts in work.take()[1] for text in texts} == {"Is the"}
    assert (pd.read_parquet("run/a/sizes/default/logprob/predictions.parquet")["scores"][0] < before[0]).all()


def test_in_chat_the_probe_and_the_answer_read_the_same_tokens(monkeypatch):
    change("sizes.yaml", 'small?"', 'small?\\n"')
    with monkeypatch.context() as earlier:
        earlier.setattr(Encoder, "trims", lambda *_: False)
        run(*LOGPROB_ONLY, "--chat")
    parts = Path("run/a/sizes/chat/logprob/parts")
    stored = len(list(parts.iterdir()))
    run(*NO_MCQ, "--chat")
    assert len(list(parts.iterdir())) == 2 * stored  # what was stored with the line break is not served
    items = Activations.open("run/a/sizes/chat").items.query("split == 'test'")
    asked = pd.read_parquet("run/a/sizes/chat/logprob/predictions.parquet").query("split == 'test'")
    assert list(asked["text"]) == [f"<s><|user|>\n{text}</s><|assistant|>\n" for text in items["text"]]


def test_other_template_arguments_are_not_mixed_with_stored_values(fails):
    Path("a/chat_template.jinja").write_text("{{ effort }}" + CHAT_TEMPLATE)
    run(*LOGPROB_ONLY, "--chat", "--chat_template_kwargs", "{effort: low}")
    assert pd.read_parquet("run/a/sizes/chat/logprob/predictions.parquet")["text"][0].startswith("low<s>")
    assert "other chat template" in fails(run, *PROBES_ONLY[:2], "--chat", "--chat_template_kwargs", "{effort: high}")


def test_a_task_key_lets_cells_hold_special_tokens(capsys):
    change("sizes-test.csv", "huge", "</s>")
    run(*LOGPROB_ONLY, out="text")
    Path("sizes.yaml").write_text(Path("sizes.yaml").read_text() + "special_tokens: true\n")
    run(*LOGPROB_ONLY, out="token")
    text, token = (pd.read_parquet(f"{out}/a/sizes/default/logprob/predictions.parquet") for out in ("text", "token"))
    differs = [abs(a - b).max() > 1e-3 for a, b in zip(text["scores"], token["scores"], strict=True)]
    assert differs == list(text["text"].str.contains("</s>")) and any(differs)
