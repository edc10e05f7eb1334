"""What a probe's folder records, so that new rows become the texts that the probe was fitted on."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from pydantic import ValidationError

from compose.activations.embeddings import own_texts
from compose.activations.manifest import ITEMS
from compose.activations.saved_probes import WEIGHTS, saved_inputs
from compose.errors import ComposeError, DamagedError, first_line
from compose.job.job import Job
from compose.results import StageResult
from compose.results.stage_files import read_table
from compose.storage import fingerprint, read_versioned, reading, write_json
from compose.tasks import Task, probe_texts
from compose.tasks.items import asked_items
from compose.tasks.spec import TaskSpec

FILE = "recipe.json"

_FORMAT = 1


@dataclass(frozen=True)
class Recipe:
    """The model, the task file and those parts of the task's rows that a probe needs wherever it goes."""

    made_from: str
    """A hash of the states' inputs and of the labels that the probe was fitted on."""
    config: dict[str, Any]
    """The `backbone` and the `task_file`, as in a stage's config.yaml, and the `pooling`."""
    data: str = ""
    """A hash of the task's rows."""
    examples: str = ""
    """The worked examples that precede a question."""
    other_examples: dict[str, str] = field(default_factory=dict)
    """By `item_key`, those of an item that is itself one of the usual examples."""
    cv_folds: dict[str, int] = field(default_factory=dict)
    """By `item_key`, the fold of the cross-validation that tested an item."""
    option_sets: dict[str, list[str]] = field(default_factory=dict)
    group_values: dict[str, list[str]] = field(default_factory=dict)
    """By item, its cells in the `group` columns, where there are several."""

    @classmethod
    def read(cls, result: StageResult) -> "Recipe | None":
        """Read the recipe beside a probe, or return None if none was written for the probe as it is now."""
        with suppress(DamagedError, TypeError):
            recipe = cls(**read_versioned(result.folder / FILE, _FORMAT))
            return recipe if recipe.made_from == _made_from(result) else None
        return None

    @classmethod
    def from_extraction(cls, result: StageResult) -> "Recipe":
        """Put a recipe together from the extraction's files, for a probe that has none, as after `probes fit`."""
        subject = result.folder.resolve().parent
        file = subject / "extract" / "config.yaml"
        if probes_errors(result) or not file.is_file():
            raise ComposeError(f"{result.folder} lacks its {FILE}. Run its study again, which writes only that.")
        with reading(file, "Run the study again, which saves what the probe needs."):
            found = yaml.safe_load(file.read_bytes())
            config = {key: found[key] for key in ("backbone", "task_file", "pooling")}
        needs_items = config["task_file"].get("shots") or any(result.folder.glob("weights-fold-*"))
        by_item = _by_item(read_table(subject / "activations" / ITEMS)) if needs_items else {}
        return cls(_made_from(result), config, **by_item)

    @cached_property
    def spec(self) -> TaskSpec:
        """The task file, as it was when the probe was fitted."""
        keys = dict(self.config["task_file"])
        classes = keys.pop("classes", [])  # some kinds work them out, and would refuse them in a file
        try:
            return TaskSpec.model_validate(keys).model_copy(update={"classes": classes})
        except ValidationError as error:
            raise ComposeError(f"the probe's task cannot be read ({first_line(error)}). Upgrade Compose.") from None


def probes_errors(result: StageResult) -> bool:
    """Say whether a probe predicts the model's own errors, and not the task's labels."""
    return "too_few" in result.inputs


def item_key(texts: Iterable[str]) -> str:
    """Name an item by its own texts, whatever their order."""
    return fingerprint(sorted(texts))[:16]


def write_recipe(job: Job, folder: Path) -> None:
    """Save the recipe beside the probe in `folder`, if there is one and the job's task still gives its texts."""
    if not any(folder.glob(WEIGHTS)) or (result := StageResult.read(folder)) is None:
        return
    task, old = job.task, Recipe.read(result)
    config = {key: job.config[key] for key in ("backbone", "task_file")} | {"pooling": str(job.pooling)}
    if old and (old.config, old.data) == (config, job.subject.data):
        return
    texts, items = _asked(task) if probes_errors(result) else _probed(job)
    states = saved_inputs(folder)["states"]
    if (states["text"], states["weights"]) != (fingerprint(texts), job.subject.weights):
        return
    columns = task.spec.group_columns
    groups = dict(zip(task.items["item"], task.cells[columns].to_numpy().tolist(), strict=True))
    recipe = Recipe(
        _made_from(result),
        config,
        job.subject.data,
        option_sets=task.kind.option_sets(task.spec, task.cells),
        group_values=groups if len(columns) > 1 else {},
        **_by_item(items),
    )
    write_json(folder / FILE, {"format": _FORMAT} | asdict(recipe))


def _made_from(result: StageResult) -> str:
    inputs = saved_inputs(result.folder)
    return fingerprint([inputs["states"], inputs.get("labels")])


def _probed(job: Job) -> tuple[list[str], pd.DataFrame]:
    texts = probe_texts(job.task, job.pooling)
    return (texts.texts, texts.items) if texts else ([], pd.DataFrame())


def _asked(task: Task) -> tuple[list[str], pd.DataFrame]:
    """The prompts that the model answered, and a row for each of their items' `texts`."""
    items = list(asked_items(task, task.spec.prompts[0], task.items))
    rows = task.items.assign(text=[item.texts for item in items], own_start=[item.own_start for item in items])
    return [item.text for item in items], rows.explode("text")


def _by_item(items: pd.DataFrame) -> dict[str, Any]:
    """The recipe's worked examples and folds, from a row for each text."""
    if not {"own_start", "cv_fold"} & set(items):
        return {}
    keys = items.assign(own=own_texts(items)).groupby("item", sort=False)["own"].agg(item_key).tolist()
    first, found = items.drop_duplicates("item"), dict[str, Any]()
    if "own_start" in items:
        before = [text[:start] for text, start in zip(first["text"], first["own_start"], strict=True)]
        found["examples"] = usual = Counter(before).most_common(1)[0][0]
        found["other_examples"] = {key: text for key, text in zip(keys, before, strict=True) if text != usual}
    if "cv_fold" in items:
        found["cv_folds"] = dict(zip(keys, first["cv_fold"].tolist(), strict=True))
    return found
