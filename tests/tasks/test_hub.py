"""Data from the hub, with `datasets.load_dataset` replaced, and from local copies."""

import subprocess
import sys

import datasets
import pytest
from huggingface_hub import HfFileSystem

from compose import bundled
from compose.errors import ComposeError
from compose.tasks import load_task
from tests.study.hub import Hub

HUB = {"hub": "owner/name"}
ADDONE = {
    "adjective": ["red", "new"],
    "premise": ["A car.", "A record."],
    "hypothesis": ["A red car.", "A new record."],
    "label": [0, 1],
    "mean_human_score": [2.5, None],
}


def addone(*splits):
    return {name: ADDONE | {"premise": [f"{name}: {text}" for text in ADDONE["premise"]]} for name in splits}


@pytest.fixture
def hub(monkeypatch):
    """Makes the hub hand over these splits, or raise. Returns the calls that it gets."""
    monkeypatch.delenv("COMPOSE_DATA", raising=False)

    def serve(splits, **features):
        calls = []

        def load_dataset(path, **options):
            calls.append((path, options))
            if isinstance(splits, Exception):
                raise splits
            found = datasets.DatasetDict({name: datasets.Dataset.from_dict(cells) for name, cells in splits.items()})
            for column, feature in features.items():
                found = found.cast_column(column, feature)
            return found

        monkeypatch.setattr(datasets, "load_dataset", load_dataset)
        return calls

    return serve


@pytest.mark.parametrize("names", ["train dev test", "train validation test", "Training val testing"])
def test_addone_from_the_hub_keeps_its_three_splits(hub, names):
    calls = hub(addone(*names.split()))
    task = load_task("addone")
    assert task.items["item"].tolist() == [f"{split}/{n}" for split in ("train", "validation", "test") for n in (1, 2)]
    assert calls == [("pietrolesci/add_one_rte", {})]
    assert task.items["label"].tolist() == [0, 1] * 3
    assert task.where("validation/2") == f"pietrolesci/add_one_rte ({names.split()[1]}), record 2"


def test_no_split_is_dropped_or_chosen_silently(hub):
    hub(addone("train", "dev", "validation", "test", "test_hard"))
    task = load_task("addone")
    assert "(validation)" in task.where("validation/1")
    assert any("dev, test_hard, which are not used" in note.text for note in task.notes)
    hub(addone("train", "dev", "valid", "test"))
    with pytest.raises(ComposeError, match="Say which is which"):
        load_task("addone")


def asking(*keys):
    return [{"context": "{{ text }}", "choices": {key: f" {key}" for key in keys}}]


@pytest.mark.parametrize(
    ("names", "keys", "label", "expected"),
    [
        (["neg", "pos"], ["0", "1"], "label", [1, 0]),
        (["neg", "pos"], ["POS", "neg"], "Label", [0, 1]),
        (["1", "2"], ["1", "2"], "label", [1, 0]),
        (["1", "0"], ["0", "1"], "label_number", [1, 0]),
        (["1", "0"], ["0", "1"], "label_name", [0, 1]),
    ],
)
def test_a_class_label_is_matched_by_number_or_by_name(hub, load, names, keys, label, expected):
    hub({"test": {"text": ["a", "b"], "label": [1, 0]}}, label=datasets.ClassLabel(names=names))
    assert load(source=HUB, label=label, prompts=asking(*keys), probe=False).items["label"].tolist() == expected


def test_keys_that_may_be_numbers_or_names_are_refused(hub, load):
    hub({"test": {"text": ["a", "b"], "label": [1, 0]}}, label=datasets.ClassLabel(names=["1", "0"]))
    with pytest.raises(ComposeError, match="`label: label_number` or `label: label_name`"):
        load(source=HUB, prompts=asking("0", "1"), probe=False)


def test_every_class_label_has_a_column_of_names(hub, load):
    genre = datasets.ClassLabel(names=["news", "fiction"])
    cells = {"text": ["a", "b"], "label": ["no", "yes"], "genre": [1, -1], "tags": [[0, 1], [1]]}
    hub({"test": cells}, genre=genre, tags=datasets.List(genre))
    task = load(source=HUB, slices=["genre_name", "tags_name_1"], probe=False)
    assert task.items["slice:genre_name"].tolist() == ["fiction", ""]
    assert task.cells[["genre", "tags_name_1"]].to_numpy().tolist() == [["1", "news"], ["-1", "fiction"]]


@pytest.mark.parametrize("features", [{}, {"label": datasets.ClassLabel(names=["neg", "pos"])}], ids=["int", "class"])
@pytest.mark.parametrize("withheld", [-1, None])
def test_an_unlabelled_split_is_named_with_a_fix_that_works(hub, load, features, withheld):
    labelled = {"text": ["a", "b"], "label": [0, 1]}
    hub({"train": labelled, "validation": labelled, "test": labelled | {"label": [withheld] * 2}}, **features)
    with pytest.raises(ComposeError, match=r"\(test\) is unlabelled.*`splits: {train: train, test: validation}`"):
        load(source=HUB, prompts=asking("0", "1"), probe=False)
    task = load(
        source=HUB | {"splits": {"train": "train", "test": "validation"}}, prompts=asking("0", "1"), probe=False
    )
    assert task.items["label"].tolist() == [0, 1]


def test_a_missing_class_label_is_not_the_class_named_minus_one(hub, load):
    hub({"test": {"text": ["a", "b"], "label": [0, -1]}}, label=datasets.ClassLabel(names=["-1", "0", "1"]))
    with pytest.raises(ComposeError, match="record 2: the row is unlabelled"):
        load(source=HUB, prompts=asking("-1", "0", "1"), probe=False)


def test_the_real_library_keeps_dev_and_class_names_in_the_hubs_layout(load, monkeypatch, tmp_path):
    (tmp_path / "copy" / "data").mkdir(parents=True)
    for split in ("train", "dev", "test"):
        rows = datasets.Dataset.from_dict({"text": [f"{split} a", f"{split} b"], "label": [1, 0]})
        rows = rows.cast_column("label", datasets.ClassLabel(names=["no", "yes"]))
        rows.to_parquet(tmp_path / "copy" / "data" / f"{split}-00000-of-00001.parquet")
    monkeypatch.setenv("COMPOSE_DATA", str(tmp_path))
    task = load(source=HUB | {"local": "copy"})
    assert task.where("validation/1").endswith("(dev), record 1") and task.items["label"].tolist() == [1, 0] * 3


def test_minus_one_is_a_class_only_where_the_task_says_so(load):
    assert load("text,label\na,-1\n", prompts=asking("1", "-1"), probe=False).items["label"].tolist() == [1]
    with pytest.raises(ComposeError, match=r"row 3: the row is unlabelled \(-1\).*skip_invalid"):
        load("text,label\na,0\nb,-1\n", prompts=asking("0", "1"), probe=False)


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


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Publishes a CSV data set with these texts on a stand-in for the hub, which the real library reads."""
    stand_in = Hub(tmp_path / "home", monkeypatch)

    def published(texts):
        (folder := tmp_path / "repo").mkdir(exist_ok=True)
        (folder / "test.csv").write_text("text,label\n" + "".join(f"{text},no\n" for text in texts))
        HfFileSystem.clear_instance_cache()
        return stand_in.publish("owner/name", folder)

    published.disconnect = stand_in.disconnect
    yield published
    stand_in.close()


@pytest.mark.parametrize("texts", [["null", "NA", "None"], ["007", "1.10"]])
def test_cells_of_a_csv_on_the_hub_stay_text_also_offline(load, publish, texts):
    publish(texts)
    assert load(source=HUB, probe=False).cells["text"].tolist() == texts
    publish.disconnect()
    assert load(source=HUB, probe=False).cells["text"].tolist() == texts


def test_the_revision_is_recorded_and_can_be_pinned(load, publish):
    old, new = publish(["old"]), publish(["new"])
    pinned, latest = load(source=HUB | {"revision": old}, probe=False), load(source=HUB, probe=False)
    assert (pinned.cells["text"][0], pinned.spec.source.revision) == ("old", old)
    assert (latest.cells["text"][0], latest.spec.source.revision) == ("new", new)
    publish.disconnect()
    assert load(source=HUB | {"revision": old}, probe=False).cells["text"][0] == "old"
    with pytest.raises(ComposeError, match="any `revision`"):
        load(source=HUB | {"revision": "0" * 40}, probe=False)


def test_a_task_of_files_needs_no_slow_import():
    code = (
        "import sys; from compose.cli.task_commands import show; show('mini-addone');"
        "assert not {'datasets', 'sklearn', 'torch', 'openpyxl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=bundled.ROOT, capture_output=True)
