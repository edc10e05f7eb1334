"""Finding the model that a probe was fitted on, and refusing any other."""

from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from compose.engine.lazy import LazyModel, loaded_spec
from compose.errors import ComposeError, notice
from compose.models.loaded import HOOKED, IN_MEMORY, LoadedSpec
from compose.models.spec import ModelSpec

PLACEMENT = ("device", "device_map", "pack_size", "trust_remote_code")
"""These options change no value, so they are the caller's. Nor may a stranger's run folder allow a model's code."""

_COMMIT = "commit:"


def fitted_model(
    folder: Path, backbone: dict[str, Any], states: dict[str, Any], given: Any, options: dict[str, Any]
) -> LazyModel:
    """Return the model of the probe in `folder`, whose weights are not loaded yet.

    Args:
        folder: The probe's folder.
        backbone: The model's settings, as the run recorded them.
        states: The inputs of the states that the probe was fitted on.
        given: Where the model is now, if it has moved, or the model in memory.
        options: The fields of `ModelSpec` that the caller has set.
    """
    if stray := set(options) - {*PLACEMENT, "tokenizer"}:
        raise ComposeError(f"a probe takes no `{min(stray)}`. It takes {', '.join(PLACEMENT)} and tokenizer.")
    kept = {field.name for field in fields(ModelSpec)} - set(PLACEMENT)
    spec = ModelSpec(**{key: value for key, value in backbone.items() if key in kept})
    spec, weights = replace(spec, tokenizer=spec.tokenizer and _nearby(spec.tokenizer, folder)), states["weights"]
    if given is None or isinstance(given, str | PathLike):
        spec = replace(spec, **options)
        model = LazyModel(
            _recorded(spec, weights, folder) if given is None else replace(spec, name=str(given), revision=None)
        )
    else:
        model = LazyModel(_as_recorded(loaded_spec(given, options.get("tokenizer")), spec, options))
    if not _is_same(model, spec, weights, folder):
        raise ComposeError(
            f"{folder} was fitted on {backbone['name']}, and {model.spec} has other weights, or another config or "
            f"tokenizer ({model.identity}, not {weights}). Name that very model with --model."
        )
    _compare_hooks(HOOKED in weights, model, folder)
    if model.encoder(states["chat"]).settings.get("chat template") != states.get("chat template"):
        raise ComposeError(f"{folder} was fitted under another chat template than {model.spec} has. Fit it again.")
    if "max_new_tokens" in states and any(states.get(key) != value for key, value in model.stopping.items()):
        raise ComposeError(
            f"{folder} was fitted on answers that did not stop at the tokenizer's end token. "
            "Run its study again with --overwrite."
        )
    return model


def _recorded(spec: ModelSpec, weights: str, folder: Path) -> ModelSpec:
    """Find the files of the model that the run recorded."""
    if weights.startswith(IN_MEMORY):
        raise ComposeError(
            f"{folder} was fitted on a loaded model. Give that model, or the folder that it is saved in."
        )
    if weights.startswith(_COMMIT):  # a branch may have moved on
        return replace(spec, revision=weights.removeprefix(_COMMIT))
    spec = replace(spec, name=_nearby(spec.name, folder))
    if "files:" in weights and not Path(spec.name).is_dir():
        raise ComposeError(f"the probe's model {spec.name} is no longer there. Name its new place with --model.")
    return spec


def _as_recorded(loaded: LoadedSpec, recorded: ModelSpec, options: dict[str, Any]) -> LoadedSpec:
    """Have a loaded model read its texts as the probe's did."""
    if stray := set(options) - {"tokenizer", "pack_size", "trust_remote_code"}:
        raise ComposeError(f"a loaded model runs where it is. Leave `{min(stray)}` out.")
    reading = {name: getattr(recorded, name) for name in ("masking", "stack", "chat_template_kwargs")}
    return replace(loaded, pack_size=options.get("pack_size", loaded.pack_size), **reading)


def _is_same(model: LazyModel, recorded: ModelSpec, weights: str, folder: Path) -> bool:
    """A hash of files and one of memory do not compare, so there the files are loaded, and their contents hashed."""
    spec, was_loaded = model.spec, weights.startswith(IN_MEMORY)
    if model.identity == weights:
        return True
    if was_loaded:
        digest = spec.loaded.digest if isinstance(spec, LoadedSpec) else _digest_of_files(model)
        return digest == weights.removeprefix(IN_MEMORY).partition(HOOKED)[0]
    if not isinstance(spec, LoadedSpec):
        return False
    try:
        on_cpu = replace(
            recorded,
            device="cpu",
            trust_remote_code=spec.trust_remote_code and recorded.name == spec.loaded.model.name_or_path,
        )
        saved = LazyModel(_recorded(on_cpu, weights, folder))
        if saved.identity != weights:
            raise ComposeError(f"{saved.spec} has changed since.")
        return spec.loaded.digest is not None and spec.loaded.digest == _digest_of_files(saved)
    except ComposeError as error:
        raise ComposeError(
            f"a loaded model can only be checked against the probe's own checkpoint, but {error}"
        ) from None


def _digest_of_files(model: LazyModel) -> str | None:
    digest = loaded_spec(model.backbone(chat=False)).loaded.digest
    model.release()
    return digest


def _compare_hooks(had_hooks: bool, model: LazyModel, folder: Path) -> None:
    if has_hooks := HOOKED in model.identity:
        fitted = "cannot be compared with those that it was fitted under" if had_hooks else "it was not fitted under"
        notice(f"the probe reads {model.spec} through hooks, which {fitted}.")
    if had_hooks and not has_hooks:
        raise ComposeError(f"{folder} was fitted on a model with hooks. Give the loaded model with those hooks on it.")


def _nearby(name: str, folder: Path) -> str:
    """A run records a local model by its path from the working directory, which is often above the run folder."""
    places = (start / name for start in (Path(), *folder.resolve().parents))
    return next((str(place) for place in places if any(place.glob("*config.json"))), name)
