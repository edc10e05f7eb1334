"""All 17 parts of speech of EWT in bert-base-cased: a study beside a script of transformers and scikit-learn.

Run `python -m benchmarks.part_of_speech`. The script shares only the sample with the study.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel, AutoTokenizer

from compose import Run
from compose.study import Study, run_study
from compose.tasks import load_task

MODEL, OUT = "google-bert/bert-base-cased", Path("runs/part-of-speech")
LIMIT, LAYERS = {"train": 6000, "validation": 2000, "test": 5000}, [0, 5, 10, 12]
TASK = "extends: ewt-pos\nlabel: upos\nprompts: []\nwhere: {tag: [%s]}\nmetric: accuracy\n"
TAGS = "NOUN, PROPN, PRON, VERB, AUX, ADJ, ADV, DET, ADP, CONJ, PUNCT, PART, NUM, SYM, INTJ, X"


@torch.no_grad()
def last_tokens(words: pd.DataFrame) -> NDArray:
    """Read each word's last token, as [words, layers, width]."""
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    states = np.empty((len(words), len(LAYERS), model.config.hidden_size), np.float32)
    for sentence, own in words.groupby("sentence"):
        tokens = tokenizer(sentence, return_tensors="pt")
        found = model(**tokens, output_hidden_states=True).hidden_states
        places = [tokens.char_to_token(int(end) - 1) for end in own["end"]]
        states[own.index] = torch.stack([found[layer][0, places] for layer in LAYERS], dim=1).numpy()
    return states


def plain_accuracy(words: pd.DataFrame) -> tuple[float, int]:
    """Choose a layer and a penalty on the validation words, and give the test accuracy and that layer."""
    x, y, scores = last_tokens(words), words["upos"].to_numpy(), []
    train, validation, test = ((words["split"] == split).to_numpy() for split in LIMIT)
    for at, layer in enumerate(LAYERS):
        for c in (0.003, 0.03, 0.3):
            probe = make_pipeline(StandardScaler(), LogisticRegression(C=c, max_iter=500)).fit(x[train, at], y[train])
            scores.append((probe.score(x[validation, at], y[validation]), probe.score(x[test, at], y[test]), layer))
    return max(scores, key=lambda score: score[0])[1:]


def main() -> None:
    OUT.mkdir(parents=True, exist_ok=True)
    (file := OUT / "upos.yaml").write_text(TASK % TAGS)
    stages = {"extract": {"init_args": {"layers": LAYERS}}}
    run_study(Study([MODEL], [str(file)], OUT, limit=LIMIT, stages=stages))
    scores = Run.open(OUT).table.query("metric == 'accuracy' and method in ('linear_best', 'surface', 'lexical')")
    print(scores[["condition", "method", "layer", "value", "low", "high"]].to_string(index=False))
    task = load_task(str(file), limit=LIMIT)
    print("The script: {:.4f} at layer {}.".format(*plain_accuracy(task.cells.assign(split=task.items["split"]))))


if __name__ == "__main__":
    main()
