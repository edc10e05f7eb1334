"""How near the model's matrix products come to the machine's best rate, and where the rest of the time goes."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import prod
from statistics import median
from typing import Any

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile

from benchmarks.lineup import Lineup
from benchmarks.race import Disagreement, timed
from benchmarks.table import Figures
from benchmarks.workloads import PLANE
from compose.engine.encoding import count_nodes
from compose.models.onednn import use_faster_products

_OPERANDS = {"aten::mm": 0, "aten::addmm": 1, "aten::addmm_": 1, "aten::_addmm_activation": 1}
"""For torch's own products, the place of the left operand. The right one follows it."""
_LIBRARIES = ("mkldnn::_linear", "mkl::_mkl_linear", "aten::mkldnn_linear")


@dataclass(frozen=True)
class Profile:
    """What the operators of one call did. Attention's products are not counted, as many fall on masked keys."""

    flops: Counter[str]
    """By operator, the arithmetic of the linear layers."""
    seconds: Counter[str]
    """By operator, the host's time."""

    @classmethod
    def of(cls, call: Callable[[], Any]) -> "Profile":
        """Profile a call twice. Recording shapes keeps tensors alive, which slows every operator that allocates."""
        with profile(activities=[ProfilerActivity.CPU]) as times:
            call()
        with profile(activities=[ProfilerActivity.CPU], record_shapes=True) as shapes:
            call()
        found = cls(Counter(), Counter())
        for event in times.events():
            found.seconds[event.name] += event.self_cpu_time_total / 1e6
        for event in shapes.events():
            if flops := _flops(event.name, event.input_shapes):
                found.flops[event.name] += flops
        return found

    @property
    def product_shares(self) -> dict[str, float]:
        return {name: round(flops / self.flops.total(), 3) for name, flops in self.flops.most_common()}


def efficiency(lineup: Lineup) -> Iterator[Figures]:
    setting, lm, tools = lineup.setting, lineup.lm, lineup.tools
    texts = setting.asked(PLANE).contexts
    extract = partial(lm.hidden_states, texts)
    extract()
    ours = Profile.of(extract)
    theirs = Profile.of(
        partial(tools.extract, tools.read_transformers, texts[:64], [0], setting.folder / "theirs.h5", 64)
    )
    if (main := ours.flops.most_common(1)[0][0]) not in theirs.flops and main not in _OPERANDS:
        raise Disagreement(f"Compose's products use {main}, but the peers' use {', '.join(theirs.flops)}")
    # Rows that only pad a product earn no credit, so no more counts than every node of the tree through every block.
    weights = sum(weight.numel() for weight in tools.model.model.layers.parameters() if weight.ndim == 2)
    needed = 2 * weights * count_nodes(tools.encode(texts))
    flops = min(ours.flops.total(), needed)
    rates = [(flops / timed(extract)[0], _matmul_rate(lineup)) for _ in range(setting.rounds + 2)]
    shares = [achieved / best for achieved, best in rates]
    in_products = sum(ours.seconds[name] for name in ours.flops) / ours.seconds.total()
    figures = {
        "Arithmetic, as a share of the matmul rate": f"{median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})",
        "The matmul rate": f"{median(best for _, best in rates) / 1e9:,.0f} GFLOP/s",
    }
    if setting.device == "cpu":
        figures["Share of the operators' time in matrix products"] = f"{in_products:.0%}"
    facts = {
        "products done, over those of every node in every block": round(ours.flops.total() / needed, 3),
        "Compose's products by operator": ours.product_shares,
        "the peers' products by operator": theirs.product_shares,
        "the host's seconds by operator": {name: round(spent, 3) for name, spent in ours.seconds.most_common(12)},
    }
    yield Figures("efficiency", figures, facts)


def _flops(operator: str, shapes: list[Any]) -> int:
    if operator in _OPERANDS:
        left, right = shapes[_OPERANDS[operator] :][:2]
        return 2 * prod(left) * right[1]
    if operator.startswith(_LIBRARIES):
        # The weight is the last matrix. A fused sum or product puts its other term before it.
        weight = [shape for shape in shapes[1:] if len(shape) == 2][-1]
        return 2 * prod(shapes[0][:-1]) * prod(weight)
    return 0


@torch.no_grad()
def _matmul_rate(lineup: Lineup) -> float:
    """The best rate of a large square product, by torch's default and by our kernels."""
    network = lineup.lm.network
    side = 8192 if network.device.type != "cpu" else 2048 if lineup.setting.scale >= 1 else 512
    layer = nn.Linear(side, side, bias=False, device=network.device, dtype=network.dtype).requires_grad_(False)
    x, weight, out = torch.randn(3, side, side, device=network.device, dtype=network.dtype)
    use_faster_products(layer)
    ways = [partial(torch.mm, x, weight, out=out), partial(layer, x)]
    return 2 * side**3 / min(timed(way)[0] for way in ways for _ in range(4))
