"""The classes that users name for their own probes. Light to import, so that --help answers at once."""

import inspect
from pkgutil import resolve_name
from typing import Any

from compose.bundled import name_clash
from compose.errors import ComposeError, first_line
from compose.storage import fingerprint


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


def class_identity(path: str) -> dict[str, Any]:
    """Describe a user's class as a saved probe records it: by its path, and by a hash of its code."""
    found = user_class(path, object)
    try:  # the whole module, for the constants and functions that the class uses
        return {"class_path": path, "code": fingerprint([inspect.getsource(inspect.getmodule(found) or found)])}
    except (OSError, TypeError):  # compiled, or typed into an interpreter
        return {"class_path": path, "code": ""}
