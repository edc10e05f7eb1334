"""Reading a study from the command line and from its file."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from jsonargparse import Namespace

from compose.cli.arguments import Parser
from compose.models.families import ModelChoice
from compose.models.spec import ModelSpec
from compose.study.config import MODEL_OPTIONS, Study, TaskChoice


class StudyParser(Parser):
    """This parser looks for a study file's models and tasks beside that file first."""

    def parse_path(self, path: Any, *others: Any, **options: Any) -> Namespace:
        """Parse a study file, and resolve the paths in it."""
        found, folder = super().parse_path(path, *others, **options), Path(path).absolute().parent
        for key in ("models", "tasks"):
            if isinstance(found.get(key), list):
                found[key] = [_beside(folder, entry, key == "models") for entry in found[key]]
        return found


def run_parser(description: str, required: bool = True) -> StudyParser:
    """Make the parser of `compose run`. Unless they are `required`, models, tasks and out may be left out."""
    parser = StudyParser(description=description)
    parser.add_argument("--config", action="config", help="A study file, such as configs/studies/demo.yaml.")
    skip = set(MODEL_OPTIONS)
    if not required:
        parser.add_argument("--models", type=list[str | ModelChoice], default=[], help="Hub names or family files.")
        parser.add_argument("--tasks", type=list[str | TaskChoice], default=[], help="Built-in tasks or task files.")
        parser.add_argument("--out", type=Path, default=Path(), help="The run folder, which is not touched.")
        skip |= {"models", "tasks", "out"}
    parser.add_class_arguments(Study, as_group=False, skip=skip)
    parser.add_class_arguments(ModelSpec, as_group=False, skip={f.name for f in fields(ModelSpec)} - MODEL_OPTIONS)
    return parser


def fetch_parser(description: str) -> StudyParser:
    """Make the parser of `compose fetch`."""
    return run_parser(f"{description} It takes the flags of `run`, so that one study serves both.", required=False)


def study_of(settings: Namespace) -> Study:
    """Build the study that a parsed command line describes."""
    return Study(**{field.name: vars(settings)[field.name] for field in fields(Study)})


def _beside(folder: Path, entry: Any, may_be_folder: bool) -> Any:
    if isinstance(entry, Namespace):
        # Halfway through parsing, a dataclass in a union may still be in the form of a class path.
        for key in ("name", "init_args.name", "tokenizer", "init_args.tokenizer"):
            if key in entry:
                entry[key] = _beside(folder, entry[key], may_be_folder)
    elif isinstance(entry, str) and ((path := folder / entry).is_file() or (may_be_folder and path.is_dir())):
        return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return entry
