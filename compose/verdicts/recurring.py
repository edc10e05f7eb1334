"""Whether a task's options recur from item to item, so that a probe could learn the model's bias among them."""

import re
from collections import Counter

import numpy as np

from compose.results import StageResult
from compose.results.predictions import read_rows
from compose.results.texts import between_template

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
        offered = [between_template(texts, _BEGUN_WORD) for texts in offered]
    options = [set(map(str.strip, texts)) for texts in offered]
    offers = Counter(text for texts in options for text in texts)
    return float(np.mean([sum(offers[text] > 1 for text in texts) / len(texts) for texts in options]))
