"""Making a folder the cache that a stage has planned, before any of its shards is written."""

from pathlib import Path

from compose.activations.cache import Activations
from compose.activations.manifest import ITEMS, MANIFEST, Manifest
from compose.activations.pruning import mark_pruned, unprune
from compose.errors import ComposeError
from compose.results.stage_files import write_table


def is_claimed(cache: Activations) -> bool:
    """Say whether the cache's folder was made from the planned inputs, so that its shards can stay."""
    old = Manifest.read(cache.folder)
    return old is not None and (old.inputs, old.shard_size) == (cache.manifest.inputs, cache.manifest.shard_size)


def claim(cache: Activations, stays_pruned: bool) -> None:
    """Delete any shards with other values, and write the cache's items and manifest."""
    if not is_claimed(cache):
        for stale in [cache.folder / MANIFEST, *cache.folder.glob("shard-*.h5")]:
            stale.unlink(missing_ok=True)
    (mark_pruned if stays_pruned else unprune)(cache.folder)
    write_table(cache.folder / ITEMS, cache.items)  # labels and groups may change while the values stay
    cache.manifest.write(cache.folder)


def make_folder(folder: Path) -> None:
    """Make a folder, or the one on a scratch disk that it links to."""
    try:
        folder.resolve().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        if not folder.is_symlink():
            raise
        raise ComposeError(
            f"{folder} links to {folder.resolve()}, which cannot be made ({error.strerror}). "
            "Mount that disk, or delete the link."
        ) from None
