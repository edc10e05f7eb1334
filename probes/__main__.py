"""`python -m probes`. What is slow to import waits until the flags are read."""

from dataclasses import dataclass
from pathlib import Path

from compose.cli.exits import exit_on_error, run_command
from compose.cli.stage import parse_command, stage_parser
from probes.settings import MEMORY_MB, ProbeSettings

_ABOUT = "Probe the hidden states that `python -m extract` cached. No language model is loaded."
_COMMANDS = {
    "fit": "Fit a probe on each cached layer, save its weights, and score it beside its baselines.",
    "test": "Score saved probes on the test items: the task's own, or with --model.source another task's.",
}


@dataclass(frozen=True)
class Caches:
    """Choose the caches to probe.

    Args:
        task: Only the run's caches of the task with this name or file.
        limit: The limit that the caches were extracted with. One with more items is refused.
        model: Only the run's caches of this model.
        activations: One cache folder, whatever its task, in place of the run's.
        memory_mb: Layers are fitted together up to this many megabytes. On a CPU, a larger one streams.
    """

    task: str | None = None
    model: str | None = None
    activations: Path | None = None
    memory_mb: int = MEMORY_MB
    limit: int | dict[str, int] | None = None


def main(args: list[str]) -> None:
    """Run the command with these arguments, and exit with one line if the user's input is at fault."""
    with exit_on_error():
        parsers = {name: stage_parser(text) for name, text in _COMMANDS.items()}
        for parser in parsers.values():
            parser.add_class_arguments(ProbeSettings, "model", sub_configs=True)
            parser.add_class_arguments(Caches, "data", sub_configs=True)
        command = parse_command(args, "python -m probes", _ABOUT, parsers, _accelerator)
        from probes.cli import run

        run(command)


def _accelerator() -> str:
    from probes.stage import default_accelerator

    return default_accelerator()


if __name__ == "__main__":
    run_command(main)
