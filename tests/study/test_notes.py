"""What is known about the data travels with the results, and the baselines know what the probe knows."""

import random
from pathlib import Path

import pandas as pd
import pytest

import compose
from compose.errors import ComposeError
from compose.report.comparison import Comparison
from compose.report.wandb_verdicts import verdict_logs
from compose.results import StoredRun
from compose.results.notes import read_notes
from extract.__main__ import main as extract
from functional.__main__ import main as functional
from probes.__main__ import main as probes
from tests.study.harness import LOGPROB_ONLY, PROBES_ONLY, run, scores, written_at

FOLDER = Path("run/a/sizes/default")
NO_CONTROL = ("--random_weights", "false")


def flags():
    return [set(cell.split()) for cell in pd.read_csv("run/verdicts.csv", keep_default_na=False)["flags"]]


def append(file, line):
    Path(file).write_text(Path(file).read_text() + line + "\n")


def test_notes_are_said_once_and_follow_the_data_while_no_score_changes(capsys):
    append("sizes.yaml", "skip_invalid: true")
    append("sizes-test.csv", "huge,cat,<b>secret</b>")
    for _ in range(2):
        run(*LOGPROB_ONLY, models="a b")
        said = capsys.readouterr()
        assert (said.out + said.err).count("Invalid rows that are left out: 1 (") == 1
    assert ["rows_left_out" in row for row in flags()] == [True, True]
    before = written_at()
    append("sizes-test.csv", "tiny,cat,")
    run(*LOGPROB_ONLY)
    assert written_at() == before
    of_a, of_b = Comparison.of([StoredRun.open("run")]).tasks[0].notes
    assert "left out: 2 (" in of_a and "This is noted for a." in of_a and "This is noted for b." in of_b

    (FOLDER / "notes.json").write_text("{")
    assert [note.flag for note in read_notes(FOLDER)] == ["notes_damaged"]
    Path("sizes-test.csv").write_text("".join(Path("sizes-test.csv").read_text().splitlines(keepends=True)[:-2]))
    run(*LOGPROB_ONLY)
    assert ["rows_left_out" in row for row in flags()] == [False, True]


def test_the_stage_commands_store_notes_whose_text_stays_at_home(capsys):
    append("sizes.yaml", "skip_invalid: true")
    append("sizes-test.csv", "huge,cat,<b>secret</b>")
    extract(["--model", "a", "--task", "sizes.yaml", "--out", "cache"])
    assert "<b>secret</b>" in capsys.readouterr().err
    probes(["fit", "--data.activations", "cache/a/sizes/default", "--out", "run", "--model.control", "false"])
    functional(["test", "--model.name", "b", "--data.task", "sizes.yaml", "--out", "run"])
    assert capsys.readouterr().out.count("<b>secret</b>") == 2
    assert ["rows_left_out" in row for row in flags()] == [True, True]
    (logged,) = [str(log.values) for log in verdict_logs(StoredRun.open("run"))]
    assert "rows_left_out" in logged and "secret" not in logged


def test_a_probe_that_learnt_from_rows_now_taken_out_is_not_passed_off(fails):
    run(*PROBES_ONLY, *NO_CONTROL)
    train = Path("sizes-train.csv").read_text().splitlines()
    train[1] = Path("sizes-test.csv").read_text().splitlines()[1]
    Path("sizes-train.csv").write_text("\n".join(train))
    said = fails(run, *PROBES_ONLY, *NO_CONTROL)
    assert "taken out of training: 1. Pass --overwrite" in said
    run(*LOGPROB_ONLY)
    assert {"repeats_taken_out", "leak_in_probe"} <= flags()[0]
    run(*PROBES_ONLY, *NO_CONTROL, "--overwrite")
    assert "repeats_taken_out" in flags()[0] and "leak_in_probe" not in flags()[0]


def test_every_baseline_sees_the_pooled_word():
    draw, tags = random.Random(0), {"red": 0, "old": 0, "fake": 0, "car": 1, "gun": 1, "dog": 1}
    sentences = [" ".join(draw.sample(list(tags), 4)) for _ in range(40)]
    rows = [(sentence, word, tags[word], "") for sentence in sentences for word in sentence.split()]
    pd.DataFrame(rows, columns=["text", "word", "tag", "hint"]).to_csv("tags.csv", index=False)
    text = "{% if hint %}{{ hint }}. {% endif %}Read: {{ text }}"
    Path("tags.yaml").write_text(
        f"source: {{files: tags.csv}}\nlabel: tag\ncross_validate: false\nprobe_text: '{text}'"
    )
    only_baselines = ("--stages.probes", "{init_args: {control: false}}", "--stages.compare", "null")
    run(*NO_CONTROL, *only_baselines, "--pooling", "word:word", tasks="tags.yaml")
    found = scores().query("metric == 'accuracy' and view == 'baseline'").set_index("method")["value"]
    assert found[["surface", "lexical", "lexical_whole_text"]].tolist() == [1, 1, 1] and found["constant"] < 0.7

    probe = compose.load_probe("run/a/tags/pooling-word-word")
    asked = [{"text": "old dog red", "word": word, "hint": ""} for word in ("dog", "red")]
    assert probe.predict(asked)["prediction"].tolist() == ["1", "0"]
    with pytest.raises(ComposeError, match='row 3: "dog" occurs 2 times'):
        probe.predict([*asked, {"text": "old dog", "word": "dog", "hint": "A dog"}])
