"""A study's config turned into models, loaded tasks and stages. Only building the stages imports torch."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from compose import bundled, trace
from compose.conditions import Pooling
from compose.errors import ComposeError, notice
from compose.job import Job, Stage
from compose.job.pipeline import Steps, pipeline
from compose.models.families import ModelChoice, identified, read_family
from compose.study.config import Study, TaskChoice
from compose.study.stages import TRANSFERS, aliases, build_stage, stage_entries
from compose.tasks import Task, harness, load_task, probe_texts, questions, split_limits
from compose.tasks.checks import notes_on
from compose.tasks.probed import task_pooling
from compose.tasks.spec import find_task, read_spec
from compose.tracking.settings import Wandb

if TYPE_CHECKING:
    from compose.engine.lazy import LazyModel


@dataclass(frozen=True)
class Plan:
    """All the work of a study."""

    study: Study
    name: str
    models: dict[int, ModelChoice]
    """The models to run, by their place among all of the study's."""
    stages: dict[str, Stage]
    aliases: dict[str, str]
    """By key, what sets a stage's result apart from that of another of its class."""
    tasks: list[tuple[Task, list[str]]]
    """Each task, with the keys of its stages."""

    @classmethod
    def of(cls, study: Study) -> "Plan":
        """Read all the data, so that a fault in it shows before the slow imports, and before any model loads."""
        if not study.models or not study.tasks:
            raise ComposeError("a study needs a model and a task. Give --models and --tasks.")
        for flag, folder in (("--out", study.out), ("--scratch", study.scratch)):
            if folder is not None and folder.exists() and not folder.is_dir():
                raise ComposeError(f"{folder} is a file. Give a folder as {flag}.")
        entries, skips = stage_entries(study), [choice.skip for choice in _task_choices(study)]
        if unknown := {key for skip in skips for key in skip} - set(entries):
            raise ComposeError(f'there is no stage "{min(unknown)}" to skip. The stages are: {", ".join(entries)}.')
        models, tasks = chosen_models(study), chosen_tasks(study)
        for task, skip in zip(tasks, skips, strict=True):
            _check_texts(study, task, probed=entries["extract"] is not None and "extract" not in skip)
        if study.transfer and (transfers := entries[TRANSFERS]):
            transfers["init_args"] = {"tasks": [task.name for task in tasks]}
        stages = {key: build_stage(key, entry) for key, entry in entries.items() if entry is not None}
        skips = [[*skip, *study.estimators] if "probes" in skip else skip for skip in skips]
        keys = [[key for key in stages if key not in skip] for skip in skips]
        for place, task in enumerate(tasks):
            _check_stages(study, task, {key: stages[key] for key in keys[place]}, tasks[:place])
        name = study.name or study.out.resolve().name
        return cls(study, name, models, stages, aliases(stages), list(zip(tasks, keys, strict=True)))

    @property
    def wandb(self) -> Wandb:
        """The study's W&B settings, with its name as the group unless they give one."""
        return replace(self.study.wandb, group=self.study.wandb.group or self.name)

    def model(self, choice: ModelChoice, *, untrained: bool = False) -> "LazyModel":
        """Return the model, or its architecture with random weights."""
        from compose.engine.lazy import LazyModel

        seed = self.study.seed if untrained else None
        return LazyModel(replace(self.study.model_spec(choice), random_weights=seed), choice.family, choice.variant)

    def work(self, model: "LazyModel") -> Iterator[Steps]:
        """Yield the model's stages, task by task."""
        study = self.study
        for chat in sorted({study.chat, study.chat or model.variant in study.chat_variants}):
            for task, keys in self.tasks:
                job = Job(study.out, model, task, chat, _pooling(study, task), study.overwrite, self.wandb)
                if keys and (chat == study.chat or not task.spec.messages):  # a conversation has no second way
                    yield pipeline(job, [(key, self.aliases[key], self.stages[key]) for key in keys])


def control_steps(steps: Steps, untrained: "LazyModel") -> Steps:
    """Return those of a model's steps that extract and probe its states, for its untrained control."""
    control = replace(steps[0][0], model=untrained)
    probes = ("probes", "errors") if control.task.is_probed else ("errors",)
    return pipeline(control, [(job.key, job.alias, stage) for job, stage in steps if stage.control_for in probes])


def chosen_models(study: Study) -> dict[int, ModelChoice]:
    """The models to run, by their place among all of the study's."""
    distinct: dict[str, ModelChoice] = {}
    for model in (identified(model) for entry in study.models for model in _models(study, entry)):
        first = distinct.setdefault(str(model), model)
        if first is not model and (first.is_loaded or model.is_loaded):
            raise ComposeError(f'two models of this study are named "{model}". Give Backbone.load an `alias` for each.')
    models, index = dict(enumerate(distinct.values())), study.model_index
    if index is not None and index not in models:
        raise ComposeError(
            f"this study has models 0 to {len(models) - 1}. Choose --model_index among them, not {index}."
        )
    return models if index is None else {index: models[index]}


def chosen_tasks(study: Study) -> list[Task]:
    """The study's tasks, loaded and sampled."""
    tasks = [_task(study, choice) for choice in _task_choices(study)]
    if study.fold != 1 and all(task.fold == 1 for task in tasks):
        raise ComposeError(f"no task of this study has a fold {study.fold}. Leave --fold out.")
    # Case is ignored, as some file systems ignore it.
    for (name, _), count in Counter((task.name.lower(), task.fold) for task in tasks).items():
        if count > 1:
            raise ComposeError(f'two tasks of this study are named "{name}". Remove one, or change its `name`.')
    return tasks


def _pooling(study: Study, task: Task) -> Pooling:
    return task_pooling(task, study.pooling, study.site)


def _check_texts(study: Study, task: Task, probed: bool) -> None:
    """Render the task once, so that a fault in it is not taken for a model's."""
    for prompt in task.spec.prompts:
        questions(task, prompt)
    if probed:
        probe_texts(task, _pooling(study, task))
    for note in notes_on(task, _pooling(study, task)) if study.dry_run else ():  # a run's summary ends with them
        notice(f"{task.name}: {note.text}")


def _check_stages(study: Study, task: Task, stages: dict[str, Stage], earlier: list[Task]) -> None:
    for name, stage in stages.items():
        try:
            stage.check_task(task, earlier, study.out)
        except ComposeError as error:
            raise ComposeError(f"{error} Or give {task.name} `skip: [{name}]` under `tasks`.") from None


def _models(study: Study, entry: object) -> list[ModelChoice]:
    if isinstance(entry, ModelChoice):
        return [entry]
    if isinstance(entry, str | Path):
        if not (name := str(entry)).endswith((".yaml", ".yml")):
            return [ModelChoice(name)]
        for place in bundled.places(name):
            trace.reads(place)
        return read_family(bundled.find_config(name))
    if (study.devices, study.num_nodes) != (1, 1):
        raise ComposeError(
            "a loaded model lives in this process alone. Leave devices and num_nodes at 1, "
            "or save the model and give its folder."
        )
    from compose.engine.lazy import loaded_choice

    return [loaded_choice(entry, study.tokenizer, study.chat)]


def _task_choices(study: Study) -> list[TaskChoice]:
    return [TaskChoice(entry) if isinstance(entry, str) else entry for entry in study.tasks]


def _task(study: Study, choice: TaskChoice) -> Task:
    of_task, of_study = split_limits(choice.limit), split_limits(study.limit)
    limit = of_task | {split: min(most, of_task.get(split, most)) for split, most in of_study.items()}
    has_folds = not choice.name.startswith(harness.PREFIX) and read_spec(find_task(choice.name)).source.folds > 1
    fold = study.fold if has_folds else 1
    return load_task(choice.name, fold=fold if choice.fold is None else choice.fold, limit=limit, seed=study.seed)
