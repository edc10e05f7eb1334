"""From the stored chunks to two per-item tables: the margins, and what probes read in the edited states."""

from collections import defaultdict

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import RidgeClassifierCV

from compose.engine.edit.trials import Donor
from compose.tasks import Task
from functional.interventions.directions import load_tensors
from functional.interventions.plan import EditPlan
from functional.interventions.probe import FittedProbe

_PENALTIES = np.logspace(-3, 3, 7)


def margins(task: Task, plan: EditPlan) -> pd.DataFrame:
    """Tabulate, per test item and edit, the log-probability of the second class less that of the first."""
    records, values = [], []
    for part in plan.parts:
        values.append(load_tensors(part.path)["margins"].numpy())
        for edit, trial in part.trials():
            donor = part.cases[trial.change.item].row if isinstance(trial.change, Donor) else -1
            records.append((part.cases[trial.item].row, edit.method, edit.layer, edit.strength, edit.control, donor))
    table = pd.DataFrame(records, columns=["row", "method", "layer", "strength", "control", "donor"])
    table["donor"] = np.append(task.items["item"].to_numpy(object), "")[table["donor"]]
    table["layer"] = table["layer"].astype("Int64").mask(table["method"] == "unedited")
    table = _described(task, table.assign(margin=np.concatenate(values).astype(float)))
    return table[table["split"] == "test"].reset_index(drop=True)


def readings(task: Task, plan: EditPlan, probe: FittedProbe) -> pd.DataFrame:
    """Tabulate each test item's logit: the run's probe's on unedited states, and fresh probes' around erasure.

    LEACE leaves nothing to learn in the items that it was fitted on, so fresh probes learn from validation items.
    """
    rows, states = defaultdict(list), defaultdict(list)
    for part in plan.parts:
        stored = iter(load_tensors(part.path)["states"].numpy())
        for edit, trial in part.trials():
            for layer in edit.read:
                key = (edit.method, layer if edit.method == "unedited" else edit.layer, layer)
                rows[key].append(part.cases[trial.item].row)
                states[key].append(next(stored))
    is_test, labels = (task.items["split"] == "test").to_numpy(), task.items["label"].to_numpy()
    tables = []
    for key, numbers in rows.items():
        (method, layer, read_layer), x, row = key, np.stack(states[key]).astype(float), np.array(numbers)
        test, logits = is_test[row], {}
        if method == "unedited" and layer in plan.layers:
            logits["probe"] = x[test] @ probe.normals[layer].numpy() + probe.offsets[layer]
        if not test.all():
            logits[method] = fresh_probe(x[~test], labels[row[~test]], x[test])
        about = {"layer": layer, "read_layer": read_layer}
        tables += [pd.DataFrame({"row": row[test], "method": name, **about, "logit": z}) for name, z in logits.items()]
    return _described(task, pd.concat(tables))


def fresh_probe(x: NDArray, y: NDArray, test: NDArray) -> NDArray:
    """Fit a ridge classifier on standardised states, with a leave-one-out penalty, and apply it to `test`."""
    mean, std = x.mean(axis=0), x.std(axis=0)
    # A feature that varies only by rounding is constant. Scaled up, what erasure left of it could give the label away.
    varies = std > 1e-5 * np.sqrt(np.mean(x**2))
    if not varies.any():
        return np.zeros(len(test))
    x, test = ((states - mean)[:, varies] / std[varies] for states in (x, test))
    return RidgeClassifierCV(alphas=len(x) * _PENALTIES).fit(x, y).decision_function(test)


def _described(task: Task, table: pd.DataFrame) -> pd.DataFrame:
    """With each row's item in place of its number, in the task's order."""
    table = table.sort_values("row", kind="stable", ignore_index=True)
    return pd.concat([task.items.iloc[table.pop("row")].reset_index(drop=True), table], axis=1)
