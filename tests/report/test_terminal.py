import re
from dataclasses import replace

import pytest

from compose.errors import ComposeError
from compose.report import summary
from tests.report.synthetic import TASKS, Made, make_run


def rows(text):
    """The lines of the models, which are indented, by column."""
    header, *lines = text.split("\n\n")[0].splitlines()
    cells = [re.split(r" {2,}", line.strip()) for line in lines if line.startswith(" ")]
    return [dict(zip(header.split(), row, strict=False)) for row in cells]


def test_a_line_has_the_probed_prompt_the_chosen_layer_the_baseline_and_the_verdict(tmp_path):
    made = Made(condition="chat", calibrated=(0.75, 0.1), words={"surface": 0.7, "lexical": 0.8})
    text = summary([make_run(tmp_path, made)])
    assert text.splitlines()[1] == "addone: weighted F1 on 387 items, constant answer 0.7849"
    assert rows(text) == [
        {
            "model": "tiny (chat)",
            "log-prob": "0.6000",
            "calibrated": "0.7500",
            "choice": "0.4500",
            "probe": "0.8200",  # layer 10 has 0.91, but validation chose 5
            "layer": "5",
            "baseline": "0.8000",
            "verdict": "cannot tell",
        }
    ]


def test_long_names_fit_the_terminal(tmp_path):
    made = Made("m" * 90, task="t" * 90, condition="fold-2+chat", calibrated=(0.5, 0.5), top_answer=1)
    assert max(map(len, summary([make_run(tmp_path, made)]).splitlines())) <= 120


def test_the_cosine_test_is_read_at_the_deepest_layer_not_the_best(tmp_path):
    (row,) = rows(summary([make_run(tmp_path, TASKS["compcomb"])]))
    assert (row["probe"], row["layer"], row["log-prob"]) == ("0.6400", "10", "0.6000")


def test_plane_given_also_has_balanced_accuracy(tmp_path):
    found = rows(summary([make_run(tmp_path, TASKS["plane-given"])]))
    assert [(row["log-prob"], row["baseline"], row.get("verdict")) for row in found] == [
        ("0.6500", "0.8333", "not probed"),
        ("0.5850", "0.5000", None),
    ]


@pytest.mark.parametrize(("share", "flag"), [(0.95, "*"), (0.949, "")])
def test_one_answer_is_flagged(tmp_path, share, flag):
    text = summary([make_run(tmp_path, Made(top_answer=share))])
    assert (rows(text)[0]["log-prob"], "one answer" in text) == (f"0.6000{flag}", bool(flag))


@pytest.mark.parametrize(("reading", "shown"), [("strict", "0.4500?"), ("contains", "0.5500?")])
def test_a_score_from_mostly_unreadable_answers_is_flagged(tmp_path, reading, shown):
    text = summary([make_run(tmp_path, Made(unreadable=0.6))], reading)
    assert (rows(text)[0]["choice"], "unreadable" in text) == (shown, True)


def test_missing_is_a_dash_and_zero_is_zero(tmp_path):
    run = make_run(tmp_path, Made("a", logprob=(), strict=()), Made("b", logprob=(0.0,), strict=(), probe={}))
    first, second = rows(summary([run]))
    assert (first["log-prob"], second["log-prob"], second["probe"]) == ("-", "0.0000", "-")
    assert "choice" not in first


def test_other_probes_get_lines_of_their_own(tmp_path):
    other = Made(logprob=(), strict=(), probe={5: 0.3})
    run = make_run(tmp_path, Made(), replace(other, probe_stage="probes-mlp"), replace(other, probe_stage="transfer-a"))
    found = [(row["model"], row["probe"]) for row in rows(summary([run]))]
    assert found == [("tiny", "0.8200"), ("mlp probe", "0.3000"), ("probe from a", "0.3000")]


def test_a_pooled_probe_meets_the_answers_that_were_asked_without_pooling(tmp_path):
    run = make_run(tmp_path, Made(), Made(condition="pooling-mean", logprob=(), strict=()))
    assert [row["log-prob"] for row in rows(summary([run]))] == ["0.6000", "0.6000"]


def test_the_reading_follows_the_run_unless_one_is_given(tmp_path):
    run = replace(make_run(tmp_path, Made()), reading="contains")
    assert [rows(summary([run], reading))[0]["choice"] for reading in (None, "strict")] == ["0.5500", "0.4500"]
    assert "contains reading" in summary([run])


def test_mismatches_come_last(tmp_path):
    run = make_run(tmp_path, Made(), Made(logprob=(), strict=(), test_items="others"))
    assert summary([run]).splitlines()[-1:] == run.mismatches()


def test_no_runs_is_an_error():
    with pytest.raises(ComposeError, match="at least one run"):
        summary([])
