"""The configs and data that ship with Compose."""

from pathlib import Path

from compose.errors import ComposeError

_PACKAGE = Path(__file__).parent
# A wheel has them inside the package; a checkout has them beside it.
ROOT = _PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent


def find_config(path: str | Path) -> Path:
    """Find a config file in the working directory, or else among the bundled ones."""
    for candidate in (Path(path).expanduser(), ROOT / path):
        if candidate.is_file():
            return candidate
    bundled = sorted(str(file.relative_to(ROOT)) for file in ROOT.glob("configs/*/*.yaml"))
    similar = [name for name in bundled if Path(name).parent == Path(path).parent]
    hint = f"Bundled there: {', '.join(similar)}." if similar else "Check the path."
    raise ComposeError(f"there is no config file {path}. {hint}")
