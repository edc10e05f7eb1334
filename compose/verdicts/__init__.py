"""What a run's per-item predictions say: a verdict for each subject, the gaps, and contrasts between variants."""

from compose.verdicts.finding import CLAIMS, CODES, Finding
from compose.verdicts.flags import FLAGS, ONE_ANSWER
from compose.verdicts.judged import Judged, Verdict, judge, needs_control

__all__ = ["CLAIMS", "CODES", "FLAGS", "ONE_ANSWER", "Finding", "Judged", "Verdict", "judge", "needs_control"]
