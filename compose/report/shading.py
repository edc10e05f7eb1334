"""A page of texts whose tokens are shaded by a probe's scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from compose.report.page import template
from compose.results import Subject
from compose.targets import Quantity

_FULL_SHADE = 0.95
"""The quantile of the scores' sizes from which on the colour is at its strongest."""


@dataclass(frozen=True)
class ScoredText:
    place: str
    prediction: str
    tokens: pd.DataFrame
    """Each `token` with its `score`, its `turn` and `role`, and whether it is `in_span`."""


def shaded_page(subject: Subject, texts: Sequence[ScoredText]) -> Iterator[str]:
    """Yield the pieces of the page. Only tokens in the span are shaded, and a chat is shown without its template."""
    scores = pd.concat(text.tokens.query("in_span")["score"] for text in texts)
    is_number, classes = isinstance(subject.target, Quantity), subject.classes
    middle = scores.median() if is_number else 0.0
    reach = (scores - middle).abs().quantile(_FULL_SHADE) or 1.0
    ends = ("lower", "higher") if is_number else classes if len(classes) == 2 else ("another class", "the prediction")

    def turns(tokens: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
        shaded = tokens.assign(shade=((tokens["score"] - middle) / reach).clip(-1, 1))
        return [(part["role"].iloc[0], part) for _, part in shaded.groupby("turn")] or [("", shaded)]

    return template("tokens.html").generate(
        subject=subject,
        ends=ends,
        scale=(middle - reach, middle + reach),
        is_number=is_number,
        texts=texts,
        turns=turns,
    )
