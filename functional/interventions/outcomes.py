"""From the stored chunks to two per-item tables: the margins, and what probes read in the edited states."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import RidgeClassifierCV

from compose.engine.edit.tables import firsts
from compose.engine.prefix_tree import Ints, ints
from functional.interventions.asked import Asked
from functional.interventions.directions import load_tensors
from functional.interventions.plan import EditPlan
from functional.interventions.probe import FittedProbe

_PENALTIES = np.logspace(-3, 3, 7)

Reading = tuple[str, int, int]
"""A method, the layer that it edits, and the layer that is read."""


def margins(plan: EditPlan) -> pd.DataFrame:
    """Tabulate the margin of each test item under each edit, and with more than two classes all their scores."""
    asked, tables = plan.asked, []
    for part in (part for part in plan.parts if part.is_test):
        stored, trials, rows = load_tensors(part.path), part.trials, ints([case.row for case in part.cases])
        edits = pd.DataFrame(map(vars, part.edits)).drop(columns="read").iloc[trials.edit]
        table = edits.assign(row=rows[trials.case], donor=np.append(rows, -1)[trials.donor])
        if "margins" in stored:
            tables.append(table.assign(margin=stored["margins"].double().numpy()))
            continue
        scores, contrasts = stored["scores"].double().numpy(), np.array([c.contrast for c in part.cases])[trials.case]
        rival, own = np.take_along_axis(scores, contrasts, axis=1).T
        tables.append(table.assign(margin=own - rival, rival=contrasts[:, 0], scores=list(scores)))
    table = pd.concat(tables, ignore_index=True)
    table["donor"] = np.append(asked.items["item"].to_numpy(object), "")[table["donor"]]
    table["layer"] = table["layer"].astype("Int64").mask(table["method"] == "unedited")
    return _described(asked, table)


def readings(plan: EditPlan, probe: FittedProbe) -> pd.DataFrame:
    """Tabulate each test item's logits: the run's probe's on unedited states, and fresh probes' around erasure.

    LEACE leaves nothing to learn in the items that it was fitted on, so fresh probes learn from validation items.
    Under cross-validation each fold has its own, which learn from states that its own eraser has edited.
    """
    asked, tables = plan.asked, []
    labels, classes = asked.items["label"].to_numpy(), len(asked.classes)
    for (method, layer, read_layer), x, rows, folds, test in _stored_states(plan):
        logits: dict[str, NDArray] = defaultdict(lambda: np.zeros((len(labels), classes)))
        for fold in np.unique(folds[test]):
            tested, learnt = test & (folds == fold), ~test & (folds == fold)
            if method == "unedited" and layer in plan.layers:
                normals, offsets = probe.normals[layer][fold].numpy(), probe.offsets[layer][fold].numpy()
                logits["probe"][rows[tested]] = x[tested] @ normals.T + offsets
            if learnt.any():
                fresh = fresh_probe(x[learnt], labels[rows[learnt]], x[tested], classes, len(plan.folds) > 1)
                logits[method][rows[tested]] = fresh
        about = {"layer": layer, "read_layer": read_layer}
        tables += [_logit_rows(rows[test], name, about, z[rows[test]]) for name, z in logits.items()]
    if asked.scope.tokens != "probed":
        tables += _own_text(plan, probe)
    return _described(asked, pd.concat(tables))


def fresh_probe(x: NDArray, y: NDArray, test: NDArray, classes: int = 2, is_pooled: bool = False) -> NDArray:
    """Fit a ridge classifier on standardised states, with a leave-one-out penalty, for logits [test, classes].

    If it `is_pooled` with other folds' probes, its logits are standardised over `x`. One AUROC ranks them all, and
    the folds' own offsets and penalties would otherwise hide a label that each of them reads.
    """
    logits, mean, std = np.zeros((len(test), classes)), x.mean(axis=0), x.std(axis=0)
    # A feature that varies only by rounding is constant. Scaled up, what erasure left of it could give the label away.
    varies = std > 1e-5 * np.sqrt(np.mean(x**2))
    if not varies.any():
        return logits
    x, test = ((states - mean)[:, varies] / std[varies] for states in (x, test))
    ridge = RidgeClassifierCV(alphas=len(x) * _PENALTIES).fit(x, y)
    learnt, found = (ridge.decision_function(states).reshape(len(states), -1) for states in (x, test))
    if is_pooled:
        found = (found - learnt.mean(axis=0)) / (learnt.std(axis=0).mean() or 1)
    logits[:, ridge.classes_[-found.shape[1] :]] = found  # of two classes, only the second has a logit
    return logits


def _stored_states(plan: EditPlan) -> Iterator[tuple[Reading, NDArray, Ints, Ints, NDArray]]:
    """Each reading's states [n, width], with their questions' rows, their folds, and whether they are tested."""
    found = defaultdict(list)
    for part in plan.parts:
        stored, first = load_tensors(part.path)["states"].numpy(), firsts(part.n_read)
        rows, folds = np.array([(case.row, case.fold) for case in part.cases]).T
        for number, edit in enumerate(part.edits):
            for place, layer in enumerate(edit.read):
                states = stored[first[part.trials.edit == number] + place]
                key = (edit.method, layer if edit.method == "unedited" else edit.layer, layer)
                found[key].append((states, rows, folds, np.full(len(rows), part.is_test)))
    for key, parts in found.items():
        states, rows, folds, test = map(np.concatenate, zip(*parts, strict=True))
        yield key, states.astype(float), rows, folds, test


def _own_text(plan: EditPlan, probe: FittedProbe) -> Iterator[pd.DataFrame]:
    """What the probe made of the same items in its own text, against which its reading of the questions is held."""
    asked, stored = plan.asked, probe.result.predictions().query("split == 'test'")
    rows = ints([case.row for part in plan.parts if part.is_test for case in part.cases])
    names = asked.task.items["item"].iloc[asked.source[rows]]
    for layer in plan.layers:
        logits = np.stack(stored[stored["layer"] == layer].set_index("item")["logits"][names].tolist()).astype(float)
        if asked.options is not None:
            rated = logits[np.arange(len(rows)), asked.options["candidate"].to_numpy()[rows]]
            logits = np.stack([np.zeros_like(rated), rated], axis=1)
        yield _logit_rows(rows, "probe_own_text", {"layer": layer, "read_layer": layer}, logits)


def _logit_rows(rows: Ints, method: str, about: dict[str, int], logits: NDArray) -> pd.DataFrame:
    values = {"logit": logits[:, 1] - logits[:, 0]} if logits.shape[1] == 2 else {"logits": list(logits)}
    return pd.DataFrame({"row": rows, "method": method, **about, **values})


def _described(asked: Asked, table: pd.DataFrame) -> pd.DataFrame:
    """With each row's item in place of its number, in the task's order."""
    table = table.sort_values("row", kind="stable", ignore_index=True)
    return pd.concat([asked.items.iloc[table.pop("row")].reset_index(drop=True), table], axis=1)
