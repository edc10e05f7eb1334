"""Whether a written answer is, or contains, an accepted text. Both are compared as normalised words."""

import unicodedata
from collections.abc import Iterator, Sequence

import regex

from compose.tasks.readers.table import folded

Words = tuple[str, ...]

_ARTICLES = ("a", "an", "the")
_COMMON = frozenset([*_ARTICLES, "as", "at", "be", "he", "i", "in", "is", "it", "of", "on", "to", "who"])
"""Any sentence may hold these words, so finding one in an answer shows nothing."""
_COPIED = 2
"""An accepted text is copied from the question if so many of its neighbours there come along."""

# Korean has spaces, but joins its particles to the word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}--\P{L}]"
_LETTER = rf"[\p{{L}}\p{{M}}\p{{N}}--{_UNSPACED}]"
_WORD = regex.compile(
    rf"""
      [〇零一二三四五六七八九十百千万萬亿億]+                     # a Chinese number
    | {_UNSPACED} \p{{M}}*                                       # one character of a script without spaces
    | (?<={_LETTER}) '[stdm] (?!{_LETTER})                       # the end of "don't" is not the letter t
    | (?<!{_LETTER}) [a-z]{{1,2}} (?:[+\#]+|-) (?![\w-])         # C++, C# and B-
    | (?: (?<!{_LETTER}|[-.]) -? \p{{Sc}}? \.? (?=\d) )?         # a number's sign, and the point of .5
      {_LETTER}+ (?: (?<=\d) [.,:/^] (?=\d) {_LETTER}+ )*
    | [\p{{Sm}}\p{{So}}--[|~\N{{DEGREE SIGN}}\N{{REGISTERED SIGN}}\ufffd]]
    """,
    regex.VERBOSE | regex.V1,
)
_INITIALS = regex.compile(r"(?<![\w'])(?:\p{Latin}\. ?)+\p{Latin}(?:\.|(?<=\.\w)(?!\w))")
_QUESTION_MARK = regex.compile(r"[?\uff1f\u061f]")
_STATEMENT = regex.compile(r"[.!\u3002\u0964][\"'\p{Pe}\p{Pf}]*\s*$")
_THOUSANDS = regex.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_SAME_SIGNS = str.maketrans("\u2212\u2010\u2013\u2019\u2044", "---'/")


def words(text: str) -> Words:
    """Split a text into words without case or punctuation. A number keeps its sign and its decimal point."""
    # Folding alone would make 10² into 102, and 1½ into 11/2.
    text = regex.sub(r"(?<=\d)(?=[\u00b2\u00b3\u00b9\u2070-\u2079])", "^", text, flags=regex.V1)
    text = regex.sub(r"(?=[\u00bc-\u00be\u2150-\u215e])|\N{TRADE MARK SIGN}", " ", text)
    text = regex.sub(r"[\p{Cf}\ufe0f]", "", folded(text)).translate(_SAME_SIGNS)
    text = _INITIALS.sub(lambda found: regex.sub("[. ]", "", found[0]) + " ", text)
    return tuple(map(_plain_number, _WORD.findall(text)))


def normalised(text: str) -> Words:
    """Return what exact match compares. A text that has no words, such as "?!", is kept as it is written."""
    return _without_article(words(text)) or (folded(text).replace(" ", ""),)


def is_exact(output: str, accepted: Sequence[str]) -> bool:
    """Say whether the answer has the same words as an accepted text, but for an article at the start."""
    return bool(output.strip()) and normalised(output) in map(normalised, accepted)


def contains(output: str, accepted: Sequence[str], question: str = "") -> bool:
    """Say whether an accepted text stands in the answer as whole words, and not just where it repeats the question."""
    said, asked = words(output), words(_without_passages(question))
    return is_exact(output, accepted) or any(
        not _is_copied(said, start, len(wanted), asked)
        for wanted in map(_sought, accepted)
        for start in _places(wanted, said)
    )


def _plain_number(word: str) -> str:
    """Write 1,000 as 1000, 4.0 as 4, $5 as 5 and .5 as 0.5, in Western digits."""
    word = "".join(str(unicodedata.decimal(char, char)) for char in word if unicodedata.category(char) != "Sc")
    word = word.replace(",", "") if _THOUSANDS.fullmatch(word) else word
    return regex.sub(r"(?<=^-?\d+)\.00?$", "", regex.sub(r"(?<=^-?)\.", "0.", word))


def _without_article(text: Words) -> Words:
    """A name such as "The Who" or "The The" keeps its article, and "A B C" has none."""
    if _COMMON.issuperset(text[1:]) or text[0] not in _ARTICLES:
        return text
    return text if text[0] == "a" and len(text[1]) == 1 else text[1:]


def _sought(text: str) -> Words:
    """The words to look for in a longer answer. There are none where only an exact match can tell."""
    wanted = words(text) if text.startswith("A ") else _without_article(words(text))  # "E minor" is not "A minor"
    return () if len(wanted) == 1 and wanted[0] in _COMMON else wanted


def _without_passages(prompt: str) -> str:
    """Drop the lines of statements around a line that asks. To quote a passage is to answer, and not to repeat."""
    lines = prompt.splitlines()
    asking = [line for line in lines if _QUESTION_MARK.search(line)]
    return "\n".join(line for line in lines if not asking or line == asking[-1] or not _STATEMENT.search(line))


def _places(part: Words, whole: Words) -> Iterator[int]:
    return (start for start in range(len(whole)) if part and whole[start : start + len(part)] == part)


def _is_copied(said: Words, start: int, length: int, asked: Words) -> bool:
    size = length + _COPIED
    around = (said[first : first + size] for first in range(max(0, start - _COPIED), start + 1))
    return any(len(part) == size and next(_places(part, asked), None) is not None for part in around)
