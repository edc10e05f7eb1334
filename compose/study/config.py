"""What a study says: its models, tasks and settings. Light to import, so that --help answers at once."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from compose.models.families import ModelChoice
from compose.models.spec import DType, Masking, ModelSpec, StackName
from compose.tracking.settings import Wandb

MODEL_OPTIONS = frozenset(option.name for option in fields(ModelSpec)) - {"name", "revision", "random_weights"}
"""The fields of `ModelSpec` that a study sets for all of its models."""
ESTIMATORS = {"mean_difference": "probes.MeanDifference", "ccs": "probes.CCS", "attention": "probes.Attention"}
"""By name, the probes that a study can fit beside the logistic one."""


@dataclass(frozen=True)
class TaskChoice:
    """A task of a study.

    Args:
        name: A built-in task or the path of a task file.
        fold: Which fold, for a task that has several. By default the study's.
        limit: A seeded sample of at most this many items a split, or by split. The study's limit applies too.
        skip: Stages that are left out for this task.
    """

    name: str
    fold: int | None = None
    limit: int | dict[str, int] | None = None
    skip: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Study:
    """Every model on every task through every stage, and then the report.

    `ModelSpec` describes the options that decide how the models are loaded, such as `dtype` and `device`.

    Args:
        models: Hub names (NAME or NAME@REVISION), folders, family files, or in Python loaded models.
        tasks: Built-in tasks (addone, plane, mini-addone, ...) or paths of task files.
        out: The run folder. Finished work in it is not done again.
        name: The report's title and the W&B group. By default the run folder's name.
        limit: A seeded sample of at most this many items a split; or by split, as in '{train: 1000}'.
        fold: Which fold, for the tasks that have several.
        seed: Decides the samples, the splits that the data does not bring, and random weights.
        chat: Ask every model through its chat template.
        chat_variants: Also ask these variants, such as instruct, through their template.
        pooling: The probed tokens of the text or `span`: `last`, `mean`, `first` or `word:COLUMN`. By default `mean`
            for a role, and otherwise `last`.
        site: Probe this submodule of each block, such as `mlp`, in place of the block's output.
        estimators: Probes to fit beside the logistic one: mean_difference, ccs or attention.
        random_weights: Probe the untrained architecture: by default where a verdict rests on it, with true everywhere,
            and with false nowhere, which rules out such verdicts.
        interventions: Also test whether the model uses what the probe reads.
        errors: Also probe the errors of choices, as is always done for free answers.
        transfer: Also test every probe on every other task that it fits.
        stages: Changes to configs/stages.yaml, as in '{mcq: null, extract: {init_args: {layers: [0, 10]}}}'.
        devices: Processes on each node, one a GPU, that each hold the model.
        num_nodes: Nodes that share each model's work.
        model_index: Run only this model, counted from 0 as --dry_run lists them.
        scratch: Keep new activations under this folder, and link to them from the run folder.
        prune: Delete each task's activations once its stages are done.
        reading: The reading of generated answers that the report leads with.
        report: Draw the report at the end. The tables are written either way.
        dry_run: Only check the study, and print the tokens, memory and disk needed.
        overwrite: Replace what was made with other weights, text, test items, seed, layers or dtype.
        wandb: Logging to Weights & Biases.
    """

    models: list[str | ModelChoice]
    tasks: list[str | TaskChoice]
    out: Path
    name: str | None = None
    limit: int | dict[str, int] | None = None
    fold: int = 1
    seed: int = 0
    chat: bool = False
    chat_variants: list[Literal["base", "instruct", "large"]] = field(default_factory=list)
    pooling: str | None = None
    random_weights: bool | None = None
    interventions: bool = False
    errors: bool = False
    transfer: bool = False
    stages: dict = field(default_factory=dict)  # bare: under Any, parsing would build each class_path at once
    dtype: DType = ModelSpec.dtype
    device: str = ModelSpec.device
    device_map: str | None = ModelSpec.device_map
    devices: int = 1
    num_nodes: int = 1
    pack_size: int | None = ModelSpec.pack_size
    trust_remote_code: bool = ModelSpec.trust_remote_code
    masking: Masking = ModelSpec.masking
    stack: StackName = ModelSpec.stack
    tokenizer: str | None = ModelSpec.tokenizer
    chat_template_kwargs: dict[str, Any] | None = ModelSpec.chat_template_kwargs
    model_index: int | None = None
    scratch: Path | None = None
    prune: bool = False
    reading: Literal["strict", "contains"] = "strict"
    report: bool = True
    dry_run: bool = False
    overwrite: bool = False
    wandb: Wandb = field(default_factory=Wandb)
    site: str | None = None
    estimators: list[str] = field(default_factory=lambda: ["logistic"])

    def __post_init__(self) -> None:
        # A study file has no shell to expand `~`, and Python callers give strings.
        for name in ("out", "scratch"):
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, Path(path).expanduser())

    def model_spec(self, choice: ModelChoice) -> ModelSpec:
        """How one of the study's models is loaded."""
        return choice.spec({name: getattr(self, name) for name in MODEL_OPTIONS})
