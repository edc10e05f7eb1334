"""All that Compose knows of the files that earlier releases wrote.

A file is upgraded in memory as it is read, so opening a run writes nothing, and a kill or a read-only folder can lose
nothing. Format 2 is the present one. What format 1 never recorded, such as token probabilities, is simply missing,
and the next run of its study adds it.
"""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from compose.errors import DamagedError
from compose.storage import read_versioned, reading

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

FORMAT = 2
"""The format of `result.json` and `manifest.json`."""

_KINDS_BY_CLASSES = {("option 1", "option 2"): "candidates", ("first", "second"): "similarity"}


def read_result(path: Path) -> dict[str, Any]:
    """Read a `result.json` of any format as one of the present format."""
    content = read_versioned(path, FORMAT)
    content.setdefault("tables", ["predictions"])
    if "kind" not in (subject := content["subject"]):
        subject["kind"] = content["inputs"].get("kind") or _kind_of_answers(path.parents[1], subject["classes"])
    return content


def read_manifest(path: Path) -> dict[str, Any]:
    """Read a `manifest.json` of any format as one of the present format."""
    content = read_versioned(path, FORMAT)
    if "kind" in content:
        content["subject"]["kind"] = content.pop("kind")
    return content


def _kind_of_answers(subject_folder: Path, classes: list[str]) -> str:
    """Format 1 names the task's kind only where hidden states were read. Without any, the classes have to tell."""
    with suppress(DamagedError), reading(path := subject_folder / "activations" / "manifest.json"):
        cached = read_manifest(path)["subject"]
        if cached["classes"] == classes:
            return cached["kind"]
    return _KINDS_BY_CLASSES.get((classes[0], classes[1]), "choice")


def validation_rows(predictions: pd.DataFrame) -> pd.DataFrame | None:
    """Find a probe's validation rows among its predictions, where format 1 kept them unless it cross-validated."""
    layers = predictions.loc[predictions["chosen"], "layer"]
    rows = predictions[(predictions["split"] == "validation") & predictions["layer"].isin(layers)]
    return rows if len(rows) else None


def candidate_starts(items: pd.DataFrame) -> list[int]:
    """Say where the candidate starts in each text of a cache. Format 1 does not know, so the whole text counts."""
    return items["candidate_start"].tolist() if "candidate_start" in items else [0] * len(items)


def lacks_vectors(vectors: "NDArray") -> bool:
    """Say whether a similarity task's tokens were stored without their input embeddings, as both releases did."""
    return not vectors.shape[1]


def geometry_fields(tensors: dict[str, "Tensor"]) -> dict[str, "Tensor"]:
    """Upgrade the stored directions of an intervention. Format 1 had one, the difference of two classes' means."""
    if "difference" not in tensors:
        return tensors
    means = tensors["difference"].new_zeros(2, *tensors["difference"].shape)
    means[1] = tensors["difference"]
    ranked = {name: tensors[name].unsqueeze(-2) for name in ("left", "right", "random")}
    return {name: tensor for name, tensor in tensors.items() if name != "difference"} | ranked | {"means": means}
