"""`python -m benchmarks.gpu_check`: the GPU tests and the benchmark of a 7B model's shape, within a time limit.

It imports only the standard library, so that it writes its file of results whatever else is missing or fails.

It installs nothing, and needs only torch, transformers, accelerate, scikit-learn, pandas, h5py and pytest, and 14 GB of
disk. In bfloat16, values need agree only within 0.1, and three answers in four in their first four characters.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]
_TESTS_SHARE = 0.4
"""The tests may take this share of the time. The benchmark gets whatever they leave."""
_PARTS = ("efficiency", "score", "extract", "steer", "answers", "generate", "probes")
_TESTS = ("tests/engine/test_gpu.py", "tests/engine/test_large.py::test_the_control_on_a_gpu_is_that_of_the_cpu")
_LOG_LINES = 150
_MACHINE = (
    "import sys, torch, transformers; print('Python', sys.version.split()[0], 'torch', torch.__version__, "
    "'transformers', transformers.__version__); "
    "print([torch.cuda.get_device_name(n) for n in range(torch.cuda.device_count())]); "
    "torch.zeros(1, device=sys.argv[1])"
)


@dataclass
class Step:
    """A step is one Python command, and what came of it."""

    name: str
    arguments: list[str]
    status: str = "not run"
    seconds: float = 0
    log: str = ""

    def run(self, limit: float, environment: dict[str, str]) -> None:
        """Run the command, and end it with its children after `limit` seconds."""
        start, self.status = time.monotonic(), "stopped"
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            streams = {"stdout": log, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
            command = [sys.executable, *self.arguments]
            process = subprocess.Popen(command, cwd=_ROOT, env=environment, start_new_session=True, **streams)
            try:
                self.status = f"failed with exit status {code}" if (code := process.wait(limit)) else "passed"
            except subprocess.TimeoutExpired:
                self.status = "ran out of time"
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                log.seek(0)
                self.seconds, self.log = time.monotonic() - start, "".join(log.readlines()[-_LOG_LINES:])


def main(arguments: list[str]) -> int:
    """Run the check. The exit status is 0 only if every step passed."""
    options = _options(arguments)
    deadline = time.monotonic() + options.seconds
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONUNBUFFERED": "1", "COMPOSE_TEST_DEVICE": options.device}
    environment |= {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    options.out.parent.mkdir(parents=True, exist_ok=True)
    # Not the system's temporary folder, which may be too small for the model's 13 GB.
    with tempfile.TemporaryDirectory(dir=options.scratch or options.out.parent) as name:
        scratch = Path(name).resolve()
        steps = _steps(options, scratch)
        try:
            for step in steps:
                _write(options.out, steps, scratch)
                left = deadline - time.monotonic()
                step.run(min(left, _TESTS_SHARE * options.seconds) if step.name == "Tests" else left, environment)
                print(f"{step.name}: {step.status}, after {step.seconds:.0f} s", flush=True)
                if steps[0].status != "passed":  # without the device, nothing else can run
                    break
        finally:
            _write(options.out, steps, scratch)
    print(f"Results: {options.out}")
    return int(any(step.status != "passed" for step in steps))


def _steps(options: Namespace, scratch: Path) -> list[Step]:
    tests = ["-m", "pytest", *_TESTS, "-v", "--tb=short", "-p", "no:cacheprovider"]
    benchmark = ["-m", "benchmarks", "--mini", "--model", options.model, "--device", options.device, "--rounds", "2"]
    benchmark += ["--out", str(scratch), "--only", *_PARTS, *(["--scale", options.scale] if options.scale else [])]
    machine = Step("Machine", ["-c", _MACHINE, options.device])
    return [machine, Step("Tests", [*tests, "-k", options.tests]), Step("Benchmark", benchmark)]


def _write(path: Path, steps: list[Step], scratch: Path) -> None:
    parts = ["# GPU check", "\n".join(f"- {step.name}: {step.status} ({step.seconds:.0f} s)" for step in steps)]
    if (scratch / "results.md").exists():  # the benchmark saves each row as it comes
        parts += ["## Speed", (scratch / "results.md").read_text().strip()]
    parts += [f"## {step.name}\n\n````\n{step.log.strip()}\n````" for step in steps if step.log]
    if (scratch / "results.json").exists():
        parts += [f"## Every time\n\n```json\n{(scratch / 'results.json').read_text()}```"]
    path.write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def _options(arguments: list[str]) -> Namespace:
    parser = ArgumentParser(prog="python -m benchmarks.gpu_check", description="Test and time Compose on a GPU.")
    add = parser.add_argument
    add("--out", type=Path, default=Path("runs/gpu-check.md"), help="The file of results.")
    add("--seconds", type=float, default=570, help="The time limit of the whole check.")
    add("--scratch", type=Path, help="A folder with room for the model. By default that of the results.")
    add("--device", default="cuda", help="cuda, or cpu for a rehearsal.")
    add("--model", default="llama-2-7b-shape", help="A random model's shape. A rehearsal takes tiny-shape.")
    add("--scale", help="Multiplies the number of items.")
    add("--tests", default="", help="Run only the tests that match this, as with pytest's -k.")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so that the results are still written
    sys.exit(main(sys.argv[1:]))
