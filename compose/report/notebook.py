"""What Jupyter shows of a run: the report's warnings, verdicts and figures, without its tables."""

from base64 import b64encode

from compose.report.blocks import Verdicts
from compose.report.comparison import Comparison
from compose.report.page import build_sections, template
from compose.report.plots.saving import Figure, save_png
from compose.results import StoredRun

_DPI = 150
_PIXELS_AN_INCH = 100


def to_html(run: StoredRun, most_figures: int = 12) -> str:
    """Return HTML with no scripts and no style sheet, in which all text is escaped.

    Each figure takes a tenth of a second or so, and is stored in the notebook.
    """
    comparison = Comparison.of([run])
    blocks = [block for section in build_sections(comparison) for block in section.walk()]
    figures = [block for block in blocks if isinstance(block, Figure)]
    pictures = []
    for figure in figures[:most_figures]:
        png, inches = save_png(figure.draw, _DPI)
        pictures.append((figure.caption, b64encode(png).decode(), round(inches * _PIXELS_AN_INCH)))
    return template("notebook.html").render(
        run=run,
        warnings=[
            *comparison.mismatches(),
            *(f"{task.title}: {note}" for task in comparison.tasks for note in task.notes),
        ],
        verdicts=[block for block in blocks if isinstance(block, Verdicts)],
        pictures=pictures,
        left_out=len(figures) - len(pictures),
    )
