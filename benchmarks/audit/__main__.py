"""`make audit`: print the table of truth against verdict."""

from pathlib import Path

import pandas as pd
import torch
from jsonargparse import auto_cli
from tqdm import tqdm

from benchmarks.audit.errors import ERROR_FAMILIES, ERROR_VERDICTS, error_trial
from benchmarks.audit.families import FAMILIES
from benchmarks.audit.trials import trial
from compose.verdicts import KNOWS

_VERDICTS = ("only_words", "cannot_tell", "says_more", *KNOWS)


def audit(seeds: int = 36, first_seed: int = 0, out: Path = Path("runs/audit"), errors: bool = False) -> None:
    """Run every family of planted tasks, and count the verdicts.

    Args:
        seeds: Tasks in each family. Every twelve have a world and a model of their own.
        first_seed: Where the seeds begin.
        out: A folder for the models, and for verdicts.csv with each task's sentence.
        errors: Audit the verdict on error probes instead, on planted answers and states.
    """
    torch.set_num_threads(1)  # the models are too small for more
    out.mkdir(parents=True, exist_ok=True)
    names = list(ERROR_FAMILIES if errors else FAMILIES)
    trials, rows = [(seed, name) for seed in range(first_seed, first_seed + seeds) for name in names], []
    for seed, name in tqdm(trials, desc="Planted tasks"):
        if errors:
            code, sentence = error_trial(ERROR_FAMILIES[name], seed)[["errors", "errors_sentence"]]
        else:
            code, sentence = trial(FAMILIES[name], seed, out)[["verdict", "sentence"]]
        rows.append({"truth": name, "seed": seed, "verdict": code, "sentence": sentence})
        pd.DataFrame(rows).to_csv(out / "verdicts.csv", index=False)
    print(table(pd.DataFrame(rows), errors))


def table(verdicts: pd.DataFrame, errors: bool = False) -> str:
    """Count the verdicts of each family in Markdown. The last column counts those that claim too much."""
    columns = ERROR_VERDICTS if errors else _VERDICTS
    lines = [["Truth", *(f"`{code}`" for code in columns), "False"], ["---"] * (len(columns) + 2)]
    for name, family in (ERROR_FAMILIES if errors else FAMILIES).items():
        codes = verdicts["verdict"][verdicts["truth"] == name]
        counts = [str((codes == code).sum() or "") for code in columns]
        lines.append([name.capitalize(), *counts, f"{codes.isin(family.false).sum()} of {len(codes)}"])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


if __name__ == "__main__":
    auto_cli(audit)
