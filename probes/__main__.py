"""`python -m probes`."""

from compose.cli.exits import exit_on_error, run_command


def main(args: list[str]) -> None:
    with exit_on_error():
        from probes.cli import ProbesCLI  # inside, so that Ctrl-C during the slow import is quiet too

        ProbesCLI(args)


if __name__ == "__main__":
    run_command(main)
