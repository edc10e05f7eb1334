"""What a cache holds, and what its values were made from."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from compose.results.layout import Subject
from compose.results.migration import FORMAT, read_manifest
from compose.storage import fingerprint, is_stored, reading, write_json

MANIFEST = "manifest.json"
ITEMS = "items.parquet"


@dataclass(frozen=True)
class Manifest:
    """A manifest says what a cache holds, and what its values were made from."""

    subject: Subject
    prompt: str
    """The name of the prompt template that was read."""
    inputs: dict[str, Any]
    """Everything that shapes the values; `layers` among it."""
    n_items: int
    shard_size: int

    @classmethod
    def read(cls, folder: Path) -> "Manifest | None":
        """Read a cache's manifest, or return None if the folder has none."""
        if not is_stored(folder / MANIFEST):
            return None
        with reading(folder / MANIFEST):
            content = read_manifest(folder / MANIFEST)
            del content["fingerprint"]
            return cls(Subject(**content.pop("subject")), **content)

    def write(self, folder: Path) -> None:
        """Write the manifest into a cache's folder."""
        write_json(folder / MANIFEST, {"format": FORMAT, "fingerprint": self.fingerprint, **asdict(self)})

    @property
    def fingerprint(self) -> str:
        """The hash of the inputs, which every file of the cache carries."""
        return fingerprint([self.inputs])

    @property
    def shards(self) -> list[str]:
        """The names of all the shard files of a whole cache."""
        return [f"shard-{number:05d}.h5" for number in range(-(-self.n_items // self.shard_size))]
