"""The how-to's own commands, on a tiny model, lead from a file of questions to predictions for new ones."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from compose import bundled, load_probe
from compose.__main__ import main
from compose.errors import ComposeError

DOCS = bundled.ROOT / "docs"
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / "errors.md").read_text(encoding="utf-8"), re.S | re.M)
FOLDER = Path("runs/sums/HuggingFaceTB--SmolLM2-135M/sums/default")


def test_the_how_to_leads_from_questions_to_a_probe_and_on_to_new_questions(tiny_llama, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    shutil.copytree(tiny_llama, "HuggingFaceTB/SmolLM2-135M")  # a folder of that name is found before the hub
    (head,), (python,) = ([block for language, block in BLOCKS if language == kind] for kind in ("csv", "python"))
    new, run, predict = (shlex.split(line)[3:] for kind, block in BLOCKS if kind == "sh" for line in block.splitlines())
    assert (DOCS / "examples" / "sums.csv").read_text().startswith(head)
    shutil.copy(DOCS / "examples" / "sums.csv", tmp_path)
    quick = ["--report=false", "--limit", "50", "--random_weights=false"]
    main(new)
    Path("sums.yaml").write_text(Path("sums.yaml").read_text() + "shots: 4\nmax_new_tokens: 3\n")
    main([*run, *quick])
    verdict = pd.read_csv("runs/sums/verdicts.csv").iloc[0]
    assert (verdict["errors"], "free answers score 0.000" in verdict["sentence"]) == ("cannot_tell", True)
    with pytest.raises(ComposeError, match="0 right and"):
        load_probe(FOLDER)

    # A random model knows no sum, so it is now marked right wherever the sum is even.
    Path("even_sums.py").write_text("def is_right(output, accepted, row):\n    return int(accepted[0]) % 2 == 0\n")
    Path("sums.yaml").write_text(Path("sums.yaml").read_text() + "marking: even_sums.is_right\n")
    main([*run, *quick])
    made = {}
    exec(python, made)
    assert made["found"]["probability_right"].between(0, 1).tolist() == [True, True]

    stored = pd.read_parquet(FOLDER / "errors" / "predictions.parquet").query("chosen").head(8)
    rows = pd.read_csv("sums.csv").iloc[stored["item"].str.removeprefix("rows/").astype(int) - 1]
    rows[["question"]].to_csv("new-questions.csv", index=False)
    main(predict)
    expected = softmax(np.stack(stored["logits"].tolist()), axis=1)[:, 1]
    assert pd.read_csv("checked.csv")["probability_right"].to_numpy() == pytest.approx(expected, abs=1e-3)
