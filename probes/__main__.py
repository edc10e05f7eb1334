"""`python -m probes`."""

from compose.cli.exits import exit_on_error, run_command


def main(args: list[str]) -> None:
    """Run the command with these arguments, and exit with one line if the user's input is at fault."""
    with exit_on_error():
        from probes.cli import run  # inside, so that Ctrl-C during the slow import is quiet too

        run(args)


if __name__ == "__main__":
    run_command(main)
