"""`run/` was written by commit 15ae1e7, in format version 2. Every later release must open it and go on from it.

`write.py` made it, from format 1's model and the files in `tasks/` and `studies/`. Never make it again.
Later releases may add rows and change baselines and verdicts, so only what was measured is compared.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from torch.nn.modules.module import register_module_forward_hook

from compose import Activations, Run, load_probe
from compose.__main__ import main
from tests.stored_runs import check_files, check_scores, model_outputs, with_absolute_paths

HERE = Path(__file__).parent
RUN = HERE / "run"
PREDICTED = json.loads((HERE / "predicted.json").read_text())
STAGES = {
    "tiny/sizes/default": "answers errors interventions logprob mcq probes probes-mlp transfer-few",
    "tiny/sizes/random-weights": "probes",
    "tiny/few/default": "logprob probes transfer-sizes",
    "tiny/verbs/default": "logprob probes transfer-colours",
    "tiny/colours/default": "logprob probes transfer-verbs",
    "tiny/unprobed/default": "baselines logprob",
    "tiny/triples/default": "cosine logprob",
    "tiny/lengths/default": "probes",
    "tiny/replies/default": "answers errors other-models",
    "tiny/replies/random-weights": "answers errors",
    "twin/replies/default": "answers errors other-models",
    "twin/replies/random-weights": "answers errors",
}
STORED = "view != 'gap'"
# A later release may fit better baselines when it goes on, also of the errors, but it measures the model as before.
MEASURED = "view not in ['gap', 'baseline', 'errors'] or method in ['probe', 'probe_question', 'probe_answer']"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A copy of the run folder without its tables, in a working directory that has what the studies need."""
    shutil.copytree(HERE, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("results.csv", "verdicts.csv"))
    for model in ("tiny", "twin"):
        shutil.copytree(HERE.parent / "format-1" / "tiny", tmp_path / model)
    shutil.copy(HERE / "twin-config.json", tmp_path / "twin" / "config.json")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "run"


@pytest.fixture
def passes():
    """An entry for each block of a language model that has run."""
    seen = []

    def note(module, *_):
        if type(module).__name__ == "LlamaDecoderLayer":
            seen.append(module)

    with register_module_forward_hook(note):
        yield seen


def test_it_opens_whole_with_every_stored_score(run):
    opened = Run.open(run)
    assert (opened.name, list(opened.damaged)) == ("format-2", [])
    found = {result.folder.relative_to(run).as_posix() for result in opened.results}
    assert found == {f"{subject}/{stage}" for subject, names in STAGES.items() for stage in names.split()}
    check_files(opened)
    for manifest in run.rglob("manifest.json"):
        cache = Activations.open(manifest.parent)
        assert {cache.layer(layer).shape for layer in cache.layers} == {(len(cache.items), 16)}
    opened.table.to_csv(run / "results.csv", index=False)
    check_scores(RUN, run, STORED, ("value", "n", "low", "high"), tolerance=1e-9)
    assert len(opened.verdicts) == len(pd.read_csv(RUN / "verdicts.csv"))


def test_no_file_holds_an_absolute_path():
    assert with_absolute_paths(RUN) == []


def test_the_studies_go_on_without_a_pass_of_the_model(run, passes):
    others = ("**/part-*", "**/lens-parts/*")
    before = model_outputs(run, *others)
    assert {file.suffix for file in before} == {".h5", ".parquet", ".safetensors"}
    for study in ("main", "control", "answers"):
        main(["run", "--config", f"studies/{study}.yaml", "--stages.interventions", "null"])
    after = model_outputs(run, *others)
    assert (len(passes), [file for file in before | after if before.get(file) != after.get(file)]) == (0, [])
    check_scores(RUN, run, MEASURED)

    # In "Is the small cat small?" the release patched the template's own "small". Only that chunk of edits is redone.
    main(["run", "--config", "studies/main.yaml", "--tasks", "tasks/sizes.yaml"])
    mended = model_outputs(run, *others)
    (new,) = [file for file in mended if before.get(file) != mended[file]]
    assert new.parent == run / "tiny/sizes/default/interventions/parts"
    check_scores(RUN, run, f"({MEASURED}) and method != 'patch_word'")


def test_the_saved_probes_give_the_recorded_predictions(run, passes):
    alone = {name: shutil.copytree(run / "tiny" / name, name.replace("/", "-")) for name in PREDICTED}
    for folder in ("tasks", run):  # a probe's folder is enough by itself
        shutil.rmtree(folder)
    for folder, recorded in PREDICTED.items():
        found = load_probe(alone[folder]).predict(recorded["rows"])
        found, wanted = pd.json_normalize(found.to_dict("records")), pd.json_normalize(recorded["predicted"])
        pd.testing.assert_frame_equal(found[wanted.columns], wanted, rtol=0, atol=1e-4, obj=folder)
    assert passes  # so the hook would also have seen a study's
