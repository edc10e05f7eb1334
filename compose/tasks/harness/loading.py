"""Having lm-eval load a task, a group or a tag, from today's files and with its usual seeds."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import datasets
import numpy as np
from lm_eval import utils
from lm_eval.defaults import DEFAULT_OTHER_SEED, DEFAULT_RANDOM_SEED
from lm_eval.tasks import TaskManager
from lm_eval.tasks._yaml_loader import load_yaml  # as its command line does

from compose.errors import ComposeError, first_line
from compose.tasks.harness import PREFIX
from compose.tasks.readers.hub import local_reading


def is_file(name: str) -> bool:
    """Say whether what follows `lm_eval:` is a path."""
    return name.endswith((".yaml", ".yml"))


def members(name: str) -> list[Any]:
    """Load the lm-eval tasks that a name or a file stands for. Call this within `running_lm_eval`."""
    manager, entry = _found_in_file(Path(name).expanduser()) if is_file(name) else _found_by_name(name)
    tasks = list(manager.load(entry)["tasks"].values())
    if not tasks:
        raise ComposeError(f"{PREFIX}{name} has no tasks. List some under `task`.")
    for task in tasks:
        task.set_fewshot_seed(DEFAULT_OTHER_SEED)
    return tasks


@contextmanager
def running_lm_eval(name: str) -> Iterator[None]:
    """Seed the hooks as lm-eval does, keep stale caches away from them, and report a fault as the user's."""
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        random.seed(DEFAULT_RANDOM_SEED)
        np.random.seed(DEFAULT_OTHER_SEED)
        undo.enter_context(_reading_afresh())
        # lm-eval compiles a template anew for every document, which would take most of the time.
        undo.enter_context(patch.object(utils.env, "from_string", cache(utils.env.from_string)))
        try:
            yield
        except ComposeError:
            raise
        except Exception as error:  # a hook may raise anything
            raise ComposeError(
                f"lm-eval failed on {name} ({type(error).__name__}: {first_line(error)}). Check its task file and "
                "its data. Without a network, first run `python -m compose fetch` where there is one."
            ) from error


@contextmanager
def _reading_afresh() -> Iterator[None]:
    """The caches of `datasets` miss a change to a folder of rows, and one to a function that a hook calls."""
    load, was_caching = datasets.load_dataset, datasets.is_caching_enabled()

    def load_anew(path: str, *arguments: Any, **options: Any) -> Any:
        files = options.get("data_files") or options.get("data_dir")
        is_local = Path(path).exists() or ("/" not in path and files and "://" not in str(files))
        return load(path, *arguments, **options | (afresh if is_local else {}))

    with local_reading() as afresh, patch.object(datasets, "load_dataset", load_anew):
        datasets.disable_caching()
        try:
            yield
        finally:
            if was_caching:
                datasets.enable_caching()


@cache
def _installed() -> TaskManager:
    """lm-eval's own tasks. It reads over ten thousand files to list them."""
    return TaskManager()


def _found_by_name(name: str) -> tuple[TaskManager, str]:
    if name not in (manager := _installed()).task_index:
        close = get_close_matches(name, manager.all_tasks)
        fix = f"Did you mean {' or '.join(close)}?" if close else "`lm-eval ls tasks` lists them."
        raise ComposeError(f'lm-eval has no task "{name}". {fix}')
    return manager, name


def _found_in_file(file: Path) -> tuple[TaskManager, str]:
    if not file.is_file():
        raise ComposeError(f"{file} does not exist. Give the path of a task file of lm-eval, or a task's name.")
    config = load_yaml(file, resolve_func=False)
    if not isinstance(config.get("task"), list):
        return TaskManager(include_defaults=False), str(file)
    # A group's members are looked for as with --include_path: in its folder, and then among lm-eval's own.
    manager, group = TaskManager(include_path=file.parent, include_defaults=False), config["group"]
    if getattr(manager.task_index.get(group), "yaml_path", None) not in (file, file.resolve()):
        raise ComposeError(f'"{group}" does not lead to {file}. End its name in .yaml, and name no other group so.')
    manager.task_index.update(_installed().task_index | manager.task_index)
    return manager, group
