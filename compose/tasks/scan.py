"""The SCAN grammar of Lake and Baroni (2018), and a wrong action sequence for each command."""

import random
from collections.abc import Iterator
from itertools import product

_VERBS = {"walk": ["WALK"], "look": ["LOOK"], "run": ["RUN"], "jump": ["JUMP"]}
_TURNS = {"left": ["LTURN"], "right": ["RTURN"]}
_REPEATS = {"": 1, " twice": 2, " thrice": 3}

Command = tuple[str, list[str]]


def commands() -> Iterator[Command]:
    """Yield all 20,910 commands, with their actions."""
    clauses = [(words + word, actions * n) for (words, actions), (word, n) in product(_phrases(), _REPEATS.items())]
    yield from clauses
    for (a, does_a), (b, does_b) in product(clauses, repeat=2):
        yield f"{a} and {b}", does_a + does_b
        yield f"{a} after {b}", does_b + does_a


def rows() -> list[dict[str, str]]:
    """Make a row for each command, with its actions and a wrong sequence that differs in one action."""
    chooser = random.Random(0)
    return [
        {"command": command, "actions": " ".join(actions), "wrong": " ".join(_one_edit(actions, chooser))}
        for command, actions in commands()
    ]


def swapped_rows() -> list[dict[str, str]]:
    """Make pairs of consecutive rows, in which each command's wrong sequence is the other's right one.

    The two sequences differ, but have as many actions and as many characters. A command with no partner is left out.
    """
    shuffled = list(commands())
    random.Random(0).shuffle(shuffled)
    waiting: dict[tuple[int, int], dict[str, str]] = {}
    paired = []
    for command, actions in shuffled:
        row = {"command": command, "actions": " ".join(actions)}
        length = len(actions), len(row["actions"])
        partner = waiting.pop(length, None)
        if partner is None or partner["actions"] == row["actions"]:
            waiting[length] = row
        else:
            paired += [partner | {"wrong": row["actions"]}, row | {"wrong": partner["actions"]}]
    return paired


def _phrases() -> Iterator[Command]:
    yield from _VERBS.items()
    verbs: dict[str, list[str]] = _VERBS | {"turn": []}
    for (verb, act), (side, turn) in product(verbs.items(), _TURNS.items()):
        yield f"{verb} {side}", turn + act
        yield f"{verb} opposite {side}", turn * 2 + act
        yield f"{verb} around {side}", (turn + act) * 4


def _one_edit(actions: list[str], chooser: random.Random) -> list[str]:
    """Replace one action by another of its kind. The length stays, as shorter text wins a summed score."""
    at = chooser.randrange(len(actions))
    kind = _TURNS if [actions[at]] in _TURNS.values() else _VERBS
    other = chooser.choice([action for action in kind.values() if action != [actions[at]]])
    return actions[:at] + other + actions[at + 1 :]
