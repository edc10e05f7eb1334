"""Data from the hub, with `datasets.load_dataset` replaced, and from local copies."""

import subprocess
import sys

import datasets
import pytest

from compose import bundled
from compose.errors import ComposeError
from compose.tasks import load_task

ADDONE = {
    "adjective": ["red", "new"],
    "premise": ["A car.", "A record."],
    "hypothesis": ["A red car.", "A new record."],
    "label": [0, 1],
    "mean_human_score": [2.5, None],
}


@pytest.fixture
def hub(monkeypatch):
    """Makes the hub hand over these splits, or raise. Returns the calls that it gets."""
    monkeypatch.delenv("COMPOSE_DATA", raising=False)

    def serve(splits):
        calls = []

        def load_dataset(path, **options):
            calls.append((path, options))
            if isinstance(splits, Exception):
                raise splits
            return {name: datasets.Dataset.from_dict(columns) for name, columns in splits.items()}

        monkeypatch.setattr(datasets, "load_dataset", load_dataset)
        return calls

    return serve


def test_addone_from_the_hub(hub):
    calls = hub(dict.fromkeys(["train", "validation", "test"], ADDONE))
    task = load_task("addone")
    assert calls == [("pietrolesci/add_one_rte", {})]
    assert task.items["label"].tolist() == [0, 1] * 3
    assert task.where("test/2") == "pietrolesci/add_one_rte (test), record 2"


def test_plane_asks_the_hub_for_the_fields_of_its_fold(hub):
    triple = {"seq": ["a", "b", "c"], "label": [1, 1, 0], "Adj_Class": ["N"] * 3, "Adj": ["big"] * 3}
    calls = hub({"train": triple})
    assert load_task("plane-given", fold=5).items["label"].tolist() == [0]
    assert calls == [("lorenzoscottb/PLANE-ood", {"field": field}) for field in ("Train_5", "test_5")]


def test_a_column_that_the_hub_lacks_is_named(hub):
    hub({"test": {name: cells for name, cells in ADDONE.items() if name != "adjective"}})
    with pytest.raises(ComposeError, match=r'no column "adjective"\. It has: premise'):
        load_task("addone")


def test_a_configuration_and_other_split_names(hub, load):
    calls = hub({"dev": {"text": ["a", "b"], "label": ["no", "yes"]}})
    source = {"hub": "owner/name", "config": "de"}
    with pytest.raises(ComposeError, match="has the splits dev"):
        load(source=source)
    assert load(source=source | {"splits": {"test": "dev"}}, probe=False).items["label"].tolist() == [0, 1]
    assert calls[-1] == ("owner/name", {"name": "de"})


def test_data_that_cannot_be_had_says_how_to_get_it(hub, monkeypatch, tmp_path):
    calls = hub(ConnectionError("no route"))
    with pytest.raises(ComposeError, match=r"no route.*hf download pietrolesci/add_one_rte .*COMPOSE_DATA=DIR"):
        load_task("addone")
    monkeypatch.setenv("COMPOSE_DATA", str(tmp_path))
    with pytest.raises(ComposeError, match=r"plane does not exist.*hf download lorenzoscottb/PLANE-ood"):
        load_task("plane")
    assert len(calls) == 1


def test_cells_of_a_local_copy_stay_text(load, monkeypatch, tmp_path):
    texts = ["null", "NA", "None", "007"]
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy" / "test.csv").write_text("text,label\n" + "".join(f"{text},no\n" for text in texts))
    monkeypatch.setenv("COMPOSE_DATA", str(tmp_path))
    assert load(source={"hub": "owner/name", "local": "copy"}, probe=False).cells["text"].tolist() == texts


def test_a_task_of_files_needs_no_slow_import():
    code = (
        "import sys; from compose.cli.task_commands import show; show('mini-addone');"
        "assert not {'datasets', 'sklearn', 'torch', 'openpyxl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=bundled.ROOT, capture_output=True)
