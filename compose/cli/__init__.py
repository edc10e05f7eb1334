"""The command lines: flags, subcommands, signals and exit codes."""
