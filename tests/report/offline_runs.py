"""Offline W&B runs, read back from their files."""

import gzip
import json
import struct
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

_BLOCK, _HEADER = 32768, 7


@dataclass
class OfflineRun:
    folder: Path
    id: str = ""
    group: str = ""
    tags: list = field(default_factory=list)
    config: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    axes: dict = field(default_factory=dict)
    """The key that each key is drawn against."""
    exit_code: int | None = None

    @property
    def summary(self):
        return {key: value for row in self.history for key, value in row.items()}

    def table(self):
        (path,) = self.folder.glob("files/media/table/items*.json")
        content = json.loads(path.read_text(encoding="utf-8"))
        return [dict(zip(content["columns"], row, strict=True)) for row in content["data"]]


def read_runs(out):
    """In the order in which they ended."""
    return [_read(path) for path in sorted(out.glob("wandb/offline-run-*/*.wandb"), key=lambda p: p.stat().st_mtime_ns)]


def files_with(text, *folders):
    """The files that hold `text` in any letter case: as it is, JSON-escaped, compressed, or across a log's blocks."""
    forms = {text.lower().encode(), json.dumps(text.lower())[1:-1].encode()}
    files = {file.resolve() for folder in folders for file in Path(folder).rglob("*") if file.is_file()}
    return sorted(file for file in files if any(form in part.lower() for part in _contents(file) for form in forms))


def _contents(file):
    yield file.name.encode()
    yield (data := file.read_bytes())
    if file.suffix == ".wandb":
        yield from (record.SerializeToString() for record in _records(data))
    elif data.startswith(b"\x1f\x8b"):
        yield gzip.decompress(data)
    elif zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            yield from map(archive.read, archive.namelist())


def _read(path):
    run = OfflineRun(path.parent)
    for record in _records(path.read_bytes()):
        match record.WhichOneof("record_type"):
            case "run":
                run.id, run.group, run.tags = record.run.run_id, record.run.run_group, list(record.run.tags)
                run.config |= _values(record.run.config.update)
            case "history":
                run.history.append(_values(record.history.item))
            case "metric":
                run.axes[record.metric.name] = record.metric.step_metric
            case "exit":
                run.exit_code = record.exit.exit_code
    return run


def _values(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def _records(data):
    """The file is a LevelDB log: blocks of chunks, each with a checksum, a length and its place in a record."""
    at, pending = _HEADER, b""
    while at + _HEADER <= len(data):
        if (left := _BLOCK - at % _BLOCK) < _HEADER:
            at += left
            continue
        _, length, place = struct.unpack_from("<IHB", data, at)
        pending += data[at + _HEADER : at + _HEADER + length]
        at += _HEADER + length
        if place in (1, 4):  # whole, or last
            yield Record.FromString(pending)
            pending = b""
