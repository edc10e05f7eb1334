"""Scoring, generating and extracting, beside lm-eval, transformers, TransformerLens and nnsight."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.peers import Peers
from benchmarks.race import OURS, Outcome, agreed, best_batch_size, race, timed, within
from benchmarks.workloads import Setting, pairs, unrelated
from compose import Backbone
from compose.activations import write_shard
from compose.engine import linear
from compose.engine.backbone import choose_layers
from compose.engine.edit.editor import steering_sweep
from compose.engine.encoding import count_nodes
from compose.loops.trainer import sorted_chunks
from compose.tasks import probe_texts
from extract.stage import Extract
from functional.reading import is_decided

NEW_TOKENS = 8
_PLANE_ITEMS = 256
_TRIAL = ("plane", 2)  # Is the following statement true or false? "..." is
# The last number is how many times longer the texts are than PLANE's, and so how much smaller the batches.
_SCORED = (
    ("Log-probability, PLANE", "plane", _TRIAL, _PLANE_ITEMS, 1),
    ("Log-probability, AddOne in the second study's wording 1", "addone", ("antails", 1), 32, 4),
    ("Log-probability, AddOne in the task's own wording 1", "addone", ("addone", 1), 48, 4),
    ("Log-probability, 4-shot SCAN", "scan", ("scan", 1), 20, 8),
)


def scoring(setting: Setting, lm: Backbone, peers: Peers) -> Iterator[Outcome]:
    for work, name, wording, items, longer in _SCORED:
        asked = setting.asked(name, wording, items)
        given, sizes = pairs(asked), [size // longer for size in setting.batch_sizes]
        lm.score(given[:2])
        peers.scores(given[:2], 2)  # neither's first call is timed
        # lm-eval makes one row of an item's one-token candidates, so twice the pairs fill the largest batch.
        size = best_batch_size(partial(peers.scores, given[: 2 * max(sizes)]), sizes)
        contenders = {OURS: partial(lm.score, given), "lm-eval": partial(peers.scores, given, size)}
        facts = {
            "items": len(asked.items),
            "batch size": size,
            "tokens per node": _sharing(lm, given),
            "in the whole test split": _sharing(lm, pairs(setting.asked(name, wording))),
        }
        yield race(work, contenders, within(setting.tolerance), setting.rounds, facts)


def generating(setting: Setting, lm: Backbone, peers: Peers) -> Iterator[Outcome]:
    prompts = setting.asked("plane", ("plane", 1), 128, lettered=True).contexts
    peers.generate(prompts[:2], NEW_TOKENS, 2)
    size = best_batch_size(partial(peers.generate, prompts, NEW_TOKENS), setting.batch_sizes)

    contenders = {
        OURS: partial(lm.generate, prompts, NEW_TOKENS, stop=is_decided),
        "transformers": partial(peers.generate, prompts, NEW_TOKENS, size),
    }
    facts = {"items": len(prompts), "batch size": size}
    yield race("Generated multiple choice, PLANE", contenders, partial(same_answers, setting), setting.rounds, facts)


def same_answers(setting: Setting, ours: list[str], theirs: list[str]) -> float:
    # In half precision, rounding settles near ties, and from there two greedy answers part for good.
    exact = setting.dtype == "float32"
    differing = sum(a != b if exact else a[:2] != b[:2] for a, b in zip(ours, theirs, strict=True))
    return agreed(differing / len(ours), 0 if exact else 0.25)


def extracting(setting: Setting, lm: Backbone, peers: Peers) -> Iterator[Outcome]:
    layers = choose_layers(None, lm.n_layers)
    readers = {
        "transformers": peers.read_transformers,
        "TransformerLens": peers.read_transformer_lens,
        "nnsight": peers.read_nnsight,
    }

    def ours(texts: list[str]) -> Tensor:
        states = lm.hidden_states(texts, layers)
        write_shard(setting.folder / "ours.h5", "", range(len(texts)), layers, states.numpy())
        return states

    for work, texts in (
        ("Every fifth layer of the PLANE questions, to disk", setting.asked("plane", _TRIAL, _PLANE_ITEMS).contexts),
        ("The same for texts that share no prefix", unrelated(setting, 128)),
    ):
        contenders: dict[str, Callable[[], Any]] = {OURS: partial(ours, texts)}
        sizes = {}
        for name, read in readers.items():
            run = partial(peers.extract, read, layers=layers, path=setting.folder / "theirs.h5")
            run(texts[:2], batch_size=2)  # loads the tool's own copy of the model
            sample = texts[: max(setting.batch_sizes)]
            sizes[name] = best_batch_size(lambda size: run(sample, batch_size=size), setting.batch_sizes)  # noqa: B023
            contenders[name] = partial(run, texts, batch_size=sizes[name])
        sequences = lm.encoder.prompts(texts)
        facts = {"items": len(texts), "batch size": sizes, "tokens per node": _tokens_per_node(sequences)}
        yield race(work, contenders, within(setting.tolerance), setting.rounds, facts)


def steering(setting: Setting, lm: Backbone, peers: Peers) -> Iterator[Outcome]:
    asked = setting.asked("plane", _TRIAL, 16)
    texts, answers = asked.contexts, asked.candidates[0]
    layers, strengths = choose_layers(None, lm.n_layers)[1:-1][::2], [-1.0, 1.0]
    vectors = torch.randn(len(layers), 3, lm.network.config.hidden_size, generator=torch.Generator().manual_seed(0))
    added = dict(zip(layers, (vectors[:, :, None] * torch.tensor(strengths)[:, None]).flatten(1, 2), strict=True))
    steering_sweep(lm, texts[:1], answers, layers, vectors, strengths)  # the first call checks the model
    one = {layers[0]: added[layers[0]]}
    peers.steer(texts[:1], answers, one, 8)
    size = best_batch_size(partial(peers.steer, texts, answers, one), setting.batch_sizes)
    contenders = {
        OURS: lambda: steering_sweep(lm, texts, answers, layers, vectors, strengths).flatten(),
        "nnsight": lambda: peers.steer(texts, answers, added, size).permute(2, 0, 1, 3).flatten(),
    }
    work = f"Steering: {len(layers)} layers, 3 directions, {len(strengths)} strengths"
    yield race(work, contenders, within(setting.tolerance), setting.rounds, {"items": len(texts), "batch size": size})


def efficiency(setting: Setting, lm: Backbone) -> dict[str, Any]:
    """The model's matrix products per second against the machine's best, and the tokens computed against the tree."""
    texts = setting.asked("plane", _TRIAL, _PLANE_ITEMS).contexts
    computed: list[int] = []
    embedding = lm.network.model.get_input_embeddings()
    counting = embedding.register_forward_hook(lambda _, args, __: computed.append(args[0].numel()))
    # The counter knows only torch's default products.
    plain_products = patch.object(linear, "onednn_linear", torch.nn.functional.linear)
    with counting, plain_products, FlopCounterMode(display=False) as counter:
        lm.hidden_states(texts)
    # Attention earns no credit, since much of its arithmetic is on masked keys.
    flops = sum(n for op, n in counter.get_flop_counts()["Global"].items() if str(op) in ("aten.mm", "aten.addmm"))
    rates = [(flops / timed(partial(lm.hidden_states, texts))[0], _matmul_rate(lm)) for _ in range(setting.rounds + 2)]

    split = {}
    for name in ("plane", "addone"):
        whole = probe_texts(setting.task(name)).texts  # type: ignore[union-attr]
        sequences = lm.encoder.prompts(whole)
        shards = sum(count_nodes([sequences[i] for i in own]) for own in sorted_chunks(whole, Extract.shard_size))
        split[name] = round(shards / count_nodes(sequences), 4)
    return {
        "model GFLOP/s": round(median(ours for ours, _ in rates) / 1e9, 1),
        "matmul GFLOP/s": round(median(best for _, best in rates) / 1e9, 1),
        "share of the matmul rate": [round(ours / best, 3) for ours, best in rates],
        "tokens computed per node, in one call": sum(computed) / count_nodes(lm.encoder.prompts(texts)),
        "over all the shards of a task": split,
    }


def _matmul_rate(lm: Backbone) -> float:
    side = 2048 if lm.network.device.type == "cpu" else 8192
    a, b, out = torch.randn(3, side, side, device=lm.network.device, dtype=lm.network.dtype)
    ways = [partial(torch.mm, a, b, out=out)]
    if a.is_cpu and a.dtype == torch.float32 and linear.has_onednn():
        ways.append(partial(linear.onednn_linear, a, b))
    return 2 * side**3 / min(timed(way)[0] for way in ways for _ in range(5))


def _sharing(lm: Backbone, given: Sequence[tuple[str, str]]) -> float:
    """Of the distinct sequences that a scorer must read, so one for an item's one-token candidates."""
    return _tokens_per_node(list({tuple(tokens[:-1]) for tokens in lm.encoder.prompts([a + b for a, b in given])}))


def _tokens_per_node(sequences: Sequence[Sequence[int]]) -> float:
    return round(sum(map(len, sequences)) / count_nodes(sequences), 2)
