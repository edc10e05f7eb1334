"""A stage's scores, which are all computed from its per-item tables."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from statistics import fmean

import pandas as pd

from compose.results import Score, metrics
from compose.results.headline import BEST
from compose.results.recall import recall_scores
from compose.results.transfers import SEEN_SHARE, UNSEEN, TransferScores
from compose.statistics import mean_estimate, metric_value
from probes.items import Items

Tables = Mapping[str, pd.DataFrame]
"""The per-item tables by name: `predictions`, and any of `baselines`, `token_probabilities`, `control` and `code`.
A transfer has `unseen`."""

_FEWEST_UNSEEN = 10


def probe_scores(tables: Tables, classes: int, method: str, prompt: str) -> list[Score]:
    """Score a probe at each layer and at the chosen one, beside its baselines and controls."""
    test = tables["predictions"].query("split == 'test'")
    chosen, scores = test[test["chosen"]], []
    for layer, rows in test.groupby("layer"):
        scores += _class_scores(rows, "probe", method, prompt, int(layer))
    layer = int(chosen["layer"].mode().iloc[0])
    if chosen["layer"].nunique() == 1:
        scores += [replace(score, method=f"{method}_best") for score in scores if score.layer == layer]
    else:  # the folds chose differently, and the commonest choice is named
        scores += _class_scores(chosen, "probe", f"{method}_best", prompt, layer)
    scores += metrics.baselines(chosen, classes)
    for name, rows in tables["baselines"].groupby("method") if "baselines" in tables else []:
        scores += _class_scores(rows, "baseline", name)
    if "token_probabilities" in tables:
        rows = tables["token_probabilities"]
        scores += _class_scores(rows, "behaviour", "token_probabilities")
    if "control" in tables:
        scores += _control_scores(tables["control"], test, method, prompt)
    for layer, rows in tables["code"].groupby("layer") if "code" in tables else []:
        share = float(rows["bits"].sum() / rows["uniform_bits"].sum())
        scores.append(Score("probe", method, "code_length", share, int(rows["items"].sum()), prompt, int(layer)))
    return [*scores, *_recalls(tables, chosen, scores)]


def _class_scores(
    rows: pd.DataFrame, view: str, method: str, prompt: str = "", layer: int | None = None, logits: str = "logits"
) -> list[Score]:
    """Rows have `log_odds` where AUROC is the headline."""
    return metrics.class_scores(rows, view, method, prompt, layer, logits=logits, within_folds="log_odds" in rows)


def _recalls(tables: Tables, chosen: pd.DataFrame, scores: list[Score]) -> Iterator[Score]:
    """Score the recall of the probe, and of each classifier beside it. A transfer has no validation items."""
    if "log_odds" not in chosen or "validation" not in tables:
        return
    like = {"probe" if s.method.endswith(BEST) else s.method: s for s in scores if not s.slice}
    beside = (tables[name] for name in ("baselines", "token_probabilities") if name in tables)
    tested = {"probe": chosen} | {method: rows for table in beside for method, rows in table.groupby("method")}
    for method, held in tables["validation"].groupby("method"):
        yield from recall_scores(tested[method], held, like[method])


def transfer_scores(tables: Tables, scores: list[Score], method: str) -> list[Score]:
    """Add to a transferred probe's `scores` the share of test items it saw, its scores without them, and `inverted`."""
    plain = TransferScores.of(scores, method)
    like, added = replace(next(iter(plain.by_metric.values())), low=None, high=None), []
    if "unseen" in tables:
        unseen, share = tables["unseen"], float(tables["predictions"]["seen"].mean())
        added.append(replace(like, metric=SEEN_SHARE, value=share))
        if share and len(unseen) >= _FEWEST_UNSEEN:
            whole = unseen.drop(columns=[name for name in unseen if name.startswith("slice:")])
            found = _unseen_scores(whole, like)
            if len(found) == len(plain.by_metric):  # a single class would have no AUROC, and a misleading accuracy
                added += [replace(score, metric=UNSEEN + score.metric) for score in found]
    standing = TransferScores.of([*scores, *added], method)
    if ranking := standing.standing(standing.ranking_metric):
        added.append(replace(like, metric="inverted", value=float(standing.is_inverted), n=ranking.n))
    return added


def _unseen_scores(rows: pd.DataFrame, like: Score) -> list[Score]:
    """Score the rows. Those of several probes are ranked by their `standardised` logits."""
    about = ("probe", like.method, like.prompt, like.layer)
    if "standardised" not in rows:
        return _class_scores(rows, *about)
    found = _class_scores(rows, *about, logits="standardised")
    if any(score.metric == "spearman" for score in found):
        ranked = _class_scores(rows.assign(prediction=[row[0] for row in rows["standardised"]]), *about)
        return [s for s in found if s.metric != "spearman"] + [s for s in ranked if s.metric == "spearman"]
    return found


def training_size(items: Items, method: str, prompt: str) -> Score:
    """Count the items that a probe was fitted on, as a mean over the folds."""
    size = fmean(len(fold.train) for fold in items.folds)
    return Score("probe", method, "train_items", size, sum(len(fold.test) for fold in items.folds), prompt)


def cosine_scores(tables: Tables) -> list[Score]:
    """Score the cosine test at each layer, beside its baseline."""
    scores = []
    for layer, rows in tables["predictions"].groupby("layer"):
        for method, column in (("cosine", "correct"), ("cosine_centred", "correct_centred")):
            scores += metrics.share_scores(rows, column, "similarity", method, "accuracy", layer=int(layer))
    if "baselines" in tables:
        scores += metrics.share_scores(tables["baselines"], "correct", "baseline", "token_overlap", "accuracy")
    return scores


def _control_scores(control: pd.DataFrame, test: pd.DataFrame, method: str, prompt: str) -> list[Score]:
    name, scores = "control" if method == "linear" else f"{method}_control", []
    for layer, rows in control.groupby("layer"):
        found = mean_estimate((rows["prediction"] == rows["label"]).to_numpy(), rows["group"])
        real = test[test["layer"] == layer]
        selectivity = metric_value("accuracy", real["label"], real["prediction"]) - found.value
        scores += [
            Score("baseline", name, "accuracy", n=rows["item"].nunique(), layer=int(layer), **asdict(found)),
            Score("probe", method, "selectivity", selectivity, len(real), prompt, int(layer)),
        ]
    return scores
