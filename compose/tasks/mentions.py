"""What the words around a name or a number say of it: whether it is offered as an answer, denied or doubted."""

from dataclasses import dataclass

import regex

from compose.tasks.matching import ARTICLES, COMMON, PAUSES, Words, places, tokens, words
from compose.tasks.notation import MINUS

_OR = frozenset(["or", "oder", "ou", "или", "或", "या", "أو"])
_AND = frozenset(["and", "und", "et", "и", "和", "और"])
_NOT = frozenset(["not", "'t", "never", "neither", "nor", "nicht", "pas", "не", "ليس"])
_EXCEPT = frozenset(["non", "except", "instead", "rather than", "other than", "anything but"])
_MAYBE_NOT = "no cannot kein keine non não niet nie değil नहीं 不是 ない ません 아니 아닙 ไม่"
_NEGATIONS = [*((word,) for word in _NOT), *map(words, _MAYBE_NOT.split())]
_COMMAS = frozenset(",\u3001\u060c")
_BRACKETS = frozenset("()[]{}")
_OPERATORS = frozenset(f"+{MINUS}\N{MULTIPLICATION SIGN}÷^√<>≤≥≠±")
_OF_NUMBERS = frozenset(["than", "over", "under", "above", "below", "least", "most", "sin", "cos", "tan", "log", "ln"])
_OTHER_PLACE = regex.compile(r"(north|south|east|west)(ern)?|new|than")
_PARTS = frozenset(["half", "halves", "third", "thirds", "quarter", "quarters", "fifth", "fifths", "dozen"])
_FILLERS = frozenset([*ARTICLES, *_BRACKETS, "maybe", "perhaps", "possibly", "者"])
_OPENS_CLAUSE = frozenset(["it", "he", "she", "they", "we", "i", "you", "there", "that", "this", "because", "not"])


def is_number(word: str) -> bool:
    """Say whether a word starts as a number does, as 7, 3:30 and 2x do."""
    return word.removeprefix("-")[:1].isdecimal()


def negates(text: Words) -> bool:
    """Say whether the words hold a negation."""
    return any(any(places(negation, text)) for negation in _NEGATIONS)


@dataclass(frozen=True)
class Sentence:
    """An answer's words. Each method is about the mention at a `span` of them."""

    words: Words
    pauses: dict[int, str]
    """The punctuation that stands before a word, by the word's position."""

    @classmethod
    def of(cls, text: str) -> "Sentence":
        found, pauses = list[str](), {}
        for token in tokens(text):
            if token in PAUSES:
                pauses[len(found)] = token
            else:
                found.append(token)
        return cls(tuple(found), pauses)

    @property
    def is_one_sentence(self) -> bool:
        """Whether only commas part its words."""
        return all(pause in _COMMAS for at, pause in self.pauses.items() if at < len(self.words))

    def at(self, span: range) -> Words:
        return self.words[span.start : span.stop]

    def before(self, span: range) -> str:
        """Return the word before the span. It is empty at a pause, and at the start."""
        return "" if span.start in self.pauses or not span.start else self.words[span.start - 1]

    def after(self, span: range) -> str:
        """Return the word after the span. It is empty at a pause, and at the end."""
        return "" if span.stop in self.pauses or span.stop == len(self.words) else self.words[span.stop]

    def is_mention(self, span: range) -> bool:
        """Tell the answers "A" and "no" from the same words in "a dog" and "no doubt"."""
        word, joins = " ".join(self.at(span)), {"", *_OR, *_AND}
        if word == "no":
            return self.after(span) in joins | _OPENS_CLAUSE
        return word not in COMMON or (self.before(span) in joins | {"is"} and self.after(span) in joins)

    def is_operand(self, span: range) -> bool:
        """Say whether the mention is part of a larger formula, as in -y, 22 + 40, [[1]] and "more than 40"."""
        first, last, before = self.words[span[0]], self.words[span[-1]], self.before(span)
        return (
            before == MINUS
            or (before in _OF_NUMBERS and is_number(first))
            or any(
                ((is_number(edge) or len(edge) == 1) and beside in _OPERATORS) or {edge, beside} <= _BRACKETS
                for edge, beside in ((first, before), (last, self.after(span)))
            )
        )

    def is_denied(self, span: range) -> bool:
        """Say whether a negation bears on the mention itself, as in "not in Paris"."""
        while self.before(span) in COMMON:
            span = range(span.start - 1, span.stop)
        lead = " ".join(self.words[max(0, span.start - 2) : span.start])
        return self.before(span) in _NOT | _EXCEPT or lead in _EXCEPT

    def clause(self, span: range) -> Words:
        """Return the other words of the span's clause."""
        ends = [*self.pauses, *(at for at, word in enumerate(self.words) if word == "but")]
        start = max((at for at in ends if at <= span.start), default=0)
        stop = min((at for at in ends if at >= span.stop), default=len(self.words))
        return self.words[start : span.start] + self.words[span.stop : stop]

    def is_qualified(self, span: range) -> bool:
        """Say whether its neighbours may make it something else, as in "South Sudan" and "Paris or somewhere"."""
        around = {self.before(span), self.after(span)}
        beside = self.words[max(0, span.start - 1) : span.start] + self.words[span.stop : span.stop + 1]
        repeats = around.intersection(self.at(span)) - COMMON
        is_multiplied = is_number(self.words[span[-1]]) and self.after(span) in _PARTS
        return is_multiplied or bool(_OR.intersection(beside) or repeats or _OTHER_PLACE.fullmatch(self.before(span)))

    def are_alternatives(self, one: range, other: range) -> bool:
        """Say whether two mentions are joined as in "39 or maybe 40", and "between 39 and 40"."""
        between = set(self._between(one, other)) - _FILLERS
        numbers = is_number(self.words[one[0]]) and is_number(self.words[other[0]])
        return bool(between) and between <= _OR | _AND | ({"to"} if numbers else set())

    def are_neighbours(self, one: range, other: range) -> bool:
        """Say whether no word parts two mentions."""
        return not self._between(one, other)

    def rest(self, spans: list[range]) -> set[str]:
        """Return the words outside the spans, but for those that only join them."""
        inside = {at for span in spans for at in span}
        return {word for at, word in enumerate(self.words) if at not in inside} - _FILLERS - _OR - _AND

    def is_list(self, spans: list[range]) -> bool:
        """Say whether the spans stand in a bare list with other words, as in "red, green and blue"."""
        inside = {at for span in spans for at in span[1:]}
        commas = [at for at, pause in self.pauses.items() if pause in _COMMAS and at not in inside]
        has_and = any(_AND & {self.before(span), self.after(span)} for span in spans)
        return (has_and or len(commas) > 1) and bool(rest := self.rest(spans)) and not rest & (COMMON | _OPENS_CLAUSE)

    def _between(self, one: range, other: range) -> Words:
        return self.words[min(one.stop, other.stop) : max(one.start, other.start)]
