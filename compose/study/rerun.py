"""Telling, without torch or pandas, that a study has nothing to do.

A run that ends with everything current records the state of all that it read, and of its run folder. If a rerun finds
every file as it was, it would do nothing, and so it only prints the summary again. Any doubt leads to a full run.
"""

import json
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from compose import bundled
from compose.storage import file_state, fingerprint, is_settled, read_versioned, sha256, write_json
from compose.study.config import Study

_RECORD = ".current"
_FORMAT = 1
_VARIABLES = ("COMPOSE_", "HF_", "TRANSFORMERS_", "WANDB_")
_OWN_CODE = {"class_path", "network", "module", "source"}
"""These keys under `stages` bring in code or folders that may depend on anything."""


@dataclass(frozen=True)
class Sources:
    """What a study's tasks and models are read from."""

    paths: list[str]
    models: list[list[Any]]
    """The name and the revision of each model, and of each tokenizer that is given apart."""
    data_sets: list[str]
    """Those that come from the hub."""


@dataclass
class Watch:
    """The state of a study's inputs before it runs, to be recorded if the run leaves everything current."""

    study: Study
    sources: Sources
    inputs: str
    recent: dict[str, str]
    """The hashes of files that were so new that a further write might not change their times."""
    markers: str = ""

    @classmethod
    def start(cls, study: Study) -> "Watch | None":
        """Look at the inputs, or return None if this study can have no shortcut."""
        if study.dry_run or study.model_index is not None or study.devices * study.num_nodes != 1:
            return None
        with suppress(Exception):  # whatever is wrong, the run itself explains it
            if not _brings_code(study.stages) and (sources := _sources(study)):
                inputs, files = _inputs(study, sources)
                return cls(study, sources, inputs, _recent(files))
        return None

    def before_tables(self) -> None:
        """Note the results from which the tables are about to be made."""
        self.markers = _states(self.study.out.glob("*/*/*/*/result.json"))

    def record(self, summary: str) -> None:
        """Record that the run folder is current, unless another job has added a result since the tables were made."""
        out = self.study.out
        with suppress(OSError):  # such a job may also delete a file meanwhile
            files = list(_outputs(out))
            found = {"outputs": _states(files), "recent": self.recent | _recent(files), "summary": summary}
            if self.markers == _states(out.glob("*/*/*/*/result.json")):
                about = {"format": _FORMAT, "sources": asdict(self.sources), "inputs": self.inputs}
                write_json(out / _RECORD, about | found)


def current_summary(study: Study) -> str | None:
    """Return what the study printed when it last ran to the end, unless anything has changed since."""
    with suppress(Exception):  # a damaged record, a vanished file or a silent hub all mean a full run
        record = read_versioned(study.out / _RECORD, _FORMAT)
        if (
            record["outputs"] == _states(_outputs(study.out))
            and record["inputs"] == _inputs(study, Sources(**record["sources"]))[0]
            and all(sha256(Path(file)) == digest for file, digest in record["recent"].items())
        ):
            return record["summary"]
    return None


def _sources(study: Study) -> Sources | None:
    """List the sources, or return None if a task runs code that may read anything: lm-eval's, or a marking."""
    from compose.study.plan import chosen_models
    from compose.tasks.harness import PREFIX
    from compose.tasks.spec import find_task, read_spec

    # A name that is no file today may be one tomorrow, and would then be found first.
    paths = [name for entry in study.models if (name := str(getattr(entry, "name", entry))).endswith((".yaml", ".yml"))]
    data_sets, copies = [], os.environ.get("COMPOSE_DATA")
    for name in (str(getattr(entry, "name", entry)) for entry in study.tasks):
        if name.startswith(PREFIX):
            return None
        spec = read_spec(file := find_task(name))
        if not spec.marking.isidentifier():
            return None
        source, files = spec.source, spec.source.files or []
        names = [files] if isinstance(files, str) else files.values() if isinstance(files, dict) else files
        paths += [str(file), *(str(file.parent / Path(one).expanduser()) for one in names)]
        paths += [name] if Path(name).expanduser() != file and Path(name).suffix else []
        if copies and source.local:
            paths.append(str(Path(copies, source.local)))
        elif source.hub and Path(source.hub).exists():
            paths.append(source.hub)
        elif source.hub:  # a download needs no watching, as its checksum is in the task file
            data_sets.append(source.hub)
    specs = [study.model_spec(choice) for choice in chosen_models(study).values()]
    models = [[spec.name, spec.revision] for spec in specs]
    for tokenizer in filter(None, (spec.tokenizer for spec in specs)):
        name, _, revision = (tokenizer, "", "") if Path(tokenizer).expanduser().is_dir() else tokenizer.partition("@")
        models.append([name, revision or None])
    return Sources(paths, models, data_sets)


def _inputs(study: Study, sources: Sources) -> tuple[str, list[Path]]:
    """A hash of the state of all that decides a study's results, and the files among that."""
    paths = [*(bundled.HOME / name for name in ("compose", *bundled.STAGE_PACKAGES)), bundled.ROOT / "configs"]
    paths += [Path(path).expanduser() for path in sources.paths]
    files = [file for path in paths for file in _files(path)]
    commits = [commit for name, revision in sources.models for commit in _model(name, revision, files)]
    if sources.data_sets:
        from huggingface_hub import dataset_info

        commits += [str(dataset_info(name, timeout=5).sha) for name in sources.data_sets]
    installed = [found.name for folder in sys.path for found in sorted(Path(folder).glob("*.dist-info"))]
    variables = {name: value for name, value in os.environ.items() if name.startswith(_VARIABLES)}
    about = [repr(study), str(Path.cwd()), sys.version, installed, variables, commits, _states(files)]
    return fingerprint(about), files


def _model(name: str, revision: str | None, files: list[Path]) -> Iterator[str]:
    """Yield the commits of a hub model and of an adapter's base, and add a local one's files to `files`."""
    if (folder := Path(name).expanduser()).is_dir():
        files += sorted(filter(Path.is_file, folder.iterdir()))
    else:
        from huggingface_hub import hf_hub_download

        folder = Path(hf_hub_download(name, "config.json", revision=revision)).parent
        yield folder.name
    if (adapter := folder / "adapter_config.json").is_file():
        config = json.loads(adapter.read_bytes())
        yield from _model(config["base_model_name_or_path"], config.get("revision"), files)


def _outputs(out: Path) -> Iterator[Path]:
    """The files that a study writes. A log that the user keeps beside them is none."""
    yield from (file for ending in ("csv", "json", "html") for file in sorted(out.glob(f"*.{ending}")))
    subjects = (folder for folder in sorted(out.glob("*/*/*")) if folder.parents[1].name != "wandb")
    for folder in (out / "figures", out / "tables", *subjects):
        yield from _files(folder)


def _files(path: Path) -> Iterator[Path]:
    """Every file at or below `path`, through links too."""
    if path.is_dir():
        for inner in sorted(path.iterdir()):
            yield from _files(inner) if inner.name != "__pycache__" and inner.suffix != ".lock" else ()
    elif path.exists():
        yield path


def _states(files: Iterable[Path]) -> str:
    return fingerprint(sorted([str(file), file_state(file)] for file in files))


def _recent(files: Iterable[Path]) -> dict[str, str]:
    """Hash the files that changed within the last tick of their file system's clock."""
    now = time.time_ns()
    return {str(file): sha256(file) for file in files if not is_settled(file_state(file), now)}


def _brings_code(entry: object) -> bool:
    return isinstance(entry, dict) and any(key in _OWN_CODE or _brings_code(inner) for key, inner in entry.items())
