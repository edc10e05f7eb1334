import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import extract.__main__
import functional.__main__
import probes.__main__
from compose import bundled
from compose.__main__ import main
from compose.cli.arguments import Parser
from compose.cli.study_file import run_parser, study_of
from compose.study.plan import chosen_models, chosen_tasks
from tests.study.harness import LOGPROB_ONLY, write_task

COMMANDS = {
    "compose": main,
    "extract": extract.__main__.main,
    "functional": functional.__main__.main,
    "probes": probes.__main__.main,
}
STUDY = "compose run --models a --tasks sizes.yaml --out run"
ASK = "functional test --model.name a --data.task sizes.yaml --out run"


def call(line):
    command, *args = line.split()
    COMMANDS[command](args)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("compose", "one of {run,report,"),
        ("compose --models a", "there is no flag --models"),
        ("compose run --out run", "required: run.models, run.tasks"),
        ("compose run --modles a --tasks sizes.yaml --out run", "there is no flag --modles. The nearest is --models"),
        ("compose report a", "a holds no results"),
        ("compose fetch", "there is nothing to fetch"),
        (f"{STUDY} --dry-run", "The nearest is --dry_run"),
        (f"{STUDY} --limit many", "value: many"),
        (f"{STUDY} --dtype half", "'float32', 'bfloat16', 'float16'"),
        (f"{STUDY} --wandb.mod offline", "unrecognized arguments: --wandb.mod"),
        (f"{STUDY} --out", "--out: expected one argument"),
        ("compose show sizes.yaml --dtype float16", "there is no flag --dtype"),
        ("compose show sizes.yaml --revision main", "Add --model"),
        ("compose show sizes.yaml --stack decoder", "Add --model"),
        (f"{STUDY} --fold 2", "no task of this study has a fold 2"),
        (f"{STUDY} --stages.mqc null", 'the stage "mqc" must be one of extract, probes'),
        (f"{STUDY} --stages.extract.layers [1]", "Write extract: {init_args: {layers: ...}}"),
        (f"{STUDY} --stages.own.class_path no.Such", 'the stage "own" cannot be built'),
        (f"{STUDY} --devices 0", "counts of at least 1"),
        (f"{STUDY} --devices 2 --device_map auto", "device_map spreads one model in one process"),
        (f"{STUDY} --scratch sizes.yaml", "sizes.yaml is a file. Give a folder as --scratch"),
        (f"{STUDY} --tasks sizes.yaml ./sizes.yaml", 'two tasks of this study are named "sizes"'),
        ("compose run --config configs/studies/dmeo.yaml", "configs/studies/demo.yaml"),
        ("extract --model a --out run", "required: task"),
        ("functional test --model.name a", "required: test.data.task"),
        ("functional test --model a", "Give a name as --model.name"),
        ("functional test --data_task sizes.yaml", "The nearest is --data.task"),
        (f"{ASK} --model.device cpu --trainer.accelerator gpu", "--trainer.accelerator gpu is not --model.device cpu"),
        ("probes fit --out run --seed_everything 1", "there is no flag --seed_everything"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(line, expected, fails):
    (said,) = fails(call, line).splitlines()
    assert said.startswith("error: ")
    assert expected in said
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("modles: [a]", "does not accept option 'modles'"),
        ("models: [a]\ntasks: [{name: sizes.yaml, skip: [mqc]}]", 'there is no stage "mqc" to skip'),
        ("models: [a]\ntasks: [{name: sizes.yaml, lmit: 3}]", "'lmit'"),
        ("models: [a\ntasks: [b]", "line 2"),
        ("models: []\ntasks: []", "a study needs a model and a task"),
    ],
)
def test_a_mistake_in_a_study_file_gets_one_line(text, expected, fails):
    Path("study.yaml").write_text(f"{text}\nout: run\n")
    (said,) = fails(call, "compose run --config study.yaml").splitlines()
    assert expected in said


def test_any_boolean_stands_alone_and_any_list_takes_several_words():
    parser = Parser()
    parser.add_argument("file")
    parser.add_argument("--on", type=bool, default=False)
    parser.add_argument("--off", type=bool, default=True)
    parser.add_argument("--numbers", type=list[int] | None, default=[9])
    parser.add_argument("--either", type=int | list[int], default=1)
    parser.add_argument_group("group").add_argument("--maybe", type=bool | None)

    def parsed(line):
        return parser.parse_args(line.split()).as_dict()

    expected = {"file": "f", "on": True, "off": False, "numbers": [1, -2], "either": 3, "maybe": True}
    assert parsed("--on f --off false --numbers 1 -2 --either 3 --maybe") == expected
    assert parsed("f --numbers=[1,-2] --off=false --either=3 --maybe=true --on") == expected
    assert parsed("f --numbers 1 --either 3 4").items() >= {"numbers": [1], "either": [3, 4]}.items()
    assert parsed("f --numbers null")["numbers"] is None


def test_the_trainers_accelerator_is_the_models_device():
    call(f"{ASK} --trainer.accelerator cpu")
    assert yaml.safe_load(Path("run/a/sizes/default/logprob/config.yaml").read_text())["backbone"]["device"] == "cpu"


def test_paths_in_a_study_file_are_beside_it_and_those_typed_are_not():
    Path("project").mkdir()
    write_task(Path("project"), "own")
    Path("project/sizes.yaml").write_text(Path("project/own.yaml").read_text())
    Path("c").rename("project/tuned")
    Path("project/study.yaml").write_text("models: [{name: tuned}, a]\ntasks: [sizes.yaml]\nout: run\nreport: false\n")
    parser, found = run_parser(""), set()
    for typed in ([], ["--models", "b", "--tasks", "sizes.yaml"]):
        study = study_of(parser.instantiate(parser.parse_args(["--config", "project/study.yaml", *typed])))
        assert study.out == Path("run")
        found |= {(model.name, task.name) for model in chosen_models(study).values() for task in chosen_tasks(study)}
    assert found == {("project/tuned", "own"), ("a", "own"), ("b", "sizes")}


def test_new_and_show_are_commands(capsys):
    call("compose new sizes-train.csv --out made.yaml --label label")
    assert "sizes-train.csv" in Path("made.yaml").read_text()
    call("compose show sizes.yaml --model a --chat")
    assert "<|user|>" in capsys.readouterr().out


@pytest.mark.parametrize(
    "line", ["probes", "functional", *(f"compose {c}" for c in ("run", "report", "fetch", "show", "predict"))]
)
def test_help_describes_compose_and_explains_every_flag(line, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    with pytest.raises(SystemExit) as stop:
        call(f"{line} --help")
    text = capsys.readouterr().out
    assert stop.value.code == 0
    assert "Lightning Trainer command line tool" not in text
    assert not re.search(r"^  --\S+( \S+)?\s+\((required|type|default)", text, re.MULTILINE)


@pytest.mark.parametrize("line", ["--out mine --config {}", "--config {} --out mine"])
def test_a_flag_overrides_the_config_on_either_side(line):
    parsed = run_parser("").parse_args(line.format("configs/studies/demo.yaml").split())
    assert (str(parsed.out), parsed.name) == ("mine", "demo")


def test_the_manual_lists_every_setting_of_a_study():
    from compose.study.config import Study

    manual = (bundled.ROOT / "docs/reference.md").read_text().partition("### compose run")[2].partition("###")[0]
    assert [name for name in Study.__dataclass_fields__ if not re.search(f"^- `--{name}[`.]", manual, re.M)] == []


@pytest.mark.parametrize("line", ["probes fit", "functional test"])
def test_help_names_just_the_flags_that_the_trainer_has(line, capsys):
    def named(flag):
        with pytest.raises(SystemExit, match="0"):
            call(f"{line} {flag}")
        return set(re.findall(r"--trainer(?:\.\w+)*", capsys.readouterr().out))

    assert named("--help") - {"--trainer.help"} == named("--trainer.help")


def test_quick_commands_skip_the_slow_imports(first_run):
    first_run(*LOGPROB_ONLY)
    Path("bad.yaml").write_text(Path("sizes.yaml").read_text().replace("label: label", "label: gold"))
    script = f"""
import contextlib, sys
sys.path.insert(0, {str(bundled.ROOT)!r})
import compose.__main__ as compose, extract.__main__ as extract, functional.__main__ as functional
import probes.__main__ as probes

def check(command, line, banned):
    with contextlib.suppress(SystemExit):
        command.main(line.split())
    assert not banned & set(sys.modules), (line, banned & set(sys.modules))

slow = {{"torch", "lightning", "transformers", "wandb"}}
stages = ((extract, "--help"), (probes, "fit --help"), (functional, "test --help"), (functional, "intervene --help"))
for command, line in ((compose, "--help"), (compose, "run --help"), (compose, "predict --help"), *stages):
    check(command, line, slow | {{"numpy", "pandas", "pydantic", "datasets"}})
check(compose, "run --models a --tasks bad.yaml --out other", slow)
check(compose, "report run", slow)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert '"gold"' in done.stderr
    assert Path("run/report.html").is_file()
