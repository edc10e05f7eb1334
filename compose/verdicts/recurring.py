"""Whether a task's options recur from item to item, so that a probe could learn the model's bias among them."""

import re
from collections import Counter

import numpy as np

from compose.prefixes import common_length
from compose.results import StageResult
from compose.results.predictions import read_rows

# From Thai on come the scripts that put no spaces between words.
_BEGUN_WORD = re.compile(r"[^\W\u0e00-\U0010ffff]{1,40}\Z")


def recurring_options(asked: StageResult) -> float:
    """Return the share of a test item's options that another test item offers too, as a mean over the items."""
    table = read_rows(asked, "predictions", ["candidates"], split="test")
    if not table or "candidates" not in table.column_names:
        return 0.0
    once = np.unique(table["item"].to_numpy(), return_index=True)[1]
    offered = table["candidates"].take(once).to_pylist()
    if "n_options" in table.column_names:  # a template has put each option into a text, which may name the row
        offered = list(map(_without_template, offered))
    options = [set(map(str.strip, texts)) for texts in offered]
    offers = Counter(text for texts in options for text in texts)
    return float(np.mean([sum(offers[text] > 1 for text in texts) / len(texts) for texts in options]))


def _without_template(texts: list[str]) -> list[str]:
    start = _shared_start(texts)
    end = _shared_start([text[start:][::-1] for text in texts])
    return [text[start : len(text) - end] for text in texts]


def _shared_start(texts: list[str]) -> int:
    """Count the characters that all texts start with, less a word in which they part, as "Paris" and "Prague" do."""
    return len(_BEGUN_WORD.sub("", texts[0][: common_length(texts)]))
