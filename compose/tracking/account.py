"""What the user has told W&B itself: whether to upload, and who is logged in.

Asking wandb would import it and start its service, and may prompt or call its server. So its files are read here.
"""

import configparser
import netrc
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

_PUBLIC_HOSTS = {"api.wandb.ai", "api.forge.coreweave.com"}


def wandb_setting(name: str) -> tuple[str, str]:
    """Return the value of one of W&B's settings and where it is set, or two empty strings if it is not.

    As in wandb, the environment comes first, then the working directory's settings file, then the user's.
    """
    if value := os.environ.get(variable := f"WANDB_{name.upper()}"):
        return value, variable
    files = [_project_file(Path()), Path(os.environ.get("WANDB_CONFIG_DIR") or "~/.config/wandb", "settings")]
    if root := os.environ.get("WANDB_DIR"):
        files.append(_project_file(Path(root)))  # `wandb offline` then writes here, though wandb does not read it back
    for file in files:
        settings = configparser.ConfigParser(interpolation=None)
        with suppress(configparser.Error, UnicodeError):  # wandb, too, passes over a damaged file
            settings.read(file.expanduser())
            if value := settings.get("default", name, fallback=""):
                return value, str(file)
    return "", ""


def logged_in() -> bool:
    """Return whether W&B would find credentials for its server."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlsplit(wandb_setting("base_url")[0]).netloc
    hosts = _PUBLIC_HOSTS if not host or host in _PUBLIC_HOSTS else {host}
    names = [os.environ["NETRC"]] if "NETRC" in os.environ else ["~/.netrc", "~/_netrc"]
    for name in names:
        with suppress(OSError, UnicodeError, netrc.NetrcParseError):
            return not hosts.isdisjoint(netrc.netrc(str(Path(name).expanduser())).hosts)
    return False


def _project_file(root: Path) -> Path:
    is_hidden = os.path.exists(root / ".wandb")  # noqa: PTH110 (Path.exists raises where the folder is unreadable)
    return root / (".wandb" if is_hidden else "wandb") / "settings"
