"""The texts that are timed, and the model that reads them."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from benchmarks.made_up import Asked, made_up

if TYPE_CHECKING:
    from compose.tasks import Task


@dataclass(frozen=True)
class Workload:
    """A sample of a built-in task's test items, in the prompt template of that number."""

    task: str
    template: int
    items: int
    longer: int = 1
    """The texts are about this many times longer than PLANE's, and the batches that many times smaller."""
    templates_of: str | None = None
    """Another task, whose template is used."""
    lettered: bool = False


@dataclass(frozen=True)
class Setting:
    """What a run of the benchmarks measures, and where it keeps its files."""

    model: str
    dtype: str
    device: str
    mini: bool
    """Use made-up texts in place of the public data."""
    scale: float
    rounds: int
    folder: Path
    wide_layers: int

    @property
    def tolerance(self) -> float:
        return 1e-4 if self.dtype == "float32" else 1e-1

    @property
    def kept(self) -> Path:
        """This folder holds what later runs reuse: the converted model, and its states for the probes."""
        folder = self.folder / "kept" / Path(self.model).name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def batch_sizes(self, longer: int = 1) -> list[int]:
        return [max(1, size // longer) for size in ([16, 48, 128] if self.device == "cpu" else [128, 512, 2048])]

    def scaled(self, items: int) -> int:
        return max(2, round(items * self.scale))

    def asked(self, workload: Workload) -> Asked:
        items = self.scaled(workload.items)
        if self.mini:
            return made_up("lettered" if workload.lettered else workload.task, items)
        # Imported here, so that the made-up texts run where only the engine's libraries are installed.
        from compose.tasks import multiple_choice, questions
        from compose.tasks.spec import find_task, read_spec

        prompt = read_spec(find_task(workload.templates_of or workload.task)).prompts[workload.template - 1]
        whole = (multiple_choice if workload.lettered else questions)(public_task(workload.task), prompt)
        sample = whole[_whole_groups(whole.items["group"], items)]
        return Asked(sample.contexts, sample.candidates, sample.items["label"].tolist())


PLANE = Workload("plane", 2, 256)
SCAN = Workload("scan", 1, 16, longer=4)


@cache
def public_task(name: str) -> "Task":
    from compose.tasks import load_task

    return load_task(name)


def unrelated(setting: Setting, count: int) -> list[str]:
    """Take sentences of AddOne, and begin each with a word of its own, so that next to nothing is shared."""
    count = setting.scaled(count)
    if setting.mini:
        sentences = [text.split("\n")[0].removeprefix("Premise: ") for text in made_up("addone", count).contexts]
    else:
        sentences = public_task("addone").cells["premise"].drop_duplicates().tolist()
    words = sorted({word for sentence in sentences for word in sentence.lower().split() if word.isalpha()})
    firsts = np.resize(np.random.default_rng(0).permutation(words), count)
    return [f"{first} {sentence}" for first, sentence in zip(firsts, sentences, strict=False)]


def _whole_groups(groups: pd.Series, size: int) -> list[int]:
    """Groups in a seeded order until `size` items are reached: a sample of single items would share far less."""
    codes = pd.factorize(groups)[0]
    rank = np.random.default_rng(0).permutation(codes.max() + 1)[codes]
    return sorted(np.argsort(rank, kind="stable")[:size].tolist())
