"""The peers that run on torch: transformers, lm-eval, TransformerLens and nnsight.

Input is sorted by length and padded on the right, where a causal model needs no mask. Those that read states compute
no logits, and generation stops at the same point as ours.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

from benchmarks.peers.peer import Pairs, Peer, Stop, Tokens, first_predicting, summed
from compose.models.onednn import use_faster_products

Reader = Callable[[Tensor, Tensor, list[int]], list[Tensor]]
"""From tokens [batch, length] and each row's last position to a [batch, width] for each layer."""
Steerer = Callable[[Tensor, Tensor, int, Tensor], Tensor]
"""Adds vectors [batch, width] at a layer of the same positions, and gives the last layer's states there."""


def with_kernels(model: nn.Module, stock: bool) -> Any:
    """Give a peer Compose's matrix products, unless it is to stay stock."""
    model.eval().requires_grad_(False)
    if not stock:
        use_faster_products(model)
    return model


class TorchTools(Peer):
    """A model of Llama's layout, loaded once for each tool that changes it."""

    def __init__(self, name: str, dtype: str, device: str, stock: bool = False) -> None:
        super().__init__(name)
        self.name, self.dtype, self.device, self.stock = name, getattr(torch, dtype), device, stock
        self.model = self._load()

    def lm_eval_scores(self, pairs: Pairs, batch_size: int) -> Tensor:
        from lm_eval.api.instance import Instance
        from lm_eval.models.huggingface import HFLM

        logging.getLogger("lm_eval").setLevel(logging.ERROR)
        requests = [Instance("loglikelihood", {}, tuple(pair), index) for index, pair in enumerate(pairs)]
        harness = HFLM(self.model, tokenizer=self.tokenizer, batch_size=batch_size, softmax_dtype="float32")
        return torch.tensor([score for score, _ in harness.loglikelihood(requests, disable_tqdm=True)])

    @torch.no_grad()
    def scores(self, pairs: Pairs, batch_size: int) -> Tensor:
        """Score with transformers alone. Unlike lm-eval, this computes logits only where they are needed."""
        groups, scores = self.by_input(pairs), torch.empty(len(pairs), device=self.device)
        inputs = list(groups)
        for index, tokens, _ in self.batches(inputs, batch_size):
            final = self.model.model(tokens, use_cache=False).last_hidden_state
            read = [final[row, first_predicting(groups[inputs[i]]) : len(inputs[i])] for row, i in enumerate(index)]
            for i, log_p in zip(index, self.log_softmax(torch.cat(read)).split(list(map(len, read))), strict=True):
                for place, pair in groups[inputs[i]].items():
                    scores[place] = summed(log_p, pair)
        return scores.cpu()

    def generate(self, prompts: Sequence[str], limit: int, stop: Stop, batch_size: int) -> list[list[int]]:
        answers: list[list[int]] = [[] for _ in prompts]
        for index, written, _ in self.generating(prompts, limit, lambda new: stop(self.decode(new)), batch_size):
            for place, tokens in zip(index, written, strict=True):
                answers[place] = tokens
        return answers

    def generating(
        self, prompts: Sequence[str], limit: int, is_done: Callable[[list[int]], bool], batch_size: int, **options: Any
    ) -> Iterator[tuple[list[int], list[list[int]], Any]]:
        """Yield each batch's places among the prompts, its new tokens, and all that `generate` returned."""
        for index, tokens, last in self.batches(self.encode(prompts), batch_size, "left"):
            start = tokens.shape[1]

            def done(so_far: Tensor, *_: Any, start: int = start, **__: Any) -> Tensor:
                return torch.tensor(list(map(is_done, so_far[:, start:].tolist())), device=self.device)

            output = self.model.generate(
                input_ids=tokens,
                attention_mask=(torch.arange(start, device=self.device).flip(0) <= last[:, None]).long(),
                max_new_tokens=limit,
                do_sample=False,
                stopping_criteria=[done],
                pad_token_id=self.tokenizer.eos_token_id,
                return_dict_in_generate=True,
                **options,
            )
            yield index, output.sequences[:, start:].tolist(), output

    @torch.no_grad()
    def extract(self, read: Reader, texts: Sequence[str], layers: list[int], path: Path, batch_size: int) -> Tensor:
        """Read [texts, layers, width] at the last token, and also write it to `path`."""
        states = torch.empty(len(texts), len(layers), self.model.config.hidden_size)
        for index, tokens, last in self.batches(self.encode(texts), batch_size):
            states[index] = torch.stack(read(tokens, last, layers), dim=1).float().cpu()
        with h5py.File(path, "w") as file:
            file["states"] = states.numpy()
        return states

    def grids_transformers(self, tokens: Tensor, layers: list[int]) -> list[Tensor]:
        states = self.model.model(tokens, output_hidden_states=True, use_cache=False).hidden_states
        return [states[layer] for layer in layers]

    def read_transformers(self, tokens: Tensor, last: Tensor, layers: list[int]) -> list[Tensor]:
        return [_at(grid, last) for grid in self.grids_transformers(tokens, layers)]

    def read_transformer_lens(self, tokens: Tensor, last: Tensor, layers: list[int]) -> list[Tensor]:
        found = []

        def keep(hidden: Tensor, hook: Any) -> None:
            found.append(_at(hidden, last))

        def keep_and_stop(hidden: Tensor, hook: Any) -> None:
            keep(hidden, hook)
            raise _Enough

        hooks = [(f"blocks.{layer}.hook_in", keep) for layer in layers[:-1]]
        with self._lens.hooks(fwd_hooks=[*hooks, ("ln_final.hook_out", keep_and_stop)]), suppress(_Enough):
            self._lens(tokens, return_type=None)
        return found

    def grids_nnsight(self, tokens: Tensor, layers: list[int]) -> list[Tensor]:
        decoder, found = self._traced.model, []
        with self._traced.trace(tokens, use_cache=False) as tracer:
            for layer in layers[:-1]:
                found.append(decoder.layers[layer].input)
            found.append(decoder.norm.output)
            tracer.stop()
        return found

    def read_nnsight(self, tokens: Tensor, last: Tensor, layers: list[int]) -> list[Tensor]:
        return [_at(grid, last) for grid in self.grids_nnsight(tokens, layers)]

    @torch.no_grad()
    def steer(
        self, run: Steerer, texts: Sequence[str], answers: Sequence[str], vectors: dict[int, Tensor], batch_size: int
    ) -> Tensor:
        """Score one-token answers with each vector added at the last token, as [texts, layers, vectors, answers]."""
        wanted = [self.tokenizer(answer, add_special_tokens=False).input_ids[0] for answer in answers]
        scores = torch.empty(len(texts), len(vectors), max(map(len, vectors.values())), len(answers))
        for place, (layer, added) in enumerate(vectors.items()):
            added = added.to(self.device, self.dtype)
            for index, tokens, last in self.batches(self.encode(texts) * len(added), batch_size):
                vector, text = torch.tensor(index) // len(texts), torch.tensor(index) % len(texts)
                scores[text, place, vector] = self.log_softmax(run(tokens, last, layer, added[vector]))[:, wanted].cpu()
        return scores

    def steer_transformers(self, tokens: Tensor, last: Tensor, layer: int, vectors: Tensor) -> Tensor:
        def add(_: nn.Module, args: Any, hidden: Tensor) -> None:
            hidden[torch.arange(len(last)), last] += vectors

        with self.model.model.layers[layer - 1].register_forward_hook(add):
            return _at(self.model.model(tokens, use_cache=False).last_hidden_state, last)

    def steer_nnsight(self, tokens: Tensor, last: Tensor, layer: int, vectors: Tensor) -> Tensor:
        decoder, found = self._traced.model, []
        with self._traced.trace(tokens, use_cache=False) as tracer:
            decoder.layers[layer - 1].output[torch.arange(len(last)), last] += vectors
            found.append(_at(decoder.norm.output, last))
            tracer.stop()
        return found[0]

    def log_softmax(self, final_states: Tensor) -> Tensor:
        return self.model.lm_head(final_states).float().log_softmax(dim=-1)

    def batches(
        self, sequences: Sequence[Tokens], size: int, padded: str = "right"
    ) -> Iterator[tuple[list[int], Tensor, Tensor]]:
        """Yield each batch's places among the sequences, its tokens, and each row's length less one."""
        order = sorted(range(len(sequences)), key=lambda i: len(sequences[i]))
        for start in range(0, len(order), size):
            index = order[start : start + size]
            tokens = pad_sequence([torch.tensor(sequences[i]) for i in index], batch_first=True, padding_side=padded)
            yield index, tokens.to(self.device), torch.tensor([len(sequences[i]) - 1 for i in index]).to(self.device)

    @cached_property
    def _lens(self) -> Any:
        from transformer_lens import TransformerBridge

        bridge = TransformerBridge.boot_transformers(self.name, dtype=self.dtype, device=self.device)
        return with_kernels(bridge, self.stock)

    @cached_property
    def _traced(self) -> Any:
        from nnsight import NNsight

        return NNsight(self._load())

    def _load(self) -> Any:
        model = AutoModelForCausalLM.from_pretrained(self.name, dtype=self.dtype, device_map=self.device)
        return with_kernels(model, self.stock)


class _Enough(Exception):
    """Spares TransformerLens the logits."""


def _at(hidden: Tensor, last: Tensor) -> Tensor:
    return hidden[torch.arange(len(hidden)), last]
