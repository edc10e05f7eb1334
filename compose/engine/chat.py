"""A model's chat template, set so that it writes the same prompt on any day, and ends where the answer begins."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from compose.conditions import Chars
from compose.conversations import Turn, alternating, split_question, turns_of
from compose.engine.prefix_tree import shared_length
from compose.errors import ComposeError, first_line
from compose.storage import fingerprint

PINNED_DATE = datetime(2024, 7, 26)
"""What a template gets for today. Llama 3's templates write this date when they have no clock."""

_OTHER_DATE = datetime(2025, 1, 2, 3, 4, 5)
_DATE_CODES = "aAbBcdDeFHIjmMpSTwxXyYzZ"

_REASONING = r"[\w:]*(?:think|thought|reason)\w*"
# Each way of opening a block at the end of a prompt, with the way of closing it.
_OPENINGS = {
    rf"([<\[\u25c1])({_REASONING}[>\]\u25b7])": r"\1/\2",
    rf"<\|START_({_REASONING})\|>": r"<|END_\1|>",
}
_BLOCK_END = re.compile(rf"[<\[\u25c1]/{_REASONING}[>\]\u25b7]|END_{_REASONING}", re.IGNORECASE)
_LAST_MARKER = re.compile(r"(?:[<\[][^<>\[\]]*[>\]]\w*|\S+)(?=\s*\Z)")
_QUESTION, _REPLY = "Question", "Reply"


class TemplateRefusal(ComposeError):
    """The chat template has raised an error, whose first line is the `reason`."""

    def __init__(self, reason: str, fix: str) -> None:
        super().__init__(f"the chat template failed ({reason}). {fix}.")
        self.reason = reason


class ChatTemplate:
    """A chat template writes a text as the user's turn, followed by all that comes before the reply's first word.

    Its `space` is the white space that it puts before that word, and which belongs to the word's token.
    """

    def __init__(self, tokenizer: Any, arguments: Mapping[str, Any] | None = None) -> None:
        if not tokenizer.chat_template:
            raise ComposeError(
                f"{tokenizer.name_or_path} has no chat template, which --chat and conversations need. "
                "Choose an instruct model."
            )
        self._tokenizer, self._given, self._source = tokenizer, dict(arguments or {}), tokenizer.get_chat_template()
        as_it_comes = {"chat_template": _dated(self._source, PINNED_DATE)} | self._given
        self._arguments = {"enable_thinking": False} | as_it_comes
        prompt = self._prompt(_QUESTION)
        self._lead_in, self.space = self._before_reply(prompt)
        self.header = shared_length(self.render("a"), self.render("b"))
        """The number of characters before the user's text."""
        self._skips_reasoning = self.render(_QUESTION) != self._prompt(_QUESTION, as_it_comes)
        later = self._arguments | {"chat_template": _dated(self._source, _OTHER_DATE)}
        self._writes_date = prompt != self._prompt(_QUESTION, later | self._given)

    def render(self, text: str) -> str:
        """Write a text as the user's turn, without any white space at its end. A conversation keeps its turns."""
        history, question = split_question(text)
        turns = turns_of(history)
        if turns and not question:
            return self._whole(turns)
        turns.append(Turn("user", question.rstrip()))
        asking = self._arguments | {"add_generation_prompt": True}
        with suppress(TemplateRefusal):
            return self._apply(turns, asking) + self._lead_in
        # Some templates want the roles to alternate, and a conversation may end with the user's turn.
        return self._apply(alternating(turns), asking) + self._lead_in

    def located(self, turns: Sequence[Turn], numbers: Sequence[int], rendered: str) -> list[Chars]:
        """Find what the template has made of some turns' content. It may have trimmed it, or dropped some or all."""
        if numbers and (copied := self._copied(turns, rendered)):
            return [copied[number] for number in numbers]
        return [self._rewritten(turns, number, rendered) for number in numbers]

    def _copied(self, turns: Sequence[Turn], rendered: str) -> list[Chars] | None:
        """Find all turns at once, if the template has put each between the same texts as it puts around a mark."""
        marked = [Turn(turn.role, f"\0{number}\0") for number, turn in enumerate(turns)]
        parts, found, at = self._apply(marked, self._arguments).split("\0"), [], 0
        if parts[1::2] != list(map(str, range(len(turns)))):
            return None
        for before, after, turn in zip(parts[::2], parts[2::2], turns, strict=False):
            forms = (turn.content, turn.content.strip())
            if (content := next((one for one in forms if rendered.startswith(before + one + after, at)), None)) is None:
                return None
            at += len(before) + len(content)
            found.append((at - len(content.lstrip()), at - len(content.lstrip()) + len(content.strip())))
        return found

    def _rewritten(self, turns: Sequence[Turn], number: int, rendered: str) -> Chars:
        """Find one turn by what changes without it. This takes a rendering of the whole conversation."""
        marked = [*turns[:number], Turn(turns[number].role, "\0"), *turns[number + 1 :]]
        low, high = differing(rendered, self._apply(marked, self._arguments))
        content = turns[number].content.strip()
        if low < high:  # the template may add to a turn, or write its start for the mark too, as in an empty <think>
            around = rendered.find(content, max(0, high - len(content)), low + len(content))
            if (at := around if around >= 0 else rendered.rfind(content, low, high)) >= 0:
                return at, at + len(content)
        return low, max(low, high)

    def keeps(self, space: str) -> bool:
        """Say whether the template itself would leave this white space at the end of a turn."""
        return self._prompt(_QUESTION + space) != self._prompt(_QUESTION)

    def _whole(self, turns: Sequence[Turn]) -> str:
        """Write a conversation. Some templates leave out a system turn, or a role that they do not know, unsaid."""
        rendered = self._apply(turns, self._arguments)
        for number, turn in enumerate(turns):
            if turn.content.strip() not in rendered and not range(*self._rewritten(turns, number, rendered)):
                raise TemplateRefusal(f"it leaves out turn {number}, of the role {turn.role}", "Move that text")
        return rendered

    @cached_property
    def identity(self) -> str | None:
        """A hash of the prompt, or None where the tokenizer's files alone decide it."""
        if not (self._given or self._writes_date or self._skips_reasoning):
            return None
        return fingerprint([self.render(_QUESTION), repr(sorted(self._given.items()))])

    @property
    def notes(self) -> list[str]:
        """What the user should know about how the template is used, as clauses."""
        notes = [f"its chat template has no argument {name}" for name in self._given if name not in self._source]
        if self._writes_date:
            notes.append(f"its chat template is told that today is {PINNED_DATE:%d %B %Y}")
        ending = self.render(_QUESTION).rpartition(_QUESTION)[2]
        marker = "".join(_LAST_MARKER.findall(ending))
        if re.search(_REASONING, marker, re.IGNORECASE) and not re.search("/|end|no_?th", marker, re.IGNORECASE):
            notes.append(f"its prompt ends in {marker!r}, so its answer may be read inside a block of reasoning")
        elif self._skips_reasoning:
            notes.append(f"its reasoning is skipped, so that the answer comes right after {ending!r}")
        elif _BLOCK_END.search(self._source) and not _BLOCK_END.search(ending):
            notes.append("it may expect to reason first, but its template writes no block, so the answer comes at once")
        return notes

    def _before_reply(self, prompt: str) -> tuple[str, str]:
        """What must follow the template's prompt for the answer to come next: some text, and then a space."""
        dialogue = self._apply([Turn("user", _QUESTION), Turn("assistant", _REPLY)], self._arguments)
        between, found, _ = dialogue[len(prompt) :].partition(_REPLY)
        if not (found and dialogue.startswith(prompt)):
            between = ""
        for opening, closing in _OPENINGS.items():
            if block := re.search(rf"{opening}(?P<space>\s*)\Z", prompt + between, re.IGNORECASE):
                return f"{between}{block['space']}{block.expand(closing)}{2 * block['space']}", ""
        lead_in = between.rstrip(" ") if between.strip() else ""
        return lead_in, between[len(lead_in) :]

    def _prompt(self, text: str, arguments: dict[str, Any] | None = None) -> str:
        return self._apply([Turn("user", text)], (arguments or self._arguments) | {"add_generation_prompt": True})

    def _apply(self, turns: Sequence[Turn], arguments: dict[str, Any]) -> str:
        messages = [{"role": turn.role, "content": turn.content} for turn in turns]
        try:
            return self._tokenizer.apply_chat_template(messages, tokenize=False, **arguments)
        except (TemplateError, TypeError, ValueError) as error:
            fix = "Check --chat_template_kwargs" if self._given else "Turn chat off"
            raise TemplateRefusal(first_line(error), fix) from None


def differing(text: str, other: str) -> Chars:
    """Find the characters of a text between the start and the end that it shares with another."""
    return shared_length(text, other), len(text) - shared_length(text[::-1], other[::-1])


def _dated(source: str, today: datetime) -> str:
    """The template with a clock that always shows `today`. It is a macro, as only plain data can be passed in."""
    if "strftime_now" not in source:
        return source
    values = {f"%{code}": today.strftime(f"%{code}") for code in _DATE_CODES}
    values |= {"%-d": str(today.day), "%-m": str(today.month)}
    filters = "".join(f" | replace({code!r}, {value!r})" for code, value in values.items())
    return "{% macro strftime_now(format) %}{{ format" + filters + " }}{% endmacro %}\n" + source
