"""What stored texts share, and what is left of each without that. The verdicts use it as well as the baselines."""

import re
from collections.abc import Sequence

_BEGUN_WORD = re.compile(r"\w{1,40}\Z")


def common_length(texts: Sequence[str]) -> int:
    """Count the characters at the start that all the texts share."""
    first, last = min(texts), max(texts)  # what these two share, all that sort between them do
    return next((at for at, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))


def without_template(texts: Sequence[str]) -> list[str]:
    """Cut from texts the beginning and the end that they all share, such as an instruction. No word is split."""
    return [text.strip() for text in between_template(texts)]


def between_template(texts: Sequence[str]) -> list[str]:
    """Cut texts as `without_template` does, but keep the spaces at their ends, which may give a label away."""
    start, cut = template_lengths(texts)
    return [text[start : len(text) - cut] for text in texts]


def template_lengths(texts: Sequence[str]) -> tuple[int, int]:
    """Count the characters that `between_template` cuts from the start of every text, and from its end."""
    start = _common_words(texts)
    return start, _common_words([text[start:][::-1] for text in texts])


def _common_words(texts: Sequence[str]) -> int:
    """Count the characters that all texts start with, less a word in which they part, as "Paris" and "Prague" do."""
    return len(_BEGUN_WORD.sub("", texts[0][: common_length(texts)]))
