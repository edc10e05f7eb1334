"""Command lines as people type them, on top of jsonargparse."""

import difflib
import sys
from argparse import Action
from collections.abc import Sequence
from typing import Any, NoReturn

from jsonargparse import ActionSubCommands, ArgumentParser, Namespace

from compose.bundled import find_config

_CONFIG = ("--config", "-c")
_TRUTHS = ("true", "false", "yes", "no", "null")


class Parser(ArgumentParser):
    """This parser reports a mistake in one line, with no page of usage above it.

    A boolean flag stands alone, as in `--dry_run`, and a list takes several words, as in `--tasks a b`.
    `--config` also finds the bundled files, and flags override it wherever they stand.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        self.flags: dict[str, Action] = {}
        self.short_forms: dict[str, str] = {}
        self.commands: ActionSubCommands | None = None
        options["allow_abbrev"] = False
        super().__init__(*args, **options)

    def add_argument(self, *args: Any, **options: Any) -> Any:
        """Add an argument, and remember its flags. jsonargparse also gives this method to the parser's groups."""
        action = super().add_argument(*args, **options)
        getattr(self, "parser", self).flags.update(dict.fromkeys(getattr(action, "option_strings", ()), action))
        return action

    def add_subcommands(self, *args: Any, **options: Any) -> ActionSubCommands:
        """Add subcommands, and remember them."""
        self.commands = super().add_subcommands(*args, **options)
        return self.commands

    def parse_args(self, args: Sequence[str] | None = None, *others: Any, **options: Any) -> Namespace:  # type: ignore[override]
        """Parse a command line, after rewriting its flags in jsonargparse's form."""
        words = list(sys.argv[1:] if args is None else args)
        # What follows a subcommand comes back here, to that command's parser.
        commands = (self.commands and self.commands.choices) or ()
        end = next((place for place, word in enumerate(words) if word in commands), len(words))
        groups: list[list[str]] = [[]]
        for word in words[:end]:
            if word.startswith("--") or word in self.flags:
                groups.append(word.split("=", 1))
            else:
                groups[-1].append(word)
        flags = sorted(groups[1:], key=lambda group: group[0] not in _CONFIG)  # else a file would undo earlier flags
        rewritten = [word for flag, *values in flags for word in self._rewritten(flag, values)]
        return super().parse_args([*groups[0], *rewritten, *words[end:]], *others, **options)

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        """Print the message as one line, and exit with status 2."""
        print(f"error: {' '.join(message.split()).rstrip('.')}. See --help.", file=sys.stderr)
        raise SystemExit(2)

    def _rewritten(self, flag: str, values: list[str]) -> list[str]:
        flag = self.short_forms.get(flag, flag)
        action = self.flags.get(flag)
        first = values[0] if values else ""
        # Some flags take a list or a single value, as in --trainer.devices 2 and --trainer.logger false.
        is_single = len(values) == 1 and (first.lower() in _TRUTHS or isinstance(action and action.default, str | int))
        if action is None:
            if "." not in flag and flag != "--":  # only parsing can check the keys of a dict or a class
                known = [f"--{key}" for key in self.get_defaults().keys()]  # noqa: SIM118 (these keys are dotted)
                near = difflib.get_close_matches(flag, known, n=1, cutoff=0.7)
                self.error(f"there is no flag {flag}" + (f". The nearest is {near[0]}" if near else " here"))
        elif action.nargs is not None:
            return [flag, *values]
        elif f"{flag}.name" in self.flags and values and ":" not in first and not first.endswith((".yaml", ".yml")):
            self.error(f"{flag} is a group of flags. Give a name as {flag}.name")
        elif flag in _CONFIG and values:
            values = [str(find_config(first)), *values[1:]]
        elif str(action.metavar).startswith("{true,false") and first.lower() not in _TRUTHS:
            values = ["true", *values]
        elif f"{flag}+" in self.flags and values and not first.startswith("[") and not is_single:
            return [f"{flag}=[]", *(f"{flag}+={value}" for value in values)]
        return [f"{flag}={values[0]}", *values[1:]] if values and flag.startswith("--") else [flag, *values]
