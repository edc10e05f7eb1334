"""The dtype in which a run folder began a model, which `auto` keeps on whatever device the work goes on."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from compose.errors import DamagedError
from compose.models.families import ModelChoice, identified
from compose.models.spec import ModelSpec
from compose.results import StageResult
from compose.results.layout import folder_name
from compose.results.stage_files import MARKER


def as_begun(spec: ModelSpec, out: Path) -> ModelSpec:
    """Replace the dtype `auto` by that of the model's states and results in `out`, if there are any."""
    if spec.dtype != "auto":
        return spec
    from compose.activations import Manifest  # which brings torch

    folder, dtypes = out / folder_name(identified(ModelChoice(spec.name)).name), set()
    for stage in filter(Path.is_dir, folder.glob("*/*/*")):
        with suppress(DamagedError):  # its own stage deals with that
            if found := StageResult.read(stage) if (stage / MARKER).is_file() else Manifest.read(stage):
                dtypes.add(found.inputs.get("states", found.inputs).get("dtype"))
    # Tasks may have been asked for in several, and then the most exact is kept.
    return replace(spec, dtype=next((one for one in ("float32", "float16", "bfloat16") if one in dtypes), "auto"))
