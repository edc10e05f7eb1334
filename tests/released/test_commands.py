"""The commands of the first release, commit fa655bd, keep their flags, defaults and config files.

`commands.yaml` and `configs/` are that commit's. Never change them to make a test pass.
"""

import json
import re
from importlib import import_module
from pathlib import Path

import pytest
import yaml

from compose import bundled

HERE = Path(__file__).parent
COMMANDS, VALUES = (yaml.safe_load((HERE / f"{name}.yaml").read_text()) for name in ("commands", "flag_values"))
CONFIGURABLE = [command for command, released in COMMANDS.items() if released["defaults"]]
CONFIGS = sorted(file.relative_to(HERE).as_posix() for file in HERE.glob("configs/**/*.yaml"))
READ_BY = {
    "configs/studies/": "compose run",
    "configs/probes/": "probes fit",
    "configs/functional/intervene": "functional intervene",
    "configs/functional/": "functional test",
}


@pytest.fixture
def printed(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(command, *flags):
        package, *words = command.split()
        with pytest.raises(SystemExit) as stop:
            import_module(f"{package}.__main__").main([*words, *flags])
        text = capsys.readouterr()
        assert stop.value.code in (0, None), text.err
        return text.out

    return run


@pytest.fixture
def settings(printed):
    return lambda command, *flags: flat(yaml.safe_load(printed(command, *flags, "--print_config")))


def flat(value, name=""):
    """Nested settings by their dotted names."""
    if not isinstance(value, dict) or not value:
        return {name.lstrip("."): value}
    return {key: leaf for part, inner in value.items() for key, leaf in flat(inner, f"{name}.{part}").items()}


def departures(found, wanted):
    return {key: (found.get(key, "missing"), value) for key, value in wanted.items() if found.get(key, ...) != value}


def without_trainer(found):
    """The trainer's defaults are left out: they depend on the machine and on Lightning."""
    return {key: value for key, value in found.items() if not key.startswith("trainer.")}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_every_released_flag(command, printed):
    listed = set(re.findall(r"--\w+(?:\.\w+)*", printed(command, "--help")))
    assert set(COMMANDS[command]["flags"]) - listed == set()


@pytest.mark.parametrize("command", CONFIGURABLE)
def test_the_defaults_are_the_released_ones(command, settings):
    released = without_trainer(flat(COMMANDS[command]["defaults"]))
    if command == "compose run":  # a verdict needs the untrained control, so by default it now runs where one does
        released["random_weights"] = None
    # It is still float32 on a CPU, and in a run folder that began so. On a GPU, a 7B model did not fit.
    released |= {key: "auto" for key in released if key.endswith("dtype")}
    if "pooling" in released:  # it is still `last`, but for a role of a conversation, which no released task has
        released["pooling"] = None
    assert departures(settings(command), released) == {}


@pytest.mark.parametrize("command", [*CONFIGURABLE, "compose fetch"])
def test_every_released_flag_sets_its_value(command, settings):
    defaults = flat(COMMANDS[command.replace("fetch", "run")]["defaults"])
    wanted = {key: VALUES[key.rpartition(".")[2]] for key in without_trainer(defaults)}
    wanted |= {key: VALUES.get(key, value) for key, value in defaults.items() if key not in wanted}
    flags = [f"--{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in wanted.items()]
    found = settings(command, *flags)
    if command == "compose fetch":  # it takes all the flags of `run`, and prints only those that it reads
        wanted = {key: wanted[key] for key in wanted if f"--{key}" in COMMANDS[command]["flags"]}
    if "trainer.devices" in found:  # Lightning leaves a count as text
        found["trainer.devices"] = int(found["trainer.devices"])
    assert departures(found, flat(wanted)) == {}


@pytest.mark.parametrize("command", CONFIGURABLE)
def test_a_config_that_the_release_printed_is_read(command, settings):
    released = COMMANDS[command]["defaults"]
    Path("printed.yaml").write_text(yaml.safe_dump({k: v for k, v in released.items() if v is not None} | {"out": "a"}))
    assert (
        departures(settings(command, "--config", "printed.yaml"), without_trainer(flat(released)) | {"out": "a"}) == {}
    )


@pytest.mark.parametrize("config", [name for name in CONFIGS if name.startswith(tuple(READ_BY))])
def test_a_released_config_file_gives_its_settings(config, settings):
    command = next(command for start, command in READ_BY.items() if config.startswith(start))
    found, wanted = settings(command, "--config", str(HERE / config)), flat(yaml.safe_load((HERE / config).read_text()))
    # The long form of a task is printed with its defaults.
    for task, printed_task in zip(wanted.pop("tasks", []), found.get("tasks", []), strict=True):
        assert departures(flat(printed_task), flat(task)) == {}
    assert departures(found, wanted) == {}


def test_every_released_config_file_is_still_bundled():
    assert [name for name in [*CONFIGS, "configs/published.yaml"] if not (bundled.ROOT / name).is_file()] == []


def test_booleans_stand_alone_and_lists_take_several_words(settings):
    line = (
        "--config configs/studies/demo.yaml --tasks addone plane --limit 200 --prune --report false --stages.mcq null"
    )
    found = settings("compose run", *line.split(), "--stages.logprob", "{init_args: {pmi: true}}")
    wanted = {"name": "demo", "tasks": ["addone", "plane"], "limit": 200, "prune": True, "report": False}
    assert departures(found, wanted | {"stages.mcq": None, "stages.logprob.init_args.pmi": True}) == {}
    found = settings("functional intervene", *["--edits.layers", "10", "20", "--model.chat", "--trainer.devices", "4"])
    assert (found["edits.layers"], found["model.chat"], int(found["trainer.devices"])) == ([10, 20], True, 4)
    assert settings("probes fit", *["--model.l2", "0.1", "1", "--model.control", "false"])["model.l2"] == [0.1, 1]


def test_models_and_tasks_keep_their_long_forms(settings):
    model = {"name": "a/b", "revision": "step1", "family": "Mine", "variant": "large", "trust_remote_code": True}
    task = {"name": "plane", "fold": 2, "limit": {"train": 6000}, "skip": ["mcq"]}
    found = settings("compose run", "--models", json.dumps([model]), "--tasks", json.dumps([task]))
    assert model.items() <= found["models"][0].items()
    assert task.items() <= found["tasks"][0].items()
