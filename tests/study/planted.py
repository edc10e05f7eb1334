"""A stand-in for the models' passes. Their states and scores are noise, and what is planted by the texts' numbers."""

import re
from zlib import crc32

import numpy as np
import torch

from compose import Backbone
from compose.engine.answers import ModelAnswer

WIDTH = 32
NUMBERS = 1200


def number(text):
    """The last number, which is the item's and not a worked example's."""
    return int(re.findall(r"\d+", text)[-1])


def noise(*keys, size=None):
    return np.random.default_rng(crc32(repr(keys).encode())).normal(size=size)


def as_method(function):
    return lambda *args, **options: function(*args, **options)


class Planted:
    """A trained model's last layer has a number's `held`, and any candidate but " No" gains its `said`."""

    def __init__(self, monkeypatch):
        self.held, self.said = np.zeros((NUMBERS, WIDTH)), np.zeros(NUMBERS)
        self.labels = None
        """If these are set, each model chooses at random, and its states hold whether it was right."""
        self.bias = lambda context, candidate: 0
        self.read = []
        """For each pass that read hidden states, the model's name, or `untrained`."""
        for name in ("hidden_states", "lens", "choose"):
            monkeypatch.setattr(Backbone, name, as_method(getattr(self, name)))

    def hidden_states(self, backbone, texts, layers, token_scores=None, choice_scores=(), **_):
        if token_scores:
            token_scores.rows = [torch.tensor(noise(text, size=3) - 5).float() for text in texts]
        for asked in choice_scores:
            asked.rows = self.lens(backbone, asked.contexts, asked.candidates, asked.layers)
        return self._states(backbone, texts, layers, self.held[list(map(number, texts))])

    def lens(self, backbone, contexts, candidates, layers, *_, **__):
        rows = ([self._score(context, one) for one in row] for context, row in zip(contexts, candidates, strict=True))
        return [torch.tensor([row] * len(layers)).float() for row in rows]

    def choose(self, backbone, contexts, candidates, layers, **_):
        numbers = list(map(number, contexts))
        chosen = (noise(backbone.runtime.source.name, size=NUMBERS)[numbers] > 0).astype(int)
        held = np.outer(chosen == self.labels[numbers], np.arange(WIDTH) < 4) * 3
        found = []
        for row, place, state in zip(candidates, chosen, self._states(backbone, contexts, layers, held), strict=True):
            scores = [-1.0 if at == place else -2.0 for at in range(len(row))]
            parts = zip(row, scores, strict=True)
            found.append([ModelAnswer(text, [9], torch.tensor([s]), False, state, state, s) for text, s in parts])
        return found

    def _score(self, context, candidate):
        said = self.said[number(context + candidate)] * (candidate != " No")
        return said + self.bias(context, candidate) + 0.05 * noise(context, candidate) - 40

    def _states(self, backbone, texts, layers, held):
        source = backbone.runtime.source
        is_trained = source.spec.random_weights is None
        self.read.append(source.name if is_trained else "untrained")
        states = np.array([noise(source.name, is_trained, text, size=(len(layers), WIDTH)) for text in texts])
        states[:, -1] += held * is_trained
        return torch.tensor(states).float()
