import re
from dataclasses import replace

import pytest

from compose.errors import ComposeError
from compose.report import summary
from tests.report.synthetic import TASKS, Made, make_run


def rows(text):
    """The lines of the models, which are indented, by column."""
    _, header, *lines = text.split("\n\n")[0].splitlines()
    titles = ["Model", *re.split(r" {2,}", header.strip())]
    cells = [re.findall(r"[\d.]+[†?]*(?!\S)|\S+(?: [a-z(]\S*)*", line) for line in lines if line.startswith(" ")]
    return [dict(zip(titles, row, strict=True)) for row in cells]


def test_a_line_has_the_probed_prompt_the_chosen_layer_and_the_baseline(tmp_path):
    made = Made(condition="chat", calibrated=(0.75, 0.1), words={"surface": 0.7, "lexical": 0.8})
    assert rows(summary([make_run(tmp_path, made)])) == [
        {
            "Model": "tiny (chat)",
            "Items": "387",
            "Log-prob.": "0.600",
            "Calibrated": "0.750",
            "Choice": "0.450",
            "Probe": "0.820",  # layer 10 has 0.91, but validation chose 5
            "Layer": "5",
            "Top baseline": "0.800",
        }
    ]


def test_long_names_fit_the_terminal(tmp_path):
    made = Made("m" * 90, task="t" * 90, condition="fold-2+chat", calibrated=(0.5, 0.5), top_answer=1)
    assert max(map(len, summary([make_run(tmp_path, made)]).splitlines())) <= 120


def test_the_cosine_test_is_read_at_the_deepest_layer_not_the_best(tmp_path):
    (row,) = rows(summary([make_run(tmp_path, TASKS["compcomb"])]))
    assert (row["Cosine"], row["Layer"], row["Log-prob."]) == ("0.640", "10", "0.600")


def test_plane_given_also_has_balanced_accuracy(tmp_path):
    found = rows(summary([make_run(tmp_path, TASKS["plane-given"])]))
    assert [(row["Log-prob."], row["Top baseline"]) for row in found] == [("0.650", "0.833"), ("0.585", "0.500")]


@pytest.mark.parametrize(("share", "flag"), [(0.95, "†"), (0.949, "")])
def test_one_answer_is_flagged(tmp_path, share, flag):
    text = summary([make_run(tmp_path, Made(top_answer=share))])
    assert (rows(text)[0]["Log-prob."], "one answer" in text) == (f"0.600{flag}", bool(flag))


@pytest.mark.parametrize(("reading", "shown"), [("strict", "0.450?"), ("contains", "0.550?")])
def test_a_score_from_mostly_unreadable_answers_is_flagged(tmp_path, reading, shown):
    text = summary([make_run(tmp_path, Made(unreadable=0.6))], reading)
    assert (rows(text)[0]["Choice"], "unreadable" in text) == (shown, True)


def test_missing_is_a_dash_and_zero_is_zero(tmp_path):
    run = make_run(tmp_path, Made("a", logprob=(), strict=()), Made("b", logprob=(0.0,), strict=(), probe={}))
    first, second = rows(summary([run]))
    assert (first["Log-prob."], second["Log-prob."], second["Probe"]) == ("-", "0.000", "-")
    assert "Choice" not in first


def test_other_probes_get_lines_of_their_own(tmp_path):
    other = Made(logprob=(), strict=(), probe={5: 0.3})
    run = make_run(tmp_path, Made(), replace(other, probe_stage="probes-mlp"), replace(other, probe_stage="transfer-a"))
    further = summary([run]).split("\n\n")[1]
    assert re.search(
        r"mlp probe +0.300 +5\n.*probe from a +0.300 +5 +AUROC 0.30, inverted, overlap not checked", further
    )


def test_a_pooled_probe_meets_the_answers_that_were_asked_without_pooling(tmp_path):
    run = make_run(tmp_path, Made(), Made(condition="pooling-mean", logprob=(), strict=()))
    assert [row["Log-prob."] for row in rows(summary([run]))] == ["0.600", "0.600"]


def test_the_reading_follows_the_run_unless_one_is_given(tmp_path):
    run = replace(make_run(tmp_path, Made()), reading="contains")
    assert [rows(summary([run], reading))[0]["Choice"] for reading in (None, "strict")] == ["0.550", "0.450"]
    assert "contains reading" in summary([run])


def test_mismatches_come_last(tmp_path):
    run = make_run(tmp_path, Made(), Made(logprob=(), strict=(), test_items="others"))
    assert summary([run]).splitlines()[-1:] == run.mismatches()


def test_no_runs_is_an_error():
    with pytest.raises(ComposeError, match="at least one run"):
        summary([])
