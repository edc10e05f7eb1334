"""Records the commands and the config files of the first release, commit fa655bd, as data for the tests beside it.

Run it from a checkout of that commit, as `PYTHONPATH=. python PATH/record.py`.
"""

import contextlib
import io
import re
import shutil
import subprocess
from importlib import import_module
from pathlib import Path

import yaml

import compose

HERE = Path(__file__).parent
COMMANDS = [
    *(f"compose {name}" for name in ("run", "fetch", "report", "new", "show")),
    "extract",
    "probes fit",
    "probes test",
    "functional test",
    "functional intervene",
]


def printed(command, *flags):
    package, *words = command.split()
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        import_module(f"{package}.__main__").main([*words, *flags])
    return text.getvalue()


def describe(command):
    options = re.findall(r"^  (-\S.*?)(?:  |$)", printed(command, "--help"), re.MULTILINE)
    flags = sorted({flag for line in options for flag in re.findall(r"--[\w.]+", line)})
    defaults = yaml.safe_load(printed(command, "--print_config")) if "--print_config" in flags else None
    return {"flags": flags, "defaults": defaults}


if __name__ == "__main__":
    release = Path(compose.__file__).parents[1]
    commit = subprocess.check_output(["git", "-C", release, "rev-parse", "HEAD"], text=True)
    assert commit.startswith("fa655bd"), f"{release} is not the release"
    commands = {command: describe(command) for command in COMMANDS}
    (HERE / "commands.yaml").write_text(yaml.safe_dump(commands, sort_keys=False, default_flow_style=None, width=116))
    shutil.copytree(release / "configs", HERE / "configs", ignore=shutil.ignore_patterns("published.yaml"))
