"""From text to tokens: the opening tokens, the chat template, and cells that only spell a special token."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, Self

from tokenizers import Encoding

from compose.conditions import Chars
from compose.conversations import is_conversation, turns_of
from compose.engine.candidates import Answers
from compose.engine.chat import ChatTemplate, TemplateRefusal
from compose.engine.unreadable import tied_candidates, unreadable_cells
from compose.engine.verbatim import Verbatim
from compose.errors import ComposeError, TextError, notice


@dataclass
class TextTokenizer:
    """A tokenizer as a run uses it, with or without the chat template, for a model that reads `limit` at most."""

    tokenizer: Any
    limit: int | None
    chat: bool
    chat_template_kwargs: Mapping[str, Any] | None = None
    verbatim: Verbatim | None = None
    """The special tokens that a task's cells spell. Without it, every spelling in a text is the token itself."""
    said: set[object] = field(default_factory=set, repr=False, compare=False)
    """The subjects of the notices given so far, which copies of this object share."""

    def __post_init__(self) -> None:
        # A chat template writes whatever opening the model was trained with.
        self._opening = [] if self.chat else wrapping_tokens(self.tokenizer)[0]
        self.template = ChatTemplate(self.tokenizer, self.chat_template_kwargs) if self.chat else None

    @property
    def settings(self) -> dict[str, Any]:
        """What decides a text's tokens besides the checkpoint's files and `chat`. For most there is nothing."""
        found = {
            "chat template": self.template and self.template.identity,
            "special tokens in cells": self.verbatim and self.verbatim.spellings,
        }
        return {name: value for name, value in found.items() if value}

    def for_cells(self, cells: Iterable[str], templates: Sequence[str]) -> Self:
        """Adapt to the texts that `templates` make of `cells`, in which only the templates write special tokens."""
        cells = list(cells)
        if tuple(templates) not in self.said and (fault := unreadable_cells(self.tokenizer, cells)):
            self._say(tuple(templates), fault)
        verbatim = Verbatim(self.tokenizer, cells, templates)
        return replace(self, verbatim=verbatim) if verbatim.spellings else self

    def announce(self, model: str) -> None:
        """Tell the user where the model's chat template is not used as it comes."""
        for note in self.template.notes if self.template else ():
            notice(f"{model}: {note}.")

    def render(self, text: str) -> str:
        """Write a text as the model reads it: as it is, or as the user's turn of a chat."""
        return self.template.render(text) if self.template else text

    def trims(self, contexts: Sequence[str]) -> bool:
        """Say whether `render` cuts a line break, which the chat template would keep, off any of the contexts."""
        spaces = {context.rstrip(" ")[len(context.rstrip()) :] for context in contexts} - {""}
        return self.template is not None and any(map(self.template.keeps, spaces))

    def decode(self, tokens: Sequence[int]) -> str:
        """Turn tokens into text, leaving out the special ones."""
        return self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def pieces(self, texts: Sequence[str]) -> Iterator[list[tuple[int, str, int | None]]]:
        """Cut each text into its tokens' pieces, each with its position and the number of any turn that it lies in.

        The pieces spell the rendered text, so the later bytes of one character are empty.
        """
        for given, (found, text, rendered) in zip(texts, self._tokenised(texts), strict=True):
            said = turns_of(text)
            turns = self.template.located(said, range(len(said)), rendered) if said and self.template else []
            shown, first = self.render(given), len(self._opened(found.ids)) - len(found)
            cuts = [0, *accumulate((end for _, end in found.offsets), max)]
            yield [
                (
                    first + at,
                    shown[a:b],
                    next((n for n, (x, y) in enumerate(turns) if x < y and low < y and x < high), None),
                )
                for at, ((a, b), (low, high)) in enumerate(zip(pairwise(cuts), found.offsets, strict=True))
            ]

    def _check_candidates(self, index: int, texts: Sequence[str], answers: Answers, before: Sequence[int] = ()) -> None:
        """Refuse an item whose candidates cannot be scored, or told apart. The token `before` may hold some of one."""
        if not texts:
            raise TextError(index, "has no candidates. Give it at least one.")
        if not all(answers) or not all(map(str.strip, texts) if self.chat else texts):
            raise TextError(index, "has an empty candidate. Give each candidate some text.")
        if len(set(answers)) == len(answers):
            return
        if tie := tied_candidates(self.tokenizer, index, texts, [(*before, *answer) for answer in answers]):
            self._say("ties", f"some candidates, such as {tie}, are the same to the tokenizer, so they tie")

    def _say(self, subject: object, clause: str) -> None:
        if subject not in self.said:
            self.said.add(subject)
            notice(f"{self.tokenizer.name_or_path}: {clause}.")

    def _protected(self, text: str) -> str:
        return self.verbatim.protect(text) if self.verbatim else text

    def _written(self, texts: Sequence[str]) -> list[str]:
        written: dict[str, str] = {}
        for index, text in enumerate(texts):
            if is_conversation(text) and not self.template:
                raise TextError(index, "is a conversation. Load the model with chat=True.")
            try:
                written[text] = written.get(text) or self.render(self._protected(text))
            except TemplateRefusal as error:
                fix = "Change it, or choose another model"
                raise TextError(index, f"is refused by the chat template ({error.reason}). {fix}.") from None
        return [written[text] for text in texts]

    def _located(self, texts: list[str]) -> list[Encoding]:
        """Each text's tokens, with their ranges of characters and the numbers of their words."""
        if not texts:
            return []
        distinct = list(dict.fromkeys(texts))
        encodings = self.tokenizer(distinct, add_special_tokens=False, verbose=False).encodings
        found = {text: self._as_text(text) or one for text, one in zip(distinct, encodings, strict=True)}
        return [found[text] for text in texts]

    def _tokenised(self, texts: Sequence[str]) -> Iterable[tuple[Encoding, str, str]]:
        """Each text's located tokens, the text with its cells protected, and the text as it is rendered."""
        if not self.tokenizer.is_fast:
            raise ComposeError('this tokenizer cannot say where its tokens lie. Use pooling "last", and no span.')
        rendered = self._written(texts)
        return zip(self._located(rendered), map(self._protected, texts), rendered, strict=True)

    def _moved(self, index: int, text: str, rendered: str, *ranges: Chars) -> list[Chars]:
        """Where the chat template has put some of a text's characters. In a conversation they stand for their turns."""
        if not self.template:
            return list(ranges)
        if is_conversation(text):
            turns = turns_of(text)
            bounds = [turn.chars for turn in turns]
            numbers = [n for low, high in ranges for n, (start, end) in enumerate(bounds) if start < high and low < end]
            return [at for at in self.template.located(turns, numbers, rendered) if at[0] < at[1]]
        # A template may trim the turn, and its own tokens are not the text's.
        start, end = stripped(text, (0, len(text)))
        if (found := rendered.find(text.strip(), self.template.header)) < 0:
            raise TextError(index, 'is rewritten by the chat template. Use pooling "last".')
        return [(max(low, start) + found - start, min(high, end) + found - start) for low, high in ranges]

    def _as_text(self, text: str) -> Encoding | None:
        return self.verbatim.encoding(text) if self.verbatim else None

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return list(map(self._opened, self._bare(texts)))

    def _bare(self, texts: list[str], side: str = "text") -> list[list[int]]:
        """Tokenise each `text`, or each `text_target` of a decoder, with no special tokens around it."""
        if not texts:
            return []
        encoded = self.tokenizer(**{side: texts}, add_special_tokens=False, return_attention_mask=False, verbose=False)
        pairs = zip(map(self._as_text, texts), encoded["input_ids"], strict=True)
        return [tokens if protected is None else protected.ids for protected, tokens in pairs]

    def _opened(self, tokens: list[int]) -> list[int]:
        return tokens if tokens[: len(self._opening)] == self._opening else self._opening + tokens


def stripped(text: str, chars: Chars) -> Chars:
    """Narrow a range of characters, so that it neither starts nor ends with white space."""
    part = text[slice(*chars)]
    return chars[1] - len(part.lstrip()), chars[0] + len(part.rstrip())


def wrapping_tokens(tokenizer: Any, side: str = "text") -> tuple[list[int], list[int]]:
    """Find the special tokens that a tokenizer puts before a `text` or a `text_target`, and those after it."""
    bare, full = (tokenizer(**{side: "a"}, add_special_tokens=special)["input_ids"] for special in (False, True))
    places = (i for i in range(len(full)) if full[i : i + len(bare)] == bare)
    return next(((full[:i], full[i + len(bare) :]) for i in places), ([], []))
