"""Wrote the model, the tasks' rows and `run/` with the first release, commit fa655bd. Later code must never write them.

It ran in this folder, as `PYTHONPATH=CHECKOUT python write.py`, where CHECKOUT holds that commit.
"""

import subprocess
from pathlib import Path

import pandas as pd

import compose
from compose.__main__ import main
from compose.activations import prune
from tests.tiny import save_tiny

NOUNS = "car gun dog mat house coat cup hat pen box key lamp bed door ship tree bird cake road ring bell sock"
SPLITS = ["train"] * 12 + ["validation"] * 4 + ["test"] * 6
ADJECTIVES = [{"small": "yes", "big": "no"}, {"tiny": "yes", "huge": "no"}]
TRIPLES = [
    ("coat", "trenchcoat", "turncoat"),
    ("worm", "earthworm", "bookworm"),
    ("dog", "sheepdog", "underdog"),
    ("fish", "goldfish", "silverfish"),
]


def write_rows():
    sizes = pd.DataFrame(
        {"adjective": adjective, "noun": noun, "label": label, "split": split}
        for place, (noun, split) in enumerate(zip(NOUNS.split(), SPLITS, strict=True))
        for adjective, label in ADJECTIVES[place % 2].items()
    )
    verbs = pd.DataFrame(
        (f"{noun}s", "are", "is", split) if place % 2 else (noun, "is", "are", split)
        for place, (noun, split) in enumerate(zip(NOUNS.split(), SPLITS, strict=True))
    )
    sizes.to_csv("tasks/sizes.csv", index=False)
    sizes.drop(columns="split").head(20).to_csv("tasks/few.csv", index=False)
    verbs.to_csv("tasks/verbs.csv", index=False, header=["subject", "good", "bad", "split"])
    pd.DataFrame(TRIPLES).to_csv("tasks/triples.csv", index=False, header=["noun", "transparent", "exocentric"])


if __name__ == "__main__":
    release = Path(compose.__file__).parents[1]
    commit = subprocess.check_output(["git", "-C", release, "rev-parse", "HEAD"], text=True)
    assert commit.startswith("fa655bd"), f"{release} is not the release"
    save_tiny(Path("tiny"), hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=16)
    write_rows()
    for study in ("main", "control", "chat"):
        main(["run", "--config", f"studies/{study}.yaml"])
    prune(Path("run/tiny/few/default/activations"))
    for lock in Path("run").rglob(".*.lock"):
        lock.unlink()
