"""Finding the model that a probe was fitted on, and refusing any other."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from compose.engine.lazy import LazyModel
from compose.errors import ComposeError
from compose.models.spec import ModelSpec

PLACEMENT = ("device", "device_map", "pack_size", "trust_remote_code")
"""These options change no value, so they are the caller's. Nor may a stranger's run folder allow a model's code."""

_COMMIT = "commit:"


def fitted_model(
    folder: Path, backbone: dict[str, Any], states: dict[str, Any], name: str | None, options: dict[str, Any]
) -> LazyModel:
    """Return the model of the probe in `folder`, whose weights are not loaded yet.

    Args:
        folder: The probe's folder.
        backbone: The model's settings, as the run recorded them.
        states: The inputs of the states that the probe was fitted on.
        name: Where the model is now, if it has moved.
        options: The fields of `ModelSpec` that the caller has set.
    """
    if stray := set(options) - {*PLACEMENT, "tokenizer"}:
        raise ComposeError(f"a probe takes no `{min(stray)}`. It takes {', '.join(PLACEMENT)} and tokenizer.")
    kept = {field.name for field in fields(ModelSpec)} - set(PLACEMENT)
    spec = ModelSpec(**{key: value for key, value in backbone.items() if key in kept})
    spec = replace(replace(spec, tokenizer=spec.tokenizer and _nearby(spec.tokenizer, folder)), **options)
    if name is not None:
        spec = replace(spec, name=name, revision=None)
    elif states["weights"].startswith(_COMMIT):  # a branch may have moved on
        spec = replace(spec, revision=states["weights"].removeprefix(_COMMIT))
    else:
        spec = replace(spec, name=_nearby(spec.name, folder))
        if "files:" in states["weights"] and not Path(spec.name).is_dir():
            raise ComposeError(f"the probe's model {spec.name} is no longer there. Name its new place with --model.")
    model = LazyModel(spec)
    if model.identity != states["weights"]:
        raise ComposeError(
            f"{folder} was fitted on {backbone['name']}, and {model.spec} has other weights, or another config or "
            f"tokenizer ({model.identity}, not {states['weights']}). Name that very model with --model."
        )
    if model.encoder(states["chat"]).settings.get("chat template") != states.get("chat template"):
        raise ComposeError(f"{folder} was fitted under another chat template than {model.spec} has. Fit it again.")
    if "max_new_tokens" in states and any(states.get(key) != value for key, value in model.stopping.items()):
        raise ComposeError(
            f"{folder} was fitted on answers that did not stop at the tokenizer's end token. "
            "Run its study again with --overwrite."
        )
    return model


def _nearby(name: str, folder: Path) -> str:
    """A run records a local model by its path from the working directory, which is often above the run folder."""
    places = (start / name for start in (Path(), *folder.resolve().parents))
    return next((str(place) for place in places if any(place.glob("*config.json"))), name)
