"""Command lines as people type them, on top of jsonargparse."""

import difflib
import re
import sys
from collections.abc import Sequence
from types import NoneType, UnionType
from typing import Any, NoReturn, Union, get_args, get_origin

from jsonargparse import ArgumentParser, Namespace

from compose.bundled import find_config
from compose.errors import ComposeError

_CONFIG = ("--config", "-c")
_TRUTHS = ("true", "false", "yes", "no", "null")


class Parser(ArgumentParser):
    """A parser whose errors are one line that speaks of flags, with no page of usage above it.

    A boolean flag stands alone, as in `--dry_run`, and a list takes several words, as in `--tasks a b`.
    `--config` also finds the bundled files, and flags override it wherever they stand.
    """

    def parse_args(self, args: Sequence[str] | None = None, *others: Any, **options: Any) -> Namespace:  # type: ignore[override]
        words = list(sys.argv[1:] if args is None else args)
        # What follows a subcommand comes back here, to that command's own parser.
        end = next((place for place, word in enumerate(words) if word in self._commands), len(words))
        groups: list[list[str]] = [[]]
        for word in words[:end]:
            if word.startswith("--") or word in self._option_string_actions:
                groups.append(word.split("=", 1))
            else:
                groups[-1].append(word)
        flags = sorted(groups[1:], key=lambda group: group[0] not in _CONFIG)  # else a file would undo earlier flags
        own = [word for flag, *values in flags for word in self._spelled_out(flag, values)]
        return super().parse_args([*groups[0], *own, *words[end:]], *others, **options)

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        gist = self._plain(re.sub(r"\s+", " ", message).strip().rstrip("."))
        print(f"error: {gist}{'' if gist.endswith('?') else '.'} See --help.", file=sys.stderr)
        raise SystemExit(2)

    @property
    def _commands(self) -> dict[str, "Parser"]:
        return getattr(self._subcommands_action, "choices", None) or {}

    def _spelled_out(self, flag: str, values: list[str]) -> list[str]:
        """One flag and the words after it, in jsonargparse's own form."""
        action = self._option_string_actions.get(flag)
        if action is None:
            self._check_known(flag)
        elif flag in _CONFIG and values:
            values = [str(find_config(values[0])), *values[1:]]
        elif action.nargs is not None:
            return [flag, *values]
        elif f"{flag}.name" in self._option_string_actions and values and not re.search(r"[{:]|\.ya?ml$", values[0]):
            self.error(f"{flag} is a group of flags. Did you mean {flag}.name?")
        kinds = _kinds(getattr(action, "_typehint", None))
        if kinds == {bool} and not (values and values[0].lower() in _TRUTHS):
            values = ["true", *values]
        listed = len(values) > (0 if kinds == {list} else 1) and list in kinds
        if listed and not values[0].startswith("[") and values != ["null"] and not flag.endswith("+"):
            return [f"{flag}=[]", *(f"{flag}+={value}" for value in values)]
        return [f"{flag}={values[0]}", *values[1:]] if values and flag.startswith("--") else [flag, *values]

    def _check_known(self, flag: str) -> None:
        """Said before parsing, which would rather report the flag that was meant as missing."""
        parts = flag.removesuffix("+").split(".")
        # Below a typed flag come the keys of a dict or a class, which only parsing can check.
        parents = (self._option_string_actions.get(".".join(parts[:n])) for n in range(1, len(parts) + 1))
        if flag == "--" or any(hasattr(parent, "_typehint") for parent in parents):
            return
        if self._commands:
            self.error(f"give a command before {flag}: one of {', '.join(self._commands)}")
        near = self._nearest(flag[2:])
        self.error(f"there is no flag {flag}" + (f". Did you mean --{near}?" if near else ""))

    def _nearest(self, key: str) -> str | None:
        parsers = [self, *self._commands.values()]
        keys = [f[2:] for p in parsers for f in p._option_string_actions if f.startswith("--") and f[-1] != "+"]
        ends = {known.rpartition(".")[2]: known for known in keys}
        close = difflib.get_close_matches(key.replace("-", "_"), [*keys, *ends], n=1, cutoff=0.75)
        return next((found if found in keys else ends[found] for found in close), None)

    def _plain(self, message: str) -> str:
        """jsonargparse's message, in terms of what the user typed."""
        if found := re.search(r"arguments are required: (.*)", message):
            *others, last = map(self._typed, found[1].split(", "))
            return f"{', '.join(others)} and {last} are missing" if others else f"{last} is missing"
        if found := re.search(r"(?:Group '(.*)' does not accept option|accept option|^Option) '([^']*)'", message):
            key = ".".join(filter(None, found.groups()))
            key = key.partition(".")[2] if key.partition(".")[0] in self._commands else key
            near = self._nearest(key)
            return f"there is no setting `{key}`" + (f". Did you mean `{near}`?" if near else "")
        if 'expected "subcommand"' in message:
            return f"give a command: one of {', '.join(self._commands)}"
        if found := re.match(r'Parser key "([^"]*)":.*(?:Given|Got) value: (.*)', message):
            choices = re.search(r"Literal\[(.*?)\]", message)
            advice = f". Choose among {choices[1]}" if choices else ""
            return f'{self._typed(found[1])} cannot be "{found[2]}"{advice}'
        return re.sub(r'Parser key "([^"]*)"', lambda found: self._typed(found[1]), message)

    def _typed(self, key: str) -> str:
        command, _, rest = key.partition(".")
        if command in self._commands:
            return self._commands[command]._typed(rest)
        return f"--{key}" if f"--{key}" in self._option_string_actions else key


def check_device(device: str, devices: object) -> None:
    """`devices` is a count of processes, which Lightning's parser leaves as text."""
    if ":" in device and str(devices).isdecimal() and int(str(devices)) > 1:
        raise ComposeError(
            f"all {devices} processes would share the device {device}. Leave its number out, "
            "and choose the GPUs with CUDA_VISIBLE_DEVICES."
        )


def _kinds(hint: Any) -> set[Any]:
    """The types that a flag takes, without their parameters: `list[int] | None` is a list."""
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    kinds = {get_origin(member) or member for member in members} - {NoneType}
    return {list if kind is Sequence else kind for kind in kinds}
