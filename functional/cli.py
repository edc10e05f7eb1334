"""The LightningCLI of `python -m functional`."""

from functools import partial
from typing import Literal

from lightning import LightningDataModule, LightningModule
from lightning.pytorch.cli import LightningArgumentParser

from compose.cli.stage import StageCLI, announce
from compose.engine.lazy import LazyModel
from compose.errors import ComposeError
from compose.job import Job
from compose.loops.ranks import launch
from compose.models.spec import DType, ModelSpec
from compose.tasks import load_task
from functional.comparing import LogProbScorer
from functional.generating import MultipleChoiceScorer
from functional.methods import Method
from functional.stage import ask


class ModelOptions(LightningModule):
    """The model, and how it is asked."""

    def __init__(
        self,
        name: str,
        method: Literal["logprob", "mcq"] = "logprob",
        calibration_items: int = LogProbScorer.calibration_items,
        length_normalised: bool = LogProbScorer.length_normalised,
        pmi: bool = LogProbScorer.pmi,
        pmi_context: str = LogProbScorer.pmi_context,
        max_new_tokens: int = MultipleChoiceScorer.max_new_tokens,
        both_orders: bool = MultipleChoiceScorer.both_orders,
        chat: bool = False,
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
            method: `logprob` compares the candidates' log-probabilities; `mcq` generates an answer to options.
            calibration_items: For `logprob`: at most this many validation items fit one bias per class. 0 for none.
            length_normalised: For `logprob`: also score each log-probability divided by its candidate's characters.
            pmi: For `logprob`: also score each log-probability less that of the same candidate after `pmi_context`.
            pmi_context: The prompt that holds no item. By default it is empty.
            max_new_tokens: For `mcq`: the longest generated answer. It ends sooner, with its first line.
            both_orders: For `mcq`: ask again with the options reversed.
            chat: Make each context the user's turn, and each candidate the start of the reply.
            dtype: The precision that the model runs in. Log-probabilities are summed in float32.
            device: A torch device, or `auto` for CUDA where there is one.
            device_map: `auto` spreads a model that is too large for one GPU over several, in one process.
            revision: A branch, tag or commit of a hub model.
            trust_remote_code: Let the model run the Python code that it comes with.
            pack_size: Tokens in one forward pass. Lower it if the device runs out of memory.
        """
        super().__init__()
        comparing = LogProbScorer(calibration_items, length_normalised, pmi, pmi_context)
        generating = MultipleChoiceScorer(max_new_tokens, both_orders)
        self.method: Method = comparing if method == "logprob" else generating
        unused: Method = generating if method == "logprob" else comparing
        for option, value in vars(unused).items():
            if value != getattr(type(unused), option):
                raise ComposeError(f"--model.{option} goes with --model.method {unused.name}. Change one of them.")
        self.lazy = LazyModel(ModelSpec(name, revision, trust_remote_code, dtype, device, device_map, pack_size))
        self.chat = chat


class TaskOptions(LightningDataModule):
    """The task, whose test items are asked."""

    def __init__(self, task: str, fold: int = 1, limit: int | dict[str, int] | None = None, seed: int = 0) -> None:
        """
        Args:
            task: A built-in task or the path of a task file.
            fold: Which fold, for a task that has several.
            limit: A seeded sample of at most this many items a split.
            seed: Decides the samples, and the splits that the data does not bring.
        """
        super().__init__()
        self.load = partial(load_task, task, fold=fold, limit=limit, seed=seed)


class FunctionalCLI(StageCLI):
    def __init__(self, args: list[str]) -> None:
        about = {"test": "Ask a model a task's test items in every wording, and score its answers."}
        if args[:1] != ["test"]:  # only so that --help and errors list it: it has a command line of its own
            about["intervene"] = "Edit hidden states, to test whether a model uses what its probe reads."
        description = "Ask a model, or intervene in it while it answers."
        super().__init__(ModelOptions, TaskOptions, args, "python -m functional", about, description)

    @staticmethod
    def subcommands() -> dict[str, set[str]]:
        return {"test": set(), "intervene": set()}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_arguments_to_parser(parser)
        parser.add_argument(
            "--overwrite",
            type=bool,
            default=False,
            help="Replace a result with other weights, dtype, test items or seed.",
        )

    def intervene(self) -> None:
        raise ComposeError("`intervene` must be the first word. Write python -m functional intervene, then its flags.")

    def test(self) -> None:
        if (out := self.option("out")) is None:
            raise ComposeError("no run folder is given. Add --out runs/NAME.")
        model, trainer = self.model, self.trainer_options
        devices = trainer["devices"]  # Lightning's parser leaves a count as text, since it also takes "auto"
        devices = int(devices) if str(devices).isdecimal() else devices
        with launch(devices, trainer["num_nodes"], model.lazy.spec.device_map):
            task = self.datamodule.load()
            job = Job(out, model.lazy, task, model.chat, overwrite=self.option("overwrite"), wandb=self.wandb)
            if not ask(job, model.method, trainer):
                fix = "Turn chat off, or use --model.method mcq" if task.spec.prompts else "Add `prompts` to its file"
                raise ComposeError(f"{task.name} has no wording that can be asked. {fix}.")
            announce(out, [job.folder])
