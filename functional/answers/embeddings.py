"""The input embeddings of each question and answer, for the baselines that see only the text."""

from itertools import chain

import numpy as np
import pandas as pd

from compose.activations import Activations, Embeddings
from compose.engine.encoding import Encoder
from compose.job import Job
from compose.results.texts import without_template
from compose.storage import fingerprint, write_lock

_CARRIER = "word:"


def has_embeddings(cache: Activations, rows: pd.DataFrame) -> bool:
    """Say whether those of these rows are stored."""
    return Embeddings.made_from(cache) == fingerprint(_words(rows))


def store_embeddings(job: Job, cache: Activations, rows: pd.DataFrame) -> None:
    """Write them beside the cache."""
    columns = _words(rows)
    number, distinct = pd.factorize(np.array(columns, dtype=object).T.ravel())
    # Without the model's length limit, as nothing is run. Each text is tokenised as it is in mid-sentence.
    encoder = Encoder(job.model.checkpoint.tokenizer, None, chat=False, verbatim=job.encoder.verbatim)
    spans = encoder.choices([_CARRIER] * len(distinct), [[f" {text}"] for text in distinct])
    pieces = [span.read if text else [] for text, span in zip(distinct, spans, strict=True)]
    tokens = np.fromiter(chain.from_iterable(pieces), np.int32)
    ids, words = np.unique(tokens), number.reshape(-1, len(columns))
    vectors = job.backbone().embeddings(ids.tolist()).numpy()
    found = Embeddings(words, np.cumsum([0, *map(len, pieces)]), tokens, ids, vectors, np.zeros(words.shape, bool))
    with write_lock(Embeddings.path(cache).parent):
        found.write(cache, fingerprint(columns))


def _words(rows: pd.DataFrame) -> list[list[str]]:
    """Each row has two words: its question, and its answer."""
    return [without_template(rows["question"].tolist()), rows["output"].tolist()]
