"""What the stages' W&B runs and the W&B report agree on: the keys, and each stage's run id.

Nothing here imports wandb or torch.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from compose.errors import ComposeError
from compose.results import Headline, Score, StageResult
from compose.results.headline import BEST
from compose.storage import read_versioned, write_json
from compose.verdicts import ONE_ANSWER

PROBED, ANSWER, CALIBRATED = "versus/inside", "versus/answer", "versus/calibrated"

_RECORD = "wandb.json"
_FORMAT = 1


@dataclass(frozen=True)
class RunRecord:
    """The W&B run of one stage, kept in the stage's folder."""

    id: str
    group: str
    work: str
    """A hash of what the run is about. Other work in the same folder never continues it."""
    finished: bool = False
    versus: dict[str, float] = field(default_factory=dict)
    """The pair of scores that the run logged, if it did."""
    verdict: str = ""
    """In the run of a verdict, a hash of what it logged."""

    @classmethod
    def read(cls, folder: Path) -> "RunRecord | None":
        """Read the record in a stage's folder, or return None if it has no sound one."""
        try:
            return cls(**read_versioned(folder / _RECORD, _FORMAT))
        except (OSError, ComposeError, TypeError):
            return None  # a new id costs nothing

    def write(self, folder: Path) -> None:
        """Save the record in a stage's folder."""
        write_json(folder / _RECORD, {"format": _FORMAT} | asdict(self))


def keyed(scores: Sequence[Score], headline: str) -> dict[int | None, dict[str, float]]:
    """Return the values to log at each layer, and under None those that belong to no curve.

    The `headline` metric is also named `score`, so that one panel serves any task.
    """
    # A task's slices can number thousands. An intervention's are its settings, and it has nothing else.
    scores = [score for score in scores if not score.slice or score.view == "intervention"]
    prompts = defaultdict(set)
    for score in scores:
        prompts[score.view, score.method].add(score.prompt)
    values: dict[int | None, dict[str, float]] = defaultdict(dict)
    for score in scores:
        name, layer = f"{score.view}/{score.method}", score.layer
        if score.prompt not in ("", "mean") and len(prompts[score.view, score.method]) > 1:
            name += f"/prompt_{score.prompt}"
        if score.slice:
            name += f"/{score.slice}"
        if score.method.endswith(BEST) and layer is not None:
            values[None][f"{name}/layer"], layer = layer, None
        for metric in (score.metric, "score") if score.metric == headline else (score.metric,):
            ends = {"": score.value, "_low": score.low, "_high": score.high}
            values[layer] |= {f"{name}/{metric}{end}": value for end, value in ends.items() if value is not None}
        if score.metric == "top_answer_share":
            values[layer][f"{name}/one_answer"] = int(score.value >= ONE_ANSWER)
    return dict(values)


def versus(results: Sequence[StageResult]) -> dict[str, float]:
    """Pair one subject's probe with its answers to the same prompt template. It is empty until both have run."""
    headline, asked = Headline.leading(results), next((r for r in results if r.folder.name == "logprob"), None)
    if not (headline and asked and (read := headline.score(metric := asked.subject.metric))):
        return {}
    if len({(r.subject.weights, r.subject.test_items) for r in (headline.result, asked)}) > 1:
        return {}
    answers = {(s.method, s.prompt): s.value for s in asked.scores if s.metric == metric and not s.slice}
    prompt = headline.prompt_among([prompt for method, prompt in answers if method == "logprob"])
    found = {ANSWER: answers.get(("logprob", prompt)), CALIBRATED: answers.get(("logprob_calibrated", prompt))}
    return {PROBED: read.value} | {key: value for key, value in found.items() if value is not None}
