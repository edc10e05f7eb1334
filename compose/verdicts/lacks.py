"""Which rungs a ladder lacks. A rung that is missing must never make a verdict stronger."""

from compose.verdicts.evidence import TOKENS, Evidence
from compose.verdicts.ladder import Ladder

DRAWS = 3
"""How many draws of random weights a probe must beat."""

_ALWAYS_FITTED = {"surface", "lexical", "candidates_only", "token_overlap"}

BASELINES = "the text baselines"
STACK = "the validation logits for conditional probing"
PROBABILITIES = "the token probabilities"
ANSWERS = "the answers by log-probability"
CONTROL = f"the untrained control in {DRAWS} draws"


def lacks_baselines(evidence: Evidence) -> bool:
    """Say whether a baseline that the subject's kind of task always has is missing."""
    return not _ALWAYS_FITTED.intersection(evidence.kind.baselines) <= set(evidence.baselines)


def missing_rungs(ladder: Ladder) -> list[str]:
    """Name what is missing, but for the untrained control, which is due only where a verdict rests on it."""
    evidence, trained = ladder.evidence, ladder.evidence.kind.trains_probe
    gives_probabilities = evidence.probe_stage and evidence.probe_stage.inputs.get(TOKENS) != "not available"
    missing = {
        BASELINES: lacks_baselines(evidence),
        STACK: trained and evidence.baselines and ladder.beyond_outputs is None,
        ANSWERS: evidence.asked and "logprob" not in evidence.asked,
        PROBABILITIES: trained and gives_probabilities and evidence.tokens is None,
    }
    return [rung for rung, is_missing in missing.items() if is_missing] + damaged_files(evidence)


def damaged_files(evidence: Evidence) -> list[str]:
    """Name the subject's files that cannot be read."""
    return [f"a readable {path.parent.name}/{path.name}" for path in evidence.damaged]
