"""The configs that ship with Compose, and the wheel that they ship in."""

import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import chdir
from functools import cache
from pathlib import Path

import datasets
import pytest

from compose import bundled
from compose.__main__ import main
from compose.cli.study_file import run_parser, study_of
from compose.models.families import VARIANTS, read_family
from compose.report.plots import saving
from compose.study.plan import chosen_models
from tests.harness.layouts import ARC, write_all
from tests.study.harness import LOGPROB_ONLY, NO_MCQ, SHORT_ANSWERS, Fork, scores
from tests.tiny import save_tiny

PACKAGES = ("compose", "extract", "functional", "probes")
FAMILIES = {
    "llama2": ("meta-llama/", "Llama-2-7b-hf", "Llama-2-7b-chat-hf", "Llama-2-13b-hf"),
    "codellama": ("codellama/", "CodeLlama-7b-hf", "CodeLlama-7b-Instruct-hf", "CodeLlama-13b-hf"),
    "qwen2.5-coder": ("Qwen/", "Qwen2.5-Coder-7B", "Qwen2.5-Coder-7B-Instruct", "Qwen2.5-Coder-14B"),
    "gemma2": ("google/", "gemma-2-2b", "gemma-2-2b-it", "gemma-2-9b"),
    "falcon": ("tiiuae/", "falcon-7b", "falcon-7b-instruct", "falcon-40b"),
    "mistral": ("mistralai/", "Mistral-7B-v0.1", "Mistral-7B-Instruct-v0.1", "Mixtral-8x7B-v0.1"),
}
ARCHITECTURES = {"Mixtral": "mixtral", "Mistral": "mistral", "falcon": "falcon", "gemma": "gemma2", "Qwen": "qwen2"}
PAPERS = {
    "study1": (["llama2", "codellama", "qwen2.5-coder", "gemma2"], {"addone", "plane", "compcomb"}, "Study 1"),
    "study2": (["falcon", "llama2", "codellama", "mistral"], {"scan", "antails", "compcomb", "plane-given"}, "Study 2"),
}
SLOW = pytest.mark.skipif(not os.environ.get("COMPOSE_SLOW"), reason="takes minutes: set COMPOSE_SLOW=1")


def names(family):
    owner, *models = FAMILIES[family]
    return [owner + model for model in models]


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_of_the_papers_has_its_three_models(family):
    models = read_family(bundled.find_config(f"configs/models/{family}.yaml"))
    assert [(model.name, model.variant) for model in models] == list(zip(names(family), VARIANTS, strict=True))


@pytest.mark.parametrize("file", sorted(bundled.ROOT.glob("configs/studies/*.yaml")), ids=lambda file: file.stem)
def test_every_bundled_study_parses(file):
    parser = run_parser("")
    assert chosen_models(study_of(parser.instantiate(parser.parse_args(["--config", f"configs/studies/{file.name}"]))))


@pytest.fixture
def only_the_papers_figures_saved(monkeypatch, request):
    """The others are only drawn. The wheel's study saves every figure of its report."""
    save = saving.save_all
    request.getfixturevalue("unsaved_figures")

    def images(figure):
        return (save if figure.name.startswith(tuple(PAPERS)) else saving.save_all)(figure.draw)

    monkeypatch.setattr(saving.Figure, "images", property(cache(images)))


@pytest.mark.parametrize("whole", [False, pytest.param(True, marks=SLOW)], ids=["one model", "all twelve"])
@pytest.mark.parametrize("paper", PAPERS)
def test_a_papers_config_runs_to_a_full_report(paper, whole, public_data, request):
    families, tasks, heading = PAPERS[paper]
    models = [name for family in families for name in names(family)]
    models = models if whole else models[:1]
    for seed, name in enumerate(models):
        architecture = next((kind for word, kind in ARCHITECTURES.items() if word in name), "llama")
        save_tiny(Path(name), architecture, seed=seed, num_hidden_layers=2)
    options = ["--limit", "{train: 18, validation: 6, test: 6}"]
    if not whole:
        options += ["--model_index", "0", *SHORT_ANSWERS]
        request.getfixturevalue("only_the_papers_figures_saved")
    main(["run", "--config", f"configs/studies/{paper}.yaml", *options])

    table = scores(f"runs/{paper}")
    plain = table.query("condition == 'default'")
    for method in ("logprob", "mcq_contains"):
        asked = set(plain.loc[plain["method"] == method, ["model", "task"]].itertuples(index=False, name=None))
        assert asked == {(model, task) for model in models for task in tasks}
    inside = set(
        plain.query("method in ['linear_best', 'cosine']")[["model", "task"]].itertuples(index=False, name=None)
    )
    assert inside == {(model, task) for model in models for task in tasks & {"addone", "plane", "compcomb"}}
    assert set(table.query("condition == 'chat'")["model"]) == set(models[1::3])
    page = Path(f"runs/{paper}/report.html").read_text()
    assert heading in page
    assert "published" in page
    assert all(Path(model).name in page for model in models)
    kinds = (f"figures/{paper}-*.png", f"figures/{paper}-*.pdf", "tables/*.tex")
    assert all(any(Path(f"runs/{paper}").glob(kind)) for kind in kinds)


def test_a_built_wheel_runs_a_study_outside_the_checkout(tmp_path, monkeypatch):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, bundled.ROOT]
    subprocess.run(build, check=True, capture_output=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == set(PACKAGES)
    shutil.copytree("a", "HuggingFaceTB/SmolLM2-135M")

    write_all(Path("harness"))
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)

    def installed():
        # The libraries stay imported; Compose itself is forgotten, and must come from the wheel.
        for name in [name for name in sys.modules if name.partition(".")[0] in PACKAGES]:
            del sys.modules[name]
        sys.path.insert(0, str(site))
        from compose.__main__ import main

        quick = ["--tasks", "mini-plane", "compcomb", *NO_MCQ]
        main(["run", "--config", "configs/studies/demo.yaml", "--limit", "12", "--model_index", "0", *quick])
        with chdir("harness"):
            main(["run", "--models", "../a", "--tasks", f"lm_eval:{ARC}", "--out", "run", *LOGPROB_ONLY])
        modules = [module for name, module in sys.modules.items() if name.partition(".")[0] in PACKAGES]
        assert all(Path(module.__file__).is_relative_to(site) for module in modules)
        assert site / "compose" == sys.modules["compose.bundled"].ROOT

    code, said = Fork(installed).wait()
    assert code == 0, said
    assert set(scores("harness/run").query("method == 'logprob_length'")["task"]) == {"arc_easy"}
    table = scores("runs/demo")
    assert set(table["task"]) == {"mini-plane", "compcomb"}
    assert set(table["family"]) == {"SmolLM2"}
    assert Path("runs/demo/report.html").is_file()
