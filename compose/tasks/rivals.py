"""The marking `sole`: an answer is right if it plainly states an accepted text, and gives no rival to it.

Plainly means that the rest of its clause is words of the question, neutral words, or a description such as "The capital
is". A rival is an accepted text of any other row, another number, or the opposite of yes, no, true or false. Any
working before "the answer is" or `####` is ignored.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from fractions import Fraction
from functools import cached_property
from itertools import product
from math import gcd

import regex

from compose.tasks.matching import QUESTION_MARK, Words, is_copied, is_exact, places, sought, without_passages, words
from compose.tasks.mentions import NO, YES, Sentence, Topic, is_number, negates
from compose.tasks.notation import UNITS, plain, value

_CONCLUSION = regex.compile(r"(?is)[^?]*?(?:\banswer is\b:?|\bfinal answer:|####|(?=\\boxed))(.+)")
_FRACTION = regex.compile(r"\b(\d{1,99})/(\d{1,99})\b")
_PERCENT = (r"(?<![\d.,])(\d+(?:\.\d+)?) ?(?:\\?%|per ?cent\b)", r"\1e-2")
_DASH = r"(?<=^|\bis |: )- (?=\d)"
_DOUBTFUL = ((r"(?<=\d),(?!\d{3}\b)(?=\d)", "."), (_DASH, "-"), (_DASH, ""))
"""3,5 may be a pair or 3.5, and "- 4" may be negative or a point in a list."""
_OPTION = regex.compile(r"(?m)(?<!\S)\(?([A-J])[).:] +(\S.*?)(?=[ ,;/]+\(?[A-J][).:] |[ .?]*$)")
_COUNTED = regex.compile(
    rf"\bhow many (?!(?:are|is|were|has|have|do|does|did|will|of|more)\b)(\w+(?: \w+)?)|\bin ({'|'.join(UNITS)})\b"
)
_CURRENCIES = {"$": "dollars", "€": "euros", "£": "pounds", "¥": "yen", "₹": "rupees"}


class Mark(Enum):
    """What a marking makes of an answer."""

    WRONG = "wrong"
    UNSETTLED = "unsettled"
    RIGHT = "right"


class Rivals:
    """The answers of a whole task, any of which is a rival in a row that does not accept it."""

    def __init__(self, answers: Iterable[str]) -> None:
        self._texts = answers

    def mark(self, output: str, accepted: Sequence[str], question: str = "", cut_off: bool = False) -> Mark:
        """Mark an answer. `question` is the row's own filled template, without worked examples."""
        ours, theirs = (set(regex.findall(r"\p{Sc}", text)) for text in (output, " ".join(accepted)))
        if not output.strip() or (ours and theirs and not ours & theirs):
            return Mark.WRONG
        output = self._conclusion(_unlabelled(output, accepted, question), accepted)
        output, question = _unsolved(output, accepted, question)
        mark = self._read(output, accepted, question)
        if mark is Mark.RIGHT or self._is_right_as(*_PERCENT, output, accepted, question):
            return Mark.RIGHT
        is_unfinished = cut_off and any(plain(text).startswith(plain(output) or output) for text in accepted)
        if is_unfinished or any(self._is_right_as(*reading, output, accepted, question) for reading in _DOUBTFUL):
            return Mark.UNSETTLED
        return mark

    @cached_property
    def _answers(self) -> dict[int, set[Words]]:
        """By their number of words. Numbers are left out, as any number is a rival to another."""
        found: dict[int, set[Words]] = {}
        for answer in map(sought, self._texts):
            if answer and not (len(answer) == 1 and is_number(answer[0])):
                found.setdefault(len(answer), set()).add(answer)
        return found

    def _conclusion(self, output: str, accepted: Sequence[str]) -> str:
        """Drop the working that leads to "the answer is", unless that is denied, or no answer follows it."""
        if not (found := _CONCLUSION.match(output)) or is_exact(output, accepted):
            return output
        working, said = Sentence.of(output[: found.start(1)]), Sentence.of(found[1])
        is_disowned = negates(working.clause(range(len(working.words) - 1, len(working.words)))[0])
        return found[1] if any(self._mentions(said, set(map(sought, accepted)))) and not is_disowned else output

    def _is_right_as(self, pattern: str, new: str, output: str, accepted: Sequence[str], question: str) -> bool:
        """Say whether the answer is right if it and the accepted texts are read another way."""
        texts = [output, *accepted]
        said, *wanted = reread = [regex.sub(pattern, new, text) for text in texts]
        return reread != texts and self._read(said, wanted, question) is Mark.RIGHT

    def _mentions(self, said: Sentence, wanted: set[Words]) -> Iterator[range]:
        """Find the accepted texts, and all that could be given in their place."""
        opposites, alike = (NO, YES) if wanted & YES else (YES, NO) if wanted & NO else (set(), set())
        has_number = any(is_number(word) for text in wanted for word in text)
        for start, size in product(range(len(said.words)), {1, *self._answers, *map(len, wanted)} - {0}):
            text = said.at(span := range(start, start + size))
            is_other = text in opposites or (text in self._answers.get(size, ()) and text not in alike)
            is_known = text in wanted or is_other or (has_number and size == 1 and is_number(text[0]))
            if len(text) == size and is_known and said.is_mention(span):
                yield span

    def _read(self, output: str, accepted: Sequence[str], question: str) -> Mark:
        if is_exact(output, accepted):
            return Mark.RIGHT
        said, wanted = Sentence.of(output), set(map(sought, accepted))
        mentions, topic = list(self._mentions(said, wanted)), _topic(question, accepted)
        if any(said.at(span) in wanted for span in mentions):
            return _weighed(said, mentions, wanted, question, topic)
        if wanted & (YES | NO) and any(said.at(span) in YES | NO and said.is_denied(span) for span in mentions):
            return Mark.UNSETTLED  # "not true" may mean false
        # The number may be there without its unit, or with fewer places than its value has.
        numbers = [said.at(span)[0] for span in mentions if len(span) == 1]
        for number, (first, *unit) in product(numbers, filter(None, wanted)):
            is_bare = number == first == said.words[-1] and is_number(first) and all(map(_is_unit, unit))
            if is_bare or (not unit and _is_rounded(value(number), value(first))):
                mark = _weighed(said, mentions, {(number,)}, question, topic)
                is_implied = is_bare and set(unit) <= set(words(question))
                return mark if is_implied or mark is Mark.WRONG else Mark.UNSETTLED
        return Mark.WRONG


def _weighed(said: Sentence, mentions: list[range], wanted: set[Words], question: str, topic: Topic) -> Mark:
    """Mark an answer that mentions an accepted text, by how it does so and by what else it mentions."""
    asked = without_passages(question).splitlines()
    whole, asking = topic.words, words(" ".join(filter(QUESTION_MARK.search, asked)))
    found = [span for span in mentions if said.at(span) in wanted]
    others = [span for span in mentions if not any(_holds(ours, span) for ours in found)]
    offered = [span for span in found if not (said.is_operand(span) or said.is_denied(span))]
    offered = [span for span in offered if not any(_is_longer_name(said, other, span) for other in others)]
    given = [span for span in offered if not is_copied(said.words, span, words("\n".join(asked)))]
    if not given:  # without its punctuation, a passage cannot be told from a question or a list of options
        is_quoted = any(not is_copied(said.words, span, asking) for span in offered) and not others
        return Mark.UNSETTLED if is_quoted else Mark.WRONG

    # What the question names is no rival, unless it also names the accepted text, and so may offer a choice.
    is_choice = any(any(places(text, whole)) for text in wanted)
    others = [span for span in others if not (said.is_denied(span) or is_copied(said.words, span, asking))]
    restated = [
        span for span in others if any(places(said.at(span), whole)) and (said.is_operand(span) or not is_choice)
    ]
    rivals = [span for span in others if not any(_holds(named, span) for named in restated)]
    pairs = [(ours, other) for ours in given for other in others if not (other in restated and said.is_operand(other))]
    numbers = [(ours, other) for ours, other in pairs if is_number(said.words[other[0]]) and len(other) == 1]
    is_bare = not said.rest(found + others) and said.is_one_sentence
    if any(said.are_alternatives(*pair) for pair in pairs) or (is_bare and (numbers or len(rivals) > 1)):
        return Mark.WRONG

    is_all_accepted = not said.rest(found) and said.are_alternatives(found[0], found[-1])
    stated = [span for span in given if is_all_accepted or said.is_stated(span, topic)]
    if not stated or rivals or any(map(said.is_denied, found)):
        return Mark.UNSETTLED
    # A number of the question's is an answer too, where it is stated after ours.
    is_overruled = any(
        said.are_neighbours(ours, other) or (other.start > stated[-1].start and said.is_stated(other, topic))
        for ours, other in numbers
    )
    # Yes, no and an option's letter may be followed by what they stand for.
    is_label = wanted & (YES | NO) or (not is_choice and regex.fullmatch("[a-j]", " ".join(said.at(stated[0]))))
    is_listed = not is_label and any(is_choice or not topic.has(word) for word in said.asides(stated))
    is_numbering = stated == [range(1)] and said.words[0] == "1" and not said.after(stated[0]) and len(said.words) > 1
    return Mark.UNSETTLED if is_overruled or is_listed or is_numbering else Mark.RIGHT


def _topic(question: str, accepted: Sequence[str]) -> Topic:
    """What is counted is named by the accepted text's currency, else by the question's words, else by its currency."""
    ours, its = ([name for sign, name in _CURRENCIES.items() if sign in text] for text in ("".join(accepted), question))
    named = [word for phrase in _COUNTED.findall(plain(question))[-1:] for word in "".join(phrase).split()]
    return Topic(words(question), tuple(ours or named or its))


def _unlabelled(output: str, accepted: Sequence[str], question: str) -> str:
    """Write each option that the answer names, as in "(B) Lyon" or "Option B", in the way of the accepted texts."""
    options = dict(_OPTION.findall(question))
    if not {"A", "B"} <= options.keys() or is_exact(output, accepted):
        return output
    by_letter = any(is_exact(letter, accepted) for letter in options)

    def named(found: regex.Match[str]) -> str:
        name = found["letter"] if by_letter else options[found["letter"]]
        return f"{name};" if found["mark"] and not found["text"] else name

    forms = (
        rf"(?P<letter>{letter})\b(?:(?:[).:,*]|\s-\s(?!\d))*\s*\(?(?P<text>(?i:{regex.escape(text)}))(?!\w|[.,/]\d)\)?"
        r"|(?P<mark>[).:])|(?=\W*$| is\b| because\b))"
        for letter, text in options.items()
    )
    opening = r"(?:(?i:\b(?:option|choice) )\(?|(?<=^\W*|[.,:;\n*] ?|\b(?:is|or|and) )\(?|\(?\b(?=[A-J]\)))"
    return regex.sub(f"{opening}(?:{'|'.join(forms)})", named, output)


def _holds(outer: range, inner: range) -> bool:
    return outer.start <= inner.start and inner.stop <= outer.stop


def _is_longer_name(said: Sentence, other: range, span: range) -> bool:
    """West Virginia is not Virginia. "Paris, France" may well be Paris, and "40 km" may be 40."""
    return _holds(other, span) and not is_number(said.words[span[0]]) and not said.pauses.keys() & set(other[1:])


def _is_unit(word: str) -> bool:
    return word.isalpha() or word == "%"


def _unsolved(output: str, accepted: Sequence[str], question: str) -> tuple[str, str]:
    """Keep a division that the question sets, such as 80/2, from being read as its own result."""
    for found in _FRACTION.finditer(plain(question)):
        if gcd(int(found[1]), int(found[2])) > 1 and not any(found[0] in plain(text) for text in accepted):
            pattern, new = rf"\b{found[1]} ?/ ?{found[2]}\b|\\[dt]?frac\{{{found[1]}\}}\{{{found[2]}\}}", "{1} ÷ {2}"
            output, question = (regex.sub(pattern, found.expandf(new), text) for text in (output, question))
    return output, question


def _is_rounded(one: Fraction | None, other: Fraction | None) -> bool:
    """Say whether one number has no end as a decimal, and the other is that to two or more places."""
    if one is None or other is None:
        return False
    pairs = [(exact, near) for exact, near in ((one, other), (other, one)) if 10**64 % exact.denominator]
    return any(round(exact, places) == near != 0 for exact, near in pairs for places in range(2, 17))
