"""Which of a transferred probe's scores stand for it, and whether it is inverted."""

from collections.abc import Iterable
from dataclasses import dataclass

from compose.results.headline import BEST
from compose.results.stage_files import Score

PREFIX = "transfer:"
"""This begins the method of a probe that was fitted on another task."""
UNSEEN = "unseen_"
"""This begins the metrics that count only test items which the probe was not fitted on."""
SEEN_SHARE = "seen_share"
CHANCE = {"auroc": 0.5, "pairwise_accuracy": 0.5, "spearman": 0.0}
"""The metrics that judge a probe's ranking, whatever its threshold, with what a guess scores. A task has one."""


@dataclass(frozen=True)
class TransferScores:
    """A probe's scores on a task's whole test split, at the layer that its own task chose."""

    by_metric: dict[str, Score]

    @classmethod
    def of(cls, scores: Iterable[Score], method: str) -> "TransferScores":
        """Pick them from a result's scores. `method` is a probe's, such as `transfer:addone`."""
        return cls({s.metric: s for s in scores if s.method == method + BEST and not s.slice})

    @property
    def seen_share(self) -> float | None:
        """The share of test items that the probe was fitted on, or None if that is not known."""
        return score.value if (score := self.by_metric.get(SEEN_SHARE)) else None

    @property
    def leaves_out_seen(self) -> bool:
        """Whether there were such items, and enough others to score the probe without them."""
        return any(metric.startswith(UNSEEN) for metric in self.by_metric)

    @property
    def may_be_inflated(self) -> bool:
        """Whether the scores that stand for the probe include items that it was fitted on, or that is not known."""
        if self.seen_share is None:
            return any(score.method.startswith(PREFIX) for score in self.by_metric.values())
        return bool(self.seen_share) and not self.leaves_out_seen

    def standing(self, metric: str) -> Score | None:
        """Return the score that stands for the probe: that on the unseen items, where there is one."""
        return self.by_metric.get(UNSEEN + metric if self.leaves_out_seen else metric)

    @property
    def ranking_metric(self) -> str:
        """The one of `CHANCE` that the task has. It is empty if the test items have a single class."""
        return next((metric for metric in CHANCE if self.standing(metric)), "")

    @property
    def is_inverted(self) -> bool:
        """Whether the probe surely ranks the items the wrong way round."""
        score = self.standing(self.ranking_metric)
        return score is not None and score.high is not None and score.high < CHANCE[self.ranking_metric]

    @property
    def flag(self) -> str:
        """Say `inverted`, or `inverted?` if it is nearer to that than to chance, but on too few items to be sure."""
        if (score := self.standing(self.ranking_metric)) is None:
            return ""
        chance = CHANCE[self.ranking_metric]
        return "inverted" if self.is_inverted else "inverted?" * (score.value < chance - (1 - chance) / 2)
