"""Text that a tokenizer cannot read, or cannot tell apart. Either would be scored without complaint."""

from collections.abc import Sequence
from typing import Any

from compose.engine.prefix_tree import Tokens
from compose.errors import TextError


def unknown_token(tokenizer: Any) -> int | None:
    """Find the token for unreadable text. Tokenizers that read every byte often give its name to their end token."""
    token = tokenizer.unk_token_id
    return None if token in (tokenizer.eos_token_id, tokenizer.bos_token_id) else token


def unreadable_cells(tokenizer: Any, cells: Sequence[str]) -> str | None:
    """Say, as a clause, how many cells hold a character that becomes the unknown token. None means that none does."""
    unknown = unknown_token(tokenizer)
    characters = sorted({character for cell in cells for character in cell}) if unknown is not None else []
    encoded = tokenizer(characters, add_special_tokens=False)["input_ids"] if characters else []
    lost = {character for character, tokens in zip(characters, encoded, strict=True) if unknown in tokens}
    if not lost:
        return None
    count = sum(not lost.isdisjoint(cell) for cell in cells)
    return (
        f"{count:,} of {len(cells):,} cells hold characters that the tokenizer cannot read, such as "
        f"{' '.join(map(repr, sorted(lost)[:5]))}, and the model sees {tokenizer.unk_token} in their place"
    )


def tied_candidates(tokenizer: Any, index: int, candidates: Sequence[str], tokens: Sequence[Tokens]) -> str | None:
    """Name two different candidates of an item that have the same tokens, and refuse them if they are unreadable.

    A tokenizer that drops case or accents does so by design, and a tie between those is what the model thinks.
    """
    firsts: dict[tuple[int, ...], str] = {}
    tie = None
    for text, sequence in zip(map(str.strip, candidates), tokens, strict=True):
        other = firsts.setdefault(tuple(sequence), text)
        if other != text:
            tie = f'"{other}" and "{text}"'
            if unknown_token(tokenizer) in sequence and _normalised(tokenizer, other) != _normalised(tokenizer, text):
                raise TextError(
                    index,
                    f"has the candidates {tie}, which differ only in text that the tokenizer reads as "
                    f"{tokenizer.unk_token}. Choose a model that knows it, or leave such rows out with `where`.",
                )
    return tie


def _normalised(tokenizer: Any, text: str) -> list[str]:
    normalizer = tokenizer.backend_tokenizer.normalizer if tokenizer.is_fast else None
    return (normalizer.normalize_str(text) if normalizer else text).split()
