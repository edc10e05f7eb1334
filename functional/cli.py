"""The command line of `python -m functional`."""

from dataclasses import replace
from typing import Literal

from jsonargparse import ActionParser, Namespace

from compose.cli.arguments import Parser
from compose.cli.flags import add_task_flags, build
from compose.cli.stage import announce, parse_command, stage_parser
from compose.conditions import Pooling
from compose.engine.lazy import LazyModel
from compose.errors import ComposeError
from compose.job import Job
from compose.loops.chunks import run_shared
from compose.loops.processes import launch, on_first
from compose.models.spec import ModelSpec
from compose.tasks import load_task
from compose.tasks.marking import marking_function
from functional.answers.stage import Answer
from functional.interventions.probe import obstacle
from functional.interventions.settings import EditSettings
from functional.interventions.stage import Intervene
from functional.logprob import LogProbScorer
from functional.mcq import MultipleChoiceScorer
from functional.stage import LogProbability, MultipleChoice, ScorerStage


def run(args: list[str]) -> None:
    """Run the subcommand that `args` name, `test` or `intervene`."""
    command = parse_command(args, "python -m functional", "Ask a model, or intervene as it answers.", _parsers())
    flags, options = command.flags, command.trainer_options
    if flags.out is None:
        raise ComposeError("no run folder is given. Add --out runs/NAME.")
    chosen = _scorer(flags.model) if command.name == "test" else Intervene(**vars(flags.edits))
    spec = _on_accelerator(build(ModelSpec, flags.model), options.pop("accelerator"))
    devices = options["devices"]  # the parser leaves a count as text, since the trainer also takes "auto"
    if str(devices).isdecimal():
        spec.check_processes(devices := int(devices))

    def work() -> None:
        task, pooling = load_task(**vars(flags.data)), Pooling.of(flags.model.get("pooling", Pooling()))
        job = Job(flags.out, LazyModel(spec), task, flags.model.chat, pooling, flags.overwrite, command.wandb)
        stage = _writer(chosen) if command.name == "test" and task.kind.writes_answers else chosen
        _check_applies(stage, job)
        run_shared(lambda: stage.run(job, options), [(job, stage)])
        on_first(lambda: announce(flags.out, [job.folder], command.wandb))

    launch(work, devices, options["num_nodes"], spec.device_map)


def _parsers() -> dict[str, Parser]:
    test = stage_parser("Ask a model a task's test items with every prompt template, and score its answers.")
    edit = stage_parser("Steer, erase and patch hidden states, to test whether a model uses what its probe reads.")
    for parser in (test, edit):
        add = parser.add_argument
        add("--overwrite", type=bool, default=False, help="Replace a result with other weights, dtype, items or seed.")
        parser.add_class_arguments(ModelSpec, "model", skip={"random_weights"}, instantiate=False, sub_configs=True)
        add("--model.chat", type=bool, default=False, help="Make each context a user's turn, and candidates the reply.")
        add("--data", action=ActionParser(add_task_flags(Parser())), title="The task, whose test items are asked")
    method = "`logprob` compares the candidates' log-probabilities; `mcq` generates an answer to lettered options."
    test.add_argument("--model.method", type=Literal["logprob", "mcq"], default="logprob", help=method)
    for scorer in (LogProbScorer, MultipleChoiceScorer):
        test.add_class_arguments(scorer, "model", as_group=False, instantiate=False)
    pooling = "The tokens that the probe read, which are steered: `last`, `mean` or `word:COLUMN`."
    edit.add_argument("--model.pooling", type=str, default=str(Pooling()), help=pooling)
    edit.add_argument("--edits", type=EditSettings, default=EditSettings())
    return {"test": test, "intervene": edit}


def _scorer(flags: Namespace) -> ScorerStage:
    scorers = {"logprob": build(LogProbability, flags), "mcq": build(MultipleChoice, flags)}
    for name, scorer in scorers.items():
        for option, value in vars(scorer).items():
            if name != flags.method and value != getattr(type(scorer), option):
                raise ComposeError(f"--model.{option} goes with --model.method {name}. Change one of them.")
    return scorers[flags.method]


def _writer(scorer: ScorerStage | Intervene) -> Answer:
    """An open task has one way of being asked, which its file describes."""
    if scorer != LogProbability():
        raise ComposeError(
            "the model writes its answers to this task, so --model.method and its options do not apply. "
            "Set `max_new_tokens`, `stop` and `marking` in the task file."
        )
    return Answer()


def _check_applies(stage: ScorerStage | Intervene | Answer, job: Job) -> None:
    """A study passes over a stage that does not apply, but here it is all that the user asked for."""
    task = job.task
    if isinstance(stage, Intervene):
        if reason := obstacle(job, stage):
            raise ComposeError(
                f"{task.name} can have no interventions, because {reason}. Choose another task or model."
            )
    elif isinstance(stage, Answer):
        if reason := stage.obstacle(job):
            raise ComposeError(f"{task.name} cannot be asked, because {reason}. Choose another model, or no chat.")
        marking_function(task)
    elif reason := stage.obstacle(job):
        raise ComposeError(f"{job.model.spec} cannot be asked, because {reason}. Use --model.method logprob.")
    elif not any(stage.passes(task, prompt, job.chat) for prompt in task.spec.prompts):
        fix = "Turn chat off, or use --model.method mcq" if task.spec.prompts else "Add `prompts` to its file"
        raise ComposeError(f"{task.name} has no prompt template that can be asked. {fix}.")


def _on_accelerator(spec: ModelSpec, accelerator: object) -> ModelSpec:
    """A language model owns its device, so --trainer.accelerator is another way to give --model.device."""
    kind = "cuda" if accelerator == "gpu" else accelerator
    if not isinstance(kind, str) or (kind != "auto" and spec.device.partition(":")[0] not in ("auto", kind)):
        raise ComposeError(f"--trainer.accelerator {accelerator} is not --model.device {spec.device}. Leave one out.")
    return replace(spec, device=kind) if spec.device == "auto" else spec
