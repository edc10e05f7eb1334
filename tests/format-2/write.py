"""Wrote `run/`, `predicted.json` and three tasks' rows with the release of commit 15ae1e7. Later code must never.

It ran in this folder, as `PYTHONPATH=CHECKOUT python write.py`, where CHECKOUT holds that commit.
The model and the rows of the other tasks are those of format 1.
"""

import json
import re
import shutil
from itertools import product
from pathlib import Path

import pandas as pd

import compose
from compose import Backbone, load_probe
from compose.__main__ import main

MODELS = ("tiny", "twin")
NOUNS = "car gun dog mat house coat cup hat pen box key lamp bed door ship tree bird cake road ring bell sock"
SPLITS = ["train"] * 12 + ["validation"] * 4 + ["test"] * 6
COLOURS = ["red", "blue", "green", "grey", "black"]
SIZES = [{"adjective": "small", "noun": "kite"}, {"adjective": "vast", "noun": "lake"}]
NEW_ROWS = {
    "sizes/default/probes": SIZES,
    "sizes/default/probes-mlp": SIZES,
    "sizes/default/errors": SIZES,
    "few/default/probes": SIZES,
    "verbs/default/probes": [{"subject": "kites", "good": "are", "bad": "is"}],
    "colours/default/probes": [{"noun": "kite", "a": "pink", "b": "red", "c": "white"}],
    "lengths/default/probes": [{"word": "kite"}, {"word": "lighthouse"}],
    "replies/default/errors": [{"phrase": "the pink kite"}, {"phrase": "the white lake"}],
}


def write_rows():
    colours = pd.DataFrame(
        (noun, COLOURS[n % 5], COLOURS[(n + 1) % 5], COLOURS[(n + 3) % 5] * (n % 2), COLOURS[n % 5], split)
        for n, (noun, split) in enumerate(zip(NOUNS.split(), SPLITS, strict=True))
    )
    colours.to_csv("tasks/colours.csv", index=False, header=["noun", "a", "b", "c", "colour", "split"])
    words = [noun + "box" * (n % 3) for n, noun in enumerate(NOUNS.split())]
    lengths = pd.DataFrame({"word": words, "letters": map(len, words), "split": SPLITS})
    lengths.to_csv("tasks/lengths.csv", index=False)

    phrases = [
        f"{start} {colour} {noun}" for start, colour, noun in product(("the", "my", "one"), COLOURS, NOUNS.split())
    ]
    outputs = Backbone.load("tiny").generate([f"Reply to {phrase}" for phrase in phrases], max_new_tokens=1)
    replies = pd.DataFrame({"phrase": phrases, "reply": [output.strip() for output in outputs]})
    is_word = [bool(re.fullmatch(r"[A-Za-z]{3,}", reply)) and reply.lower() != "the" for reply in replies["reply"]]
    replies = replies[is_word].head(52).assign(split=["train"] * 24 + ["validation"] * 8 + ["test"] * 20)
    replies.loc[replies.index[::2], "reply"] = "zebra"
    replies.to_csv("tasks/replies.csv", index=False)


def write_predictions():
    found = {
        folder: {"rows": rows, "predicted": load_probe(f"run/tiny/{folder}").predict(rows).to_dict("records")}
        for folder, rows in NEW_ROWS.items()
    }
    Path("predicted.json").write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    assert Path(compose.__file__).parents[1] not in Path.cwd().parents, "this checkout is not the release"
    for model in MODELS:
        shutil.copytree("../format-1/tiny", model)
    shutil.copy("twin-config.json", "twin/config.json")
    write_rows()
    for study in ("main", "control", "answers"):
        main(["run", "--config", f"studies/{study}.yaml"])
    write_predictions()
    for model in MODELS:
        shutil.rmtree(model)
    for file in [*Path("run").rglob(".*.lock"), *Path("run").glob(".current")]:  # .current names absolute paths
        file.unlink()
