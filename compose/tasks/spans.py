"""Each row's conversation and span, worked out from its cells."""

import ast
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial

import pandas as pd

from compose.conditions import Chars, Spans
from compose.conversations import from_messages, picked
from compose.errors import CellError
from compose.tasks.entries import SpanKeys
from compose.tasks.keys import TaskKeys
from compose.tasks.readers.table import InvalidRows, Table
from compose.tasks.templates import columns_of, fill

SPANS = "(spans)"
"""The column of cells that says, as JSON, where each row's spans lie in its probed text."""

# In Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han, the next word touches a word without a space.
_LETTER = re.compile(r"[^\W\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_WORD = re.compile(r"[^ \t\r\n]+")


def with_spans(spec: TaskKeys, table: Table) -> pd.DataFrame:
    """Write each row's `messages` as one text, and add the column `SPANS`. Rows at fault are `InvalidRows`."""
    rows = table.cells
    if not (spec.messages or spec.span):
        return rows
    template, found, problems, fixes = str(spec.probe_text), [], {}, []
    shown = sorted(columns_of(template))
    columns = list({*shown, *spec.span_columns})
    chat, probed = cache(_conversation), cache(lambda *cells: _Probed(template, dict(zip(shown, cells, strict=True))))
    for index, cells in zip(rows.index, rows[columns].to_numpy().tolist(), strict=True):
        row = dict(zip(columns, cells, strict=True))
        try:
            row |= {spec.messages: chat(row[spec.messages])} if spec.messages else {}
            text = probed(*map(row.get, shown))
            found.append((text.text, json.dumps([text.located(span, row, table) for span in spec.span])))
        except CellError as error:
            problems[index] = error.problem
            fixes.append(error.fix)
    if problems:
        raise InvalidRows(table.origin, pd.Series(problems), fixes[0])
    texts, spans = zip(*found, strict=True)
    return rows.assign(**({spec.messages: texts} if spec.messages else {}), **({SPANS: spans} if spec.span else {}))


def parsed_spans(cells: Iterable[str]) -> tuple[Spans, ...]:
    """Read the cells of the column `SPANS`."""
    return tuple(tuple(tuple((low, high) for low, high in span) for span in json.loads(cell)) for cell in cells)


def is_whole_word(text: str, chars: Chars) -> bool:
    """Say whether no letter touches these characters."""
    return not _LETTER.search(text[chars[0] - 1 : chars[0]] + text[chars[1] : chars[1] + 1])


def _conversation(cell: str) -> str:
    turns = None
    for parse in (partial(json.loads, strict=False), ast.literal_eval):  # pandas saves a list as Python writes it
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            turns = turns or parse(cell.strip())
    return from_messages(turns)


class _Probed:
    """One probed text, in which any number of rows have their spans."""

    def __init__(self, template: str, cells: dict[str, str]) -> None:
        self._template, self._cells, self._starts = template, cells, dict[str, int]()
        self.text = fill(template, cells)

    def located(self, span: SpanKeys, row: dict[str, str], table: Table) -> tuple[Chars, ...]:
        if span.is_of_turns:
            return picked(self.text, span.role, span.turn)
        if span.text and span.is_searched and not span.within:
            return (_occurrence(self.text, row[span.text].strip()),)
        # A position in the data counts in its own cell, whatever the template puts before that.
        column = span.within or next(iter(self._cells))
        low, high = _in_cell(span, row, cell := self._cells[column])
        # Spreadsheets and separated text do not keep the space before a cell, or the kind of its line breaks.
        if span.start and not (span.text or table.has_lists) and (cell in table.trimmed or "\n" in cell[:high]):
            raise CellError(
                f'"{column}" starts with a space or has a line break, so its characters can be counted in two ways',
                "Save the rows as JSON Lines, check the span with `text`",
            )
        return ((low + self._start(column), high + self._start(column)),)

    def _start(self, column: str) -> int:
        if column not in self._starts:
            marked = fill(self._template, self._cells | {column: "\0"})
            if marked.replace("\0", self._cells[column], 1) != self.text or "\0" not in marked:
                raise CellError(f'`probe_text` does not show "{column}" once and unchanged, so its span has no place')
            self._starts[column] = marked.index("\0")
        return self._starts[column]


def _in_cell(span: SpanKeys, row: dict[str, str], cell: str) -> Chars:
    if span.text and span.is_searched:
        return _occurrence(cell, row[span.text].strip())
    if span.word:
        words = [word.span() for word in _WORD.finditer(cell)]
        first, last = (
            _position(row, name, len(words) - 1, "words") for name in (span.word, span.last_word or span.word)
        )
        low, high = words[first][0], words[last][1]
    else:
        low, high = (_position(row, str(name), len(cell), "characters") for name in (span.start, span.end))
    if not cell[low:high].strip():
        raise CellError("the span is empty" if low <= high else "the span ends before it starts")
    if span.text and cell[low:high].strip() != row[span.text].strip():
        raise CellError(f'the span is "{cell[low:high][:80]}", but "{span.text}" is "{row[span.text][:80]}"')
    return low, high


def _position(row: dict[str, str], column: str, most: int, unit: str) -> int:
    # A table with a gap is saved with its whole numbers as 3.0.
    if not (found := re.fullmatch(r"(\d+)(?:\.0*)?", cell := row[column].strip())) or int(found[1]) > most:
        raise CellError(f'"{column}" is "{cell[:40]}", and the {unit} of the text count from 0 to {most}')
    return int(found[1])


def _occurrence(text: str, part: str) -> Chars:
    anywhere = [at.span(1) for at in re.finditer(f"(?=({re.escape(part)}))", text)]
    if len(places := [chars for chars in anywhere if is_whole_word(text, chars)]) > 1:
        raise CellError(f'"{part[:80]}" occurs {len(places)} times in the text, so its span needs a position')
    if not places:
        how = "only inside a word" if anywhere else "only in other case" if part.lower() in text.lower() else "nowhere"
        raise CellError(f'"{part[:80]}" occurs {how} in the text')
    return places[0]


def unclear_questions(spec: TaskKeys, items: pd.DataFrame, cells: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """Mark for each prompt the items that it asks just as it asks another span's, which has another label."""
    for prompt in spec.prompts if spec.span else ():
        asked = items.assign(spans=cells[SPANS]).groupby([cells[name] for name in sorted(prompt.columns)])
        yield prompt.name, (asked[["label", "spans"]].transform("nunique") > 1).all(axis=1)
