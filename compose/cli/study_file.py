"""Reading a study from the command line and from its file."""

from argparse import SUPPRESS
from pathlib import Path
from typing import Any

from jsonargparse import Namespace

from compose.cli.arguments import Parser
from compose.models.families import ModelChoice
from compose.models.spec import ModelSpec
from compose.study.config import MODEL_OPTIONS, Study, TaskChoice

_FETCH_SHOWS = ("help", "config", "models", "tasks", "fold", "model_index", "trust_remote_code")


class StudyParser(Parser):
    """The paths of a study file's models and tasks are looked for beside it first, as a task file's are."""

    def parse_path(self, path: Any, *others: Any, **options: Any) -> Namespace:
        found, folder = super().parse_path(path, *others, **options), Path(path).absolute().parent
        for key in ("models", "tasks"):
            if isinstance(found.get(key), list):
                found[key] = [_beside(folder, entry, key == "models") for entry in found[key]]
        return found


def run_parser(description: str) -> StudyParser:
    parser = _with_config(description)
    _add_study(parser)
    return parser


def fetch_parser(description: str) -> StudyParser:
    """Takes all that `run` takes, so that one study file or command line serves both, but requires none of it."""
    parser = _with_config(description)
    parser.add_argument("--models", type=list[str | ModelChoice], default=[], help="Hub names or family files.")
    parser.add_argument("--tasks", type=list[str | TaskChoice], default=[], help="Built-in tasks or task files.")
    parser.add_argument("--out", type=Path, default=Path())
    _add_study(parser, "models", "tasks", "out")
    for action in parser._actions:
        if action.dest not in _FETCH_SHOWS:
            action.help = SUPPRESS
    return parser


def study_of(settings: Namespace) -> Study:
    return Study(**{name: vars(settings)[name] for name in Study.__dataclass_fields__})


def _add_study(parser: StudyParser, *skip: str) -> None:
    parser.add_class_arguments(Study, as_group=False, skip={*MODEL_OPTIONS, *skip})
    parser.add_class_arguments(ModelSpec, as_group=False, skip=ModelSpec.__dataclass_fields__.keys() - MODEL_OPTIONS)


def _with_config(description: str) -> StudyParser:
    parser = StudyParser(description=description)
    parser.add_argument("--config", action="config", help="A study file, such as configs/studies/demo.yaml.")
    return parser


def _beside(folder: Path, entry: Any, may_be_folder: bool) -> Any:
    if isinstance(entry, Namespace):
        # Halfway through parsing, a dataclass in a union may still be in the form of a class path.
        for key in ("name", "init_args.name"):
            if key in entry:
                entry[key] = _beside(folder, entry[key], may_be_folder)
    elif isinstance(entry, str) and ((path := folder / entry).is_file() or (may_be_folder and path.is_dir())):
        return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return entry
