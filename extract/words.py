"""Tokenising the words that the baselines see, and looking up their input embeddings."""

import re
from array import array
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from compose.activations import Activations, Embeddings
from compose.activations.embeddings import extreme_texts, in_blocks, own_texts
from compose.conditions import Pooling, Spans
from compose.conversations import is_conversation
from compose.engine.encoding import Encoder
from compose.job import Job
from compose.results import migration
from compose.results.texts import template_lengths
from compose.storage import fingerprint, write_lock
from compose.targets import NearerWord
from compose.tasks import ProbeTexts
from compose.tasks.readers.table import find_column
from compose.verdicts.finding import FEWEST_ITEMS

_CHUNK = 1024
_CARRIER = "word:"
_LETTERS = r"0-9a-z\xc0-\u0dff"


@dataclass(frozen=True)
class Words:
    """The words that the baselines see: a similarity task's, the pooled ones and `words`, or else the whole text."""

    job: Job
    texts: ProbeTexts

    @cached_property
    def identity(self) -> str:
        """A hash of the named words. With the cache's fingerprint, which covers the text, it settles the values."""
        return fingerprint(self._named())

    def store(self, cache: Activations) -> None:
        """Write the embeddings that the cache lacks. Named words come beside the whole text, and never in its place."""
        task = self.job.task
        names_words = bool(self._columns or task.spec.span) and not self._is_cosine
        for whole_text in (False, True) if names_words else (False,):
            if Embeddings.made_from(cache, whole_text) != self.identity or self._lacks_vectors(cache):
                with write_lock(Embeddings.path(cache).parent):
                    self._embedded([] if whole_text else self._named()).write(cache, self.identity, whole_text)
        if not names_words:
            Embeddings.path(cache, whole_text=True).unlink(missing_ok=True)

    def _lacks_vectors(self, cache: Activations) -> bool:
        """Only a comparison reads a similarity task's vectors, so no model is loaded for too few items."""
        is_compared = self._is_cosine and len(self.job.task.items) >= FEWEST_ITEMS
        stored = Embeddings.read(cache) if is_compared else None
        return stored is not None and migration.lacks_vectors(stored.vectors)

    def _embedded(self, named: list[list[str]]) -> Embeddings:
        """Tokenise the words and look up their input embeddings."""
        words, distinct, repeated = self._numbered(named)
        # Without the model's length limit, which the carrier might pass, as nothing is run.
        encoder = Encoder(self.job.model.checkpoint.tokenizer, None, chat=False, verbatim=self.job.encoder.verbatim)
        lengths, tokens, seen = array("i", [0]), array("i"), set[int]()
        for start in range(0, len(distinct), _CHUNK):
            chunk = self._tokens(encoder, distinct[start : start + _CHUNK].tolist())
            lengths.extend(map(len, chunk))
            tokens.extend(chain.from_iterable(chunk))
            seen.update(*chunk)
        ids = np.array(sorted(seen), np.int32)
        vectors = self.job.backbone().embeddings(ids.tolist()).numpy()
        return Embeddings(words, np.cumsum(lengths), np.asarray(tokens), ids, vectors, repeated)

    def _numbered(self, named: list[list[str]]) -> tuple[NDArray, pd.Index, NDArray]:
        """Each row's words [rows, columns] as places among the distinct words, those words, and which are repeated."""
        texts = self._without_template()
        columns = [pd.Series(column, dtype=str) for column in self._chosen(named, texts)]
        repeated = np.stack([np.fromiter(map(_is_repeated, column, texts), bool) for column in columns], axis=1)
        row_by_row = pd.concat(columns).sort_index(kind="stable") if len(columns) > 1 else columns[0]
        number, distinct = pd.factorize(row_by_row)
        pa.default_memory_pool().release_unused()  # or the tokens would come on top of the freed hash table
        return number.reshape(repeated.shape), distinct, repeated

    def _chosen(self, named: list[list[str]], texts: list[str]) -> list[list[str]]:
        """Choose the columns of words that the baselines get, from the `named` ones and the probed texts."""
        rows = self.texts.items
        if self._is_cosine:
            return [rows["word"].str.strip().tolist()]
        if "candidate" not in rows:
            return named or [texts]
        # Named words are the same for all of an item's candidates. They come repeated equally often for every item.
        item, distinct = pd.factorize(rows["item"])
        return [*([column[at * (len(column) // len(distinct))] for at in item] for column in named), texts]

    def _without_template(self) -> Any:
        """The rows' texts as `without_template` cuts them, in a Series, which holds them in less memory than a list."""
        start, cut = template_lengths(extreme_texts(self.texts.items))
        blocks = ([text[start : len(text) - cut].strip() for text in own_texts(b)] for b in in_blocks(self.texts.items))
        return pd.concat((pd.Series(block, dtype=str) for block in blocks), ignore_index=True)

    @property
    def _is_cosine(self) -> bool:
        return isinstance(self.job.task.target, NearerWord)

    @property
    def _columns(self) -> list[str]:
        task, pooled = self.job.task, self.texts.pooling.column
        found = [find_column(task.name, task.cells, pooled, "the name of the word's column")] if pooled else []
        return [*task.spec.words, *(column for column in found if column not in task.spec.words)]

    def _named(self) -> list[list[str]]:
        task = self.job.task
        each = len(self.texts.items) // len(task.items)
        named = [task.cells[column].str.strip().repeat(each).tolist() for column in self._columns]
        around = map(_span_words, self.texts.texts, self.texts.pooling.spans) if task.spec.span else ()
        return named + list(map(list, zip(*around, strict=True)))

    def _tokens(self, encoder: Encoder, words: list[str]) -> list[list[int]]:
        """As they are in mid-sentence, after a space."""
        if self._is_cosine:
            # By characters, or a space that is a token of its own would count as overlap.
            texts = [f"{_CARRIER} {word}" for word in words]
            spans = encoder.pooled(texts, Pooling.of([(len(_CARRIER) + 1, len(text)) for text in texts]))
        else:
            spans = encoder.choices([_CARRIER] * len(words), [[f" {word}"] for word in words])
        return [list(span.read) for span in spans]


def _span_words(text: str, spans: Spans) -> list[str]:
    """Give each span's own text and, unless it is turns of a conversation, the words on either side of it."""
    words = []
    for span in spans:
        words.append(" ".join(text[low:high].strip() for low, high in span))
        if not is_conversation(text):
            words += [
                *(text[: span[0][0]].rsplit(maxsplit=1)[-1:] or "^"),
                *(text[span[-1][1] :].split(maxsplit=1)[:1] or "$"),
            ]
    return words


def _is_repeated(word: str, text: str) -> bool:
    word, text = word.casefold(), text.casefold()
    # A letter of an alphabet may not touch the word. In a script without spaces, the next word does.
    return text.count(word) > 1 and len(re.findall(rf"(?<![{_LETTERS}]){re.escape(word)}(?![{_LETTERS}])", text)) > 1
