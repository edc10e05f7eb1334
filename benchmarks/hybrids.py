"""Models that no mask can pack, and whose cache Compose forks: random ones of about SmolLM2-135M's size."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from benchmarks.engine import scoring_race
from benchmarks.lineup import Lineup
from benchmarks.race import Outcome
from benchmarks.workloads import PLANE, SCAN, Setting

_SIZES = {"hidden_size": 576, "intermediate_size": 1536, "num_attention_heads": 9, "num_key_value_heads": 3}
_HYBRIDS: dict[str, tuple[str, dict[str, Any]]] = {
    "LFM2": ("lfm2", {"layer_types": ["conv", "conv", "full_attention"] * 8, "block_auto_adjust_ff_dim": False}),
    "Qwen3-Next": (
        "qwen3_next",
        {"layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 6, "head_dim": 64, "num_experts": 0}
        | {f"linear_{kind}_head_dim": 64 for kind in ("key", "value")}
        | {f"linear_num_{kind}_heads": 9 for kind in ("key", "value")},
    ),
}


def scoring(lineup: Lineup) -> Iterator[Outcome]:
    for name, (model_type, layout) in _HYBRIDS.items():
        hybrid = Lineup(replace(lineup.setting, model=_saved(lineup.setting, model_type, layout)))
        hybrid.engines, hybrid.stock = {}, None  # the converters here are written for Llama's layout
        for task, workload in (("PLANE", replace(PLANE, items=128)), ("4-shot SCAN", SCAN)):
            yield scoring_race(hybrid, f"Scoring {task}, a random {name}", workload)


def _saved(setting: Setting, model_type: str, layout: dict[str, Any]) -> str:
    """Save a random model of this layout with the tokenizer of the benchmark's model, unless that has been done."""
    folder = setting.kept / model_type
    if not (folder / "tokenizer_config.json").exists():
        tokenizer = AutoTokenizer.from_pretrained(setting.model)
        sizes = _SIZES | {"vocab_size": len(tokenizer), "num_hidden_layers": len(layout["layer_types"])}
        torch.manual_seed(0)
        AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **sizes, **layout)).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return str(folder)
