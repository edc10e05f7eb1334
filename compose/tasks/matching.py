"""Whether a written answer is, or contains, an accepted text. Both are compared as normalised words."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import regex

from compose.tasks.notation import plain, value
from compose.tasks.spelling import folded

Words = tuple[str, ...]

ARTICLES = ("a", "an", "the")
COMMON = frozenset([*ARTICLES, "as", "at", "be", "he", "i", "in", "is", "it", "of", "on", "to", "who"])
"""Any sentence may hold these words, so finding one in an answer shows nothing."""
PAUSES = frozenset(",;:.!?\u2014\u3001\u3002\u060c\u061f\u0964")
QUESTION_MARK = regex.compile(r"[?\uff1f\u061f]")

_COPIED = 2
"""A text is copied from the question if so many of its neighbours there come along."""

# Korean has spaces, but joins its particles to the word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}--\P{L}]"
_LETTER = rf"[\p{{L}}\p{{M}}\p{{N}}--{_UNSPACED}]"
_TOKEN = regex.compile(
    rf"""
      [〇零一二三四五六七八九十百千万萬亿億]+                     # a Chinese number
    | {_UNSPACED} \p{{M}}*                                       # one character of a script without spaces
    | (?<={_LETTER}) '[stdm] (?!{_LETTER})                       # the end of "don't" is not the letter t
    | (?<!{_LETTER}) [a-z]{{1,2}} (?:[+\#]+|-) (?![\w(√-])       # C++, C# and B-
    | (?: (?<!{_LETTER}|[-.]) -? \.? (?=\d) )?                   # a number's sign, and the point of .5
      (?: \d+ [ ] (?=\d+/\d) )?                                  # the whole part of 1 1/2
      {_LETTER}+ (?: (?: (?<=\d)[.,:/] | (?<=\de)[-+] ) (?=\d) {_LETTER}+ )*
    | [\p{{Sm}}\p{{So}}--[|~\N{{DEGREE SIGN}}\N{{REGISTERED SIGN}}\ufffd]]
    | \|(?=[\w(-]) | (?<=[\w)])\|                                # the bars of |x|, but not those of a table
    | [()\[\]{{}}^%\N{{PRIME}}{"".join(sorted(PAUSES))}]
    """,
    regex.VERBOSE | regex.V1,
)
_INITIALS = regex.compile(r"(?<![\w'])(?:\p{Latin}\. ?)+\p{Latin}(?:\.|(?<=\.\w)(?!\w))")
_STATEMENT = regex.compile(r"[.!\u3002\u0964][\"'\p{Pe}\p{Pf}]*\s*$")
_SENTENCE_END = regex.compile(r"\n|(?<=[.!?\u0964][\"'\p{Pf}]?)(?<!\b(?:\p{L}|Mrs?|Dr|St|Mt|vs)\.) +|(?<=\u3002)")
_BETWEEN_DIGITS = regex.compile(r"(?<=\d)[, ](?=\d)")


@lru_cache(maxsize=4096)
def tokens(text: str) -> Words:
    """Split a text into words, signs, brackets and `PAUSES`, in lower case. Equal numbers become the same word."""
    text = _INITIALS.sub(lambda found: regex.sub("[. ]", "", found[0]) + " ", plain(text))
    return tuple(token if (number := value(token)) is None else str(number) for token in _TOKEN.findall(text))


def words(text: str) -> Words:
    """Return a text's `tokens` without the pauses."""
    return tuple(token for token in tokens(text) if token not in PAUSES)


def normalised(text: str) -> Words:
    """Return what exact match compares. A text that has no words, such as "?!", is kept as it is written."""
    return _without_article(words(text)) or (folded(text).replace(" ", ""),)


def is_exact(output: str, accepted: Sequence[str]) -> bool:
    """Say whether the answer has the same words as an accepted text, but for an article at the start."""
    texts = [output, *accepted]
    listed = [_BETWEEN_DIGITS.sub("; ", text) for text in texts]  # 100,200 may also be two numbers
    readings = (list(map(normalised, reading)) for reading in (texts, listed))
    return bool(output.strip()) and any(said in wanted for said, *wanted in readings)


def contains(output: str, accepted: Sequence[str], question: str = "") -> bool:
    """Say whether an accepted text stands in the answer as whole words, and not just where it repeats the question."""
    said, asked = words(output), words(without_passages(question))
    distinct = (wanted for wanted in map(sought, accepted) if len(wanted) > 1 or not COMMON.issuperset(wanted))
    spans = (span for wanted in distinct for span in places(wanted, said))
    return is_exact(output, accepted) or any(not is_copied(said, span, asked) for span in spans)


def sought(text: str) -> Words:
    """Return the words of an accepted text to look for in a longer answer."""
    return words(text) if text.startswith("A ") else _without_article(words(text))  # "E minor" is not "A minor"


def without_passages(prompt: str) -> str:
    """Drop the statements around a sentence that asks. To quote a passage is to answer, and not to repeat."""
    parts = _SENTENCE_END.split(prompt)
    if not QUESTION_MARK.search(prompt):
        return prompt
    return "\n".join(part for part in parts if QUESTION_MARK.search(part) or not _STATEMENT.search(part))


def places(part: Words, whole: Words) -> Iterator[range]:
    """Yield the positions of each occurrence of `part`."""
    size = len(part)
    return (range(start, start + size) for start in range(len(whole)) if part and whole[start : start + size] == part)


def is_copied(said: Words, span: range, asked: Words) -> bool:
    """Say whether the words at `span` stand among the same neighbours as in the question."""
    size = len(span) + _COPIED
    around = (said[first : first + size] for first in range(max(0, span.start - _COPIED), span.start + 1))
    return any(len(part) == size and any(places(part, asked)) for part in around)


def _without_article(text: Words) -> Words:
    """A name such as "The Who" or "The The" keeps its article, and "A B C" has none."""
    if COMMON.issuperset(text[1:]) or text[0] not in ARTICLES:
        return text
    return text if text[0] == "a" and len(text[1]) == 1 else text[1:]
