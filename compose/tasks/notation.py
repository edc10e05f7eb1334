"""One spelling for the many ways of writing a number, a unit or a formula, LaTeX among them."""

import unicodedata
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction

import regex

from compose.tasks.spelling import folded

MINUS = "\N{MINUS SIGN}"
"""This is the minus of a formula. A number's own sign is a hyphen, and is part of the number."""

_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_SMALL = [*_ONES.split(), "seventeen", "eighteen", "nineteen"]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_VALUES = dict(zip([*_SMALL, *_TENS], [*range(20), *range(20, 100, 10)], strict=True))
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_OPERATIONS = {"plus": "+", "minus": MINUS, "times": "*", "x": "*", "divided by": "÷"}
_COMMANDS = {"times": "*", "cdot": "*", "div": "÷", "pm": "±", "sqrt": "√", "pi": "π", "infty": "∞", "approx": "≈"}
_COMMANDS |= {"le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "ne": "≠", "neq": "≠"}
_LENGTHS = {"km": "kilo", "m": "", "cm": "centi", "mm": "milli"}
_UNITS = {
    **{f"{prefix}{metre}": unit for unit, prefix in _LENGTHS.items() for metre in ("metre", "meter")},
    **{"kilogram": "kg", "gram": "g", "milligram": "mg", "litre": "l", "liter": "l", "mile": "mi", "lb": "lb"},
    **{"foot": "ft", "feet": "ft", "hour": "h", "hr": "h", "minute": "min", "second": "sec", "am": "am", "pm": "pm"},
}
UNITS = (*_UNITS.values(), "ml", "mph")
_UNIT = "|".join([*_UNITS, *UNITS])
_BRACED = r"\{((?:[^{}]|\{(?-1)\})*)\}"
_LEFT = r"(?:\d[a-z]?|(?<![\w'])[a-z]|[)\]π])"
_RIGHT = r"(?:-?\.?\d|(?![ai] \p{L})[a-z]\b|[(\[√π])"
"""These are the ends of operands, between which a hyphen, a star or a slash is no punctuation."""
_SAME_SIGNS = str.maketrans("\u2212\u2010\u2013\u2019\u2044\u00d7\u22c5", "---'/**")

_Rewrite = tuple[str, str | Callable[[regex.Match[str]], str]]


def _operand(text: str) -> str:
    return text if regex.fullmatch(r"-?\\?[\w.]+", text) else f"({text})"


def _scaled(found: regex.Match[str]) -> str:
    return f"{Decimal(found[1] or 1).scaleb(_SCALES[found[2]]) + int(found[3] or 0):f}"


# Folding would make 10² into 102, 1½ into 11/2, and two lines into one.
_BEFORE_FOLDING: list[_Rewrite] = [
    (r"(?<=[\w)])(?<![²³¹\u2070-\u2079])(?=[²³¹\u2070-\u207b])", "^"),
    (r"(?=[\u00bc-\u00be\u2150-\u215e])|\N{TRADE MARK SIGN}", " "),
    (r"\s*\n\s*", "; "),
    (r"[\p{Cf}\ufe0f]", ""),
    (r"[\d--0-9]", lambda found: str(unicodedata.decimal(found[0], found[0]))),
    (r"(?<=\d)\u066b(?=\d)", "."),
    (r"(?<=\d)\u066c(?=\d)", ","),
]
_MARKUP: list[_Rewrite] = [
    (r"<(\w+)>(.+?)</\1>", r" \2 "),
    (r"(?<=-)\\?\p{Sc}|\\(?:left|right)\b|\\[!()\[\]]|\\(?=[%{}])|\^\{?\\circ\}?", ""),
    (r"\\?\p{Sc}|\\[,;: ]", " "),
    (r"\{,\}", ","),
    (rf"\\(?:boxed|text\w*|math\w+|mbox) ?{_BRACED}", r"\1"),
    (r"\\[dt]?frac ?(\d)(\d)", r"\\frac{\1}{\2}"),
    (r"(?<=\d)(?=\\[dt]?frac)", " "),
    (rf"\\[dt]?frac ?{_BRACED} ?{_BRACED}", lambda found: f"{_operand(found[1])}/{_operand(found[2])}"),
    (rf"(?<=[\^_]|\\sqrt){_BRACED}", lambda found: f" {_operand(found[1])}"),
    (rf"(?:(?<=\d) )?\\({'|'.join(_COMMANDS)})(?![a-z])|\b(sqrt)\b", lambda found: _COMMANDS[found[1] or found[2]]),
    (r"(?<![\w)\]])\((-?[\w.]+)\)", r"\1"),  # as in "(B)" and "Georgia (country)"
    (r"\b(sin|cos|tan|log|ln)\(([\w.]+)\)", r"\1 \2"),
    (r"(?<=^|[=(\[,] ?)\+(?=\d)", ""),
    (r"  +", " "),
]
_NUMBERS: list[_Rewrite] = [
    (
        rf"\b(?!(?<=(?:the|this|that|no|which) )one\b|one of\b)"  # "one" is also a pronoun
        rf"(?:({'|'.join(_TENS)})[- ]({'|'.join(_SMALL[1:10])})|({'|'.join(_VALUES)}))\b",
        lambda found: str(sum(_VALUES[word] for word in found.groups() if word)),
    ),
    (
        r"(?<![\w.\[]|\d[, ])[1-9]\d{0,2}([, ])\d{3}(?:\1\d{3})*+(?!\1?\d)",
        lambda found: found[0].replace(found[1], ""),
    ),
    (r"(?<=[\[({]-?[\d.]+|\d,-?[\d.]+),(?=\d)|(?<=\d),(?=[\d.]+,-?\d)", ", "),  # a list, and no decimal comma
    *(  # from the smallest scale up, so that each finds its factor and its remainder in digits
        (
            rf"(?:(?<![\w.])(\d{{0,12}}\.?\d{{1,9}})|\ba) ({scale})\b"
            rf"(?: (?:and )?(\d{{1,{zeros}}})\b(?![.,/]\d| {scale}))?",
            _scaled,
        )
        for scale, zeros in _SCALES.items()
    ),
    (r"(?<=\d) ?[*x] ?10 ?\^ ?(?=-?\d)", "e"),
    (rf"(?<=\d) ({'|'.join(_OPERATIONS)}) (?=-?\d)", lambda found: f" {_OPERATIONS[found[1]]} "),
    (r"\b(?:minus|negative) (?=\d)", "-"),
    (r"\bper ?cent(?:age)?\b", "%"),
    (r"(?<=\d|\bin) (?:degrees? )?(?=celsius|fahrenheit)(\w)\w+", r" \1"),
    (
        rf"(?:(?<=\b[\d.]*\d) ?|(?<=\b(?:many|in)) )(?:({_UNIT})|({_UNIT})(?<=\w{{2}}[a-z]|lb|hr)s)\b",
        lambda found: " " + _UNITS.get(unit := found[1] or found[2], unit),
    ),
]
_FORMULAS: list[_Rewrite] = [
    (r"[-=]>", "→"),
    (r"(?<=[=(\[] ?)- (?=\d)", "-"),
    (r"(?<![\w~!])(?:~ ?|!)(?=[a-z]\b|\()", "¬"),
    (r"(?<=\b[a-z])'(?!\w)(?<!(?<!\w)'.+)", "\N{PRIME}"),  # unless it closes a quotation
    (r"(?<=\d) / (?=\d)", "/"),
    (rf"(?<={_LEFT})\*\*(?={_RIGHT})", "^"),
    (rf"(?<={_LEFT}) ?\* ?(?={_RIGHT})", " \N{MULTIPLICATION SIGN} "),
    (rf"(?<={_LEFT})(?!(?<=\d)/\d) ?/ ?(?={_RIGHT})", " ÷ "),
    (rf"(?<={_LEFT})(?!(?<=[a-mo-w])-\d)(?:-| - )(?={_RIGHT})", f" {MINUS} "),  # but for F-16 and 1e-5
    (r"(?<![\w)\]%.,'-])-(?=[\p{L}(\[\\√∞])|(?<=^|\bis |: )-(?= \d)", f" {MINUS} "),
]
_EARLY, _LATE = (
    [(regex.compile(pattern, regex.V1), new) for pattern, new in rewrites]
    for rewrites in (_BEFORE_FOLDING, _MARKUP + _NUMBERS + _FORMULAS)
)
_NUMBER = regex.compile(r"(-?)(?:(\d+) (?=\d+/))?(?!0\d)(\d+/[1-9]\d*|\d*\.?\d+(?:e[-+]?\d{1,3})?)")
_MOST_DIGITS = 1000
"""Python refuses to convert much longer numbers."""


def plain(text: str) -> str:
    """Rewrite a text in lower case, without LaTeX, currency signs or thousands separators, and in Western digits."""
    for pattern, new in _EARLY:
        text = pattern.sub(new, text)
    text = folded(text).translate(_SAME_SIGNS)
    for pattern, new in _LATE:
        text, count = pattern.subn(new, text)
        while count and _BRACED in pattern.pattern:  # commands nest
            text, count = pattern.subn(new, text)
    return text.strip()


def value(word: str) -> Fraction | None:
    """Read a word such as -7.50, 3/4, "1 1/2" or 2e3 as a number. A code such as 007 is none."""
    if len(word) > _MOST_DIGITS or not (found := _NUMBER.fullmatch(word)):
        return None
    sign, whole, rest = found.groups()
    return (int(whole or 0) + Fraction(rest)) * (-1 if sign else 1)
