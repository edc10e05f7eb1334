"""All results of a run folder as one table."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from compose.errors import ComposeError, DamagedError
from compose.results.agreement import across_subjects, is_outdated, shared_names, told_apart, within_subjects
from compose.results.stage_files import MARKER, StageResult
from compose.storage import atomic_write, is_stored, read_versioned, write_json

SUBJECT_COLUMNS = ["model", "family", "variant", "task", "condition"]
COLUMNS = [
    *SUBJECT_COLUMNS,
    "view",
    "method",
    "prompt",
    "layer",
    "slice",
    "metric",
    "value",
    "low",
    "high",
    "n",
]
"""Each row of results.csv is one score.

- `model`, `family`, `variant`, `task`, `condition`: what was tested.
- `view`: `behaviour`, `lens`, `probe`, `similarity`, `baseline`, `gap`, `errors` or `intervention`.
- `method`: for answers `logprob`, `logprob_calibrated`, `logprob_length`, `logprob_pmi`, `mcq_strict`, `mcq_contains`,
  `open`, `open_exact`, `open_contains`, `best_showing` or `token_probabilities`; for probes `linear` by layer,
  `linear_best`, and likewise `transfer:TASK`; or a baseline, gap or edit.
- `prompt`: a template's name, `mean` over the templates, or `probe_text`.
- `layer`: 0 is the embedding output, and k the output of block k.
- `slice`: `column=value`, or empty for the whole test split.
- `metric`: one that ends in `_spread` is a standard deviation over the templates.
- `value`, `low`, `high`, `n`: the score, its 95% interval if it has one, and the number of items.

An undefined score has no row. Shares, spreads, `constant` and `chance` have no interval, and slices have one only for
AUROC and the cosine test. For the gap `over_baseline`, `prompt` names the baseline, and for the best showing it holds
`method/template`. The gaps `raw`, `calibrated` and `best_wording` also have the shares `both_right`,
`only_probe_right`, `only_answer_right` and `both_wrong`. The error probe's gaps start with `errors_`, and a contrast
ends in `_vs_base`. `metric: auroc` adds `recall_at_fpr_1`, the `test_fpr_at_fpr_1` that it came with, the probe's
`threshold_at_fpr_1` (also `_fold_K`), the same at 5%, and `validation_negatives`, the fewest of any fold.
A transfer also has `seen_share`, `unseen_<metric>` and `inverted`.

Under `errors`, `probe` is the chosen one of `probe_question` and `probe_answer`. Under `intervention`, `steer_probe`
and `steer_mean` have `slope` and `movement`, `erase_probed` and `erase_item` have `auroc_drop` and `fresh_auroc`, and
`patch_last` and `patch_word` have `recovered`. `_control` is a metric's control, and `_excess` their paired difference.
The slice `interval=corrected` holds the intervals that the verdict rests on.
"""

_STUDY_FILE = "study.json"
_FORMAT = 1


# Hashed by identity, so that what is derived from a run can be kept for it.
@dataclass(frozen=True, eq=False, repr=False)
class StoredRun:
    """The finished stages of a run folder. Users hold a `compose.Run`, which adds what is derived from them."""

    folder: Path
    results: list[StageResult]
    name: str
    reading: str
    """The reading of generated answers that the report leads with: `strict` or `contains`."""
    outdated: tuple[StageResult, ...] = ()
    """Left out of `results`, because what they were made from has changed."""
    damaged: tuple[Path, ...] = ()
    """Files that are missing or damaged."""

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        """Read a run folder. A result that is damaged or out of date is left out, and `mismatches` names it."""
        folder = Path(folder)
        results, damaged = read_results(folder, "*/*/*/*")
        if not results and not damaged:
            raise ComposeError(
                f"{folder} holds no results. Give the --out folder of `compose run`, `probes fit` or `functional test`."
            )
        try:
            study = read_versioned(folder / _STUDY_FILE, _FORMAT) if is_stored(folder / _STUDY_FILE) else {}
        except DamagedError:
            study, damaged = {}, [*damaged, folder / _STUDY_FILE]
        outdated = tuple(filter(is_outdated, results))
        name, reading = study.get("name") or folder.resolve().name, study.get("reading", "strict")
        current = told_apart([result for result in results if result not in outdated])
        run = cls(folder, current, name, reading, outdated, tuple(damaged))
        if not run.results:
            raise ComposeError(f"{folder} holds no current results. {run.mismatches()[0]}")
        return run

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per score, with `COLUMNS`. Text that does not apply is empty."""
        return score_table(self.results)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} in {self.folder}: {len(self.results)} results>"

    def mismatches(self) -> list[str]:
        """A sentence for each result that is left out, and for those that stand side by side but do not compare."""
        measured = [result for result in self.results if result.folder.name != "gap"]
        broken = (f"{path} is damaged or missing, and is left out. Run its command again." for path in self.damaged)
        unlike = [*shared_names(measured), *within_subjects(measured), *across_subjects(measured)]
        return [*unlike, *map(_left_out, self.outdated), *broken]

    def write_csv(self) -> Path:
        write_spreadsheet(self.folder / "results.csv", self.table)
        return self.folder / "results.csv"


def score_table(results: Sequence[StageResult]) -> pd.DataFrame:
    """Gather the scores of these results into a table with `COLUMNS`."""
    # A stage's own command cannot know a family that only a study's config names.
    kin = {r.subject.model: r.subject for r in sorted(results, key=lambda r: bool(r.subject.family))}
    rows = []
    for result in results:
        subject, known = result.subject, kin[result.subject.model]
        about = [subject.model, known.family, known.variant, subject.task, subject.condition]
        rows += [dict(zip(SUBJECT_COLUMNS, about, strict=True)) | vars(s) for s in result.scores]
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"layer": "Int64", "low": float, "high": float})
    # Every stage brings the task's baselines, which need not agree in their last digits.
    repeated = table.drop(columns=["low", "high"]).round({"value": 6}).duplicated()
    return table[~repeated].reset_index(drop=True)


def read_results(folder: Path, stages: str) -> tuple[list[StageResult], list[Path]]:
    """Read the results whose folders match the pattern `stages`, and list the files that are damaged."""
    results, damaged = [], []
    for marker in sorted(folder.glob(f"{stages}/{MARKER}")):
        try:
            result = StageResult.load(marker.parent)
        except DamagedError:
            damaged.append(marker)
            continue
        damaged += result.damaged_tables if result else []
        if result and marker.with_name("predictions.parquet") not in result.damaged_tables:
            results.append(result)
    return results, damaged


def _left_out(result: StageResult) -> str:
    return (
        f"The result `{result.folder.name}` of {result.subject} is left out, as the probe that it rests on has "
        "changed. Run that stage again."
    )


def write_spreadsheet(path: Path, table: pd.DataFrame) -> None:
    """Write CSV in which no text is taken for a formula."""

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    text = {name: table[name].map(as_text) for name in table.select_dtypes(exclude="number")}
    with atomic_write(path) as partial:
        partial.write_bytes(as_csv(table.assign(**text)).encode())


def as_csv(table: pd.DataFrame, header: list[str] | bool = True) -> str:
    """Python may leave a carriage return unquoted, at which a reader would begin a new row, and perhaps a formula."""
    options: dict[str, Any] = {"index": False, "header": header, "lineterminator": "\n"}
    return table.to_csv(quoting=csv.QUOTE_ALL, **options) if "\r" in (text := table.to_csv(**options)) else text


def describe_study(folder: Path, name: str, reading: str) -> None:
    """Record what the report needs to know about the study that fills `folder`."""
    write_json(folder / _STUDY_FILE, {"format": _FORMAT, "name": name, "reading": reading})
