"""The built-in tasks whose files are downloaded, and the list of all built-in tasks."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from compose.__main__ import main
from compose.engine.lazy import LazyModel
from compose.job import Job
from compose.models.spec import ModelSpec
from compose.tasks import load_task, questions, sources
from compose.tasks.catalogue import SIZES
from compose.tasks.spec import built_in_tasks, read_spec
from functional.stage import LogProbability
from tests.tiny import save_tiny


def loaded(name):
    """Load a task, and check that `compose tasks` gives its true size."""
    task, listed = load_task(name), pd.read_csv(SIZES, index_col="task").loc[name]
    assert (listed["items"], listed["tested"]) == (len(task.items), (task.items["split"] == "test").sum())
    return task


def straddles(task, *columns):
    """Say whether a value, in any of the columns, is on two sides of a split or in two folds."""
    side = task.items.get("cv_fold", task.items["split"])
    return pd.concat([side] * len(columns)).groupby(pd.concat(columns).to_numpy()).nunique().max() > 1


def pairs(task):
    asked = questions(task, task.spec.prompts[0])
    assert set(asked.contexts) == {""}
    return [(both[label], both[1 - label]) for both, label in zip(asked.candidates, asked.items["label"], strict=True)]


def test_blimp_compares_the_published_sentences(public_data, tmp_path):
    (tmp_path / "all.yaml").write_text("extends: blimp-anaphors\nprobe: false\n")
    published = pd.concat(pd.read_json(file, lines=True) for file in sorted(public_data.glob("blimp/anaphor_*")))
    expected = list(zip(published["sentence_good"], published["sentence_bad"], strict=True))
    assert pairs(load_task(str(tmp_path / "all.yaml"))) == expected and len(expected) == 2000


def test_no_blimp_sentence_straddles_a_split(public_data):
    task = loaded("blimp")
    assert task.items["slice:UID"].value_counts().tolist() == [1000] * 12
    assert not straddles(task, task.cells["sentence_good"], task.cells["sentence_bad"])


def test_clams_keeps_a_subject_with_its_plural_and_its_translations(public_data):
    task = loaded("clams")
    lines = [line for file in public_data.glob("clams/*/*.txt") for line in file.read_text("utf-8").splitlines()]
    assert {line for good, bad in pairs(task) for line in (f"True\t{good}", f"False\t{bad}")} == set(lines)
    nouns = task.cells["sentence"].str.replace(r"^(the|der|die|les?|l'|ה) ", "", regex=True).str.split().str[0]
    assert not straddles(task, nouns)
    # Each noun comes as often in the singular as in the plural, in seven pairs each.
    assert (task.cells.groupby(["language", "subject"]).size() % 14 == 0).all()
    authors = {"author", "authors", "Schriftsteller", "auteur", "auteurs", "автор", "авторы"}
    assert set(nouns[task.items["group"] == "author"]) == authors and task.items["group"].nunique() == 24


def test_events_share_their_words_and_stay_with_their_paraphrases(public_data):
    task = loaded("events")
    published = pd.read_csv(next(public_data.glob("events/*.csv"))).set_index("Sentence")
    for good, bad in pairs(task):
        assert sorted(re.findall(r"\w+", good.lower())) == sorted(re.findall(r"\w+", bad.lower()))
        assert (published["Plausibility"][good], published["Plausibility"][bad]) == ("Plausible", "Implausible")
    assert len(task.items) == (published["TrialType"] != "AAR").sum() / 2
    assert not straddles(task, task.cells["ItemNum"])
    assert not straddles(task, task.cells["SynonymPair"].where(lambda pair: pair != "NA"))


@pytest.mark.parametrize("name", ["truth", "truth-conjunction"])
def test_no_city_straddles_a_split(public_data, name):
    task = loaded(name)
    cities = task.cells["statement"].str.findall(r"city of (.+?) is ")
    assert not straddles(task, cities.str[0], cities.str[-1])
    assert task.items["label"].groupby(task.cells["form"]).mean().between(0.45, 0.55).all()
    published = pd.concat(map(pd.read_csv, public_data.glob("truth/*cities*"))).drop_duplicates("statement")
    assert published.set_index("statement")["label"][task.cells["statement"]].tolist() == task.items["label"].tolist()


def test_the_list_has_every_task_and_reads_no_data(capsys, monkeypatch):
    monkeypatch.setattr(sources, "downloaded", lambda source: pytest.fail("nothing is downloaded"))
    main(["tasks"])
    rows = {line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.split("\n\n")[0].splitlines()[1:]}
    assert list(rows) == list(built_in_tasks()) and not any("?" in row for row in rows.values())
    assert rows["events"][:3] == ["candidates", "514", "514"]
    assert rows["blimp"][-1] == "github.com/alexwarstadt/blimp"
    assert len(loaded("sentiment").items) == 480


def test_every_download_is_pinned_to_a_commit():
    urls = [url for file in built_in_tasks().values() if (url := read_spec(file).source.url)]
    assert urls and all(re.search("/[0-9a-f]{40}/", url) for url in urls)


def test_bear_makes_the_published_statements(public_data):
    task, relations = loaded("bear"), json.loads((public_data / "bear" / "metadata_relations.json").read_text())
    assert task.items["n_options"].sum() == 209_499 and not straddles(task, task.cells["sub_id"])
    assert (1 / task.items["n_options"]).mean() == pytest.approx(0.047, abs=5e-4)
    few = replace(task, items=task.items.query("split == 'test'").groupby("slice:relation").head(1))
    for number, prompt in enumerate(task.spec.prompts):
        asked = questions(few, prompt)
        for row, label, ours in zip(task.rows(few.items.index), asked.items["label"], asked.candidates, strict=True):
            relation = relations[row["relation"]]
            template = relation["templates"][number].replace("[X]", row["sub_label"])
            texts = [template.replace("[Y]", answer) for answer in (row["obj_label"], *relation["answer_space_labels"])]
            right, *theirs = (text[0].upper() + text[1:] for text in texts)
            assert (ours[label], sorted(ours)) == (right, sorted(theirs))


def test_places_keeps_its_published_split(public_data):
    task, published = loaded("places"), pd.read_csv(public_data / "places" / "world_place.csv")
    test = task.items["label"][task.items["split"] == "test"]
    assert test.tolist() == pytest.approx(published["latitude"][published["is_test"]].tolist())
    assert not straddles(task, task.cells["name"])


def test_blimp_scores_equal_lm_evals_item_by_item(public_data, tmp_path):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    model, paradigm = str(save_tiny(tmp_path / "tiny", num_hidden_layers=2)), "anaphor_number_agreement"
    (tmp_path / "one.yaml").write_text(f"extends: blimp\nwhere: {{UID: {paradigm}}}\nprobe: false\n")
    job = Job(tmp_path / "run", LazyModel(ModelSpec(model, device="cpu")), load_task(str(tmp_path / "one.yaml")), False)
    LogProbability().run(job)
    rows = pd.read_parquet(job.folder / "logprob" / "predictions.parquet")
    ours = [[both[label], both[1 - label]] for both, label in zip(rows["scores"], rows["label"], strict=True)]
    published = pd.read_json(public_data / "blimp" / f"{paradigm}.jsonl", lines=True)
    sentences = published[["sentence_good", "sentence_bad"]].to_numpy().ravel()
    requests = [Instance("loglikelihood", {}, ("", sentence), index) for index, sentence in enumerate(sentences)]
    theirs = HFLM(model, dtype="float32", device="cpu", batch_size=64).loglikelihood(requests, disable_tqdm=True)
    np.testing.assert_allclose(np.ravel(ours), [score for score, _ in theirs], atol=1e-3)
    assert len(rows) == 1000
