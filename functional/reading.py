"""Which option, if any, a generated answer chose."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from compose.statistics.choices import UNREADABLE

# Only markup is passed over. A sign may be part of an option, as in "-1" against "1".
_MARKUP = r"""(?:[\s*_`"'(\[:\uff1a\uff08\u201c\u2018]|(?:#+|[-\u2013\u2014])\s)*"""
_LEAD_IN = re.compile(
    rf"^{_MARKUP}(?:(?:the\s+)?(?:correct\s+|right\s+|best\s+)?(?:answer|option|choice)\b(?:\s+is\b)?)?"
    rf"{_MARKUP}(?:option\s+{_MARKUP})?",
    re.IGNORECASE,
)
_LETTER = re.compile(r"([A-Z])(?![^\W_])(.*)", re.DOTALL)
_AFTER_LETTER = re.compile(rf"^[*_`\"'\u201d\u2019.,;)\]\u3001\u3002\uff09\uff0c]*{_MARKUP}")
# What may follow a choice: the end, or what closes it. A word, a hyphen, a question mark or the ".5" of "1.5" may not.
_CLOSED = re.compile(
    r"""["'*_`\u201d\u2019]*\s*(?:$|\.(?![^\W_])|[,:](?!\d)|[;!()\]\u3001\u3002\uff08\uff09\uff0c\uff1a]"""
    r"|[-\u2013\u2014]\s|is (?:the )?(?:correct|right)\b)"
)
_WORDS = "AI"  # letters that are also words
_SHORTEST_COPY = 3  # characters; less may be a letter and its mark


def first_line(output: str) -> str:
    """Return the first line of a generated answer that is not blank."""
    return output.strip().partition("\n")[0].strip()


def is_decided(output: str) -> bool:
    """Tell whether the answer's first line is complete. No reading looks further."""
    return "\n" in output.lstrip()


def strict(output: str, options: Sequence[str]) -> int:
    """Find the option that the answer opens with, by letter or in full, if it brings up no other."""
    line = first_line(output)
    # Options may themselves be letters or signs, or differ only in letter case.
    exact = [i for i, option in enumerate(options) if line and line.rstrip(".") == option.rstrip(".")]
    if exact:
        by_letter, _ = _opening_letter(line, options) if len(line.rstrip(".")) == 1 else (UNREADABLE, "")
        return exact[0] if by_letter in (exact[0], UNREADABLE) else UNREADABLE
    text = _LEAD_IN.sub("", line)
    chosen, rest = _opening_option(text, options)
    if chosen == UNREADABLE:
        chosen, rest = _opening_letter(text, options)
    return UNREADABLE if chosen == UNREADABLE or _wavers(rest, chosen, options) else chosen


def contains(output: str, options: Sequence[str], gold: int) -> int:
    """Read an answer as the first study did: it is right if the gold option's letter or text occurs anywhere."""
    line = first_line(output)
    lettered = _without_copies(line, options)  # the article in "B. It holds that A red car" is no letter
    named = [
        i
        for i, option in enumerate(options)
        if re.search(rf"\b{ascii_uppercase[i]}\b", lettered) or _bare(option).casefold() in line.casefold()
    ]
    if gold in named:
        return gold
    if len(options) == 2:
        return 1 - gold
    return named[0] if named else UNREADABLE


def _without_copies(line: str, options: Sequence[str]) -> str:
    """The line less the options that it copies out, whole or until it is cut off."""
    copies = [option for option in map(_bare, options) if len(option) >= _SHORTEST_COPY]
    for option in sorted(copies, key=len, reverse=True):
        line = line.replace(option, " ")
    for start in range(len(line) - _SHORTEST_COPY + 1):
        if any(option.startswith(line[start:]) for option in copies):
            return line[:start]
    return line


def _opening_option(text: str, options: Sequence[str]) -> tuple[int, str]:
    """The longest option that `text` opens with, and what follows it."""
    bare = [_bare(option) for option in options]
    for index in sorted(range(len(options)), key=lambda i: -len(bare[i])):
        opening, rest = text[: len(bare[index])].lower(), text[len(bare[index]) :]
        if [i for i, option in enumerate(bare) if option.lower() == opening] == [index] and _CLOSED.match(rest):
            return index, rest
    return UNREADABLE, ""


def _opening_letter(text: str, options: Sequence[str]) -> tuple[int, str]:
    """The option whose letter `text` opens with, and what follows, less that option's own words."""
    match = _LETTER.match(text)
    if match is None or (index := ascii_uppercase.index(match[1])) >= len(options):
        return UNREADABLE, ""
    closed, rest = _CLOSED.match(match[2]), _AFTER_LETTER.sub("", match[2])
    if not closed and match[1] in _WORDS and re.match(r" [a-z]", match[2]):  # "A dog." is no letter and its option
        return UNREADABLE, ""
    repeated, after = _opening_option(rest, options)
    if repeated != UNREADABLE:
        return (index, after) if repeated == index else (UNREADABLE, "")
    if not closed:  # as in "B or C"
        return UNREADABLE, ""
    # The answer may have been cut off while it copied an option out.
    begun = [i for i, option in enumerate(options) if _bare(option).lower().startswith(rest.lower())]
    if begun:
        return (index, "") if index in begun else (UNREADABLE, "")
    return index, rest


def _wavers(rest: str, chosen: int, options: Sequence[str]) -> bool:
    """Whether what follows a choice denies it, or brings up another option."""
    choice = _bare(options[chosen])
    if re.match(rf"\W*no[nt][\s-]+{re.escape(choice)}(?!\w)", rest, re.IGNORECASE):
        return True
    # "entailment" is not brought up by a second mention of "not entailment".
    remainder = re.sub(re.escape(choice), " ", rest, flags=re.IGNORECASE)
    return any(
        _brings_up(remainder if _bare(option).lower() in choice.lower() else rest, index, option)
        for index, option in enumerate(options)
        if index != chosen
    )


def _brings_up(text: str, index: int, option: str) -> bool:
    letter = ascii_uppercase[index]
    article = r"(?! (?!or\b|and\b|is\b)[a-z])" if letter in _WORDS else ""
    by_letter = re.search(rf"\b{letter}\b{article}", text)
    return bool(by_letter or re.search(rf"(?<![\w-]){re.escape(_bare(option))}(?!\w)", text, re.IGNORECASE))


def _bare(option: str) -> str:
    return option.strip(" \"'.\u201c\u201d") or option
