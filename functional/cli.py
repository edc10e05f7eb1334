"""What `python -m functional` does with its flags."""

from dataclasses import replace

from jsonargparse import Namespace

from compose.cli.flags import build
from compose.cli.stage import StageCommand, announce
from compose.conditions import Pooling
from compose.engine.lazy import LazyModel
from compose.errors import ComposeError
from compose.job import Job
from compose.job.begun import as_begun
from compose.job.pipeline import run_alone
from compose.job.processes import launch, on_first
from compose.models.spec import ModelSpec
from compose.targets import WrittenAnswer
from compose.tasks import load_task
from compose.tasks.marking import marking_function
from functional.answers.stage import Answer
from functional.interventions.probe import obstacle
from functional.interventions.stage import Intervene
from functional.scorer import Scorer
from functional.stage import LogProbability, MultipleChoice


def run(command: StageCommand) -> None:
    """Run the subcommand, which is `test` or `intervene`."""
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
        model, chat = LazyModel(as_begun(spec, flags.out)), flags.model.chat
        job = Job(flags.out, model, task, chat, pooling, flags.overwrite, command.wandb, trainer_options=options)
        stage = _writer(chosen) if command.name == "test" and isinstance(task.target, WrittenAnswer) else chosen
        _check_applies(stage, job)
        run_alone(job, stage)
        on_first(lambda: announce(flags.out, [job.folder], command.wandb))

    launch(work, devices, options["num_nodes"], spec.device_map)


def _scorer(flags: Namespace) -> Scorer:
    scorers = {"logprob": build(LogProbability, flags), "mcq": build(MultipleChoice, flags)}
    for name, scorer in scorers.items():
        for option, value in vars(scorer).items():
            if name != flags.method and value != getattr(type(scorer), option):
                raise ComposeError(f"--model.{option} goes with --model.method {name}. Change one of them.")
    return scorers[flags.method]


def _writer(scorer: Scorer | Intervene) -> Answer:
    """An open task has one way of being asked, which its file describes."""
    if scorer != LogProbability():
        raise ComposeError(
            "the model writes its answers to this task, so --model.method and its options do not apply. "
            "Set `max_new_tokens`, `stop` and `marking` in the task file."
        )
    return Answer()


def _check_applies(stage: Scorer | Intervene | Answer, job: Job) -> None:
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
        fix = "Use --model.method logprob" if job.model.checkpoint.has_head else "Probe it, or choose another model"
        raise ComposeError(f"{job.model.spec} cannot be asked, because {reason}. {fix}.")
    elif not stage.applies(job):
        fix = "Turn chat off, or use --model.method mcq" if task.spec.prompts else "Add `prompts` to its file"
        raise ComposeError(f"{task.name} has no prompt template that can be asked. {fix}.")


def _on_accelerator(spec: ModelSpec, accelerator: object) -> ModelSpec:
    """A language model owns its device, so --trainer.accelerator is another way to give --model.device."""
    kind = "cuda" if accelerator == "gpu" else accelerator
    if not isinstance(kind, str) or (kind != "auto" and spec.device.partition(":")[0] not in ("auto", kind)):
        raise ComposeError(f"--trainer.accelerator {accelerator} is not --model.device {spec.device}. Leave one out.")
    return replace(spec, device=kind) if spec.device == "auto" else spec
