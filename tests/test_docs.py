"""The manual's Python examples run, and the links between the pages lead somewhere."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from sklearn.linear_model import LogisticRegression
from transformers import AutoModelForCausalLM, AutoTokenizer

from compose import Activations, Run, bundled
from compose.activations import Pruned
from compose.study import Study, run_study

DOCS = bundled.ROOT / "docs"
PAGES = [
    bundled.ROOT / "README.md",
    bundled.ROOT / "CHANGELOG.md",
    bundled.ROOT / "data" / "README.md",
    *sorted(DOCS.rglob("*.md")),
]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(bundled.ROOT)))
def test_every_relative_link_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_or_anchor_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# A: `b.csv`\n```\n# code\n```\n[1](#a-bcsv) [2](a.md#code) [3](gone.md) [4](a.md)\n")
    assert broken_links(page) == ["a.md#code", "gone.md"]


def test_the_readme_lists_every_page():
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in prose(PAGES[0])] == []


@pytest.fixture
def name(tiny_llama, tmp_path, monkeypatch):
    """A folder of the model's name is found before the hub, so the pages run unedited."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(tiny_llama, "HuggingFaceTB/SmolLM2-135M")


def blocks(page, language):
    return [block for found, block in FENCED.findall(page.read_text(encoding="utf-8")) if found == language]


def run_python(page):
    made = {}
    for block in blocks(page, "python"):
        exec(block, made)
    return made


def test_the_readme_probes_a_loaded_model(name):
    made = run_python(PAGES[0])
    assert made["states"].shape[:2] == (40, 2)
    assert made["probe"].score(made["states"], ["one"] * 20 + ["many"] * 20) == 1


def test_the_manuals_own_stage_and_probe_run_in_a_study(name, tmp_path, monkeypatch):
    source = blocks(DOCS / "architecture.md", "python") + blocks(DOCS / "probes.md", "python")
    (tmp_path / "from_the_manual.py").write_text("\n".join(source))
    monkeypatch.syspath_prepend(tmp_path)
    (study,) = blocks(DOCS / "probes.md", "yaml")
    stages = yaml.safe_load(study.replace("mine.", "from_the_manual."))["stages"]
    stages |= {"count": {"class_path": "from_the_manual.Count"}, "probes": None, "logprob": None, "mcq": None}
    run_study(Study([name], ["mini-addone"], "a", limit=20, stages=stages, random_weights=False, report=False))
    assert {"count", "nearestmean_best"} <= set(Run.open("a").table["method"])


def test_the_python_examples_run(name):
    made = run_python(DOCS / "python.md")

    tokens = AutoTokenizer.from_pretrained(name)("A fake gun", return_tensors="pt")
    plain = AutoModelForCausalLM.from_pretrained(name)(tokens["input_ids"], output_hidden_states=True).hidden_states
    torch.testing.assert_close(made["states"][0], torch.stack([plain[2][0, -1], plain[5][0, -1]]), rtol=1e-4, atol=1e-4)
    assert (made["scores"].shape, len(made["answers"]), made["steered"].shape) == ((2,), 1, (1, 2, 3, 3, 2))
    assert made["shifted"].shape == made["states"].shape and not torch.allclose(made["shifted"][0, 0], plain[5][0, -1])
    assert {"behaviour", "probe", "gap"} <= set(made["table"]["view"])
    assert made["page"].is_file()
    assert [len(row) for row in made["scored"]] == [2] * len(made["right"]) == [2] * 6
    assert made["found"].verdict == "beyond_outputs"

    x, y, fit = made["x"], made["y"], made["fit"]
    reference = LogisticRegression(C=1 / (1e-2 * len(y)), tol=1e-8, max_iter=1000).fit(x.double(), y)
    assert fit.weight[0, 1].tolist() == pytest.approx(reference.coef_[0].tolist(), abs=2e-2)
    assert fit.bias.shape == (1, 2)
    with pytest.raises(Pruned):
        Activations.open(made["folder"])


def test_the_sbatch_example_moves_the_cache_and_not_the_token(tmp_path):
    python = tmp_path / ".venv" / "bin" / "python"
    python.parent.mkdir(parents=True)
    ask = "from huggingface_hub.constants import *; print(HF_HUB_CACHE, HF_TOKEN_PATH, sep=chr(10))"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{ask}"\n')
    python.chmod(0o755)
    home, scratch = tmp_path / "home", tmp_path / "scratch"
    environment = {"HOME": str(home), "SCRATCH": str(scratch), "SLURM_ARRAY_TASK_ID": "0"}
    script = [shutil.which("bash"), DOCS / "examples" / "study.sbatch"]
    done = subprocess.run(script, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    cache, token = map(Path, done.stdout.splitlines())
    assert cache.is_relative_to(scratch) and token.is_relative_to(home)
