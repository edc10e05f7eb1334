"""Keeping a special token's spelling as text where a data cell holds it, while a template's still counts."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from tokenizers import Encoding, Tokenizer

from compose.errors import ComposeError

_PRIVATE_USE = 0xF0000
_OPT_IN = "or set `special_tokens: true` in the task file to let cells hold real special tokens"


class Verbatim:
    """A verbatim reader finds the special tokens that a task's cells spell, and tokenises them as ordinary text.

    `protect` writes them as aliases of the same length, so that ranges of characters stay valid.
    """

    def __init__(self, tokenizer: Any, cells: Iterable[str], templates: Sequence[str]) -> None:
        self._tokenizer = tokenizer
        special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        openings = {spelling[0] for spelling in special}
        suspects = {cell.strip() for cell in cells if not openings.isdisjoint(cell)}
        joined = "\0".join(suspects)
        self.spellings = sorted((s for s in special if s in joined), key=lambda s: (-len(s), s))
        """The special tokens that some cell spells, the longest first."""
        self._aliases = {s: chr(_PRIVATE_USE + number) * len(s) for number, s in enumerate(self.spellings)}
        # Where a template writes the same token, only the rest of the cell tells the two apart.
        shared = [s for s in self.spellings if any(s in template for template in templates)]
        whole_cells = [cell for cell in suspects if any(s in cell for s in shared)]
        if unclear := [cell for cell in whole_cells if any(cell in template for template in templates)]:
            raise ComposeError(
                f'a cell is "{min(unclear)}", which a template also writes as a special token. Change one, {_OPT_IN}.'
            )
        if self.spellings and not tokenizer.is_fast:
            raise ComposeError(
                f'a cell holds "{self.spellings[0]}", which this tokenizer cannot read as text. Remove it, {_OPT_IN}.'
            )
        self._protected = _any_of([*whole_cells, *(s for s in self.spellings if s not in shared)])
        self._swaps = self._aliases | {alias: spelling for spelling, alias in self._aliases.items()}
        self._either, self._aliased = _any_of(self._swaps), _any_of(self._aliases.values())

    def protect(self, text: str) -> str:
        """Replace the spellings that come from cells with their aliases."""
        return self._protected.sub(lambda found: self._swapped(found[0]), text)

    def encoding(self, text: str) -> Encoding | None:
        """Tokenise a text that `protect` has changed. For any other, return None."""
        if not self._aliased.search(text):
            return None
        return self._renamed.encode(self._swapped(text), add_special_tokens=False)

    def _swapped(self, text: str) -> str:
        return self._either.sub(lambda found: self._swaps[found[0]], text)

    @cached_property
    def _renamed(self) -> Tokenizer:
        """A tokenizer that knows the special tokens only by their aliases, under the same numbers."""
        # transformers' split_special_tokens would split a template's too, and leaves SentencePiece's as they are.
        saved, aliases = json.loads(self._tokenizer.backend_tokenizer.to_str()), self._aliases
        for token in saved["added_tokens"]:
            if token["content"] in aliases:
                token.update(content=aliases[token["content"]], normalized=False)
        model = saved["model"]
        if isinstance(model["vocab"], dict):
            model["vocab"] = {aliases.get(piece, piece): number for piece, number in model["vocab"].items()}
        else:
            model["vocab"] = [[aliases.get(piece, piece), score] for piece, score in model["vocab"]]
        if model.get("unk_token") in aliases:
            model["unk_token"] = aliases[model["unk_token"]]
        if "merges" in model:
            model["merges"] = [pair for pair in model["merges"] if aliases.keys().isdisjoint([*pair, "".join(pair)])]
        return Tokenizer.from_str(json.dumps(saved | {"truncation": None, "padding": None}))


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """A pattern for the longest of the texts. Without any, it never matches."""
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")
