"""What the words around a name or a number say of it: whether it is plainly stated, denied or part of more."""

from dataclasses import dataclass
from itertools import pairwise

import regex

from compose.tasks.matching import ARTICLES, COMMON, PAUSES, QUESTION_MARK, Words, places, tokens, words
from compose.tasks.notation import MINUS, UNITS

YES, NO = {("yes",), ("true",)}, {("no",), ("false",)}

_OR = frozenset(["or", "oder", "ou", "или", "或", "या", "أو"])
_AND = frozenset(["and", "und", "et", "и", "和", "और"])
_NOT = frozenset(["not", "'t", "never", "neither", "nor", "nicht", "pas", "не", "ليس"])
_EXCEPT = frozenset(["non", "except", "instead", "rather than", "other than", "anything but"])
_MAYBE_NOT = (
    "no cannot doubt wrong incorrect whether kein keine non não niet nie değil नहीं 不是 ない ません 아니 아닙 ไม่"
)
_NEGATIONS = [*((word,) for word in _NOT), *map(words, _MAYBE_NOT.split())]
_COMMAS = frozenset(",\u3001\u060c")
_BRACKETS = frozenset("()[]{}")
_OPERATORS = frozenset(f"+{MINUS}\N{MULTIPLICATION SIGN}÷^√<>≤≥≠±¬|\N{PRIME}")
_OF_NUMBERS = frozenset(words("than over under above below before after least most sin cos tan log ln step"))
_OTHER_PLACE = regex.compile(r"(north|south|east|west)(ern)?|new|than")
_PLURAL = regex.compile(
    r"(?!halves|thirds|quarters|dozens|hundreds|thousands|\w+illions|times|(?!mon)\w+ths$)\p{L}{2,}s"
)
_ENDING = regex.compile(r"(?<=\p{L}{3})(?:e?s|e?d|e|ing)$")
_FILLERS = frozenset([*ARTICLES, *_BRACKETS, "maybe", "perhaps", "possibly", "者"])
_OPENS_CLAUSE = frozenset(["it", "he", "she", "they", "we", "i", "you", "there", "that", "this", "because", "not"])
_JOINS_CLAUSES = frozenset(["but", "because", "since", "so", "which", ")"])
_VERBS = frozenset(words("is are was were has have had equals = ≈ → ist est es 是"))
_PREPOSITIONS = frozenset(["in", "on", "at", "by"])
_NEUTRAL = frozenset([*_VERBS, *_PREPOSITIONS, *COMMON, *_OPENS_CLAUSE, "'s"]) - {"not"} | frozenset(
    words(
        "answer option choice result statement correct right final total about approximately exactly called named "
        "say think believe choose get gives would will must does did can for from with his her its their each every "
        "per left old then therefore thus hence well sure yes indeed of course です は 입니다"
    )
)
"""These words can stand beside an answer without changing it."""


def is_number(word: str) -> bool:
    """Say whether a word starts as a number does, as 7, 3:30 and 2x do."""
    return word.removeprefix("-")[:1].isdecimal()


def negates(text: Words) -> bool:
    """Say whether the words hold a negation."""
    return any(any(places(negation, text)) for negation in _NEGATIONS)


@dataclass(frozen=True)
class Topic:
    """What a question lets an answer say beside the accepted text."""

    words: Words
    counted: Words
    """The words that may follow a number, if the question or a currency sign says what is counted."""

    def has(self, word: str) -> bool:
        """Say whether the word is neutral or the question's own, whatever its ending."""
        return word in _NEUTRAL or _is_among(word, self.words)

    def is_counted(self, word: str) -> bool:
        """Say whether the word can follow a number and leave it the number that was asked for."""
        if word in _NEUTRAL or _is_among(word, self.counted or self.words):
            return True
        return not self.counted and (word in UNITS or bool(_PLURAL.fullmatch(word)))


def _without_subject(lead: Words) -> Words:
    """Drop what may be worded freely before an answer: "the capital" of "the capital is", or "fell in"."""
    verb = next((at for at, word in enumerate(lead) if word in _VERBS), 0)
    is_described = lead[:1] == ("the",) and not _OPENS_CLAUSE.intersection(lead[:verb])
    start = verb if is_described or lead[verb : verb + 1] == ("=",) else 0
    return lead[start:-2] if len(lead) > 3 and lead[-1] in _PREPOSITIONS else lead[start:]


def _without_setting(tail: Words) -> Words:
    """Drop a closing phrase such as "in the human body"."""
    starts = (at for at, (word, following) in enumerate(pairwise(tail)) if word in _PREPOSITIONS and following == "the")
    return tail[: next(starts, None)]


def _is_among(word: str, known: Words) -> bool:
    return word in known or _ENDING.sub("", word) in (_ENDING.sub("", other) for other in known)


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
        ends = joins | {")", "because"} | ({"is"} if word == "a" else set())
        return word not in COMMON or (self.before(span) in joins | {"is", "option"} and self.after(span) in ends)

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

    def clause(self, span: range) -> tuple[Words, Words]:
        """Return the words of the span's clause that come before it, and those that come after."""
        ends = [*self.pauses]
        for at, word in enumerate(self.words):
            is_next = self.at(range(at + 1, at + 2)) and self.words[at + 1] in _OPENS_CLAUSE
            if word in _JOINS_CLAUSES or (word in _AND and is_next):
                ends += [at, at + 1]
        if self.at(span) in YES | NO and self.after(span) in _OPENS_CLAUSE - {"not"}:  # "No it isn't" lacks its comma
            ends.append(span.stop)
        start = max((at for at in ends if at <= span.start), default=0)
        stop = min((at for at in ends if at >= span.stop), default=len(self.words))
        return self.words[start : span.start], self.words[span.stop : stop]

    def is_stated(self, span: range, topic: Topic) -> bool:
        """Say whether the mention's clause plainly gives it as the answer.

        Its other words must be the topic's, but for a description, as in "The capital is X" and "X is the capital".
        """
        lead, tail = self.clause(span)
        before, after = "".join(lead[-1:]), "".join(tail[:1])
        end = self.pauses.get(span.stop + len(tail), "")
        may_negate = negates(topic.words) and self.at(span) not in YES | NO
        if QUESTION_MARK.match(end) or (negates(lead + tail) and not may_negate):
            return False
        is_elsewhere = any(map(_OTHER_PLACE.fullmatch, lead[-2:] if before == "of" else lead[-1:]))
        if {before, after} & (_OR | _AND) or after == "'s" or is_elsewhere:
            return False
        if len(span) == 1 and is_number(self.words[span.start]):
            is_part = before == "the" or (before == "of" and lead[-2:-1] != ("total",))
            if is_part or (after and not topic.is_counted(after)):
                return False
            tail = tail[1:]
        elif set(self.at(span)) <= set(topic.words) and not {before, after} <= _NEUTRAL | {""}:
            return False  # the question's words are the stuff of answers here, so one more makes another answer
        tail = () if not span.start and after in _VERBS and tail[1:2] == ("the",) else _without_setting(tail)
        lead = _without_subject(lead)
        return all(topic.has(word) or word in _OPERATORS for word in lead + tail)

    def asides(self, spans: list[range]) -> set[str]:
        """Return the words of the other clauses that are bare names, and so may be further guesses."""
        cuts = sorted({0, *self.pauses, len(self.words)})
        parts = [range(*ends) for ends in pairwise(cuts)]
        others = [set(self.at(part)) for part in parts if not any(set(part) & set(span) for span in spans)]
        grammar = (_NEUTRAL | _NOT | _JOINS_CLAUSES | _OPERATORS) - _FILLERS - {"of"}
        return {word for part in others if not part & grammar or part & _OR for word in part}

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

    def _between(self, one: range, other: range) -> Words:
        return self.words[min(one.stop, other.stop) : max(one.start, other.start)]
