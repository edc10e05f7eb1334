"""From text to the tokens that a model is given, and the positions that are read."""

from collections.abc import Sequence
from typing import Any

from jinja2 import TemplateError

from compose.conditions import Chars, Pooling
from compose.engine.prefix_tree import PrefixTree, shared_length
from compose.engine.steps import Span
from compose.errors import ComposeError, TextError, first_line

_SHORTER = "Shorten it, or choose a model with a longer context."


class Encoder:
    """An encoder turns texts into tokens, with or without the chat template, for a model that reads `limit` at most."""

    def __init__(self, tokenizer: Any, limit: int | None, chat: bool) -> None:
        self.tokenizer, self.limit, self.chat = tokenizer, limit, chat
        # A chat template writes whatever opening the model was trained with.
        self._opening = [] if chat else _opening_tokens(tokenizer)
        self._before_reply = self._space_before_reply() if chat else ""
        self._header = shared_length(self.render("a"), self.render("b"))

    def render(self, text: str) -> str:
        """Write a text as the model reads it: as it is, or as the user's turn of a chat."""
        return self._chat([text], add_generation_prompt=True) if self.chat else text

    def prompts(self, texts: Sequence[str], room: int = 0) -> list[list[int]]:
        """Tokenise texts, and check that each leaves `room` for more tokens."""
        sequences = [tokens or self._start(i) for i, tokens in enumerate(self._encode(list(map(self.render, texts))))]
        for index, tokens in enumerate(sequences):
            self._check_length(index, len(tokens), room)
        return sequences

    def pooled(self, texts: Sequence[str], pooling: Pooling) -> list[Span]:
        """Tokenise texts, and mark in each the positions whose states are averaged."""
        if pooling.method == "last":
            return [Span(tokens, len(tokens) - 1) for tokens in self.prompts(texts)]
        ranges = [(0, len(text)) for text in texts] if pooling.method == "mean" else pooling.ranges
        if len(ranges) != len(texts):
            raise ComposeError(f"pooling has {len(ranges)} ranges for {len(texts)} texts. Give one for each.")
        if not self.tokenizer.is_fast:
            raise ComposeError('this tokenizer cannot say where its tokens lie. Use pooling "last".')
        rendered = list(map(self.render, texts))
        encoded = self.tokenizer(rendered, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        spans = []
        for index, (text, (low, high)) in enumerate(zip(texts, ranges, strict=True)):
            shift = self._shift(index, text, rendered[index])
            if self.chat:  # a template may trim the turn, and its own tokens are not the text's
                low, high = max(low, len(text) - len(text.lstrip())), min(high, len(text.rstrip()))
            # The first position is left out as an attention sink, whose state would swamp any mean.
            tokens, inside = self._overlapping(encoded, index, low + shift, high + shift)
            if not inside:
                raise TextError(index, "has no token to average after its first. Put some words before it.")
            spans.append(Span(tokens[: inside[-1] + 1], inside[0]))
        return spans

    def probed(self, texts: Sequence[str], pooling: Pooling) -> list[Span]:
        """Do as `pooled` does, but refuse a text of one token, whose state would dwarf all others in a probe."""
        spans = self.pooled(texts, pooling)
        for index, span in enumerate(spans):
            if span.start == 0:
                raise TextError(index, "is one token, and a first token's state is unlike others. Put words before it.")
        return spans

    def scored(self, texts: Sequence[str], ranges: Sequence[Chars]) -> list[Span] | None:
        """Tokenise texts, and mark the tokens that overlap each one's range of characters. There may be none.

        A first token is left out, as nothing predicts it. The result is None if the tokenizer gives no offsets.
        """
        if not self.tokenizer.is_fast:
            return None
        rendered = list(map(self.render, texts))
        encoded = self.tokenizer(rendered, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        spans = []
        for index, (text, (low, high)) in enumerate(zip(texts, ranges, strict=True)):
            if self.chat:  # a template may trim or rewrite the turn, so see what it leaves on either side of a mark
                whole, marked = rendered[index], self.render(text[:low] + "\0" + text[high:])
                low, high = shared_length(whole, marked), len(whole) - shared_length(whole[::-1], marked[::-1])
            tokens, inside = self._overlapping(encoded, index, low, high)
            spans.append(Span(tokens[: inside[-1] + 1], inside[0]) if inside else Span(tokens[:1], 1))
        return spans

    def choices(self, contexts: Sequence[str], candidates: Sequence[Sequence[str]]) -> list[Span]:
        """Tokenise each context with each of its candidates. One context's spans start at the same position."""
        # A space belongs to the word after it, on whichever side of the join it was written.
        if self.chat:
            heads = [self.render(context.rstrip(" ")) for context in contexts]
            joined = [h + self._before_reply + c.lstrip() for h, cs in zip(heads, candidates, strict=True) for c in cs]
        else:
            heads = [context.rstrip() for context in contexts]
            joined = [context + c for context, cs in zip(contexts, candidates, strict=True) for c in cs]
        encoded = iter(self._encode(joined))
        spans = []
        for index, (head, options) in enumerate(zip(self._encode(heads), candidates, strict=True)):
            if not options:
                raise TextError(index, "has no candidates. Give it at least one.")
            wholes = [next(encoded) for _ in options]
            if not all(wholes) or not all(c.strip() if self.chat else c for c in options):
                raise TextError(index, "has an empty candidate. Give each candidate some text.")
            # Where a token spans the join, go back to the last boundary that all candidates share.
            start = min(min(shared_length(head, whole), len(whole) - 1) for whole in wholes)
            if start == 0:
                wholes, start = [self._start(index) + whole for whole in wholes], 1
            self._check_length(index, max(map(len, wholes)))
            spans += [Span(whole, start) for whole in wholes]
        return spans

    def decode(self, tokens: Sequence[int]) -> str:
        """Turn tokens into text, leaving out the special ones."""
        return self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def _encode(self, texts: list[str]) -> list[list[int]]:
        if not texts:
            return []
        encoded = self.tokenizer(texts, add_special_tokens=False, return_attention_mask=False, verbose=False)
        return list(map(self._opened, encoded["input_ids"]))

    def _overlapping(self, encoded: Any, index: int, low: int, high: int) -> tuple[list[int], list[int]]:
        """One text's tokens, and the positions after the first of those that overlap the given characters."""
        offsets, tokens = encoded["offset_mapping"][index], self._opened(encoded["input_ids"][index])
        self._check_length(index, len(tokens))
        numbered = enumerate(offsets, start=len(tokens) - len(offsets))
        return tokens, [at for at, (a, b) in numbered if at > 0 and a < high and b > low]

    def _opened(self, tokens: list[int]) -> list[int]:
        return tokens if tokens[: len(self._opening)] == self._opening else self._opening + tokens

    def _start(self, index: int) -> list[int]:
        """What stands in for an empty context: the token that the model saw before each document."""
        for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id):
            if token is not None:
                return [token]
        raise TextError(index, "has no context, and the tokenizer has no start token. Give it a context.")

    def _check_length(self, index: int, length: int, room: int = 0) -> None:
        if self.limit and length + room > self.limit:
            more = f" and needs {room} more for its answer" if room else ""
            raise TextError(index, f"has {length} tokens{more}, but the model's limit is {self.limit}. {_SHORTER}")

    def _shift(self, index: int, text: str, rendered: str) -> int:
        """How far the chat template has moved the text's characters."""
        if not self.chat:
            return 0
        found = rendered.find(text.strip(), self._header)
        if found < 0:
            raise TextError(index, 'is rewritten by the chat template. Use pooling "last".')
        return found - (len(text) - len(text.lstrip()))

    def _space_before_reply(self) -> str:
        """The white space that the template itself puts between its prompt and the reply."""
        if not self.tokenizer.chat_template:
            raise ComposeError(
                f"{self.tokenizer.name_or_path} has no chat template. Turn chat off, or choose an instruct model."
            )
        prompt, dialogue = self.render("Question"), self._chat(["Question", "Reply"])
        between = dialogue.removeprefix(prompt).partition("Reply")[0]
        return between if between.isspace() else ""

    def _chat(self, turns: list[str], **options: bool) -> str:
        messages = [{"role": role, "content": turn} for role, turn in zip(("user", "assistant"), turns, strict=False)]
        try:
            return self.tokenizer.apply_chat_template(messages, tokenize=False, **options)
        except TemplateError as error:
            raise ComposeError(f"the chat template failed ({first_line(error)}). Turn chat off.") from None


def count_nodes(sequences: Sequence[Sequence[int]]) -> int:
    """Count the tokens that the engine computes for these sequences."""
    return len(PrefixTree.of(sequences).nodes)


def _opening_tokens(tokenizer: Any) -> list[int]:
    """The special tokens put before a text. Those put after it would be read as its last token."""
    bare, full = (tokenizer("a", add_special_tokens=special)["input_ids"] for special in (False, True))
    return next((full[:i] for i in range(len(full)) if full[i : i + len(bare)] == bare), [])
