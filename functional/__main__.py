"""The entry point of `python -m functional`."""

from compose.cli.exits import exit_on_error, run_command


def main(args: list[str]) -> None:
    """Run the command, with a user's error as one line."""
    with exit_on_error():
        from functional.cli import run  # inside, so that Ctrl-C during the slow import is quiet too

        run(args)


if __name__ == "__main__":
    run_command(main)
