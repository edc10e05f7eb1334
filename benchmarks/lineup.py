"""Compose and the peers that are installed, each loaded when it is first needed, and at its best batch size."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any

from torch import Tensor

from benchmarks.peers.peer import Peer
from benchmarks.peers.torch_tools import TorchTools
from benchmarks.race import Contender, best_batch_size
from benchmarks.workloads import Setting
from compose import Backbone
from compose.activations import write_shard
from compose.models.onednn import suits_this_cpu

MODULES = {
    "lm-eval": "lm_eval",
    "TransformerLens": "transformer_lens",
    "nnsight": "nnsight",
    "lmprobe": "lmprobe",
    "probelab": "probelab",
    "minicons": "minicons",
    "lm-pub-quiz": "lm_pub_quiz",
    "CTranslate2": "ctranslate2",
    "llama.cpp": "llama_cpp",
}
ENGINES = ("CTranslate2", "llama.cpp")
"""These peers have kernels of their own. They race only in float32 on the CPU."""


def is_installed(peer: str) -> bool:
    return peer not in MODULES or find_spec(MODULES[peer]) is not None


class Lineup:
    """The contenders of one run. The batch sizes that it finds are kept in the run's folder."""

    def __init__(self, setting: Setting) -> None:
        self.setting, self._sizes_file = setting, setting.folder / "batch-sizes.json"
        self.sizes: dict[str, int] = json.loads(self._sizes_file.read_text()) if self._sizes_file.exists() else {}

    @cached_property
    def lm(self) -> Backbone:
        lm = Backbone.load(self.setting.model, dtype=self.setting.dtype, device=self.setting.device)
        lm.score([("A first call", " is not timed")])
        return lm

    @cached_property
    def tools(self) -> TorchTools:
        return _warmed(TorchTools(self.setting.model, self.setting.dtype, self.setting.device))

    @property
    def has_kernels(self) -> bool:
        return self.setting.device == "cpu" and suits_this_cpu()

    @cached_property
    def stock(self) -> TorchTools | None:
        """The torch peers as they come. Where Compose has no kernels of its own, `tools` are that already."""
        if not self.has_kernels:
            return None
        return _warmed(TorchTools(self.setting.model, self.setting.dtype, self.setting.device, stock=True))

    @cached_property
    def engines(self) -> dict[str, Peer]:
        setting, found = self.setting, {}
        if (setting.device, setting.dtype) != ("cpu", "float32"):
            return found
        if is_installed("CTranslate2"):
            from benchmarks.peers.ctranslate import CTranslate2

            found["CTranslate2"] = _warmed(CTranslate2(setting.model, setting.kept))
        if is_installed("llama.cpp"):
            from benchmarks.peers.llamacpp import LlamaCpp

            found["llama.cpp"] = _warmed(LlamaCpp(setting.model, setting.kept))
        return found

    def stored(self, states: Tensor, layers: list[int]) -> Tensor:
        """Write our states [rows, layers, width] to the disk, as the peers do theirs, and return them."""
        write_shard(self.setting.folder / "ours.h5", "", range(len(states)), layers, states.numpy())
        return states

    def batch_size(self, work: str, peer: str, run: Callable[[int], Any], sizes: Sequence[int]) -> int:
        """Search for a peer's best batch size on the whole of the work, unless that has been done."""
        if (key := f"{work}: {peer}") not in self.sizes:
            with suppress(Exception):  # the race meets the same fault, and reports it
                self.sizes[key] = best_batch_size(run, sizes)
                self._sizes_file.write_text(json.dumps(self.sizes, indent=2) + "\n")
        return self.sizes.get(key, sizes[0])

    def tuned(self, work: str, peer: str, run: Callable[[int], Any], sizes: Sequence[int]) -> Contender:
        return partial(run, self.batch_size(work, peer, run, sizes))


def _warmed(peer: Any) -> Any:
    peer.scores([("A first call", " is not timed")], 1)
    return peer
