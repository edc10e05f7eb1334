"""The built-in tasks whose files are downloaded, and the list of all built-in tasks."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from benchmarks import holmes
from compose.__main__ import main
from compose.engine.lazy import LazyModel
from compose.job import Job
from compose.models.spec import ModelSpec
from compose.tasks import load_task, probe_texts, questions, sources
from compose.tasks.catalogue import SIZES
from compose.tasks.checks import check_classes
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


def spans(task):
    probed = probe_texts(task)
    return [[text[a:b] for ((a, b),) in own] for text, own in zip(probed.texts, probed.pooling.spans, strict=True)]


def published_rows(task, folder, read):
    """Return each item's line, from the published file of its split."""
    names = {"train": "train", "dev": "validation", "val": "validation", "test": "test"}
    lines = {names[file.stem]: file.read_text("utf-8").split("\n") for file in folder.iterdir()}
    return [read(lines[split][int(row) - 1]) for split, row in task.items["item"].str.split("/")]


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


@pytest.mark.parametrize("name", ["number-en", "tense-en", "case-de", "case-fi", "case-tr"])
def test_morphology_reads_and_asks_about_the_word_at_its_position(public_data, name):
    task = loaded(name)
    folder = public_data / task.spec.source.local
    rows = published_rows(task, folder, lambda line: line.split("\t"))
    assert len(rows) == sum(file.read_bytes().count(b"\n") for file in folder.iterdir())
    assert [task.classes[label] for label in task.items["label"]] == [row[3] for row in rows]
    places = zip(rows, probe_texts(task).pooling.spans, task.cells["marked"], strict=True)
    for (sentence, word, position, _), (((start, end),),), marked in places:
        assert (sentence[start:end], sentence[:start].count(" ")) == (word, int(position))
        assert marked == f"{sentence[:start]}[{word}]{sentence[end:]}"


def test_literality_reads_its_word_after_the_whole_compound(public_data):
    task = loaded("compound-literality")
    rows = published_rows(task, public_data / task.spec.source.local, json.loads)
    assert [word.lower() for (word,) in spans(task)] == [row["target_word"] for row in rows] and len(rows) == 2990
    assert [text.split(":")[0] for text in probe_texts(task).texts] == [row["nc"].replace("_", " ") for row in rows]
    assert not straddles(task, task.cells["nc"])


@pytest.mark.parametrize(("name", "count"), [("compound-relations", 1566 - 98), ("adjective-attributes", 1051)])
def test_a_phrase_is_read_after_its_paraphrase(public_data, name, count):
    task = loaded(name)
    rows = published_rows(task, public_data / task.spec.source.local, json.loads)
    assert len(rows) == count and not straddles(task, task.cells["noun"])
    for row, (phrase,), text in zip(rows, spans(task), probe_texts(task).texts, strict=True):
        meant = row.get("span") or re.sub(" refers to .* of ", " ", row["paraphrase"])
        assert re.fullmatch(f"{re.escape(meant)}(e?s)?", phrase.lower()) and text.startswith(row["paraphrase"])


@pytest.mark.parametrize(("name", "field"), [("ewt-pos", 3), ("ewt-relations", 7)])
def test_ewt_reads_each_word_and_its_head(public_data, tmp_path, name, field):
    """The whole treebank takes a minute to load, so this reads the start of one file."""
    sentences = (public_data / "ewt" / "en_ewt-ud-test.conllu").read_text("utf-8").split("\n\n")[:150]
    (tmp_path / "some.conllu").write_text("\n\n".join(sentences), "utf-8")
    (tmp_path / "some.yaml").write_text(f"extends: {name}\nsource: {{files: some.conllu}}\ncross_validate: true\n")
    task, expected = load_task(str(tmp_path / "some.yaml")), []
    merged = {"CCONJ": "CONJ", "SCONJ": "CONJ", "cop": "aux"}
    merged |= dict.fromkeys(["amod", "advmod", "nmod", "nummod", "obl"], "mod")
    for sentence in sentences:
        words = {line.split("\t")[0]: line.split("\t") for line in re.findall(r"(?m)^\d+\t.*", sentence)}
        for word in words.values():
            tag = word[field].split(":")[0]
            if (tag := merged.get(tag, tag)) in task.classes:
                expected.append(([word[1], words[word[6]][1]] if name == "ewt-relations" else [word[1]], tag))
    assert list(zip(spans(task), (task.classes[label] for label in task.items["label"]), strict=True)) == expected
    assert not straddles(task, task.cells["sentence"])
    check_classes(load_task(str(tmp_path / "some.yaml"), limit=300))


def test_every_task_of_the_study_of_levels_names_its_level():
    tasks = yaml.safe_load((SIZES.parents[1] / "studies" / "levels.yaml").read_text())["tasks"]
    names = [task if isinstance(task, str) else task["name"] for task in tasks]
    assert {read_spec(built_in_tasks()[name]).level for name in names} == {"subword", "phrase", "sentence"}


def test_the_check_against_holmes_finds_a_planted_signal_and_keeps_pairs_whole():
    count = 150
    table = pd.DataFrame({"sentence_good": ["good"] * count, "sentence_bad": "bad", "group": range(count)})
    shared = torch.randn(count, 1, 8, generator=torch.Generator().manual_seed(0)).repeat(2, 1, 1)

    def score(states):
        return holmes.macro_f1(SimpleNamespace(hidden_states=lambda texts, **_: states(texts)), table).value

    assert score(lambda texts: shared + torch.tensor([9.0 * (text == "good") for text in texts])[:, None, None]) == 1
    assert 1 / 3 - 1e-6 <= score(lambda texts: shared) <= 0.5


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
