"""A study as a script of the peers: `python -m benchmarks.peers.plain_study ORDER.json VARIANT`.

It computes what `compose run` does on a task of two classes whose candidates are single tokens. Its texts come ready
rendered, it fits fewer baselines, and it has no logging and no report: all of that is in its favour. No other tool
gives a verdict, so it hands its arrays to `probes.compare`, once.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.feature_extraction.text import CountVectorizer
from transformers import AutoModelForCausalLM

from benchmarks.peers.peer import first_line_is_complete
from benchmarks.peers.plain_probes import controls, fit_and_choose, intervals, standardised
from benchmarks.peers.torch_tools import TorchTools, with_kernels
from probes import compare


def main(path: Path, variant: str) -> None:
    """The `variant` is `stock`, `llama.cpp` for that to score and generate, or else the torch peers on our kernels."""
    order = json.loads(path.read_text())
    items, asked, lettered = (pd.DataFrame(order[name]) for name in ("items", "asked", "lettered"))
    tools = TorchTools(order["model"], order["dtype"], order["device"], stock=variant == "stock")
    writer, score, sizes = tools, tools.lm_eval_scores, order["batch sizes"]["torch"]
    if variant == "llama.cpp":
        from benchmarks.peers.llamacpp import LlamaCpp

        writer = LlamaCpp(order["model"], Path(order["kept"]))
        score, sizes = writer.scores, sizes | order["batch sizes"][variant]

    scores = np.empty((len(asked), 2), np.float32)
    # Texts with the same worked examples go together, so that an engine can keep those. They are about 8 times as long.
    has_examples = asked["prompt"].str.endswith("+examples")
    for examples, rows in asked.groupby(asked["text"].str[:100].where(has_examples, "")):
        pairs = [(row.text, one) for row in rows.itertuples() for one in row.candidates]
        size = max(1, sizes["score"] // 8) if examples and writer is tools else sizes["score"]
        scores[rows.index] = score(pairs, size).view(len(rows), 2).numpy()
    written = writer.generate(lettered["text"].tolist(), order["new tokens"], first_line_is_complete, sizes["generate"])
    answers = list(map(writer.decode, written))
    states, token_scores = _read(tools, items, order["layers"], sizes["extract"], scored=True)
    np.save(path.with_suffix(".npy"), states)

    y, splits, test = items["label"].to_numpy(), items["split"].to_numpy(), items[items["split"] == "test"]
    probes = [fit_and_choose(standardised(layer, splits), y, splits) for layer in states]
    for layer, (_, strength) in zip(states, probes, strict=True):
        controls(standardised(layer, splits), items, strength)
    texts = [text[start:stop] for text, (start, stop) in zip(items["text"], items["range"], strict=True)]
    (ngrams, embedded), summaries = _baselines(tools, texts), _summaries(token_scores)
    others, rivals = [ngrams, standardised(embedded, splits), standardised(summaries, splits)], [embedded]
    predictions = [found for found, _ in probes] + [fit_and_choose(x, y, splits)[0] for x in others]
    lens = _lens(tools, states[:, splits == "test"], asked["candidates"][0])
    predictions += [*lens.argmax(axis=2), *_answers(asked, scores, test["item"]), *_letters(lettered, answers)]
    for _ in range(order["untrained draws"]):
        tools.model = with_kernels(AutoModelForCausalLM.from_config(tools.model.config, dtype=tools.dtype), tools.stock)
        tools.model.to(tools.device)
        untrained = _read(tools, items, order["layers"], sizes["extract"], scored=False)[0]
        predictions += [fit_and_choose(standardised(layer, splits), y, splits)[0] for layer in untrained]
        rivals.append(np.hstack(untrained))
    places = asked.reset_index().pivot(index="item", columns="prompt", values="index").reindex(items["item"])
    at = np.flatnonzero(places.notna().all(axis=1))  # a large task is compared on a sample
    outputs = [*(scores[rows.astype(int)] for _, rows in places.iloc[at].items()), summaries[at]]
    known = {"texts": np.array(texts)[at], "baselines": [x[at] for x in rivals], "groups": items["group"][at]}

    right = np.array(predictions) == test["label"].to_numpy()
    best = right[: len(probes)].mean(axis=1).argmax()
    found = {
        "scores": scores.ravel().tolist(),
        "answers": answers,
        "verdict": compare(y[at], states.swapaxes(0, 1)[at], outputs=outputs, **known).verdict,
        "token scores": [float(row.sum()) for row in token_scores],
        "lens": lens.ravel().tolist(),
        "probe accuracy": right[: len(probes)].mean(axis=1).tolist(),
        "intervals": intervals(np.concatenate([right, right[best] - right.astype(int)]), test["group"]).tolist(),
    }
    path.with_suffix(".out.json").write_text(json.dumps(found))


@torch.no_grad()
def _read(
    tools: TorchTools, items: pd.DataFrame, layers: list[int], batch_size: int, scored: bool
) -> tuple[NDArray, list[NDArray]]:
    """One pass gives the states [layers, items, width], and the log-probabilities of each item's own tokens."""
    encoded = tools.tokenizer(items["text"].tolist(), return_offsets_mapping=True)
    own = [
        [at for at, (a, b) in enumerate(offsets) if at and a < stop and b > start]
        for offsets, (start, stop) in zip(encoded.offset_mapping, items["range"], strict=True)
    ]
    states, token_scores = torch.empty(len(layers), len(items), tools.model.config.hidden_size), {}
    for index, tokens, last in tools.batches(encoded.input_ids, batch_size):
        hidden = tools.model.model(tokens, output_hidden_states=True, use_cache=False).hidden_states
        states[:, index] = torch.stack([hidden[layer][range(len(index)), last] for layer in layers]).float().cpu()
        if scored:
            rows, at = torch.tensor([(row, at) for row, i in enumerate(index) for at in own[i]]).T
            log_p = tools.log_softmax(hidden[-1][rows, at - 1])[range(len(at)), tokens[rows, at]].cpu()
            token_scores |= dict(zip(index, log_p.split([len(own[i]) for i in index]), strict=True))
    return states.numpy(), [token_scores[i].numpy() for i in sorted(token_scores)]


def _summaries(token_scores: list[NDArray]) -> NDArray:
    return np.array([[r.sum(), r.mean(), r.min(), len(r), *np.pad(r, (4, 0))[-4:]] for r in token_scores], np.float32)


def _baselines(tools: TorchTools, texts: list[str]) -> tuple[Any, NDArray]:
    """The features of the text's n-grams, and of its mean input embedding."""
    table = tools.model.get_input_embeddings().weight
    embedded = torch.stack([table[list(tokens)].float().mean(dim=0) for tokens in tools.encode(texts)]).cpu().numpy()
    ngrams = CountVectorizer(ngram_range=(1, 2), token_pattern=r"\S+", min_df=2, dtype=np.float32).fit_transform(texts)
    return ngrams, embedded


@torch.no_grad()
def _lens(tools: TorchTools, states: NDArray, candidates: list[str]) -> NDArray:
    """[layers, items, candidates]. The last layer has been through the final norm."""
    *inner, final = torch.from_numpy(states).to(tools.device, tools.dtype)
    wanted = [tokens[-1] for tokens in tools.encode(candidates)]
    normed = [*map(tools.model.model.norm, inner), final]
    return torch.stack([tools.log_softmax(layer)[:, wanted] for layer in normed]).cpu().numpy()


def _answers(asked: pd.DataFrame, scores: NDArray, tested: pd.Series) -> list[NDArray]:
    """Each template's test answers: as they are, and past the threshold that is best on the validation items."""
    found = []
    asked = asked.assign(margin=scores[:, 1] - scores[:, 0])
    for _, rows in asked[~asked["prompt"].str.endswith("+examples")].groupby("prompt"):
        held, margins = rows[rows["split"] == "validation"], rows.set_index("item")["margin"][tested].to_numpy()
        cuts = held["margin"].to_numpy()
        cut = cuts[((cuts > cuts[:, None]) == held["label"].to_numpy()).mean(axis=1).argmax()]
        found += [margins > 0, margins > cut]
    return found


def _letters(lettered: pd.DataFrame, answers: list[str]) -> list[NDArray]:
    """The test answers of each template in each order of the options. An unreadable one is -1."""
    place = np.array([{"A": 0, "B": 1}.get(answer.strip()[:1], -1) for answer in answers])
    read = lettered.assign(answer=np.where((place >= 0) & (lettered["order"] == 1), 1 - place, place))
    return [rows["answer"].to_numpy() for _, rows in read[read["split"] == "test"].groupby(["prompt", "order"])]


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
