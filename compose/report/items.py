"""The test items of one model on one task, with what each stage made of them side by side and in words.

`text` is the prompt that the probe read, or else the first. `answer`, `calibrated`, `multiple_choice` and `probe` are
predictions by name, and `answer_right` and so on mark them. `error_probe` is that probe's probability that the answer
is right. On a task with two classes, `probe_score` is the probe's log-odds of the class that `probe_score_of` names,
which under `metric: auroc` is the positive one. A similarity task has two rows a triple, one for each order.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import softmax

from compose.conversations import readable
from compose.results import StageResult
from compose.results.migration import candidate_starts
from compose.results.predictions import answers_to
from compose.results.recall import log_odds
from compose.results.stage_files import read_table
from compose.targets import Classes, NearerWord, Quantity, WrittenAnswer
from compose.verdicts.evidence import Evidence

_ABOUT = ["model", "task", "condition", "item"]
_CHOSEN = ["answer", "calibrated", "multiple_choice", "probe"]
"""These columns name one of the item's options. Each has another that says whether it is the right one."""
_CONFIDENCE = ["unsettled", "cut_off", "mean_probability", "least_probability", "p_true"]
_SCORES = ["probe_score", "probe_score_of", "error_probe"]
_ORDER = [*_ABOUT, "text", "label", *_CHOSEN, *(f"{name}_right" for name in _CHOSEN), *_SCORES, *_CONFIDENCE]


def item_table(evidence: Evidence) -> pd.DataFrame | None:
    """Join the per-item tables of a subject's stages. Return None if no stage answered or probed its items."""
    template = evidence.probe_score.prompt if evidence.probe_score else ""
    asked, generated, written = (_test_rows(evidence.stage(name), template) for name in ("logprob", "mcq", "answers"))
    read = _probed_rows(evidence)
    if not (present := [rows for rows in (asked, generated, written, read) if len(rows)]):
        return None
    table = present[0].filter(regex="^(label|group|slice:.*)$").copy()
    texts = [rows for rows in (asked, written, read, generated) if "text" in rows]
    table["text"] = texts[0]["text"].map(readable) if texts else None
    if isinstance(evidence.target, WrittenAnswer):
        table["label"] = written["accepted"].map(list)
        table["answer"], table["answer_right"] = written["output"], written["right"].astype("boolean")
    elif isinstance(evidence.target, Quantity):
        table["probe"] = read["prediction"]
    else:
        answers = asked if len(asked) else written
        chosen = [answers.get("prediction"), asked.get("prediction_calibrated"), generated.get("prediction")]
        names = _option_names(evidence, table.index, [asked, written, read, generated])
        for column, places in zip(_CHOSEN, [*chosen, read.get("prediction")], strict=True):
            if places is not None:
                places = places.reindex(table.index).astype("Int64")
                table[column], table[f"{column}_right"] = _named(places, names), places == table["label"]
        table["label"] = _named(table["label"], names)
        if "logits" in read and isinstance(evidence.target, Classes) and len(evidence.subject.classes) == 2:
            table["probe_score"] = pd.Series(log_odds(read["logits"]), read.index)
            table["probe_score_of"] = [options[1] for options in names]
    table = table.join(written.filter(_CONFIDENCE)).join(_error_probe(evidence.stage("errors")))
    return table.rename_axis("item").reset_index().assign(**{key: getattr(evidence.subject, key) for key in _ABOUT[:3]})


def in_order(table: pd.DataFrame) -> pd.DataFrame:
    """Put the columns into one order, whichever stages gave them. Groups and slices come last."""
    known = [column for column in _ORDER if column in table or column in _ABOUT]
    return table.reindex(columns=[*known, *(column for column in table if column not in known)])


def _test_rows(result: StageResult | None, template: str) -> pd.DataFrame:
    return pd.DataFrame() if result is None else answers_to(result, template).set_index("item")


def _probed_rows(evidence: Evidence) -> pd.DataFrame:
    """The `prediction` that the verdict rests on, by item, with the `text` and any `candidates` that were read."""
    headline, probe = evidence.headline, evidence.probe
    if not (headline and probe):
        return pd.DataFrame()
    if not isinstance(evidence.target, NearerWord):
        return headline.rows().set_index("item").join(_probed_texts(headline.result))
    rows = evidence.target.questions(headline.rows()).set_index("item").rename(columns={"anchor": "text"})
    words = zip(rows["near"], rows["far"], rows["label"], strict=True)
    rows["words"] = [[far, near] if label else [near, far] for near, far, label in words]
    (predicted,) = probe.by_prompt.values()
    return rows.assign(prediction=pd.Series(predicted, probe.items.to_pylist()))


def _probed_texts(result: StageResult) -> pd.DataFrame:
    """The texts in the cache beside a probe, by item. They outlast pruning, but not a scratch folder that is wiped."""
    path = result.folder.with_name("activations") / "items.parquet"
    if not path.is_file():
        return pd.DataFrame()
    rows = read_table(path).query("split == 'test'").set_index("item")
    if "candidate" not in rows:
        return rows[["text"]]
    parts = [(text[:start], text[start:]) for text, start in zip(rows["text"], candidate_starts(rows), strict=True)]
    by_item = pd.DataFrame(parts, rows.index, ["text", "candidates"]).groupby("item")
    return by_item.agg({"text": "first", "candidates": list})


def _option_names(evidence: Evidence, items: pd.Index, tables: Sequence[pd.DataFrame]) -> list[Sequence[str]]:
    """Name each item's options: by the task's classes where those are words, and otherwise by the options' texts."""
    classes = evidence.subject.classes
    offered = [rows[column] for column in ("words", "candidates") for rows in tables if column in rows]
    if not offered or (isinstance(evidence.target, Classes) and not all(name.isdecimal() for name in classes)):
        return [classes] * len(items)
    return [[text.strip() for text in texts] for texts in offered[0].loc[items]]


def _named(places: pd.Series, names: Sequence[Sequence[str]]) -> list[str | None]:
    """An unreadable answer has the place -1, and no name."""
    return [options[place] if place >= 0 else None for place, options in zip(places.fillna(-1), names, strict=True)]


def _error_probe(result: StageResult | None) -> pd.DataFrame:
    """The error probe's probability that the answer is right, by item. With too few errors there is no probe."""
    if result is None or not len(rows := result.predictions()):
        return pd.DataFrame()
    rows = rows[rows["chosen"] & (rows["split"] == "test")]
    return pd.DataFrame({"error_probe": softmax(np.stack(rows["logits"].tolist()), axis=1)[:, 1]}, rows["item"])
