"""`python -m benchmarks`: runs the parts that are asked for, saves each row as it comes, and prints the tables."""

import os
import platform
import sys
import time
import traceback
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch

from benchmarks.lineup import MODULES, Lineup, is_installed
from benchmarks.made_up import SHAPES, save_random_llama
from benchmarks.race import Outcome
from benchmarks.table import Results, cells
from benchmarks.workloads import Setting
from compose.models.onednn import cpu_name

# A part is imported when it runs, so that the others work where little is installed.
PARTS = {
    "score": "benchmarks.engine:scoring",
    "generate": "benchmarks.engine:generating",
    "extract": "benchmarks.engine:extracting",
    "adapter": "benchmarks.adapter:five_shot",
    "words": "benchmarks.spans:words",
    "chats": "benchmarks.spans:chats",
    "probes": "benchmarks.solver:probing",
    "python": "benchmarks.libraries:texts_to_probe",
    "attention": "benchmarks.libraries:attention_probe",
    "study": "benchmarks.study:whole_study",
    "classes": "benchmarks.growth:more_classes",
    "growth": "benchmarks.growth:more_items",
    "tokens": "benchmarks.growth:more_token_states",
    "long": "benchmarks.growth:longer_conversations",
    "commands": "benchmarks.study:fixed_costs",
    "score-more": "benchmarks.engine:scoring_more",
    "answers": "benchmarks.engine:answering",
    "steer": "benchmarks.engine:steering",
    "blimp": "benchmarks.published:blimp",
    "bear": "benchmarks.published:bear",
    "efficiency": "benchmarks.products:efficiency",
    "bfloat16": "benchmarks.precision:speed_and_values",
    "hybrids": "benchmarks.hybrids:scoring",
    "verdicts": "benchmarks.precision:verdicts",
    "wide": "benchmarks.growth:wide_cache",
}
_ONLY_IF_NAMED = ("hybrids", "verdicts", "wide")
_NEEDED_PEERS = {
    "adapter": "lm-eval",
    "python": "lmprobe",
    "attention": "probelab",
    "blimp": "minicons",
    "bear": "lm-pub-quiz",
}
_ONLY_ON_PUBLIC_DATA = ("blimp", "bear")
_LIBRARIES = ["torch", "transformers", "scikit-learn", "llama-cpp-python", *MODULES.values()]


def main(arguments: list[str]) -> int:
    """Run the benchmarks. The exit status is 1 if a part failed, or a peer was left out of a row."""
    options = _options(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    dtype = options.dtype or ("float32" if options.device == "cpu" else "bfloat16")
    scale = options.scale or (1 if options.device == "cpu" else 8)
    given = (options.mini, scale, options.rounds, options.out, options.wide_layers)
    setting = Setting(options.model, dtype, options.device, *given)
    results = Results.resume(options.out, _machine(setting), list(PARTS))
    if missing := [peer for peer in MODULES if not is_installed(peer)]:
        print(f"These peers are not installed, and are left out: {', '.join(missing)}.", file=sys.stderr)
    if setting.model in SHAPES:
        folder = save_random_llama(options.out / setting.model, setting.device, dtype, **SHAPES[setting.model])
        setting = replace(setting, model=folder)
    lineup = Lineup(setting)
    for part in options.only:
        if is_installed(_NEEDED_PEERS.get(part, "")) and not (setting.mini and part in _ONLY_ON_PUBLIC_DATA):
            _run(part, lineup, results)
    print(f"{results.markdown()}\nThe tables are in {options.out / 'results.md'}, and every time in results.json.")
    left_out = [row for part in options.only for row in results.parts[part] if getattr(row, "left_out", None)]
    return int(bool(left_out or results.failures.keys() & set(options.only)))


def _run(part: str, lineup: Lineup, results: Results) -> None:
    start = time.perf_counter()
    results.parts[part], results.failures[part] = [], "It was stopped before its end."
    results.save()
    try:
        for row in resolve_name(PARTS[part])(lineup):
            results.parts[part].append(row)
            results.save()
            print(" | ".join(cells(row)) if isinstance(row, Outcome) else row.figures, file=sys.stderr, flush=True)
        del results.failures[part]
    except Exception as error:  # the other parts go on
        traceback.print_exc()
        results.failures[part] = " ".join(f"{type(error).__name__}: {error}".split())[-400:]
    results.save()
    torch.cuda.empty_cache()
    print(f"The part {part} took {time.perf_counter() - start:.0f} s.", file=sys.stderr, flush=True)


def _machine(setting: Setting) -> dict[str, Any]:
    found: dict[str, Any] = {"model": setting.model, "dtype": setting.dtype, "scale": setting.scale}
    found["texts"] = "made up" if setting.mini else "public"
    found["device"] = platform.machine() if setting.device == "cpu" else torch.cuda.get_device_name(setting.device)
    found |= {"CPU": cpu_name() or platform.processor(), "cores": os.cpu_count(), "threads": torch.get_num_threads()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def _options(arguments: list[str]) -> Namespace:
    parser = ArgumentParser(prog="python -m benchmarks", description="Time Compose beside its peers.")
    add = parser.add_argument
    shapes = " or ".join(SHAPES)
    add("--model", default="HuggingFaceTB/SmolLM2-135M", help=f"A model of Llama's layout, or a random one: {shapes}.")
    add("--device", default="cpu", help="cpu or cuda.")
    add("--dtype", help="By default float32 on the CPU and bfloat16 on a GPU.")
    add("--mini", action="store_true", help="Use texts made from the bundled mini sets, which need no download.")
    add("--scale", type=float, help="Multiplies the number of items. By default 1 on the CPU and 8 on a GPU.")
    add("--rounds", type=int, default=3, help="How often the leading contenders are timed.")
    usual, long = [part for part in PARTS if part not in _ONLY_IF_NAMED], ", ".join(_ONLY_IF_NAMED)
    add("--only", nargs="+", choices=PARTS, default=usual, help=f"The parts to run. By default all but {long}.")
    add("--wide_layers", type=int, default=9, help="Layers in the cache of a 13B model's width; each takes 1.3 GB.")
    add("--out", type=Path, default=Path("runs/bench"), help="For the figures and for working files.")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
