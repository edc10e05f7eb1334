"""The packages, configs and data that ship with Compose."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from pkgutil import resolve_name

from compose.errors import ComposeError

_PACKAGE = Path(__file__).parent
# A wheel has them inside the package; a checkout has them beside it.
ROOT = _PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent
HOME = _PACKAGE.parent
"""The folder that holds `compose` and the stages' packages."""
STAGE_PACKAGES = ("extract", "functional", "probes")


def import_stage_packages() -> None:
    """Import them from beside `compose`. Python would prefer a user's `extract.py` in the working directory."""
    for name in STAGE_PACKAGES:
        if name not in sys.modules and (spec := PathFinder.find_spec(name, [str(HOME)])) and spec.loader:
            sys.modules[name] = module = module_from_spec(spec)
            spec.loader.exec_module(module)


def name_clash(path: str) -> str | None:
    """Say what to do if the class `module.Class` cannot be imported because a user's module has a package's name."""
    if (name := path.partition(".")[0]) not in STAGE_PACKAGES:
        return None
    try:
        resolve_name(path)
    except (ImportError, AttributeError, ValueError):
        loaded = getattr(sys.modules.get(name), "__file__", None)
        for file in map(Path, filter(None, (f"{name}.py", f"{name}/__init__.py", loaded))):
            if file.is_file() and not file.samefile(HOME / name / "__init__.py"):
                return f"{file} has the name of Compose's own package `{name}`. Rename it."
    return None


def places(path: str | Path) -> tuple[Path, Path]:
    """Give the places where a file that the user names is looked for, in order."""
    return Path(path).expanduser(), ROOT / path


def find_config(path: str | Path) -> Path:
    """Find a config file in the working directory, or else among the bundled ones."""
    for candidate in places(path):
        if candidate.is_file():
            return candidate
    bundled = sorted(str(file.relative_to(ROOT)) for file in ROOT.glob("configs/*/*.yaml"))
    similar = [name for name in bundled if Path(name).parent == Path(path).parent]
    hint = f"Bundled there: {', '.join(similar)}." if similar else "Check the path."
    raise ComposeError(f"there is no config file {path}. {hint}")
