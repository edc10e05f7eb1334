"""Which of the job's requests are scored in the pass over which shard."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from numpy.typing import NDArray

from compose.activations.choice_scores import Query
from compose.tasks import ProbeTexts


def queries_by_shard(requests: Iterable[Query], texts: ProbeTexts, chunks: Sequence[NDArray]) -> list[list[Query]]:
    """List for each chunk of rows the requests that go on from one of its texts.

    Those cost the pass only their candidates' tokens, if any. A query that several chunks could take goes to the
    first, whichever are still to be written, so that a resumed run computes the same bits as a whole one.
    """
    by_item = defaultdict(list)
    for query in requests:
        by_item[query.item].append(query)
    taken: set[Query] = set()
    shares: list[list[Query]] = [[] for _ in chunks]
    for share, index in zip(shares, chunks if by_item else (), strict=False):
        rows = texts.items.iloc[index]
        for item, text in zip(rows["item"].tolist(), rows["text"].tolist(), strict=True):
            for query in by_item.get(item, ()):
                if query not in taken and any((query.context + end).startswith(text) for end in query.candidates):
                    taken.add(query)
                    share.append(query)
    return shares
