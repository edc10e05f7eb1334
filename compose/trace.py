"""What a study consulted, as each reader of a file or of the hub notes it.

The runner alone decides what is stale, but needs torch, the tokenizer and every prompt for that. Where nothing in the
trace has changed, it would decide as it did before, so the command only repeats its summary. Any doubt means a run.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from compose import bundled
from compose.storage import file_state, fingerprint, read_versioned, time_to_settle, write_json

_FORMAT = 2
_PACKAGES = ("compose", *bundled.STAGE_PACKAGES)
_VARIABLES = ("COMPOSE_", "HF_", "TRANSFORMERS_", "WANDB_")


@dataclass
class _Trace:
    seen: dict[str, str] = field(default_factory=dict)
    """What each look found, by its kind and arguments in JSON."""
    summary: str | None = None
    is_whole: bool = True


_active: list[_Trace] = []


def run_or_repeat(record: Path, asked: str, run: Callable[[], None]) -> None:
    """Print what was concluded when the same was last `asked`, unless its trace has changed. Otherwise, `run`."""
    installed = [found.name for folder in sys.path for found in sorted(Path(folder).glob("*.dist-info"))]
    variables = {name: value for name, value in os.environ.items() if name.startswith(_VARIABLES)}
    key = fingerprint([asked, str(Path.cwd()), sys.version, installed, variables])
    with suppress(Exception):  # a damaged record, a vanished file or a silent hub
        old = read_versioned(record, _FORMAT)
        if old["key"] == key and all(_look(*json.loads(look)) == found for look, found in old["seen"].items()):
            print(old["summary"])
            return
    _active.append(trace := _Trace())
    try:
        for folder in (*(bundled.HOME / name for name in _PACKAGES), bundled.ROOT / "configs"):
            reads(folder)
        run()
    finally:
        _active.pop()
    if trace.is_whole and trace.summary is not None:
        write_json(record, {"format": _FORMAT, "key": key, "seen": trace.seen, "summary": trace.summary})


def reads(path: Path, *patterns: str) -> None:
    """Note, before it is read, all that is at or below `path`, or only its files that match. It need not exist."""
    consults("files", str(path.absolute()), *patterns)


def consults(*look: str | None, found: str | None = None) -> None:
    """Note a look of a kind that `_look` knows. It is taken now, unless the caller has `found` the answer."""
    for trace in _active:
        try:
            if (name := json.dumps(look)) not in trace.seen:
                trace.seen[name] = found or _look(*look)
        except Exception:  # whatever is wrong, the reader itself explains it
            trace.is_whole = False


def runs(code: str) -> None:
    """Note the dotted path of a class or function. Any but Compose's own may consult anything."""
    if code.partition(".")[0] not in _PACKAGES:
        gives_up()


def gives_up() -> None:
    """Let the next command run, whatever has changed."""
    for trace in _active:
        trace.is_whole = False


def concludes(summary: str) -> None:
    """Note what a run printed at its end."""
    for trace in _active:
        trace.summary = summary


def _look(*look: str | None) -> str:
    match look:
        case "files", str(path), *patterns:
            found = [file for pattern in patterns for file in Path(path).glob(str(pattern)) if file.is_file()]
            states = {str(file): file_state(file) for file in (found if patterns else _files(Path(path)))}
            time.sleep(max(map(time_to_settle, states.values()), default=0))  # so that any later write shows
            return fingerprint([states])
        case "model", str(name), str(file), revision:
            from huggingface_hub import hf_hub_download

            return Path(hf_hub_download(name, file, revision=revision)).parent.name
        case "data set", str(name), revision:
            from huggingface_hub import dataset_info

            return str(dataset_info(name, revision=revision, timeout=5).sha)
    raise ValueError(f"{look} is no look")


def _files(path: Path) -> Iterator[Path]:
    """Every file at or below `path`, through links too."""
    if path.is_dir():
        for inner in path.iterdir():
            yield from _files(inner) if inner.name != "__pycache__" and inner.suffix != ".lock" else ()
    elif path.exists():
        yield path
