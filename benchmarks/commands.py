"""Running a command as a user would, for its time and its peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_mb: int

    def __str__(self) -> str:
        return f"{self.seconds:.0f} s, {self.cpu_seconds:.0f} s of CPU, and a peak of {self.peak_mb / 1024:.2f} GB"


def python_m(*args: object) -> Usage:
    """Run `python -m ARGS`, showing its output only if it fails."""
    # A child starts from its parent's peak, so a small process in between starts it and reports the figure.
    between = (
        "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:], stdout=sys.stderr); "
        "print(*resource.getrusage(resource.RUSAGE_CHILDREN)[:3]); sys.exit(code)"
    )
    command = [sys.executable, "-S", "-c", between, sys.executable, "-m", *map(str, args)]
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=log, env=os.environ | {"WANDB_MODE": "offline"})
        seconds = time.perf_counter() - start
        if done.returncode:
            log.seek(0)
            raise RuntimeError(f"python -m {args[0]} failed: {log.read()[-2000:]}")
    user, system, peak = map(float, done.stdout.split())
    return Usage(round(seconds, 2), user + system, int(peak) // (2**20 if sys.platform == "darwin" else 2**10))
