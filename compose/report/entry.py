"""One series on one task, and which of its scores each name in the report stands for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from compose.report.names import method_name
from compose.report.series import Series
from compose.results import Headline, Score, StageResult, Subject
from compose.results.headline import COSINE
from compose.targets import NearerWord, Target
from compose.verdicts import ONE_ANSWER, Verdict
from compose.verdicts.stored import OUTPUTS

COSINE_CHANCE = 0.5
BASELINES = {
    "chance": "chance",
    "constant": "constant",
    "best_guess": "best blind guess",
    "surface": "surface",
    "group_majority": "group's label",
    "lexical": "lexical",
    "lexical_whole_text": "lexical, whole text",
    "candidates_only": "candidates alone",
    "token_overlap": "token overlap",
    "random_weights": "random weights",
}
"""The methods that a probe or the cosine test must beat, with their names."""
EXAMPLES = "logprob_examples"
"""The method of the answers after worked examples. They are on a sample, and enter no mean."""


@dataclass(frozen=True, eq=False)
class Entry:
    """The scores of one series on one task. What was not measured is None, never 0."""

    series: Series
    target: Target
    stages: Sequence[StageResult]
    verdict: Verdict | None = None
    untrained_stages: Sequence[StageResult] = ()
    unpooled_stages: Sequence[StageResult] = ()
    """Those of the same condition without its pooling, which changes what is probed and not what is asked."""
    peers: Sequence["Entry"] = ()
    """All the rows of its task."""

    @cached_property
    def _scores(self) -> dict[tuple[str, str, str], list[Score]]:
        index = defaultdict(list)
        leading = self.headline.result if self.headline else self.stage("baselines")
        # The baselines of a sample's items must not be taken for those of the test split.
        for stage in sorted(self.stages, key=lambda stage: stage.folder.name == OUTPUTS):
            # Every probe brings the baselines that see the words, and only the leading one's are the entry's.
            left_out = () if stage is leading else (*self.target.baselines, "token_probabilities")
            for score in stage.scores:
                if score.view not in ("gap", "intervention", "errors") and score.method not in left_out:
                    index[score.method, score.metric, score.slice].append(score)
        return dict(index)

    @cached_property
    def headline(self) -> Headline | None:
        return Headline.leading(self.stages)

    @property
    def is_cosine(self) -> bool:
        """Whether the cosine test reads the hidden states, and no probe."""
        return isinstance(self.target, NearerWord)

    @cached_property
    def probe(self) -> str:
        """The method that reads the hidden states: the leading probe, or the cosine test."""
        return self.headline.method if self.headline else COSINE if self.is_cosine else "linear"

    @cached_property
    def other_probes(self) -> dict[str, Headline]:
        """By method, the user's probes beside the leading one, and those that were fitted on another task."""
        return {other.method: other for other in map(Headline, self.stages) if other.method not in ("", self.probe)}

    @cached_property
    def prompt(self) -> str:
        """The prompt template whose answers stand against the probe: the one that it read. Without a probe, `mean`."""
        return self.headline.prompt_among(self.asked.prompts("logprob")) if self.headline else "mean"

    @cached_property
    def asked(self) -> "Entry":
        """The entry whose log-probabilities the verdict rests on."""
        borrows = self.unpooled_stages and not self.stage("logprob")
        return Entry(self.series, self.target, self.unpooled_stages) if borrows else self

    @cached_property
    def untrained(self) -> "Entry":
        """The same architecture with random weights. It has no scores if that control did not run."""
        return Entry(self.series, self.target, self.untrained_stages)

    @property
    def subject(self) -> Subject:
        return self.stages[0].subject

    @property
    def metric(self) -> str:
        return self.subject.metric

    @property
    def measured(self) -> list[Score]:
        """Every score but the interventions', the error probe's, and those that are derived from others."""
        return [score for scores in self._scores.values() for score in scores]

    @property
    def both_orders(self) -> bool | None:
        """Whether multiple choice showed the options in both orders, if it ran.

        The option of that name does not tell: a similarity task always has both, and some options cannot be
        reversed. Following a position is measured just when there were two.
        """
        return bool(self.score("mcq_strict", "follows_position_share")) if self.stage("mcq") else None

    def stage(self, name: str) -> StageResult | None:
        """Return the result in the folder of this name."""
        return next((stage for stage in self.stages if stage.folder.name == name), None)

    def score(self, method: str, metric: str, slice: str = "") -> Score | None:
        """Return a score that depends on neither layer nor prompt template, such as a baseline's."""
        return next(iter(self._scores.get((method, metric, slice), [])), None)

    def answer(self, method: str, metric: str, slice: str = "", prompt: str = "mean") -> Score | None:
        """Return a score of the model's answers, by default the mean over the prompt templates."""
        return next((s for s in self._scores.get((method, metric, slice), []) if s.prompt == prompt), None)

    def says(self, metric: str, method: str = "logprob") -> Score | None:
        """Return the score of the answers that stand against the probe."""
        return self.asked.answer(method, metric, prompt=self.prompt)

    def error_scores(self, method: str) -> list[Score]:
        """Return the AUROCs with which a `probe`, `confidence` or a baseline tells right answers from wrong."""
        scores = (score for stage in self.stages for score in stage.scores if score.view == "errors")
        return [s for s in scores if (s.method, s.metric, s.slice) == (method, "auroc", "")]

    def strongest_on_errors(self) -> tuple[str, float] | None:
        """Return the name and AUROC of the baseline that the error probe has to beat."""
        if not (gap := self.gap("errors_over_baseline", "auroc")) or not self.verdict:
            return None
        level = max(lead.value for lead in self.verdict.errors_leads if lead.baseline == gap.prompt)
        return method_name(gap.prompt), level

    def prompts(self, method: str) -> list[str]:
        """Return the names of the prompt templates in which the model was asked."""
        return [score.prompt for score in self._scores.get((method, "accuracy", ""), []) if score.prompt != "mean"]

    def spread(self, method: str, metric: str) -> Score | None:
        """Return the standard deviation over the prompt templates. One alone has none: 0 would read as agreement."""
        return self.answer(method, f"{metric}_spread") if len(self.prompts(method)) > 1 else None

    def gap(self, method: str, metric: str) -> Score | None:
        """Return one of the differences that the verdict was derived from."""
        scores = stage.scores if (stage := self.stage("gap")) else []
        return next((s for s in scores if (s.method, s.metric, s.slice) == (method, metric, "")), None)

    def strongest(self, metric: str) -> tuple[str, float] | None:
        """Return the name and score of the baseline to beat."""
        levels = {"chance": COSINE_CHANCE} if self.curve("accuracy") and self.is_cosine else {}
        levels |= {name: score.value for method, name in BASELINES.items() if (score := self.score(method, metric))}
        return max(levels.items(), key=lambda level: level[1], default=None)

    def curve(self, metric: str, method: str = "") -> dict[int, Score]:
        """Return the scores of `method` by layer, in order. By default it is the leading probe or the cosine test."""
        scores = {score.layer or 0: score for score in self._scores.get((method or self.probe, metric, ""), [])}
        return dict(sorted(scores.items()))

    def probed(self, metric: str, slice: str = "") -> Score | None:
        """Return the headline score of the leading probe or of the cosine test."""
        return self.headline.score(metric, slice) if self.headline else None

    def at_its_layer(self, method: str, metric: str) -> Score | None:
        """Return another method's score at the layer of `probed`."""
        probed = self.probed(self.metric)
        return self.curve(metric, method).get(probed.layer) if probed and probed.layer is not None else None

    def one_answer(self, method: str, prompt: str = "mean") -> bool:
        """Return whether nearly every item got one answer. Of generated answers, only the strict reading knows."""
        share = self.answer(method.replace("mcq_contains", "mcq_strict"), "top_answer_share", prompt=prompt)
        return share is not None and share.value >= ONE_ANSWER

    def mostly_unreadable(self, method: str, prompt: str = "mean") -> bool:
        """Return whether the strict reading finds no choice in most answers, which weighs on either reading."""
        share = self.answer(method.replace("mcq_contains", "mcq_strict"), "unreadable_share", prompt=prompt)
        return share is not None and share.value > 0.5


def control_method(probe: str) -> str:
    """Return the method under which a probe's control task is scored."""
    return "control" if probe == "linear" else f"{probe}_control"


def value(score: Score | None) -> float | None:
    """Return a score's value, or None if it was not measured."""
    return score.value if score else None
