"""The command line of `python -m functional`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any, Literal, TypeVar

from jsonargparse import ActionParser, Namespace

from compose.cli.arguments import Parser
from compose.cli.stage import Command, announce, parse_command, stage_parser
from compose.conditions import Pooling
from compose.engine.lazy import LazyModel
from compose.errors import ComposeError
from compose.job import Job
from compose.loops.ranks import launch
from compose.models.spec import ModelSpec
from compose.tasks import load_task
from functional.comparing import LogProbScorer
from functional.generating import MultipleChoiceScorer
from functional.interventions.settings import Settings
from functional.interventions.stage import intervene
from functional.methods import Method
from functional.stage import ask

T = TypeVar("T", bound=Any)


def run(args: list[str]) -> None:
    """Run the subcommand that `args` name, `test` or `intervene`."""
    test = _parser("Ask a model a task's test items with every prompt template, and score its answers.")
    test.add_argument(
        "--model.method",
        type=Literal["logprob", "mcq"],
        default="logprob",
        help="`logprob` compares the candidates' log-probabilities; `mcq` generates an answer to lettered options.",
    )
    for cls in (LogProbScorer, MultipleChoiceScorer):
        test.add_class_arguments(cls, "model", as_group=False, instantiate=False)
    edit = _parser("Steer, erase and patch hidden states, to test whether a model uses what its probe reads.")
    edit.add_argument(
        "--model.pooling",
        type=str,
        default=str(Pooling()),
        help="The tokens that the probe read, which are steered: `last`, `mean` or `word:COLUMN`.",
    )
    edit.add_argument("--edits", type=Settings, default=Settings())
    description = "Ask a model, or intervene in it while it answers."
    command = parse_command(args, "python -m functional", description, {"test": test, "intervene": edit})
    if command.name == "test":
        scorer = _scorer(command.flags.model)
        with _job(command) as (job, options):
            if not ask(job, scorer, options):
                task = job.task
                fix = "Turn chat off, or use --model.method mcq" if task.spec.prompts else "Add `prompts` to its file"
                raise ComposeError(f"{task.name} has no prompt template that can be asked. {fix}.")
    else:
        with _job(command) as (job, options):
            intervene(job, command.flags.edits, options)


def _parser(description: str) -> Parser:
    parser = stage_parser(description)
    add = parser.add_argument
    add("--overwrite", type=bool, default=False, help="Replace a result with other weights, dtype, test items or seed.")
    parser.add_class_arguments(ModelSpec, "model", skip={"random_weights"}, instantiate=False, sub_configs=True)
    add("--model.chat", type=bool, default=False, help="Make each context the user's turn, and candidates the reply.")
    add("--data", action=ActionParser(_task_parser()), title="The task, whose test items are asked")
    return parser


def _task_parser() -> Parser:
    parser = Parser()
    add = parser.add_argument
    add("--task", type=str, required=True, help="A built-in task or the path of a task file.")
    add("--fold", type=int, default=1, help="Which fold, for a task that has several.")
    add("--limit", type=int | dict[str, int] | None, help="A seeded sample of at most this many items a split.")
    add("--seed", type=int, default=0, help="Decides the samples, and the splits that the data does not bring.")
    return parser


def _build(cls: type[T], flags: Namespace) -> T:
    """Build a dataclass from those of the `flags` that are its fields."""
    return cls(**{field.name: flags[field.name] for field in fields(cls) if field.name in flags})


def _scorer(flags: Namespace) -> Method:
    scorers: dict[str, Method] = {"logprob": _build(LogProbScorer, flags), "mcq": _build(MultipleChoiceScorer, flags)}
    for name, scorer in scorers.items():
        for option, value in vars(scorer).items():
            if name != flags.method and value != getattr(type(scorer), option):
                raise ComposeError(f"--model.{option} goes with --model.method {name}. Change one of them.")
    return scorers[flags.method]


@contextmanager
def _job(command: Command) -> Iterator[tuple[Job, dict[str, Any]]]:
    """Start the processes, give the job and its trainer's options, and print the scores at the end."""
    flags, options = command.flags, command.trainer_options
    if flags.out is None:
        raise ComposeError("no run folder is given. Add --out runs/NAME.")
    spec = _on_accelerator(_build(ModelSpec, flags.model), options.pop("accelerator"))
    devices = options["devices"]  # the parser leaves a count as text, since the trainer also takes "auto"
    devices = int(devices) if str(devices).isdecimal() else devices
    if isinstance(devices, int):
        spec.check_processes(devices)
    with launch(devices, options["num_nodes"], spec.device_map):
        data, pooling = flags.data, Pooling.of(flags.model.get("pooling", Pooling()))
        task = load_task(data.task, fold=data.fold, limit=data.limit, seed=data.seed)
        job = Job(flags.out, LazyModel(spec), task, flags.model.chat, pooling, flags.overwrite, command.wandb)
        yield job, options
        announce(flags.out, [job.folder])


def _on_accelerator(spec: ModelSpec, accelerator: object) -> ModelSpec:
    """A language model owns its device, so --trainer.accelerator is another way to give --model.device."""
    kind = "cuda" if accelerator == "gpu" else accelerator
    if not isinstance(kind, str) or (kind != "auto" and spec.device.partition(":")[0] not in ("auto", kind)):
        raise ComposeError(
            f"--trainer.accelerator {accelerator} is not --model.device {spec.device}. Leave the first out."
        )
    return replace(spec, device=kind) if spec.device == "auto" else spec
