"""The entry point of `python -m extract`."""

from functools import partial
from pathlib import Path

from jsonargparse import Namespace

from compose.cli.arguments import Parser
from compose.cli.exits import exit_on_error, run_command
from compose.cli.flags import add_task_flags, build
from compose.errors import ComposeError, notice
from compose.models.spec import ModelSpec
from compose.tracking.settings import Wandb


def main(args: list[str]) -> None:
    """Run the command, with a user's error as one line."""
    with exit_on_error():
        parser = _parser()
        flags = parser.instantiate(parser.parse_args(args))
        spec = build(ModelSpec, flags, name=flags.model, random_weights=flags.seed if flags.random_weights else None)
        spec.check_processes(flags.devices)
        from compose.job.processes import launch

        launch(partial(_extract, spec, flags), flags.devices, flags.num_nodes, spec.device_map)


def _parser() -> Parser:
    about = "Stream a model's hidden states on a task into HDF5 shards. Run it again to resume, or to refill a cache."
    parser = Parser(prog="python -m extract", description=about)
    add = parser.add_argument
    add("--config", action="config", help="A YAML file of flags.")
    add("--model", type=str, required=True, help="A hub name or a local folder.")
    add_task_flags(parser)
    add("--out", type=Path, required=True, help="The run folder.")
    add("--layers", type=list[int] | None, help="0 is the embedding output. By default every fifth, and the last.")
    add("--pooling", type=str | None, help="last, first, mean or word:COLUMN. By default last, or mean for a role.")
    add("--site", type=str | None, help="Read this submodule of each block, such as mlp, in place of the block.")
    add("--token_states", type=bool, default=False, help="Also store each token's state, for the attention probe.")
    add("--chat", type=bool, default=False, help="Put each text into the model's chat template, as the user's turn.")
    add("--random_weights", type=bool, default=False, help="The control: untrained weights, drawn from the seed.")
    add("--devices", type=int, default=1, help="Processes on each node that share the shards, one for each GPU.")
    add("--num_nodes", type=int, default=1, help="Nodes that share the shards. They must all see the run folder.")
    add("--shard_size", type=int, default=1024, help="Items in a shard, which a stop may lose.")
    add("--overwrite", type=bool, default=False, help="Replace a cache, and its probes, made with other settings.")
    add("--wandb", type=Wandb, default=Wandb())
    parser.add_class_arguments(ModelSpec, skip={"name", "random_weights"}, instantiate=False)
    return parser


def _extract(spec: ModelSpec, flags: Namespace) -> None:
    # Imported here, so that --help answers at once.
    from compose.engine.lazy import LazyModel
    from compose.job import Job
    from compose.job.begun import as_begun
    from compose.job.pipeline import run_alone
    from compose.tasks import load_task
    from compose.tasks.probed import task_pooling
    from extract.stage import Extract

    task = load_task(flags.task, fold=flags.fold, limit=flags.limit, seed=flags.seed)
    if not task.is_probed:
        raise ComposeError(f"{task.name} has no probe, so there is nothing to extract. Use `functional test`.")
    pooling = task_pooling(task, flags.pooling, flags.site)
    job = Job(flags.out, LazyModel(as_begun(spec, flags.out)), task, flags.chat, pooling, flags.overwrite, flags.wandb)
    run_alone(job, build(Extract, flags, restore=True))
    if not (job.folder / "activations").is_dir():
        raise ComposeError(f"nothing was extracted. Add `probe_text` to {task.file.name}, or turn chat off.")
    for note in job.notes:
        notice(f"{task.name}: {note.text}")
    print(job.folder / "activations")


if __name__ == "__main__":
    run_command(main)
