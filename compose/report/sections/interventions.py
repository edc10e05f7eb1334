"""Whether the model uses what the probe reads: each effect by layer beside its control."""

from dataclasses import dataclass, replace

from compose.report import tables
from compose.report.blocks import Cell, Heading, Paragraph, ReportBlock, ReportTable, Section, Terms, file_only, section
from compose.report.comparison import Comparison, TaskResults
from compose.report.entry import Entry
from compose.report.plots.effects import Effect, EffectPanel, draw_effects
from compose.report.plots.saving import Figure
from compose.results import Score, StageResult
from compose.verdicts.use import MARGIN, Scope, use_verdict

_TERMS = {
    "Steering": "A direction is added to the probed tokens' states. The effect is how far the margin between two "
    "answers moves, in its standard deviations, for a step as long as the layer's spread. The control is the size of "
    "that move for random directions.",
    "Erasure": "The label's linear trace is removed (LEACE). The effect is the AUROC that the answers lose. The "
    "control removes as many random directions, by as much. A fresh probe shows whether the label is still there or "
    "returns.",
    "Patching": "A state is replaced by that of the item's partner in a minimal pair. The effect is the share of the "
    "difference in margin that comes with it. The control takes the state from an item of the same label.",
}
_MEASURE = Heading("Measure", numeric=False)
_RULES = (
    "A layer is used if steering along the probe's direction and an erasure both beat their controls there, and the "
    "label does not return after that erasure. It is present but unused if steering moves the margin by less than "
    f"{MARGIN:g} standard deviations, whichever way, erasure costs less than {MARGIN:.0%} of the AUROC above chance, "
    "and the label does not return. The verdict widens the intervals shown here for the number of tests."
)


@dataclass(frozen=True)
class _Edit:
    title: str
    axis: str
    metric: str
    methods: dict[str, str]
    """With their names."""


_STEERING = _Edit(
    "Steering",
    "Margin moved (SD)",
    "slope",
    {"steer_probe": "probe's direction", "steer_mean": "difference of means"},
)
_EDITS = (
    _STEERING,
    _Edit("Erasure", "AUROC lost", "auroc_drop", {"erase_probed": "probed tokens", "erase_item": "item's tokens"}),
    _Edit("Patching", "Share recovered", "recovered", {"patch_last": "last token", "patch_word": "word"}),
)


def interventions(comparison: Comparison) -> Section | None:
    """Build the section on what editing the hidden states does to the answers."""
    found = [
        # The methods of a second stage end in ":KEY". It gets a part of its own, whose title names the key.
        _Effects(
            task, entry, replace(result, scores=[replace(s, method=s.method.split(":")[0]) for s in result.scores])
        )
        for task in comparison.tasks
        for entry in task.entries
        for result in entry.stages
        if any(score.view == "intervention" for score in result.scores)
    ]
    blocks: list[ReportBlock | None] = [Terms(_TERMS), Paragraph(_RULES)]
    for effects in found:
        parts = [
            # The first stage's verdict is among the findings.
            Paragraph(use_verdict(effects.result).sentence) if "-" in effects.result.folder.name else None,
            effects.figure(),
            file_only(effects.table()),
            effects.strengths(),
        ]
        blocks.append(section(effects.title, parts, folded=len(found) > 4))
    return section("Does the model use what the probe reads?", blocks)


@dataclass(frozen=True)
class _Effects:
    task: TaskResults
    entry: Entry
    result: StageResult

    @property
    def label(self) -> str:
        """The series' label, followed by the key of the stage if it is a second one."""
        return f"{self.entry.series.label} {self.result.folder.name.partition('-')[2]}".rstrip()

    @property
    def title(self) -> str:
        return f"{self.task.title}: {self.label}"

    def scores(self, method: str, metric: str, part: str = "") -> list[Score]:
        found = [s for s in self.result.scores if (s.method, s.metric, s.slice) == (method, metric, part)]
        return sorted(found, key=lambda score: score.layer or 0)

    def after_erasure(self, method: str) -> list[Score]:
        """For each erased layer, the best of the fresh probes at that layer and later ones."""
        fresh = [s for s in self.result.scores if (s.method, s.metric) == (method, "fresh_auroc")]
        return list({s.layer: s for s in sorted(fresh, key=lambda s: (s.layer or 0, s.value))}.values())

    def figure(self) -> Figure:
        (answers,), (depth,) = self.scores("unedited", "auroc"), self.scores("unedited", "n_layers")
        scope, curve = Scope.of(self.result), [*self.entry.curve("auroc", "linear").values()]
        probes = [Effect("probe", curve or self.scores("probe", "auroc"))]
        shown = f"the probe on all test items. On the {answers.n:,} that were edited, it shows"
        if scope.tokens != "probed":
            own = Effect("probe, in its own text", self.scores("probe_own_text", "auroc"), second=True, is_control=True)
            probes = [Effect("probe, in the question", self.scores("probe", "auroc")), own]
            shown = f"the {answers.n:,} {'options' if scope.judges_options else 'items'} that were edited: the probe,"
        read = [
            *probes,
            Effect("fresh, probed tokens erased", self.after_erasure("erase_probed"), dashed=True),
            Effect("fresh, item's tokens erased", self.after_erasure("erase_item"), second=True, dashed=True),
        ]
        watched = "judgements" if scope.judges_options else "answers"
        levels = [("chance", 0.5), (watched, answers.value)]
        title = f"{self.title}, asked if an option is correct" if scope.judges_options else self.title
        panels = [EffectPanel(title, "AUROC", [line for line in read if line.scores], levels)]
        panels += [EffectPanel(edit.title, edit.axis, lines) for edit in _EDITS if (lines := self._lines(edit))]
        caption = (
            f"{self.title}. The top panel shows {shown} the {watched} and the best fresh probe at or after the erased "
            "layer. The others show the effect of editing each layer, with hollow marks for controls. Upright lines "
            "are 95% intervals."
        )
        colour, last = self.entry.series.look.colour, int(depth.value)
        return Figure(self._name("effects"), caption, lambda narrow: draw_effects(narrow, panels, colour, last))

    def table(self) -> ReportTable | None:
        # Layers run across, since they are fewer than the measures.
        layers = {score.layer: Heading(str(score.layer), "Layer") for score in self.scores("probe", "auroc")}
        rows: list[tables.Line] = []
        for edit in _EDITS:
            for method, name in edit.methods.items():
                for measure, show, scores in (
                    ("Effect", tables.difference, self.scores(method, edit.metric)),
                    ("Over control", tables.difference, self.scores(method, f"{edit.metric}_excess")),
                    ("Moved either way", tables.estimate, self.scores(method, "movement")),
                    ("Fresh probe", tables.estimate, self.after_erasure(method)),
                    ("Directed pairs left out", _out_of, self.scores(method, "pairs_left_out")),
                ):
                    by_layer = {score.layer: score for score in scores}
                    cells: tables.Cells = {heading: show(by_layer.get(layer)) for layer, heading in layers.items()}
                    if any(cells.values()):
                        rows.append((self.entry.series, f"{edit.title}: {name}", {_MEASURE: Cell(measure), **cells}))
        caption = f"{self.title}. The table gives each effect, and its paired difference from its control."
        return tables.table(self._name("effects"), caption, rows, folded=True)

    def strengths(self) -> ReportTable | None:
        parts = list(dict.fromkeys(score.slice for score in self.result.scores if score.metric == "flip_share"))
        rows: list[tables.Line] = []
        for method, name in _STEERING.methods.items():
            for metric, measure, cell in (
                ("margin_change", "change in the margin", tables.difference),
                ("flip_share", "answers that flip", tables.share),
                ("flip_share_control", "answers that flip under random directions", tables.share),
            ):
                for scores in zip(*(self.scores(method, metric, part) for part in parts), strict=True):
                    cells: tables.Cells = {Heading(s.slice.partition("=")[2], "Strength"): cell(s) for s in scores}
                    group = f"Along the {name}: {measure}"
                    rows.append((self.entry.series, group, {"Layer": tables.layer(scores[0]), **cells}))
        scope, towards = Scope.of(self.result), f'"{self.result.subject.classes[1]}"'
        if scope.judges_options:
            towards = "judging an option correct"
        elif scope.classes > 2:
            towards = "each item's own class, from another that is drawn at random"
        caption = f"{self.title}. Positive steering strengths and margins are towards {towards}."
        return tables.table(self._name("steering"), caption, rows, folded=True)

    def _lines(self, edit: _Edit) -> list[Effect]:
        lines = []
        for second, (method, name) in enumerate(edit.methods.items()):
            if effects := self.scores(method, edit.metric):
                controls = self.scores(method, f"{edit.metric}_control")
                lines += [Effect(name, effects, bool(second)), Effect(f"{name}, control", controls, bool(second), True)]
        if edit is _STEERING and lines:  # both directions have the same controls
            return [*lines[::2], Effect("random directions", lines[1].scores, second=True, is_control=True)]
        return lines

    def _name(self, what: str) -> str:
        return f"{what}-{self.task.name}-{self.label}"


def _out_of(score: Score | None) -> Cell | None:
    return Cell(f"{score.value:,.0f} of {score.n:,}") if score else None
