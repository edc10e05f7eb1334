"""The classes that users name for their own probes. Light to import, so that --help answers at once."""

from pkgutil import resolve_name

from compose.bundled import name_clash
from compose.errors import ComposeError, first_line


def user_class(path: str, base: type) -> type:
    """Import the class that a user has named, which must derive from `base`."""
    try:
        found = resolve_name(path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        fix = name_clash(path) or "Write it as module.Class, with the module in the working directory or installed."
        raise ComposeError(f"the probe {path} cannot be imported ({first_line(error)}). {fix}") from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ComposeError(f"{path} is not a subclass of {base.__module__}.{base.__name__}. Choose one that is.")
    return found


def is_built_in(found: type) -> bool:
    """Say whether a class is one of our estimators, which go on reading what they saved when their source changes."""
    return found.__module__.startswith("compose.estimators.")
