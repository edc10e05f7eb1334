"""The files behind a source's `url`: downloaded once, or found under COMPOSE_DATA, and always checked."""

import os
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from compose import trace
from compose.errors import ComposeError, first_line, no_room
from compose.storage import sha256
from compose.tasks.entries import Source


def downloaded(source: Source) -> dict[str, Path]:
    """Return the local path of each file of a source that has a `url`, by the file's name there."""
    url = str(source.url)
    if isinstance(source.sha256, dict):
        return {name: _file(url + name, name, checksum, source.local) for name, checksum in source.sha256.items()}
    name = PurePosixPath(unquote(urlsplit(url).path)).name
    return {name: _file(url, name, str(source.sha256), source.local)}


def _file(url: str, name: str, checksum: str, local: str | None) -> Path:
    copy = Path(local or "", name)
    if copies := os.environ.get("COMPOSE_DATA"):
        trace.reads(path := Path(copies).expanduser() / copy)
        if path.is_file():
            if sha256(path) != checksum:
                raise ComposeError(f"{path} does not have the `sha256` of the task file. Replace it with {url}.")
            return path
        if local:
            raise ComposeError(
                f"COMPOSE_DATA is set, but {path} does not exist. Save {url} there, or unset COMPOSE_DATA."
            )
    return _cached(url, checksum, copy)


def _cached(url: str, checksum: str, copy: Path) -> Path:
    import pooch
    from huggingface_hub import constants

    # Beside the hub's files, so that one HF_HOME carries all that `fetch` downloads.
    path = Path(constants.HF_ASSETS_CACHE, "compose", f"{checksum[:12]}-{copy.name}")
    by_hand = f"save it as DIR/{copy} and set COMPOSE_DATA=DIR"

    def download(url: str, into: str, registry: None) -> None:
        if constants.HF_HUB_OFFLINE:
            raise ComposeError(
                f"{url} is not downloaded yet, and HF_HUB_OFFLINE is set. "
                f"Run `python -m compose fetch` where there is a network, or {by_hand}."
            )
        pooch.HTTPDownloader()(url, into, registry)

    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(url, f"sha256:{checksum}", path.name, path.parent, downloader=download))
    except ComposeError:
        raise
    except OSError as error:  # which includes the errors of `requests`
        cause = f"{url} could not be downloaded ({first_line(error)})"
        raise no_room(error, path) or ComposeError(f"{cause}. Check `url` and your network, or {by_hand}.") from error
    except ValueError as error:
        raise ComposeError(
            f"the download of {url} does not have the `sha256` of the task file, and was deleted. "
            "Try again, check that `url` gives the raw file, or correct `sha256` if the file has changed on purpose."
        ) from error
