"""The report: a page, figures and tables, drawn from result files alone."""

from typing import TYPE_CHECKING, Any

from compose.report.terminal import summary

if TYPE_CHECKING:
    from compose.report.page import write_report

__all__ = ["summary", "write_report"]


def __getattr__(name: str) -> Any:
    if name != "write_report":
        raise AttributeError(f"module 'compose.report' has no attribute {name!r}")
    from compose.report.page import write_report  # on first use, so that only drawing waits for matplotlib

    return write_report
