"""`python -m functional`."""

from compose.cli.exits import exit_on_error, run_command


def main(args: list[str]) -> None:
    with exit_on_error():
        # The imports are inside, so that Ctrl-C during them is quiet too.
        if args[:1] == ["intervene"]:  # its flags differ, and a LightningCLI has one set for all its subcommands
            from functional.interventions.cli import InterventionsCLI

            InterventionsCLI(args)
        else:
            from functional.cli import FunctionalCLI

            FunctionalCLI(args)


if __name__ == "__main__":
    run_command(main)
