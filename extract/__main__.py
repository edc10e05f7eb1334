"""`python -m extract`."""

from pathlib import Path

from jsonargparse import auto_cli

from compose.cli.arguments import Parser, check_device
from compose.cli.exits import exit_on_error, run_command
from compose.errors import ComposeError
from compose.models.spec import DType, ModelSpec
from compose.tracking.settings import Wandb


def extract(
    model: str,
    task: str,
    out: Path,
    layers: list[int] | None = None,
    pooling: str = "last",
    dtype: DType = "float32",
    device: str = "auto",
    devices: int = 1,
    num_nodes: int = 1,
    device_map: str | None = None,
    chat: bool = False,
    revision: str | None = None,
    trust_remote_code: bool = False,
    random_weights: bool = False,
    fold: int = 1,
    limit: int | dict[str, int] | None = None,
    seed: int = 0,
    shard_size: int = 1024,
    pack_size: int | None = None,
    overwrite: bool = False,
    wandb: Wandb = Wandb(),
) -> None:
    """Stream a model's hidden states on a task into HDF5 shards. Run it again to resume, or to refill a pruned cache.

    Args:
        model: A hub name or a local folder.
        task: A built-in task or the path of a task file.
        out: The run folder.
        layers: The layers to keep; 0 is the embedding output. By default every fifth, and the last.
        pooling: Which tokens are read: `last`, `mean`, or `word:COLUMN` for the word in that column.
        dtype: The precision that the model runs in. Shards always hold float32.
        device: A torch device, or `auto` for CUDA where there is one.
        devices: Processes on each node that share the shards, one for each GPU.
        num_nodes: Nodes that share the shards. They must all see the run folder.
        device_map: Spread a model that is too large for one device, as in `auto`. It runs in one process.
        chat: Put each text into the model's chat template, as the user's turn.
        revision: A branch, tag or commit of a hub model.
        trust_remote_code: Run the Python code that comes with the model. Read it first.
        random_weights: The control: the same architecture, untrained, with weights drawn from the seed.
        fold: Which fold, for a task that has several.
        limit: A seeded sample of at most this many items a split; or by split, as in '{train: 1000}'.
        seed: Decides the samples, and the splits that the data does not bring.
        shard_size: Items in a shard. At most one shard is in memory, or lost when a run is stopped.
        pack_size: Tokens in one forward pass. Lower it if the device runs out of memory.
        overwrite: Replace a cache that was made with other weights, text, layers or dtype, or whose probes had other
            test items or another seed.
        wandb: Logging to Weights & Biases.
    """
    # Imported here, so that --help answers at once.
    from compose.conditions import Pooling
    from compose.engine.lazy import LazyModel
    from compose.job import Job
    from compose.loops.ranks import launch
    from compose.tasks import load_task
    from extract.stage import Extract

    check_device(device, devices)
    with launch(devices, num_nodes, device_map):
        loaded = load_task(task, fold=fold, limit=limit, seed=seed)
        if not loaded.is_probed:
            raise ComposeError(f"{loaded.name} has no probe, so there is nothing to extract. Use `functional test`.")
        spec = ModelSpec(
            model, revision, trust_remote_code, dtype, device, device_map, pack_size, seed if random_weights else None
        )
        job = Job(out, LazyModel(spec), loaded, chat, Pooling.of(pooling), overwrite, wandb)
        Extract(layers, shard_size, restore=True).run(job)
        if not (job.folder / "activations").is_dir():
            raise ComposeError(f"nothing was extracted. Add `probe_text` to {loaded.file.name}, or turn chat off.")
        print(job.folder / "activations")


def main(args: list[str]) -> None:
    with exit_on_error():
        auto_cli(
            extract,
            args=args,
            as_positional=False,
            prog="python -m extract",
            parser_class=Parser,
        )


if __name__ == "__main__":
    run_command(main)
