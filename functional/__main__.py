"""The entry point of `python -m functional`. What is slow to import waits until the flags are read."""

from typing import Literal

from jsonargparse import ActionParser

from compose.cli.arguments import Parser
from compose.cli.exits import exit_on_error, run_command
from compose.cli.flags import add_task_flags
from compose.cli.stage import parse_command, stage_parser
from compose.conditions import Pooling
from compose.models.spec import ModelSpec
from functional.interventions.settings import EditSettings
from functional.settings import LogProbSettings, MultipleChoiceSettings


def main(args: list[str]) -> None:
    """Run the command, with a user's error as one line."""
    with exit_on_error():
        command = parse_command(args, "python -m functional", "Ask a model, or intervene as it answers.", _parsers())
        from functional.cli import run

        run(command)


def _parsers() -> dict[str, Parser]:
    test = stage_parser("Ask a model a task's test items with every prompt template, and score its answers.")
    edit = stage_parser("Steer, erase and patch hidden states, to test whether a model uses what its probe reads.")
    for parser in (test, edit):
        add = parser.add_argument
        add("--overwrite", type=bool, default=False, help="Replace a result with other weights, dtype, items or seed.")
        parser.add_class_arguments(ModelSpec, "model", skip={"random_weights"}, instantiate=False, sub_configs=True)
        add("--model.chat", type=bool, default=False, help="Make each context a user's turn, and candidates the reply.")
        add("--data", action=ActionParser(add_task_flags(Parser())), title="The task, whose test items are asked")
    method = "`logprob` compares the candidates' log-probabilities; `mcq` generates an answer to lettered options."
    test.add_argument("--model.method", type=Literal["logprob", "mcq"], default="logprob", help=method)
    for settings in (LogProbSettings, MultipleChoiceSettings):
        test.add_class_arguments(settings, "model", as_group=False, instantiate=False)
    pooling = "The tokens that the probe read, which are steered: `last`, `mean` or `word:COLUMN`."
    edit.add_argument("--model.pooling", type=str, default=str(Pooling()), help=pooling)
    edit.add_argument("--edits", type=EditSettings, default=EditSettings())
    return {"test": test, "intervene": edit}


if __name__ == "__main__":
    run_command(main)
