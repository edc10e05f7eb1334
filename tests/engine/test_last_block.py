"""Only a part whose work stays with each token may skip the tokens that are not read."""

import torch
from torch import nn

from compose.engine.last_block import skippable_parts


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.own, self.faint, self.far = (nn.Linear(4, 4) for _ in range(3))

    def forward(self, x):
        far = self.far(x).roll(100, dims=1)
        far[:, :100] = 0
        return self.own(x) + 1e-9 * self.faint(x).cumsum(dim=1) + far


def test_neither_a_faint_nor_a_far_tie_to_other_tokens_is_missed():
    block = Block()
    assert skippable_parts([block], lambda: block(torch.ones(1, 5, 4))) == [[block.own]]
