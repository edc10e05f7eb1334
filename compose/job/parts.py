"""The file of one chunk's outputs: a table with a row for each item, and checksums."""

from pathlib import Path

import pandas as pd

from compose.storage import DELETE_PART, atomic_write, reading


def write_part(path: Path, table: pd.DataFrame) -> None:
    """Store a chunk's outputs, whole or not at all."""
    with atomic_write(path) as partial:
        table.to_parquet(partial, index=False, write_page_checksum=True)


def read_part(path: Path, items: pd.Index) -> pd.DataFrame:
    """Read a chunk's outputs, under the index of its items. A file with another number of rows is damaged."""
    with reading(path, DELETE_PART):
        return pd.read_parquet(path, page_checksum_verification=True).set_axis(items)
