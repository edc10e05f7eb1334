"""What a run folder shows after its model or Compose's code has changed."""

from dataclasses import replace
from unittest.mock import Mock

import pandas as pd

from compose import Run, bundled, report
from compose.report.publishing import current_report, tabulated
from tests.verdicts.made import Made, right

HIDDEN = Made(right(0.9, 0), {"1": right(0.6, 1)})


def test_two_checkpoints_of_one_name_are_two_models_everywhere(tmp_path):
    replace(HIDDEN, task="before", weights="files:11111111").write(tmp_path)
    replace(HIDDEN, task="after", weights="files:22222222").write(tmp_path)
    with tabulated(tmp_path) as run:
        shown = [report.summary([run]), current_report(run).read_text()]
    assert all("base@11111111" in text and "base@22222222" in text for text in shown)
    for table in (pd.read_csv(tmp_path / name) for name in ("results.csv", "verdicts.csv")):
        pairs = set(zip(table["task"], table["model"], strict=True))
        assert pairs == {("before", "org/base@11111111"), ("after", "org/base@22222222")}
    assert (Run.open(tmp_path).table["method"] == "over_untrained").sum() == 2  # each has found its control


def test_the_report_is_drawn_again_when_the_verdicts_code_changes(tmp_path, monkeypatch):
    HIDDEN.write(out := tmp_path / "run")
    (rules := tmp_path / "compose" / "verdicts" / "rules.py").parent.mkdir(parents=True)
    (page := out / "report.html").touch()
    monkeypatch.setattr(bundled, "HOME", tmp_path)
    monkeypatch.setattr(report, "write_report", draw := Mock(return_value=page))
    drawn = []
    for code in ("LEVEL = 0.95", "LEVEL = 0.95", "LEVEL = 0.99"):
        rules.write_text(code)
        current_report(Run.open(out))
        drawn.append(draw.call_count)
    assert drawn == [1, 1, 2]
