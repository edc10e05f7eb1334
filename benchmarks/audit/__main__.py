"""`make audit`: print how often the verdict is wrong."""

from itertools import product
from pathlib import Path

import pandas as pd
from jsonargparse import auto_cli
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from benchmarks.audit import rates
from benchmarks.audit.families import FAMILIES
from benchmarks.audit.trials import trial


def audit(first_seed: int = 2000, out: Path = Path("runs/audit"), studies: int = 0) -> None:
    """Run every family of planted tasks, and count the verdicts.

    Args:
        first_seed: Where the arrays' seeds begin. The method was fixed on lower seeds.
        out: A folder for verdicts.csv, which has a row for each task, and for any models.
        studies: In place of planted arrays, run so many whole studies of each family, on a tiny trained model.
    """
    out.mkdir(parents=True, exist_ok=True)
    rows = []
    with threadpool_limits(1):  # the arrays and models are too small for more
        for seed, name in tqdm(list(product(range(studies), FAMILIES)), disable=not studies):
            found = trial(FAMILIES[name], seed, out)[["verdict", "sentence"]].to_dict()
            rows.append({"family": name, "seed": seed, "false": found["verdict"] in FAMILIES[name].false} | found)
        for task in () if studies else tqdm(list(rates.tasks(first_seed))):
            rows.append(rates.trial(task))
            if not len(rows) % 100:
                pd.DataFrame(rows).to_csv(out / "verdicts.csv", index=False)
    (table := pd.DataFrame(rows)).to_csv(out / "verdicts.csv", index=False)
    print(
        (
            pd.crosstab(table["family"], [table["false"], table["verdict"]]) if studies else rates.rates(table)
        ).to_string()
    )


if __name__ == "__main__":
    auto_cli(audit)
