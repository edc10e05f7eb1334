"""The LightningCLI of `python -m functional intervene`."""

from lightning import LightningModule
from lightning.pytorch.cli import LightningArgumentParser

from compose.cli.stage import StageCLI, announce
from compose.conditions import Pooling
from compose.engine.lazy import LazyModel
from compose.errors import ComposeError
from compose.job import Job
from compose.loops.ranks import launch
from compose.models.spec import DType, ModelSpec
from functional.cli import TaskOptions
from functional.interventions.settings import Settings
from functional.interventions.stage import intervene


class ModelOptions(LightningModule):
    """The model, as it was when the probe's hidden states were extracted."""

    def __init__(
        self,
        name: str,
        chat: bool = False,
        pooling: str = "last",
        dtype: DType = "float32",
        device: str = "auto",
        device_map: str | None = None,
        revision: str | None = None,
        trust_remote_code: bool = False,
        pack_size: int | None = None,
    ) -> None:
        """
        Args:
            name: A hub name or a local folder.
            chat: Make each context the user's turn, and each candidate the start of the reply.
            pooling: The tokens that the probe read, which are steered: `last`, `mean` or `word:COLUMN`.
            dtype: The precision that the model runs in. Edits are computed in float32.
            device: A torch device, or `auto` for CUDA where there is one.
            device_map: `auto` spreads a model that is too large for one GPU over several, in one process.
            revision: A branch, tag or commit of a hub model.
            trust_remote_code: Let the model run the Python code that it comes with.
            pack_size: Tokens in one forward pass. Lower it if the device runs out of memory.
        """
        super().__init__()
        self.lazy = LazyModel(ModelSpec(name, revision, trust_remote_code, dtype, device, device_map, pack_size))
        self.chat, self.pooling = chat, Pooling.of(pooling)


class InterventionsCLI(StageCLI):
    def __init__(self, args: list[str]) -> None:
        about = {
            "intervene": "Steer, erase and patch hidden states, to test whether a model uses what its probe reads."
        }
        super().__init__(ModelOptions, TaskOptions, args, "python -m functional", about)

    @staticmethod
    def subcommands() -> dict[str, set[str]]:
        return {"intervene": set()}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_arguments_to_parser(parser)
        parser.add_argument("--edits", type=Settings, default=Settings())
        parser.add_argument(
            "--overwrite", type=bool, default=False, help="Replace a result with other weights, dtype or test items."
        )

    def intervene(self) -> None:
        if (out := self.option("out")) is None:
            raise ComposeError("no run folder is given. Add --out runs/NAME, the one that holds the probe.")
        model, trainer = self.model, self.trainer_options
        devices = trainer["devices"]  # Lightning's parser leaves a count as text, since it also takes "auto"
        devices = int(devices) if str(devices).isdecimal() else devices
        with launch(devices, trainer["num_nodes"], model.lazy.spec.device_map):
            task = self.datamodule.load()
            job = Job(out, model.lazy, task, model.chat, model.pooling, self.option("overwrite"), self.wandb)
            intervene(job, self.option("edits"), trainer)
            announce(out, [job.folder])
