"""A small study to run in this process or in a fork of it, and ways to see what it did."""

import json
import multiprocessing
import os
import random
import signal
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path

import pandas as pd
import torch
from safetensors.numpy import load_file

from compose import Activations, Backbone
from compose.cli.exits import exit_on_error
from compose.cli.study_file import run_parser, study_of
from compose.storage import fingerprint
from compose.study import run_study

TASK = """\
name: {name}
source: {{files: {{train: {name}-train.csv, validation: {name}-validation.csv, test: {name}-test.csv}}}}
label: label
group: noun
prompts:
  - context: "Is the {{{{ size }}}} {{{{ noun }}}} small?"
    choices: {{0: " No", 1: " Yes"}}
"""
SECOND_PROMPT = (
    '  - {context: "The {{ size }} {{ noun }} is small. True or false?", choices: {0: " False", 1: " True"}}\n'
)
SIZES = {"train": 24, "validation": 8, "test": 12}
SHARD_SIZE = 16
SMALL_SHARDS = ("--stages.extract", f"{{init_args: {{shard_size: {SHARD_SIZE}}}}}")
BARE_PROBES = ("--stages.probes", "{init_args: {baselines: false, control: false, l2: [1.0]}}")
PROBES_ONLY = (*BARE_PROBES, "--stages.logprob", "null", "--stages.mcq", "null")
EXTRACT_ONLY = (*PROBES_ONLY, "--stages.probes", "null")
NO_MCQ = (*BARE_PROBES, "--stages.mcq", "null")
SHORT_ANSWERS = ("--stages.mcq", "{init_args: {max_new_tokens: 2}}")
LOGPROB_ONLY = ("--stages.extract", "null", "--stages.probes", "null", "--stages.mcq", "null")
_PARSER = run_parser("")  # `main` builds one for every call


def write_task(folder: Path, name: str = "sizes") -> None:
    draw = random.Random(name)
    for split, total in SIZES.items():
        nouns = ["".join(draw.choices("abcdefg", k=5)) for _ in range(total // 2)]
        rows = [(size, noun, label) for noun in nouns for label, size in enumerate(["huge", "tiny"])]
        pd.DataFrame(rows, columns=["size", "noun", "label"]).to_csv(folder / f"{name}-{split}.csv", index=False)
    (folder / f"{name}.yaml").write_text(TASK.format(name=name))


def run(*options: str, models: str = "a", tasks: str = "sizes.yaml", out: str | Path = "run") -> None:
    """`compose run`, without the report unless `options` ask for it."""
    flags = ["--models", *models.split(), "--tasks", *tasks.split(), "--out", str(out), "--report=false", *options]
    with exit_on_error():
        run_study(study_of(_PARSER.instantiate(_PARSER.parse_args(flags))))


def scores(out: str | Path = "run") -> pd.DataFrame:
    return pd.read_csv(Path(out, "results.csv"), keep_default_na=False, dtype={"prompt": str})


def contents(out: str | Path) -> dict[str, object]:
    """Every number in a run folder, by file, in a form that compares with ==."""
    readers: dict[str, Callable[[Path], object]] = {
        "*.csv": Path.read_text,
        "*/*/*/*/result.json": lambda path: json.loads(path.read_text()),
        "*/*/*/*/*.parquet": lambda path: pd.read_parquet(path).to_json(double_precision=15),
        "*/*/*/*/*.safetensors": lambda path: {name: array.tobytes() for name, array in load_file(path).items()},
        "*/*/*/activations/manifest.json": lambda path: _states(Activations.open(path.parent)),
    }
    files = ((path, read) for pattern, read in readers.items() for path in Path(out).glob(pattern))
    return {str(path.relative_to(out)): read(path) for path, read in files}


def written_at(out: str | Path = "run") -> dict[Path, tuple[int, int]]:
    """What changes when a stage's result is written again, even with the same content."""
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in Path(out).glob("*/*/*/*/result.json")}


class Work:
    """A record of the models that are loaded and the batches that they compute, kept in a file to outlive a kill."""

    def __init__(self, file: Path, monkeypatch) -> None:
        self._file = file
        load = Backbone.of

        def loading(checkpoint, chat):
            self._note("load", checkpoint.spec.name)
            return load(checkpoint, chat)

        monkeypatch.setattr(Backbone, "of", loading)
        for method in ("hidden_states", "lens", "generate"):  # all scoring goes through the lens
            monkeypatch.setattr(Backbone, method, self._watched(method))

    def take(self) -> tuple[list[str], list[tuple[str, tuple[str, ...]]]]:
        """The loads, and the batches as (method, texts), since the last time."""
        notes = [json.loads(line) for line in self._file.read_text().splitlines()] if self._file.exists() else []
        self._file.unlink(missing_ok=True)
        loads = [what for kind, what in notes if kind == "load"]
        return loads, [(kind, tuple(what)) for kind, what in notes if kind != "load"]

    def _watched(self, method: str):
        compute = getattr(Backbone, method)

        def computing(backbone, texts, *others, **options):
            self._note(method, list(texts))
            return compute(backbone, texts, *others, **options)

        return computing

    def _note(self, kind: str, what: object) -> None:
        with self._file.open("a") as file:
            file.write(json.dumps([kind, what]) + "\n")


class Fork:
    """`action` in a child process, which starts with all that this one has imported and patched."""

    def __init__(self, action: Callable[[], object]) -> None:
        self._said, self._saying = multiprocessing.Pipe(duplex=False)
        self._process = multiprocessing.get_context("fork").Process(target=self._act, args=[action])
        self._process.start()
        self._saying.close()

    def wait(self) -> tuple[int, str]:
        """The exit code, negative for a fatal signal, and all that was printed."""
        with self._said, os.fdopen(self._said.fileno(), closefd=False) as said:
            text = said.read()
        self._process.join()
        return self._process.exitcode, text

    def _act(self, action: Callable[[], object]) -> None:
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm(600)  # a child that hangs fails its test
        for stream in (1, 2):
            os.dup2(self._saying.fileno(), stream)
        sys.stdout = sys.stderr = os.fdopen(2, "w", buffering=1)
        action()


def _on_progress(out, tick):
    """Call `tick` at every step of a study: each change to its folder, and each pass of its model. For forks only."""

    def audit(event, args):
        writes = event in ("os.rename", "os.remove") or (event == "open" and (args[2] or 0) & (os.O_WRONLY | os.O_RDWR))
        if writes and out in Path(str(args[0])).parts:
            tick()

    def forward(module, *_):
        if isinstance(module, torch.nn.Embedding):
            tick()

    sys.addaudithook(audit)
    torch.nn.modules.module.register_module_forward_hook(forward)


def count_steps(out: str, action: Callable[[], object]) -> int:
    """Run `action` in a fork, and count its steps in the folder named `out`."""

    def counted():
        steps = count()
        _on_progress(out, steps.__next__)
        action()
        print(f"\n{next(steps)}")

    code, said = Fork(counted).wait()
    assert code == 0, said
    return int(said.split()[-1])


def kill_at(moment: int, out: str, action: Callable[[], object]) -> Callable[[], None]:
    """Make an action for a fork, which dies at one of the steps that `count_steps` counts."""

    def killed():
        steps = count()
        _on_progress(out, lambda: os.kill(os.getpid(), signal.SIGKILL) if next(steps) == moment else None)
        action()

    return killed


def errors(printed: str) -> list[str]:
    return [line for line in printed.splitlines() if line.startswith("error:")]


def _states(cache: Activations) -> str:
    return fingerprint(cache.layer(layer).tolist() for layer in cache.layers)
