import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from safetensors.numpy import load_file
from scipy.special import softmax

from compose import ComposeError, load_probe
from compose.__main__ import main
from tests.study.harness import PROBES_ONLY
from tests.tiny import save_tiny

FORMAT_1 = Path(__file__).parents[1] / "format-1"


def stored(folder):
    return pd.read_parquet(folder / "predictions.parquet").query("chosen and split == 'test'")


def shares(table):
    return softmax(np.stack(table["logits"].tolist()), axis=1)


def rows_of(table, rows):
    """The rows behind stored items, whose names count within a split or within the whole file."""
    places = table["item"].str.split("/", expand=True)
    source = rows if places[0].iloc[0] == "rows" else rows[rows["split"] == "test"]
    return source.iloc[places[1].astype(int) - 1]


@pytest.mark.parametrize(("task", "columns"), [("classes", ["size", "noun"]), ("crossed", ["noun"])])
def test_classes_are_predicted_as_they_were_stored(travelled, rows, task, columns):
    expected, probe = stored(travelled / task / "default/probes"), load_probe(travelled / task / "default")
    given = rows_of(expected, rows)[columns]
    found, classes = probe.predict(given), probe.subject.classes
    assert found.index.equals(given.index)
    assert found["prediction"].tolist() == [classes[number] for number in expected["prediction"]]
    np.testing.assert_allclose(found[[f"probability_{name}" for name in classes]], shares(expected), atol=1e-4)


def test_a_new_row_gets_the_mean_of_the_folds_unless_one_is_named(travelled):
    folder, model = travelled / "crossed/default/probes", travelled.parents[1] / "tiny"
    tokens = transformers.AutoTokenizer.from_pretrained(model)("A 007", return_tensors="pt").input_ids
    with torch.no_grad():
        states = transformers.AutoModelForCausalLM.from_pretrained(model)(tokens, output_hidden_states=True)
    logits = []
    for saved in map(load_file, sorted(folder.glob("weights-fold-*"))):
        at = saved["layers"].tolist().index(saved["best_layer"])
        x = states.hidden_states[saved["best_layer"]][0, -1].numpy()
        logits.append((x - saved["mean"][at]) * saved["inverse_std"][at] @ saved["weight"][at].T + saved["bias"][at])
    for fold, expected in ((None, np.mean(logits, axis=0)), (3, logits[3])):
        found = load_probe(folder, cv_fold=fold).predict([{"Noun": "007"}])
        np.testing.assert_allclose(found.filter(like="probability").iloc[0], softmax(expected), atol=1e-4)


def test_candidates_go_by_their_keys(travelled, rows):
    expected = stored(travelled / "pairs/default/probes")
    found = load_probe(travelled / "pairs/default").predict(rows_of(expected, rows).to_dict("records"))
    assert (found["prediction"] == "good").tolist() == (expected["prediction"] == expected["label"]).tolist()
    np.testing.assert_allclose(found["probability_good"], shares(expected)[found.index, expected["label"]], atol=1e-4)


@pytest.mark.parametrize(("task", "column"), [("listed", "offers"), ("pooled", "label")])
def test_options_go_by_their_text_and_need_no_right_one(travelled, rows, task, column):
    expected = stored(travelled / task / "default/probes")
    given = rows_of(expected, rows)
    found = load_probe(travelled / task / "default").predict(given[["noun", column]])
    assert (found["prediction"] == given["size"]).tolist() == (expected["prediction"] == expected["label"]).tolist()
    of_right = [offered[size] for offered, size in zip(found["probabilities"], given["size"], strict=True)]
    np.testing.assert_allclose(of_right, shares(expected)[np.arange(len(given)), expected["label"]], atol=1e-4)


def test_a_number_is_predicted_as_it_was_stored(travelled, rows):
    expected = stored(travelled / "number/default/probes")
    found = load_probe(travelled / "number/default").predict(rows_of(expected, rows))
    np.testing.assert_allclose(found["prediction"], expected["prediction"], atol=1e-4)


@pytest.mark.parametrize("folder", ["free/default", "listed/default/errors"])
def test_the_error_probe_answers_and_rates_its_answer(travelled, rows, folder):
    subject = travelled / folder.removesuffix("/errors")
    expected = stored(subject / "errors")
    found = load_probe(travelled / folder).predict(rows_of(expected, rows)[["noun", "offers"]])
    answers = pd.read_parquet(subject / "answers/predictions.parquet").set_index("item")
    assert found["answer"].tolist() == answers.loc[expected["item"], "output"].tolist()
    assert (found["prediction"] == "right").tolist() == (expected["prediction"] == 1).tolist()
    np.testing.assert_allclose(found["probability_right"], shares(expected)[:, 1], atol=1e-4)


@pytest.mark.parametrize(
    "folder",
    ["sizes/default/probes", "sizes/default/probes-mlp", "sizes/chat+pooling-mean/probes", "few/default/probes"],
)
def test_a_probe_of_format_1_predicts_as_it_did(folder):
    expected, probe = stored(FORMAT_1 / "run/tiny" / folder), load_probe(FORMAT_1 / "run/tiny" / folder)
    found = probe.predict(rows_of(expected, pd.read_csv(FORMAT_1 / "tasks" / f"{probe.subject.task}.csv")))
    np.testing.assert_allclose(found.filter(like="probability"), shares(expected), atol=1e-4)


@pytest.mark.parametrize(
    ("architecture", "flags"),
    [("t5", "--stack decoder"), ("bert", "--pooling word:good_noun --masking original"), ("llama", "--dtype bfloat16")],
)
def test_the_runs_settings_are_used_on_sets_of_rows(architecture, flags, rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tiny(Path("model"), architecture)
    (given := rows[["noun", "size"]][:48].replace("<.*", "", regex=True)).to_csv("rows.csv", index=False)
    Path("sets.yaml").write_text(
        "source: {files: rows.csv}\nsets: {column: side, members: [good, bad], ask: good}\ncross_validate: false\n"
        'label: good_size\nprobe_text: "A {{ good_noun }} and a {{ bad_noun }}"\n'
    )
    study = "run --models model --tasks sets.yaml --out run --report false --random_weights false"
    main([*study.split(), *flags.split(), *PROBES_ONLY])
    (folder,) = Path("run/model/sets").iterdir()
    expected, found = stored(folder / "probes"), load_probe(folder).predict(given)
    assert found.index.tolist() == list(range(0, 48, 2))
    asked = found.loc[expected["item"].str.removeprefix("rows/").astype(int) - 1].filter(like="probability")
    np.testing.assert_allclose(asked, shares(expected), atol=2e-2 if "16" in flags else 1e-4)


def test_worked_examples_are_recovered_from_a_folder_without_a_recipe(travelled, rows, tmp_path):
    folder = shutil.copytree(travelled / "classes/default", tmp_path / "default")
    (folder / "probes/recipe.json").unlink()
    found = load_probe(folder, travelled.parents[1] / "tiny").predict(rows)
    pd.testing.assert_frame_equal(found, load_probe(travelled / "classes/default").predict(rows))


def test_a_probes_folder_travels_alone_but_only_with_its_own_model(travelled, tmp_path):
    folder, row = shutil.copytree(travelled / "classes/default/probes", tmp_path / "mine"), [{"thing": "wet cat"}]
    with pytest.raises(ComposeError, match="tiny is no longer there"):
        load_probe(folder)
    with pytest.raises(ComposeError, match="has other weights"):
        load_probe(folder, save_tiny(tmp_path / "other", seed=1, num_hidden_layers=2))
    found = load_probe(folder, shutil.copytree(travelled.parents[1] / "tiny", tmp_path / "moved")).predict(row)
    assert found.equals(load_probe(travelled / "classes/default").predict([{"size": "wet", "noun": "cat"}]))


def test_a_model_that_is_saved_over_before_the_first_prediction_is_refused(travelled, tmp_path):
    model = shutil.copytree(travelled.parents[1] / "tiny", tmp_path / "moved")
    probe = load_probe(travelled / "classes/default", model)
    save_tiny(model, seed=1, num_hidden_layers=2)
    with pytest.raises(ComposeError, match="has changed since"):
        probe.predict([{"size": "wet", "noun": "cat"}])


@pytest.mark.parametrize(
    ("task", "given", "message"),
    [
        ("classes", [{"size": "a"}], 'no column "noun"'),
        ("crossed", [{"noun": "b"}] * 600 + [{"noun": None}] * 2, 'row 601: "noun" is empty'),
        ("crossed", pd.DataFrame({"noun": ["a", pd.NA]}), 'row 2: "noun" is empty'),
        ("crossed", [{"noun": "a"}, {"noun": "b " * 9000}], "row 2 has .* tokens"),
        ("crossed", {"noun": "a"}, "list of dicts"),
        ("listed", [{"noun": "a", "offers": ["b", "c"]}, {"noun": "a", "offers": ["b"]}], "row 2 has an empty option"),
        ("pooled", [{"noun": "a", "label": "maybe"}], 'no options for "maybe"'),
    ],
)
def test_a_bad_row_is_named(travelled, task, given, message):
    with pytest.raises(ComposeError, match=message):
        load_probe(travelled / task / "default").predict(given)


def test_a_folder_that_is_no_probe_is_explained(travelled):
    with pytest.raises(ComposeError, match=r"Give one probe: .*classes/default/probes"):
        load_probe(travelled.parent)
    with pytest.raises(ComposeError, match="holds no fitted probe"):
        load_probe(FORMAT_1 / "run/tiny/triples/default")
