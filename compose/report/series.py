"""Who is compared: a model under one condition in one run, with the name and look that it keeps."""

from collections.abc import Sequence
from dataclasses import dataclass

from compose.conditions import Condition
from compose.models.families import VARIANTS
from compose.report.names import clip, one_line, short_names
from compose.results import StoredRun, Subject

# Okabe and Ito's colour-blind-safe hues, with Tol's indigo in place of a yellow that fades on white.
HUES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#332288", "#56b4e9", "#555555")
_SHADES = (0.0, 0.35, -0.4)
_MARKERS = "os^DvP<X>ph*"


@dataclass(frozen=True)
class Look:
    """How a series is drawn. Colour and marker tell the model, and `setting` numbers the run and condition."""

    colour: str
    marker: str
    setting: int


@dataclass(frozen=True)
class Series:
    """One model under one condition in one run: a row of the tables, and a line of the figures."""

    run: int
    """A position among the compared runs, whose names may be equal."""
    model: str
    family: str
    variant: str
    condition: Condition
    name: str
    """The model's short name."""
    run_name: str
    """Empty when there is only one run."""
    look: Look

    @property
    def suffix(self) -> str:
        """What follows a name to tell the condition and the run."""
        condition = "" if self.condition == Condition() else f" ({one_line(str(self.condition))})"
        return condition + (f" [{self.run_name}]" if self.run_name else "")

    @property
    def label(self) -> str:
        return self.name + self.suffix


def run_names(runs: Sequence[StoredRun]) -> list[str]:
    """Return the runs' names, or their folders' where those would not tell them apart."""
    names = [clip(run.name) for run in runs]
    return names if len(set(names)) == len(names) else short_names([str(r.folder.resolve()) for r in runs])


def find_series(runs: Sequence[StoredRun], found: Sequence[tuple[int, Subject]]) -> list[Series]:
    """Return the series of the subjects, each given with its run's position, in the order of the report's rows."""
    # A stage's own command cannot know a family that only a study's config names.
    known = {s.model: s for _, s in sorted(found, key=lambda f: (bool(f[1].family), -f[0], f[1].variant))}
    models = sorted(known.values(), key=_rank)
    names = short_names([model.model for model in models])
    shown = run_names(runs) if len(runs) > 1 else [""]
    present = {(subject.model, subject.setting, run) for run, subject in found}
    settings = sorted({key[1:] for key in present}, key=lambda key: (key[0] != Condition(), str(key[0]), key[1]))
    return [
        Series(run, m.model, m.family, m.variant, condition, name, shown[run], Look(colour, marker, setting))
        for m, name, (colour, marker) in zip(models, names, _colours_and_markers(models), strict=True)
        for setting, (condition, run) in enumerate(settings)
        if (m.model, condition, run) in present
    ]


def _rank(model: Subject) -> tuple[bool, str, int, str]:
    variant = VARIANTS.index(model.variant) if model.variant in VARIANTS else len(VARIANTS)
    return not model.family, model.family.casefold(), variant, model.model


def _colours_and_markers(models: Sequence[Subject]) -> list[tuple[str, str]]:
    """A hue per family and a shade per variant; with fewer than two families, a hue per model."""
    by_family = len({model.family for model in models} - {""}) > 1
    keys = [(m.family, "") if by_family and m.family else ("", m.model) for m in models]
    hues = list(dict.fromkeys(keys))
    taken: list[tuple[int, int]] = []
    looks = []
    for model, key in zip(models, keys, strict=True):
        hue = hues.index(key) % len(HUES)
        place = VARIANTS.index(model.variant) if model.variant in VARIANTS else 0
        while (hue, place) in taken:  # a second model of one variant, or the hues have run out
            place += 1
        taken.append((hue, place))
        shade = _SHADES[place % len(_SHADES)] if by_family else 0.0
        looks.append((_shaded(HUES[hue], shade), _MARKERS[place % len(_MARKERS)]))
    return looks


def _shaded(colour: str, amount: float) -> str:
    """`colour` moved towards white, or towards black if `amount` is negative."""
    target = 255 if amount > 0 else 0
    return "#" + bytes(round(c + (target - c) * abs(amount)) for c in bytes.fromhex(colour[1:])).hex()
