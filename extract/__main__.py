"""The entry point of `python -m extract`."""

from pathlib import Path

from compose.cli.arguments import Parser
from compose.cli.exits import exit_on_error, run_command
from compose.conditions import Pooling
from compose.errors import ComposeError
from compose.models.spec import ModelSpec
from compose.tracking.settings import Wandb

_DESCRIPTION = "Cache a model's hidden states on a task. Run it again to resume, or to refill a pruned cache."


def extract(
    spec: ModelSpec,
    task: str,
    out: Path,
    layers: list[int] | None = None,
    pooling: str = str(Pooling()),
    devices: int = 1,
    num_nodes: int = 1,
    chat: bool = False,
    fold: int = 1,
    limit: int | dict[str, int] | None = None,
    seed: int = 0,
    shard_size: int = 1024,
    overwrite: bool = False,
    wandb: Wandb = Wandb(),
) -> None:
    """Stream a model's hidden states on a task into HDF5 shards.

    Args:
        spec: The model.
        task: A built-in task or the path of a task file.
        out: The run folder.
        layers: The layers to keep; 0 is the embedding output. By default every fifth, and the last.
        pooling: Which tokens are read: `last`, `mean`, or `word:COLUMN` for the word in that column.
        devices: Processes on each node that share the shards, one for each GPU.
        num_nodes: Nodes that share the shards. They must all see the run folder.
        chat: Put each text into the model's chat template, as the user's turn.
        fold: Which fold, for a task that has several.
        limit: A seeded sample of at most this many items a split; or by split, as in '{train: 1000}'.
        seed: Decides the samples, and the splits that the data does not bring.
        shard_size: Items in a shard. At most one shard is in memory, or lost when a run is stopped.
        overwrite: Replace a cache that was made with other weights, text, layers or dtype, or whose probes had other
            test items or another seed.
        wandb: Logging to Weights & Biases.
    """
    # Imported here, so that --help answers at once.
    from compose.engine.lazy import LazyModel
    from compose.job import Job
    from compose.loops.ranks import launch
    from compose.tasks import load_task
    from extract.stage import Extract

    spec.check_processes(devices)
    with launch(devices, num_nodes, spec.device_map):
        loaded = load_task(task, fold=fold, limit=limit, seed=seed)
        if not loaded.is_probed:
            raise ComposeError(f"{loaded.name} has no probe, so there is nothing to extract. Use `functional test`.")
        job = Job(out, LazyModel(spec), loaded, chat, Pooling.of(pooling), overwrite, wandb)
        Extract(layers, shard_size, restore=True).run(job)
        if not (job.folder / "activations").is_dir():
            raise ComposeError(f"nothing was extracted. Add `probe_text` to {loaded.file.name}, or turn chat off.")
        print(job.folder / "activations")


def main(args: list[str]) -> None:
    """Run the command, with a user's error as one line."""
    with exit_on_error():
        parser = Parser(prog="python -m extract", description=_DESCRIPTION)
        add = parser.add_argument
        add("--config", action="config", help="A YAML file of flags.")
        add("--model", type=str, required=True, help="A hub name or a local folder.")
        add("--random_weights", type=bool, default=False, help="The control: untrained weights, drawn from the seed.")
        parser.add_function_arguments(extract, skip={"spec"}, as_group=False)
        loading = parser.add_class_arguments(ModelSpec, skip={"name", "random_weights"}, instantiate=False)
        flags = dict(vars(parser.instantiate(parser.parse_args(args))))
        flags.pop("config", None)
        seed = flags["seed"] if flags.pop("random_weights") else None
        spec = ModelSpec(flags.pop("model"), random_weights=seed, **{name: flags.pop(name) for name in loading})
        extract(spec, **flags)


if __name__ == "__main__":
    run_command(main)
