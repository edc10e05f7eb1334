"""What the engine must equal: transformers alone, in eager attention, on one unpadded sequence at a time."""

import os
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer


class Reference:
    def __init__(self, folder: Path) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        model = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
        self.model = model.eval().requires_grad_(False)

    def tokens(self, text: str) -> list[int]:
        """The text's own tokens. A start token is there only if the test wrote it."""
        return self.tokenizer(text, add_special_tokens=False).input_ids

    def token_scores(self, given: str, scored: str) -> Tensor:
        """The log-probability of each token of `scored` after `given`, which must end between two tokens."""
        head, tokens = self.tokens(given), self.tokens(given + scored)
        assert head and head == tokens[: len(head)]
        log_p = self.model(torch.tensor([tokens]), use_cache=False).logits[0].log_softmax(-1)
        return torch.tensor([log_p[at - 1, tokens[at]].item() for at in range(len(head), len(tokens))])

    def score(self, given: str, scored: str) -> Tensor:
        assert scored
        return self.token_scores(given, scored).sum()

    def scores(self, pairs: list[tuple[str, str]], opening: str = "") -> Tensor:
        return torch.stack([self.score(opening + given, scored) for given, scored in pairs])

    def states(self, text: str | list[int]) -> Tensor:
        """[tokens, layers, width]"""
        tokens = torch.tensor([self.tokens(text) if isinstance(text, str) else text])
        states = self.model(tokens, output_hidden_states=True, use_cache=False).hidden_states
        if self.model.config.model_type == "mamba":
            # Its list leaves out the embeddings, and holds the last block both before and after the norm.
            states = (self.model.get_input_embeddings()(tokens), *states[:-2], states[-1])
        return torch.stack(states, dim=2)[0]

    def last_states(self, texts: list[str], opening: str = "") -> Tensor:
        return torch.stack([self.states(opening + text)[-1] for text in texts])

    def new_tokens(self, text: str, limit: int) -> list[int]:
        tokens = torch.tensor([self.tokens(text)])
        whole = self.model.generate(
            tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=limit, do_sample=False
        )
        return whole[0, tokens.shape[1] :].tolist()

    def generate(self, texts: list[str], limit: int, opening: str = "") -> list[str]:
        answers = {text: self.decode(self.new_tokens(opening + text, limit)) for text in set(texts)}
        return [answers[text] for text in texts]

    def decode(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True)


def require_model(name: str) -> str:
    """Download a real model, or skip the test if it is out of reach."""
    try:
        snapshot_download(name, allow_patterns=["config.json", "model.safetensors", "tokenizer.json"])
    except (HfHubHTTPError, LocalEntryNotFoundError):
        if os.environ.get("CI"):
            raise
        pytest.skip(f"{name} is neither cached nor within reach")
    return name


def assert_scores(found: Tensor, expected: Tensor) -> None:
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=0)


def assert_states(found: Tensor, expected: Tensor) -> None:
    """Each vector is within 1e-4 of the expected one, relative to its length."""
    assert (found.shape, found.dtype) == (expected.shape, torch.float32)
    assert ((found - expected).norm(dim=-1) / expected.norm(dim=-1)).max() < 1e-4


def with_chat(lm, chat=True):
    """A backbone on the same weights, with or without the chat template."""
    return replace(lm, encoder=replace(lm.encoder, chat=chat))
