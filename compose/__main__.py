"""`python -m compose`."""

from compose.cli.commands import main
from compose.cli.exits import run_command

if __name__ == "__main__":
    run_command(main)
