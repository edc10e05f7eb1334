"""What Jupyter shows of a run: the report's warnings, findings and figures, without its tables."""

from base64 import b64encode

from compose.report.blocks import Paragraph
from compose.report.comparison import Comparison
from compose.report.page import build_sections, template
from compose.report.plots.saving import Figure, save_png
from compose.report.sections.findings import Findings
from compose.results import StoredRun

_DPI = 150
_PIXELS_AN_INCH = 100


def to_html(run: StoredRun, most_figures: int = 12) -> str:
    """Return HTML with no scripts and no style sheet, in which all text is escaped.

    Each figure takes a tenth of a second or so, and is stored in the notebook.
    """
    blocks = [block for section in build_sections(Comparison.of([run])) for block in section.walk()]
    tasks = [block for block in blocks if isinstance(block, Findings)]
    curves = [figure for task in tasks for _, figure in task.cards if figure]
    others = [block for block in blocks if isinstance(block, Figure) and block.on_page]
    return template("notebook.html").render(
        run=run,
        warnings=[block.text for block in blocks if isinstance(block, Paragraph) and block.caution],
        tasks=tasks,
        others=others,
        pictures={figure: _picture(figure) for figure in [*curves, *others][:most_figures]},
        left_out=max(0, len(curves) + len(others) - most_figures),
    )


def _picture(figure: Figure) -> tuple[str, int]:
    png, inches = save_png(figure.draw, _DPI)
    return b64encode(png).decode(), round(inches * _PIXELS_AN_INCH)
