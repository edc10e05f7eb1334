"""Which model is whose base, instruct or large twin. Only labels: nothing is computed differently for it."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from compose import bundled
from compose.errors import ComposeError, first_line
from compose.models.spec import DType, ModelSpec

VARIANTS = ("base", "instruct", "large")


@dataclass(frozen=True)
class ModelChoice:
    """A model of a study.

    Args:
        name: A hub name or a local folder.
        family: The family that the report groups it under.
        variant: `base`, `instruct` or `large`.
        revision: A branch, tag or commit of a hub model.
        trust_remote_code: Let this model run the Python code that it comes with.
        tokenizer: A hub name or a folder to take this model's tokenizer from.
        chat_template_kwargs: Arguments for this model's chat template.
        dtype: The precision that this model runs in.
    """

    name: str
    family: str = ""
    variant: str = ""
    revision: str | None = None
    trust_remote_code: bool = False
    tokenizer: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    dtype: DType | None = None

    is_loaded = False

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}" if self.revision else self.name

    def spec(self, options: dict[str, Any]) -> ModelSpec:
        """Say how the model is loaded. What its own entry sets overrides the study's `options`."""
        own = {name: getattr(self, name, None) or value for name, value in options.items()}
        return ModelSpec(self.name, self.revision, **own)


def read_family(path: Path) -> list[ModelChoice]:
    """Read the models of a family file, such as `configs/models/smollm2.yaml`."""
    try:
        content = yaml.load(path.read_bytes(), Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ComposeError(f"{path} is not valid YAML ({first_line(error)}). Correct it.") from None
    well_formed = isinstance(content, dict) and all(isinstance(value, str) for value in content.values())
    if not well_formed or set(content) - set(VARIANTS) != {"family"}:
        raise ComposeError(f"{path} is not a family file. Give it `family`, and any of {', '.join(VARIANTS)}.")
    return [ModelChoice(content[variant], content["family"], variant) for variant in VARIANTS if variant in content]


def identified(choice: ModelChoice) -> ModelChoice:
    """Give a folder one spelling, take `name@revision` apart, and fill in the family if it is a bundled one."""
    name, revision = choice.name, choice.revision
    if (folder := Path(name).expanduser()).is_dir():
        folder = Path(os.path.normpath(Path.cwd() / folder))
        name = str(folder.relative_to(Path.cwd()) if Path.cwd() in folder.parents else folder)
    elif "@" in name and not revision:
        name, revision = name.split("@", 1)
    known = (model for file in sorted(bundled.ROOT.glob("configs/models/*.yaml")) for model in read_family(file))
    kin = next((model for model in known if model.name == name), choice)
    family, variant = choice.family or kin.family, choice.variant or kin.variant
    return replace(choice, name=name, family=family, variant=variant, revision=revision or None)
