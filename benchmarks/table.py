"""The results of the benchmarks: saved as each comes, and written as the tables of docs/results.md."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.race import OURS, STOCK, Outcome

_HEADER = ["Work", "Items", "Compose, s", "Usual tool", "On our kernels", "Stock", "CTranslate2", "llama.cpp"]


@dataclass(frozen=True)
class Figures:
    """Some measurements that are not a race."""

    work: str
    figures: dict[str, str]
    """Each is a row of the second table."""
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass
class Results:
    """The rows in a folder. A part that runs again replaces its own, and leaves the others."""

    folder: Path
    machine: dict[str, Any]
    parts: dict[str, list[Outcome | Figures]]
    failures: dict[str, str] = field(default_factory=dict)

    @classmethod
    def resume(cls, folder: Path, machine: dict[str, Any], order: list[str]) -> "Results":
        """Take up the folder's results. Those of another model, scale or machine are dropped, with its batch sizes."""
        file, results = folder / "results.json", cls(folder, machine, {part: [] for part in order})
        saved = json.loads(file.read_text()) if file.exists() else {}
        if saved.get("machine") != machine:
            (folder / "batch-sizes.json").unlink(missing_ok=True)
            return results
        for part, rows in saved["parts"].items():
            results.parts[part] = [(Figures if "figures" in row else Outcome)(**row) for row in rows]
        results.failures = saved["failures"]
        return results

    @property
    def rows(self) -> list[Outcome | Figures]:
        return [row for rows in self.parts.values() for row in rows]

    def save(self) -> None:
        parts = {part: list(map(asdict, rows)) for part, rows in self.parts.items()}
        saved = json.dumps({"machine": self.machine, "parts": parts, "failures": self.failures}, indent=2) + "\n"
        for name, text in (("results.json", saved), ("results.md", self.markdown())):
            (unfinished := self.folder / f"{name}.partial").write_text(text)
            unfinished.replace(self.folder / name)

    def markdown(self) -> str:
        races = [row for row in self.rows if isinstance(row, Outcome)]
        figures = [list(pair) for row in self.rows if isinstance(row, Figures) for pair in row.figures.items()]
        faults = [f"- {race.work}: {peer} is left out. {why}" for race in races for peer, why in race.left_out.items()]
        faults += [f"- The part `{part}` failed. {why}" for part, why in self.failures.items()]
        sections = [
            _table([*_HEADER, "Against the fastest"], list(map(cells, races))),
            _table(["Measure", "Figure"], figures),
            "\n".join(faults),
            "; ".join(f"{name}: {value}" for name, value in self.machine.items()),
        ]
        return "\n\n".join(filter(None, sections)) + "\n"


def cells(race: Outcome) -> list[str]:
    """Write a row of the first table. A ratio is a peer's time over ours."""

    def ratio(peer: str) -> str:
        if peer in race.left_out:
            return "failed"
        ways = [name for name in (peer, f"{peer} without reuse") if name in race.seconds]
        return f"{min(median(race.ratios(name)) for name in ways):.1f}x" if ways else ""

    best = race.ratios(race.fastest)
    spread = f" ({min(best):.1f} to {max(best):.1f})" if len(best) > 1 else ""
    start = [race.work, f"{race.items:,}", f"{median(race.seconds[OURS]):.2f}", race.usual]
    name = f"{race.usual}, stock" if race.fastest == STOCK else race.fastest
    return [*start, *map(ratio, [race.usual, STOCK, *_HEADER[-2:]]), f"**{ratio(race.fastest)}**{spread}, {name}"]


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) if rows else ""
