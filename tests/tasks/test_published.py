"""The built-in tasks whose files are downloaded, and the list of all built-in tasks."""

import re

import pandas as pd
import pytest

from compose.__main__ import main
from compose.tasks import load_task, questions, sources
from compose.tasks.catalogue import SIZES
from compose.tasks.spec import built_in_tasks, read_spec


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
