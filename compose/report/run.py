"""A run folder with all that is derived from it."""

from functools import cached_property

import pandas as pd

from compose.errors import ComposeError, notice
from compose.report.comparison import Comparison
from compose.report.items import in_order, item_table
from compose.report.names import one_line
from compose.report.statements import statements
from compose.results import StoredRun
from compose.results.table import score_table
from compose.verdicts import Judged, judge
from compose.verdicts.subjects import gather

_PRINTED_VERDICTS = 8


class Run(StoredRun):
    """The scores, verdicts and test items of a run folder. Open one with `Run.open(folder)`; nothing is written."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """The rows of results.csv: every score, and the gaps between them. Text that does not apply is empty."""
        return score_table(self._judged.run.results)

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """The rows of verdicts.csv, one for each model, task and condition."""
        return self._judged.table

    def items(self, task: str | None = None, model: str | None = None) -> pd.DataFrame:
        """Return a row for each test item, with the answer and the probe's prediction.

        Its columns are `text`, `label`, `answer`, `calibrated`, `multiple_choice` and `probe`, the last four also with
        `_right`; with two classes `probe_score`, the log-odds of the class in `probe_score_of`; `error_probe`, the
        probability that the answer is right; and what the stage `answers` recorded.

        `task` and `model` keep the rows of one task or model, named as in `verdicts`.
        """
        subjects = list(gather(self.results, self.damaged).values())
        for column, wanted in (("task", task), ("model", model)):
            names = sorted({getattr(evidence.subject, column) for evidence in subjects})
            if wanted is not None and wanted not in names:
                raise ComposeError(f'{self.folder} has no {column} "{wanted}". Choose among: {", ".join(names)}.')
            subjects = [evidence for evidence in subjects if wanted in (None, getattr(evidence.subject, column))]
        tables = []
        for evidence in subjects:
            if what := evidence.mismatch():
                notice(f"{evidence.subject} is left out, as its stages had different {what}. Run them again.")
            elif (table := item_table(evidence)) is not None:
                tables.append(table)
        return in_order(pd.concat(tables, ignore_index=True) if tables else pd.DataFrame())

    @cached_property
    def _judged(self) -> Judged:
        return judge(self)

    def __repr__(self) -> str:
        tasks = Comparison.of([self._judged.run]).tasks
        verdicts = [f"  {task.name}, {said.about}: {said.text}" for task in tasks for said in statements(task)]
        lines = [f"Run {self.name!r} in {self.folder}", *verdicts[:_PRINTED_VERDICTS]]
        if len(verdicts) > _PRINTED_VERDICTS:
            lines.append(f"  and {len(verdicts) - _PRINTED_VERDICTS:,} more, which .verdicts lists")
        if self.mismatches():
            lines.append("  Some results are left out or do not compare. See .mismatches()")
        return "\n".join(map(one_line, lines))

    def _repr_html_(self) -> str:
        from compose.report.notebook import to_html  # only Jupyter waits for matplotlib

        return to_html(self._judged.run)
