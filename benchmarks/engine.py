"""Scoring, generating, extracting and steering, beside every peer that can do the same."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from benchmarks.lineup import Lineup, is_installed
from benchmarks.made_up import Asked
from benchmarks.peers.free_answers import FreeAnswer, in_one_pass, in_two_passes
from benchmarks.peers.peer import Peer, first_line_is_complete
from benchmarks.peers.torch_tools import TorchTools
from benchmarks.race import OURS, STOCK, Contender, Outcome, agreed, race, within
from benchmarks.workloads import PLANE, SCAN, Setting, Workload, unrelated
from compose.engine.edit import steering_sweep
from compose.engine.encoding import count_nodes
from compose.engine.layers import choose_layers

NEW_TOKENS = 8
SCORING, CHOOSING, EXTRACTING = "Scoring PLANE", "Multiple choice, PLANE", "Extraction, PLANE"

_ANSWER_TOKENS = 12
_SCORED = {
    "Scoring AddOne in Study 2's wording": Workload("addone", 1, 24, longer=4, templates_of="antails"),
    "Scoring AddOne in its own wording": Workload("addone", 1, 24, longer=4),
    "Scoring 4-shot SCAN": SCAN,
}


def scoring(lineup: Lineup) -> Iterator[Outcome]:
    yield scoring_race(lineup, SCORING, PLANE)


def scoring_more(lineup: Lineup) -> Iterator[Outcome]:
    for work, workload in _SCORED.items():
        if not (lineup.setting.mini and workload.templates_of):  # the made-up AddOne has one wording
            yield scoring_race(lineup, work, workload)


def scoring_race(lineup: Lineup, work: str, workload: Workload) -> Outcome:
    setting, asked = lineup.setting, lineup.setting.asked(workload)
    contenders = scorers(lineup, work, asked, setting.batch_sizes(workload.longer))
    usual, size = "transformers", contenders["transformers"].args[-1]
    if is_installed("lm-eval"):
        usual, run = "lm-eval", partial(lineup.tools.lm_eval_scores, asked.pairs)
        lineup.tools.lm_eval_scores(asked.pairs[:2], 2)  # imports it
        size = lineup.batch_size(work, usual, run, setting.batch_sizes(workload.longer))
        contenders[usual] = partial(run, size)
    if stock := lineup.stock:
        contenders[STOCK] = partial(stock.lm_eval_scores if usual == "lm-eval" else stock.scores, asked.pairs, size)
    check, sharing = within(setting.tolerance), _sharing(list(lineup.tools.by_input(asked.pairs)))
    return race(work, len(asked), usual, contenders, check, setting.rounds, sharing=sharing)


def scorers(lineup: Lineup, work: str, asked: Asked, sizes: Sequence[int]) -> dict[str, Contender]:
    """List Compose, and the peers that can score any pairs."""
    contenders = {OURS: lambda: torch.cat(lineup.lm.score_choices(asked.contexts, asked.candidates))}
    for name, peer in ({"transformers": lineup.tools} | lineup.engines).items():
        contenders[name] = lineup.tuned(work, name, partial(peer.scores, asked.pairs), _sizes_for(name, sizes))
    has_long_candidates = len(lineup.tools.by_input(asked.pairs)) > len(set(asked.contexts))
    if (peer := lineup.engines.get("CTranslate2")) and has_long_candidates and any(asked.contexts):
        size = contenders["transformers"].args[-1]
        contenders["CTranslate2 without reuse"] = partial(peer.scores_without_reuse, asked.pairs, size)
    return contenders


def generating(lineup: Lineup) -> Iterator[Outcome]:
    setting = lineup.setting
    prompts = setting.asked(Workload("plane", 1, 128, lettered=True)).contexts

    def theirs(peer: Peer, size: int) -> list[str]:
        return list(map(peer.decode, peer.generate(prompts, NEW_TOKENS, first_line_is_complete, size)))

    contenders = {OURS: partial(lineup.lm.generate, prompts, NEW_TOKENS, stop=first_line_is_complete)}
    for name, peer in ({"transformers": lineup.tools} | lineup.engines).items():
        contenders[name] = lineup.tuned(CHOOSING, name, partial(theirs, peer), _sizes_for(name, setting.batch_sizes()))
    if lineup.stock:
        contenders[STOCK] = partial(theirs, lineup.stock, *contenders["transformers"].args[1:])
    yield race(CHOOSING, len(prompts), "transformers", contenders, partial(same_answers, setting), setting.rounds)


def answering(lineup: Lineup) -> Iterator[Outcome]:
    setting, tools, work, usual = lineup.setting, lineup.tools, "Free answers with their states, BEAR", "transformers"
    prompts, sizes = setting.asked(Workload("bear-open", 1, 48)).contexts, setting.batch_sizes(2)
    layers = choose_layers(None, lineup.lm.n_layers)
    read = partial(tools.extract, tools.read_transformers, prompts, layers, setting.folder / "theirs.h5")
    job = (prompts, _ANSWER_TOKENS, layers, lineup.batch_size(work, "second pass", read, sizes))

    def ours() -> list[FreeAnswer]:
        answers = lineup.lm.answer(prompts, _ANSWER_TOKENS, ["\n"], layers)
        return [FreeAnswer(a.text, a.score, torch.stack([a.question_state, a.answer_state])) for a in answers]

    def check(mine: list[FreeAnswer], other: list[FreeAnswer]) -> float:
        same_answers(setting, [answer.text for answer in mine], [answer.text for answer in other])
        alike, close = [(a, b) for a, b in zip(mine, other, strict=True) if a.text == b.text], within(setting.tolerance)
        scores, states = torch.tensor([[a.score, b.score] for a, b in alike]), [(a.states, b.states) for a, b in alike]
        return max(close(*scores.T), *(close(*pair) for pair in states))

    contenders = {OURS: ours}
    for name, peer in ({usual: tools} | lineup.engines).items():
        write = partial(peer.generate, prompts, _ANSWER_TOKENS, lambda text: "\n" in text)
        size = lineup.batch_size(work, name, write, _sizes_for(name, sizes))
        contenders[name] = partial(in_two_passes, peer, tools, *job, size)
    size = contenders[usual].args[-1]
    contenders["transformers in one pass"] = partial(in_one_pass, tools, *job[:-1], size)
    if lineup.stock:
        contenders[STOCK] = partial(in_two_passes, lineup.stock, lineup.stock, *job, size)
    yield race(work, len(prompts), usual, contenders, check, setting.rounds)


def same_answers(setting: Setting, ours: list[str], theirs: list[str]) -> float:
    # In half precision, rounding settles near ties, and from there two greedy answers part for good.
    exact = setting.dtype == "float32"
    differing = sum(a != b if exact else a[:4] != b[:4] for a, b in zip(ours, theirs, strict=True))
    return agreed(differing / len(ours), 0 if exact else 0.25)


def extracting(lineup: Lineup) -> Iterator[Outcome]:
    setting, tools, layers = lineup.setting, lineup.tools, choose_layers(None, lineup.lm.n_layers)
    readers = {
        "transformers": tools.read_transformers,
        "TransformerLens": tools.read_transformer_lens,
        "nnsight": tools.read_nnsight,
    }
    readers, path = {name: read for name, read in readers.items() if is_installed(name)}, setting.folder / "theirs.h5"

    def ours(texts: list[str]) -> Tensor:
        return lineup.stored(lineup.lm.hidden_states(texts, layers), layers)

    for read in readers.values():  # loads the tool's own copy of the model
        tools.extract(read, ["A first call is not timed"], layers, path, 1)
    for work, texts, longer in (
        (EXTRACTING, setting.asked(PLANE).contexts, 1),
        ("Extraction with no shared prefix", unrelated(setting, 64), 2),
    ):
        plain = partial(tools.extract, tools.read_transformers, texts, layers, path)
        job = (texts, layers, path, lineup.batch_size(work, "transformers", plain, setting.batch_sizes(longer)))
        contenders = {OURS: partial(ours, texts)}
        contenders |= {name: partial(tools.extract, read, *job) for name, read in readers.items()}
        if stock := lineup.stock:
            contenders[STOCK] = partial(stock.extract, stock.read_transformers, *job)
        check, sharing = within(setting.tolerance), _sharing(tools.encode(texts))
        yield race(work, len(texts), "transformers", contenders, check, setting.rounds, sharing=sharing)


def steering(lineup: Lineup) -> Iterator[Outcome]:
    setting, lm, asked = lineup.setting, lineup.lm, lineup.setting.asked(replace(PLANE, items=12))
    texts, answers = asked.contexts, asked.candidates[0]
    layers, strengths = choose_layers(None, lm.n_layers)[1:-1][::2], [-1.0, 1.0]
    work = f"Steering: {len(layers)} layers, 3 directions, {len(strengths)} strengths"
    vectors = torch.randn(len(layers), 3, lm.network.config.hidden_size, generator=torch.Generator().manual_seed(0))
    added = dict(zip(layers, (vectors[:, :, None] * torch.tensor(strengths)[:, None]).flatten(1, 2), strict=True))
    usual = "nnsight" if is_installed("nnsight") else "transformers"

    def theirs(tools: TorchTools, tool: str, added: dict[int, Tensor], size: int) -> Tensor:
        run = tools.steer_nnsight if tool == "nnsight" else tools.steer_transformers
        return tools.steer(run, texts, answers, added, size).flatten()

    steering_sweep(lm, texts[:1], answers, layers, vectors, strengths)  # the first call checks the model
    for tools in filter(None, (lineup.tools, lineup.stock)):
        theirs(tools, usual, {layers[0]: vectors[0, :1]}, len(texts))
    one_layer = partial(theirs, lineup.tools, "transformers", {layers[0]: added[layers[0]]})
    size = lineup.batch_size(work, "transformers", one_layer, setting.batch_sizes())
    contenders = {OURS: lambda: steering_sweep(lm, texts, answers, layers, vectors, strengths).flatten()}
    contenders |= {tool: partial(theirs, lineup.tools, tool, added, size) for tool in ("transformers", usual)}
    if lineup.stock:
        contenders[STOCK] = partial(theirs, lineup.stock, usual, added, size)
    yield race(work, len(texts), usual, contenders, within(setting.tolerance), setting.rounds)


def _sizes_for(peer: str, sizes: Sequence[int]) -> Sequence[int]:
    """llama.cpp's batch size is its number of slots, and fewer slots reuse more."""
    return [max(1, sizes[0] // 2), sizes[0], 2 * sizes[0], 4 * sizes[0]] if peer == "llama.cpp" else sizes


def _sharing(inputs: Sequence[Sequence[int]]) -> float:
    """The tokens that a peer without prefix reuse reads, for each one in the prefix tree."""
    return round(sum(map(len, inputs)) / count_nodes(inputs), 2)
