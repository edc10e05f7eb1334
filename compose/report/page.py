"""The report as files: one page that needs nothing else, and its figures and tables for a paper."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

from jinja2 import PackageLoader, StrictUndefined, Template
from jinja2.sandbox import SandboxedEnvironment

from compose.errors import notice
from compose.report.blocks import ReportTable, Section
from compose.report.comparison import Comparison
from compose.report.latex import to_latex
from compose.report.names import file_stem, numbered
from compose.report.outputs import replace_files
from compose.report.plots.saving import Figure
from compose.report.sections.answers import free_answers
from compose.report.sections.disagreements import disagreements
from compose.report.sections.errors import errors
from compose.report.sections.evidence import evidence
from compose.report.sections.findings import findings
from compose.report.sections.interventions import interventions
from compose.report.sections.levels import levels
from compose.report.sections.models import models
from compose.report.sections.study1 import study1
from compose.report.sections.study2 import study2
from compose.report.sections.tasks import task_details
from compose.report.sections.transfer import transfer
from compose.report.series import run_names
from compose.results import StoredRun

_PAGE = "report.html"
_SECTIONS = (
    findings,
    levels,
    evidence,
    free_answers,
    errors,
    interventions,
    transfer,
    task_details,
    disagreements,
    study1,
    study2,
    models,
)


def write_report(runs: Sequence[StoredRun], out: Path | None = None, reading: str | None = None) -> Path:
    """Write `report.html`, `figures/` and `tables/`, and return the page's path.

    Args:
        runs: The runs to show side by side.
        out: Where to write. By default, the first run's folder.
        reading: `strict` or `contains`, for generated answers. By default, the first run's.
    """
    comparison = Comparison.of(runs, reading)
    out = Path(out or runs[0].folder)
    sections = build_sections(comparison)
    blocks = [block for section in sections for block in section.walk()]
    figures = [block for block in blocks if isinstance(block, Figure)]
    tables = [block for block in blocks if isinstance(block, ReportTable)]
    files: dict[str, bytes] = {}
    for stem, figure in zip(_stems(figures), figures, strict=True):
        files |= {f"figures/{stem}.png": figure.images.png, f"figures/{stem}.pdf": figure.images.pdf}
    for stem, table in zip(_stems(tables), tables, strict=True):
        files[f"tables/{stem}.tex"] = to_latex(table, stem).encode()
    replace_files(out, files | {_PAGE: _html(comparison, sections).encode()})
    if any(figure.images.lacks_glyphs for figure in figures):
        notice(
            "no font here has every character of the names, so the PNG and PDF figures show boxes for some. "
            "The page is not affected. Install Noto Sans CJK or Arial Unicode MS, and report again."
        )
    return out / _PAGE


def build_sections(comparison: Comparison) -> list[Section]:
    """Build each section that has something to show, in the page's order."""
    return [section for build in _SECTIONS if (section := build(comparison))]


def _stems(blocks: Sequence[Figure | ReportTable]) -> list[str]:
    return numbered([file_stem(block.name) for block in blocks], "-")


def template(name: str) -> Template:
    """Load one of the report's templates, which escape all text."""
    environment = SandboxedEnvironment(
        loader=PackageLoader("compose.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_url"] = lambda svg: f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
    return environment.get_template(name)


def _html(comparison: Comparison, sections: Sequence[Section]) -> str:
    return template("page.html").render(
        title=" against ".join(run_names(comparison.runs)),
        models=len({series.model for series in comparison.series}),
        comparison=comparison,
        sections=[section for section in sections if section.on_page],
    )
