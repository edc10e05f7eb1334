"""`python -m benchmarks`: runs the parts that are asked for, prints the table, and saves every figure."""

import json
import os
import platform
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict, replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch

from benchmarks import engine
from benchmarks.peers import Peers
from benchmarks.race import Outcome
from benchmarks.workloads import RANDOM_7B, Setting, pairs, save_random_llama, unrelated
from compose import Backbone
from compose.cli.exits import exit_on_error
from compose.engine.linear import cpu_name, suits_this_cpu

PARTS = ("score", "generate", "extract", "efficiency", "steer", "probes", "study", "growth", "wide")


def main() -> None:
    options = _options()
    options.out.mkdir(parents=True, exist_ok=True)
    dtype = options.dtype or ("float32" if options.device == "cpu" else "bfloat16")
    scale = options.scale or (1 if options.device == "cpu" else 8)
    setting = Setting(options.model, dtype, options.device, options.mini, scale, options.rounds, options.out)
    if setting.model == RANDOM_7B:
        folder = save_random_llama(options.out / RANDOM_7B, _corpus(setting), setting.device, dtype)
        setting = replace(setting, model=folder)
    rows = ["| Work | Peer | Peer, s | Compose, s | Ratio: median (range) |", "|---|---|---|---|---|"]
    record: list[dict[str, Any]] = [_machine(setting)]
    for found in _measure(setting, options.only, options.wide_layers):
        rows += [found.row] if isinstance(found, Outcome) else []
        record.append(asdict(found) if isinstance(found, Outcome) else found)
        (options.out / "results.json").write_text(json.dumps(record, indent=2) + "\n")
    print("\n".join(rows))
    for facts in record:
        if "ratios" not in facts:
            print("\n" + "\n".join(f"{name}: {value}" for name, value in facts.items()))
    print(f"\nAll figures: {options.out / 'results.json'}")


def _measure(setting: Setting, parts: list[str], wide_layers: int) -> Iterator[Outcome | dict[str, Any]]:
    # The later parts are imported as they are needed, so that the engine's run where little is installed.
    sizes: dict[str, int] = {}
    if "study" in parts:  # its peer takes the batch sizes that these find best on PLANE
        parts = [*parts, *PARTS[:3]]
    if set(parts) & set(PARTS[:5]):
        yield from _with_a_model(setting, parts, sizes)
        torch.cuda.empty_cache()
    if "probes" in parts:
        from benchmarks.solver import probing

        yield probing(setting)
    if "study" in parts:
        from benchmarks.study import whole_study

        yield whole_study(setting, sizes)
    if "growth" in parts:
        from benchmarks.growth import growth

        yield from growth(setting)
    if "wide" in parts:
        from benchmarks.growth import wide_cache

        yield wide_cache(setting, wide_layers)


def _with_a_model(setting: Setting, parts: list[str], sizes: dict[str, int]) -> Iterator[Outcome | dict[str, Any]]:
    lm = Backbone.load(setting.model, dtype=setting.dtype, device=setting.device)
    peers = Peers(setting.model, setting.dtype, setting.device)
    races = {"score": engine.scoring, "generate": engine.generating, "extract": engine.extracting}
    for part, run in (races | {"steer": engine.steering}).items():
        for outcome in run(setting, lm, peers) if part in parts else ():
            size = outcome.facts["batch size"]
            sizes.setdefault(part, size["transformers"] if isinstance(size, dict) else size)
            yield outcome
    if "efficiency" in parts:
        yield engine.efficiency(setting, lm)


def _corpus(setting: Setting) -> list[str]:
    asked = [setting.asked(name, (name, template)) for name in ("plane", "addone", "scan") for template in (1, 2)]
    asked.append(setting.asked("addone", ("antails", 1)))
    lettered = setting.asked("plane", ("plane", 1), lettered=True).contexts
    return [*(a + b for part in asked for a, b in pairs(part)), *lettered, *unrelated(setting, 128)]


def _machine(setting: Setting) -> dict[str, Any]:
    found: dict[str, Any] = {"model": setting.model, "dtype": setting.dtype, "scale": setting.scale}
    found["device"] = platform.machine() if setting.device == "cpu" else torch.cuda.get_device_name(setting.device)
    found["cpu"] = cpu_name() or platform.processor()
    found["oneDNN products"] = setting.device == "cpu" and setting.dtype == "float32" and suits_this_cpu()
    found |= {"cores": os.cpu_count(), "threads": torch.get_num_threads()}
    for name in ("torch", "transformers", "lm-eval", "transformer-lens", "nnsight", "scikit-learn"):
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            found[name] = "not installed"
    return found


def _options() -> Namespace:
    parser = ArgumentParser(prog="python -m benchmarks", description="Time Compose beside its peers.")
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M", help=f"A model of Llama's layout, or {RANDOM_7B}.")
    add("--device", default="cpu", help="cpu or cuda.")
    add("--dtype", help="By default float32 on the CPU and bfloat16 on a GPU.")
    add("--mini", action="store_true", help="Use the bundled mini sets, which need no download, for the public data.")
    add("--scale", type=float, help="Multiplies the number of items. By default 1 on the CPU and 8 on a GPU.")
    add("--rounds", type=int, default=3, help="How often each contender is timed.")
    add("--only", nargs="+", choices=PARTS, default=list(PARTS), help="The parts to run.")
    add("--wide_layers", type=int, default=9, help="Layers in the cache of a 13B model's width; each takes 1.3 GB.")
    add("--out", type=Path, default=Path("runs/bench"), help="For the figures and for working files.")
    return parser.parse_args()


if __name__ == "__main__":
    with exit_on_error():
        main()
