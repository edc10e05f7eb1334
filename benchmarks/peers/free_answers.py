"""Free answers with their probabilities and hidden states, as transformers can give them. An answer is one line."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from benchmarks.peers.peer import Peer, has_line_break
from benchmarks.peers.torch_tools import TorchTools


class FreeAnswer(NamedTuple):
    text: str
    score: float
    states: Tensor
    """[2, layers, width]: at the question's last token, and the mean over the answer's tokens."""


@torch.no_grad()
def in_two_passes(
    writer: Peer,
    tools: TorchTools,
    prompts: Sequence[str],
    limit: int,
    layers: list[int],
    reading: int,
    batch_size: int,
) -> list[FreeAnswer]:
    """Let any peer generate, and then read each question with its answer again, in batches of `reading`."""
    lines = [_first_line(tools, tokens) for tokens in writer.generate(prompts, limit, has_line_break, batch_size)]
    questions, found = tools.encode(prompts), {}
    whole = [(*question, *tokens) for question, (_, tokens) in zip(questions, lines, strict=True)]
    for index, tokens, _ in tools.batches(whole, reading):
        hidden = tools.model.model(tokens, output_hidden_states=True, use_cache=False).hidden_states
        states = [
            torch.stack([hidden[layer][row, len(questions[i]) - 1 : len(whole[i])] for layer in layers], dim=1)
            for row, i in enumerate(index)
        ]
        predicting = [of_row[:-1, -1] for of_row in states]
        log_p = tools.log_softmax(torch.cat(predicting)).split(list(map(len, predicting)))
        found |= {i: _answer(*lines[i], *parts) for i, *parts in zip(index, log_p, states, strict=True)}
    return [found[place] for place in range(len(prompts))]


def in_one_pass(
    tools: TorchTools, prompts: Sequence[str], limit: int, layers: list[int], batch_size: int
) -> list[FreeAnswer]:
    """Keep the states that `generate` itself returns. It goes on until the answer's last token has been read."""

    def is_done(tokens: list[int]) -> bool:
        return has_line_break(tools.decode(tokens)) and len(_first_line(tools, tokens)[1]) < len(tokens)

    found, kept = {}, {"output_hidden_states": True, "output_logits": True}
    for index, written, output in tools.generating(prompts, limit + 1, is_done, batch_size, **kept):
        steps = [torch.stack([step[layer][:, -1] for layer in layers], dim=1) for step in output.hidden_states]
        states, log_p = torch.stack(steps, dim=1), torch.stack(output.logits, dim=1).log_softmax(dim=-1)
        for row, place in enumerate(index):
            text, tokens = _first_line(tools, written[row][:limit])
            found[place] = _answer(text, tokens, log_p[row], states[row, : len(tokens) + 1])
    return [found[place] for place in range(len(prompts))]


def _first_line(peer: Peer, tokens: list[int]) -> tuple[str, list[int]]:
    """The first line of what was written, and the tokens that hold some of it."""
    text = peer.decode(tokens).partition("\n")[0]
    return text, next(tokens[:n] for n in range(len(tokens) + 1) if peer.decode(tokens[:n]).startswith(text))


def _answer(text: str, tokens: list[int], log_p: Tensor, states: Tensor) -> FreeAnswer:
    """The first of the `states` [1 + tokens, layers, width] is the question's."""
    states = states.float()
    pooled = torch.stack([states[0], states[1:].mean(dim=0) if tokens else states[0]])
    return FreeAnswer(text, log_p[range(len(tokens)), tokens].sum().item(), pooled.cpu())
