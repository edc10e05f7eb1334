"""Tables as LaTeX."""

import re
from collections.abc import Iterator, Sequence

from compose.report.blocks import Cell, ReportTable, TableRow
from compose.report.names import one_line

_ROWS_A_PAGE = 36
_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}  # at the start of a row, they would belong to the `\\` before
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "\N{MINUS SIGN}": "$-$",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
        "§": r"\S{}",
        "¶": r"\P{}",
        "…": r"\ldots{}",
        "“": "``",
        "”": "''",
    }
)


def escape(text: str) -> str:
    """Turn any text into LaTeX that prints it."""
    return re.sub(r"-(?=-)", "-{}", one_line(text).translate(_ESCAPES))  # two hyphens would become a dash


def to_latex(table: ReportTable, label: str) -> str:
    """Write a table as a float to `\\input`. A float cannot break across pages, so a long table becomes several."""
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for start in range(0, len(table.rows), _ROWS_A_PAGE):
        caption = escape(table.caption) + (" (Continued.)" if start else "")
        columns = "".join("r" if heading.numeric else "l" for heading in table.headings)
        lines += [
            r"\begin{table}[tbp]",
            r"\centering\small",
            rf"\caption{{{caption}}}" + ("" if start else rf"\label{{tab:{label}}}"),
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{columns}}}",
            r"\toprule",
            *_head(table),
            *_body(table.rows[start : start + _ROWS_A_PAGE]),
            r"\bottomrule",
            r"\end{tabular}}",
        ]
        if table.notes:
            notes = escape(" ".join(table.notes))
            lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {notes}}}")
        lines.append(r"\end{table}")
    return "\n".join(lines) + "\n"


def _head(table: ReportTable) -> Iterator[str]:
    if groups := table.column_groups:
        yield _line(["", *(rf"\multicolumn{{{span}}}{{c}}{{{escape(title)}}}" for title, span in groups)])
        first = 2
        for title, span in groups:
            if title:
                yield rf"\cmidrule(lr){{{first}-{first + span - 1}}}"
            first += span
    yield _line(["Model", *(escape(heading.title) for heading in table.headings)])


def _body(rows: Sequence[TableRow]) -> Iterator[str]:
    group = None
    for row in rows:
        if row.group != group:
            group = row.group
            yield r"\midrule"
            if group:
                yield _line([rf"\multicolumn{{{len(row.cells) + 1}}}{{l}}{{\emph{{{escape(group)}}}}}"])
        yield _line([escape(row.series.label), *map(_cell, row.cells)])


def _cell(cell: Cell | None) -> str:
    if cell is None:
        return "--"
    signs = escape("".join(mark.sign for mark in cell.marks))
    raised = rf"\textsuperscript{{{signs}}}" if signs else ""
    if cell.detail:
        return rf"{escape(cell.text)}{raised} {{\scriptsize {escape(cell.detail)}}}"
    # Up to two signs hang in the gap between the columns, which keeps the digits aligned.
    return escape(cell.text) + (rf"\rlap{{{raised}}}" if 0 < len(cell.marks) <= 2 else raised)


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
