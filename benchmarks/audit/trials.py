"""One planted task through a whole study, as a user would run it."""

from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml

from benchmarks.audit.families import SPLITS, Family
from benchmarks.audit.world import World
from compose.study import Study, run_study

_SEEDS_A_WORLD = 12


def trial(family: Family, seed: int, models: Path) -> pd.Series:
    """Run the family's task of this seed, and return its row of verdicts.csv. Models are kept under `models`."""
    number = seed // _SEEDS_A_WORLD
    world = World.drawn(number)
    planted = family.task(world, seed)
    model = models / f"world-{number}{'' if planted.trained else '-untrained'}"
    with TemporaryDirectory() as name, redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        if not (model / "tokenizer.json").is_file():
            world.save_model(model, 1000 + number, planted.trained)  # a seed that no control draws
        folder = Path(name)
        for split, rows in planted.rows.groupby(np.repeat(list(SPLITS), list(SPLITS.values()))):
            rows[["text", "label"]].to_csv(folder / f"{split}.csv", index=False)
        prompts = [{"context": "{{ text }}\n" + word, "choices": {0: " no", 1: " yes"}} for word in planted.questions]
        source = {"files": {split: f"{split}.csv" for split in SPLITS}}
        task = {"source": source, "label": "label", "metric": "accuracy", "prompts": prompts}
        (folder / "planted.yaml").write_text(yaml.safe_dump(task))
        # The model knows no letters to choose among, and the control task has no part in a verdict.
        stages = {"mcq": None, "probes": {"init_args": {"control": False}}}
        tasks, out = [str(folder / "planted.yaml")], folder / "run"
        run_study(Study([str(model)], tasks, out, seed=seed, stages=stages, device="cpu", report=False))
        return pd.read_csv(out / "verdicts.csv").iloc[0]
