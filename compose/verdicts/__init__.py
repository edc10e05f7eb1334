"""What a run's per-item predictions say: the gap, contrasts between variants, and a verdict for each subject."""

from compose.verdicts.flags import FLAGS, ONE_ANSWER
from compose.verdicts.judged import Judged, Verdict, judge, needs_control
from compose.verdicts.lacks import DRAWS
from compose.verdicts.rules import KNOWS, MARGIN

__all__ = ["DRAWS", "FLAGS", "KNOWS", "MARGIN", "ONE_ANSWER", "Judged", "Verdict", "judge", "needs_control"]
