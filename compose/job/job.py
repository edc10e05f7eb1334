"""One model on one task under one condition, as a stage gets it."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from copy import copy
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from compose.conditions import Condition, Pooling
from compose.errors import ComposeError, Note
from compose.models.precision import Precision
from compose.results import StageResult
from compose.results.layout import Subject, folder_name, same_items
from compose.results.notes import write_notes
from compose.results.stage_files import read_table
from compose.storage import DELETE_PART, fingerprint, is_stored, reading, write_json
from compose.tasks import Task, questions
from compose.tasks.checks import notes_on
from compose.tasks.groups import TAKEN_OUT
from compose.tracking.settings import Wandb

if TYPE_CHECKING:
    from compose.activations.choice_scores import Query
    from compose.engine.backbone import Backbone
    from compose.engine.encoding import Encoder
    from compose.engine.lazy import LazyModel

_BLOCK_ROWS = 4096

S = TypeVar("S")
T = TypeVar("T")


@dataclass(frozen=True)
class SharedPass:
    """What the runner gathers for one stage from the job's others. Each is worked out only when it is asked for."""

    requests: Callable[[], Collection["Query"]] = list
    """What is going to be asked later, and may be scored in this stage's pass."""
    promised: Callable[[], Collection["Query"]] = list
    """What a pass before this stage's is going to score."""
    layers: Callable[[], list[int] | None] = lambda: None
    """The layers that the probes are going to read, if the job extracts them."""


@dataclass(frozen=True)
class Job:
    """One model on one task under one condition."""

    out: Path
    model: "LazyModel"
    task: Task
    chat: bool = False
    pooling: Pooling = Pooling()
    overwrite: bool = False
    wandb: Wandb = field(default_factory=Wandb)
    key: str = ""
    """The key, in the study, of the stage that gets this job."""
    alias: str = ""
    """The key again, if another stage of the study would write the same folder. The result then goes by it."""
    shared: SharedPass = SharedPass()
    trainer_options: Mapping[str, Any] = field(default_factory=dict)
    """The user's arguments for the Lightning `Trainer` that takes chunks through the model."""
    checked: set[Path] = field(default_factory=set, init=False, compare=False)
    """The chunks whose texts have been found to fit the model, and need not be tokenised again to check."""
    _planned: dict[tuple[Callable, int], tuple[object, Any]] = field(default_factory=dict, init=False, compare=False)

    def __post_init__(self) -> None:
        if self.task.spec.messages:
            object.__setattr__(self, "chat", True)

    def for_stage(self, key: str, alias: str, shared: SharedPass = SharedPass()) -> "Job":
        """The same job for one stage of a study."""
        job = copy(self)  # unlike a new one, a copy need not hash the task again
        vars(job).update(key=key, alias=alias, shared=shared, subject=self.subject)
        return job

    def planned(self, plan: Callable[["Job", S], T], stage: S) -> T:
        """Call `plan(job, stage)` once, however often the stages are asked for their work. It may read no result."""
        if (key := (plan, id(stage))) not in self._planned:
            self._planned[key] = stage, plan(self, stage)  # the stage is held, so that no other gets its id
        return self._planned[key][1]

    def forget_plans(self) -> None:
        """Free the texts that were `planned`, which a study cannot hold for all of its jobs."""
        self._planned.clear()

    @cached_property
    def subject(self) -> Subject:
        """What the results record about the model, the task and the condition."""
        model, task = self.model, self.task
        draw = int(model.spec.random_weights is not None)
        condition = Condition(task.fold, model.spec.revision, self.chat, self.pooling, draw, **model.settings)
        asked = [questions(task, prompt) for prompt in task.spec.prompts]
        return Subject(
            model=model.spec.name,
            family=model.family,
            variant=model.variant,
            task=task.name,
            condition=str(condition),
            metric=task.metric,
            classes=task.classes,
            description=task.spec.description,
            weights=self.model.identity,
            test_items=task.test_identity,
            data=fingerprint(chain(_blocks(task.items), _blocks(task.cells), [task.examples])),
            seed=task.seed,
            contexts={one.prompt: fingerprint(map(str.rstrip, one.contexts)) for one in asked},
            candidates={one.prompt: fingerprint(one.candidates) for one in asked},
            cells=task.test_cells,
            kind=task.target.name,
            model_kind=model.kind.description,
        )

    @cached_property
    def notes(self) -> list[Note]:
        """What is known about the task's data."""
        return notes_on(self.task, self.pooling)

    def store_notes(self) -> None:
        """Put the notes beside the results. Call this after a stage, since one that refuses leaves the old results."""
        leak = self.leak_in_cache()
        write_notes(self.folder, [*self.notes, *([Note("leak_in_probe", leak)] if leak else [])], self.task.spec.level)

    @cached_property
    def encoder(self) -> "Encoder":
        """The model's encoder for this job's texts, in which a special token that a cell spells stays text."""
        return self.model.encoder(self.chat).for_cells(self.task.literal_cells, self.task.spec.templates)

    def backbone(self) -> "Backbone":
        """Load the model unless that is done, and return it with this job's encoder."""
        backbone = replace(self.model.backbone(self.chat), encoder=self.encoder)
        ran, recorded = Precision.of(backbone.network.model), self._recorded_precision()
        if recorded and recorded != ran:
            raise ComposeError(
                f"{self.model.spec} ran in {recorded} for {self.out}, but runs in {ran} here, and the values would be "
                "mixed. Run it on the same kind of device, or choose another --out."
            )
        if not recorded and ran != Precision(self.model.spec.dtype):
            write_json(self._precision_file, asdict(ran))
        return backbone

    def _recorded_precision(self) -> Precision | None:
        """What the model ran in, if that is more than the dtype asked for. A rerun may not load it to find out."""
        if not is_stored(file := self._precision_file):
            return None
        with reading(file, DELETE_PART):
            return Precision(**json.loads(file.read_bytes()))

    @property
    def _precision_file(self) -> Path:
        asked = fingerprint([self.subject.weights, self.model.spec.dtype])
        return self.folder.parents[1] / f"precision-{asked[:8]}.json"

    @property
    def folder(self) -> Path:
        """Where the stages of this model, task and condition keep their folders."""
        return self.subject.folder(self.out)

    def stage_folder(self, name: str) -> Path:
        """The folder of a stage that writes `name` unless another stage of the study does."""
        return self.folder / (folder_name(f"{name}-{self.alias}") if self.alias else name)

    @property
    def model_inputs(self) -> dict[str, Any]:
        """What shapes the model's values, beside the text."""
        inputs = {"weights": self.subject.weights, "dtype": self.model.spec.dtype, "chat": self.chat}
        inputs |= self.encoder.settings
        # The stack, like the pooling, chooses which states are kept, and shapes no answer.
        return inputs | {name: value for name, value in self.model.settings.items() if name != "stack"}

    def departs_from(self, result: StageResult) -> list[str]:
        """Which of the things that may not change under a finished result are different in this job."""
        old, dtype = result.subject, self.model.spec.dtype
        made = result.inputs.get("states", result.inputs)
        same = {
            "weights": old.weights == self.subject.weights,
            "dtype": made.get("dtype", dtype) == dtype,
            "chat template": "chat" not in made or made.get("chat template") == self.model_inputs.get("chat template"),
            "test items": same_items([old, self.subject]),
            "seed": old.seed == self.subject.seed,
        }
        return [what for what, agrees in same.items() if not agrees]

    def refuse_to_replace(self, result: StageResult | None) -> None:
        """Stop if `result` measured something else, unless the user has said to overwrite it."""
        if result is not None and not self.overwrite and (changed := self.departs_from(result)):
            raise ComposeError(
                f"{result.folder} was made with other {' and '.join(changed)}. "
                "Choose another --out, or pass --overwrite to replace it."
            )

    def leak_in_cache(self) -> str | None:
        """Say so if the task takes repeats out of training, and the stored states are of rows that it no longer has."""
        taken_out = [note.text for note in self.task.notes if note.flag == TAKEN_OUT]
        cached = self.folder / "activations" / "items.parquet"
        if not (taken_out and is_stored(cached)) or read_table(cached)["item"].isin(self.task.items["item"]).all():
            return None
        return (
            f"{cached.parent} was made with other training rows, so its probes may have learnt from held-out ones. "
            f"{taken_out[0]} Pass --overwrite to extract and fit again without them, or choose another --out."
        )

    @property
    def config(self) -> dict[str, Any]:
        """The model's and the task's settings, as a stage's config.yaml records them."""
        task, ran = self.task, self._recorded_precision()
        return {
            "backbone": self.model.config | {"chat": self.chat} | ({"ran_in": asdict(ran)} if ran else {}),
            "data": {
                "fold": task.fold,
                "seed": task.seed,
                "items": task.items["split"].value_counts().to_dict(),
            },
            "task_file": task.spec.model_dump(exclude_defaults=True),
        }


def _blocks(table: pd.DataFrame) -> Iterator[list[list[Any]]]:
    """A table's rows as lists, some thousands at a time, since lists take several times the table's memory."""
    return (table[start : start + _BLOCK_ROWS].to_numpy().tolist() for start in range(0, len(table), _BLOCK_ROWS))
