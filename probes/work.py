"""The work on one cache: fitting, testing, and telling whether its result is current."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.loggers import Logger

from compose.activations import Activations, Embeddings
from compose.activations.pruning import MARK, is_pruned
from compose.activations.saved_probes import SavedProbes, has_damaged_weights
from compose.activations.token_states import check_token_states
from compose.errors import ComposeError, notice
from compose.estimators.estimator import Regressor
from compose.estimators.own_probes import own_estimator
from compose.estimators.user_classes import user_class
from compose.job import Outcome, Work
from compose.job.trainer import progress_bar, quiet_trainer
from compose.results import StageResult, Subject, migration
from compose.results.agreement import BESIDE_PROBES, resting_on
from compose.results.layout import folder_name
from compose.results.stage_files import withdraw
from compose.storage import fingerprint
from compose.targets import NearerWord, Quantity, Target
from probes.comparisons import Comparisons, read_embeddings
from probes.contrast_pairs import PairProbe
from probes.cosine import cosine_predictions, token_overlap
from probes.data import ShardData, layers_within
from probes.linear import LinearProbe
from probes.memory import within_memory
from probes.module import ProbeModule
from probes.network import NetworkProbe
from probes.scores import Tables, cosine_scores, probe_scores, training_size, transfer_scores
from probes.settings import ProbeSettings
from probes.token_states import TokenProbe
from probes.transfer import SourceProbes

_CONTROLS = {"control": "control", "code_length": "code"}
"""Each control's setting, and the name of its table."""


def probe_module(settings: ProbeSettings, trainer_options: Mapping[str, Any], is_number: bool) -> ProbeModule:
    """Build the module that the settings ask for."""
    if settings.network is not None:
        return NetworkProbe(settings, trainer_options)
    if is_number or settings.estimator:
        return {"states": ProbeModule, "pairs": PairProbe, "tokens": TokenProbe}[reads(settings)](settings)
    return (user_class(settings.module, LinearProbe) if settings.module else LinearProbe)(settings)


def reads(settings: ProbeSettings) -> str:
    """Say what the probe's rows are. This builds its estimator, and so shows any fault in that."""
    return own_estimator(settings.estimator).reads if settings.estimator else "states"


def unsuited(settings: ProbeSettings, target: Target, items: pd.DataFrame) -> str | None:
    """Say why a probe does not suit a task, if it does not. The default one suits all."""
    if not settings.suffix:
        return None
    if isinstance(target, NearerWord):
        return "the task has only the cosine test"
    is_regressor = settings.estimator is not None and isinstance(own_estimator(settings.estimator), Regressor)
    if is_regressor != isinstance(target, Quantity):
        return f"it cannot predict {'classes' if is_regressor else 'a number'}"
    if reads(settings) == "pairs" and np.any(items.get("n_options", target.rows_each) != 2):
        return "it needs contrast pairs: two candidates for each item, from `answer` or `options`"
    return None


@dataclass(frozen=True)
class ProbeWork(Work):
    """Fits probes on a cache, and scores them in the run folder `out`."""

    cache: Activations
    settings: ProbeSettings
    out: Path
    trainer_options: Mapping[str, Any]
    memory_mb: int
    alias: str = ""
    """This ends the names of the folder and of the methods."""
    mode: Literal["update", "fit", "test"] = "update"
    """`update` keeps what still stands. `fit` always fits the probes, and `test` always scores the saved ones."""

    @property
    def applies(self) -> bool:
        """The probe must suit the task, and no task has its own as source."""
        if unsuited(self.settings, self.subject.target, self.cache.items):
            return False
        if self._is_cosine:
            return not (self.settings.source or self.alias)
        return self._source is None or self._source.saved.inputs["activations"] != self.cache.identity

    @cached_property
    def folder(self) -> Path:  # type: ignore[override]
        """The result is written into this folder."""
        name = f"transfer-{folder_name(self._source.task)}" if self._source else "probes"
        name = "cosine" if self._is_cosine else name + self.settings.suffix
        return self.cache.manifest.subject.folder(self.out) / (
            folder_name(f"{name}-{self.alias}") if self.alias else name
        )

    @cached_property
    def subject(self) -> Subject:  # type: ignore[override]
        return self.cache.manifest.subject

    @cached_property
    def inputs(self) -> dict[str, Any]:
        if self._saved_probes is not None:
            return self._saved_probes.inputs
        return self._with_stored_controls(self._wanted) if self.needs_no_states else self._wanted

    @property
    def config(self) -> dict[str, Any]:
        inputs, source = self.inputs, {"source": str(self._source.result.folder)} if self._source else {}
        options = {key: inputs[key] for key in ("baselines", "control", "code_length", "seed") if key in inputs}
        about = {"activations": str(self.cache.folder), "layers": self.cache.layers}
        return about | inputs.get("probe", {}) | options | source

    @property
    def logged_as(self) -> str | None:
        return None if self._scores_stand else self.folder.name

    def can_keep(self) -> bool:
        return self._scores_stand

    def prepare(self) -> None:
        if not self.needs_no_states:
            (check_token_states if reads(self.settings) == "tokens" else Activations.check_whole)(self.cache)

    def assemble(self, logger: Logger | None) -> Outcome:
        if self.stored is not None and self.needs_no_states:
            tables = _tables(self.stored)
            if self._scores_stand:  # only the subject's description or family has changed
                return Outcome(self.stored.scores, tables.pop("predictions"), tables)
            return self._outcome(self._renewed(tables, logger))
        if not self._is_cosine:
            return self._outcome(self._within_memory(self._saved_probes, self.inputs, logger))
        tables = {"predictions": cosine_predictions(self.cache)}
        if self.settings.baselines and (embeddings := read_embeddings(self.cache, "token-overlap")):
            tables["baselines"] = token_overlap(self.cache, embeddings)
        return self._outcome(tables)

    @cached_property
    def needs_no_states(self) -> bool:
        """Whether the stored probes are the ones wanted, so that at most their baselines are fitted again."""
        if (old := self.stored) is None or self.mode != "update" or has_damaged_weights(self.folder):
            return False
        now = self._with_stored_controls(self._wanted)
        if self._is_cosine or self._source:
            return old.inputs == now
        shaping = (old.inputs.keys() | now.keys()) - {"words", "baselines", *BESIDE_PROBES, *_CONTROLS}
        is_same = all(old.inputs.get(key) == now.get(key) for key in shaping)
        return is_same and not any(now[key] > old.inputs[key] for key in _CONTROLS)

    @property
    def _scores_stand(self) -> bool:
        old = self.stored
        return old is not None and self.needs_no_states and not self._missing_tables and old.inputs == self.inputs

    def _with_stored_controls(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """A study fits no controls on random weights, but loses none that it has."""
        old = self.stored.inputs if self.stored and self.subject.setting.random_weights else {}
        return inputs | {key: True for key in _CONTROLS if old.get(key)}

    @cached_property
    def _missing_tables(self) -> set[str]:
        if self.stored is None or self._is_cosine or self._source:
            return set()
        missing = set(self._comparisons.table_names) - set(_whole_tables(self.stored))
        if "validation" in missing and "cv_fold" in self.cache.items and is_pruned(self.cache.folder):
            missing.remove("validation")  # these rows need the states, and no shard is computed unasked
            notice(
                f"{self.subject} is pruned, and lacks its probe's predictions of the validation items. "
                f"Delete {self.cache.folder / MARK} and run the study again to get them."
            )
        return missing

    def _renewed(self, tables: Tables, logger: Logger | None) -> Tables:
        """The tables of probes that still stand, beside baselines that are fitted again."""
        controls = {name: tables[name] for key, name in _CONTROLS.items() if self.inputs[key] and name in tables}
        if (probe := _validation_rows(tables)) is None and not is_pruned(self.cache.folder):
            self.cache.check_whole()
            saved = self._saved() if any(self.folder.glob("weights*")) else None
            tested = self._within_memory(saved, self.inputs, logger)
            return {name: rows for name, rows in tested.items() if name not in _CONTROLS.values()} | controls
        return {"predictions": tables["predictions"], **controls, **self._comparisons.tables(self._data.items, probe)}

    def _outcome(self, tables: Tables) -> Outcome:
        classes, prompt, predictions = len(self.subject.classes), self.cache.manifest.prompt, tables["predictions"]
        if self._is_cosine:
            scores, shown = cosine_scores(tables), predictions.query(f"layer == {self.cache.layers[-1]}")
        else:
            scores = probe_scores(tables, classes, self._method, prompt)
            if self._source:
                scores += transfer_scores(tables, scores, self._method)
            else:
                scores.append(training_size(self._data.items, self._method, prompt))
            shown = predictions.query("chosen").drop(columns="chosen")
        return Outcome(
            scores, predictions, {name: rows for name, rows in tables.items() if name != "predictions"}, shown
        )

    @cached_property
    def _saved_probes(self) -> SavedProbes | None:
        return self._saved() if self.mode == "test" and not (self._is_cosine or self._source) else None

    @cached_property
    def _data(self) -> ShardData:
        return ShardData(self.cache, self._source.layers if self._source else None, self.memory_mb)

    @cached_property
    def _comparisons(self) -> Comparisons:
        return Comparisons(self.cache, self.settings.baselines)

    @property
    def _is_cosine(self) -> bool:
        return isinstance(self.subject.target, NearerWord)

    @property
    def _method(self) -> str:
        method = f"transfer:{self._source.task}{self.settings.suffix}" if self._source else self.settings.method
        return f"{method}-{self.alias}" if self.alias else method

    @cached_property
    def _source(self) -> SourceProbes | None:
        return None if self.settings.source is None else SourceProbes(self.settings, self.cache.manifest, self.out)

    @cached_property
    def _wanted(self) -> dict[str, Any]:
        """Extraction reads the first three, to tell whether the result still rests on the cache."""
        cache, manifest, settings = self.cache, self.cache.manifest, self.settings
        inputs: dict[str, Any] = {"states": manifest.inputs, "activations": cache.identity}
        inputs["words"] = Embeddings.made_from(cache)
        # Unlike the cache's identity, the labels' is the same for every model.
        labels = fingerprint(
            rows.tolist() for _, rows in cache.items.filter(["item", "split", "label", "cv_fold"]).items()
        )
        inputs |= {"kind": manifest.subject.kind, "prompt": manifest.prompt, "labels": labels}
        if self._is_cosine:
            return inputs | {"baselines": settings.baselines}
        inputs["probe"] = settings.identity
        if reads(settings) == "tokens":  # extraction refills a pruned cache until it finds such a result
            inputs["token_states"] = True
        if self._source is not None:
            source = self._source.result
            in_run = source.folder.resolve().is_relative_to(self.out.resolve())  # a run must open wherever it is moved
            inputs["source"] = fingerprint([self._source.saved.inputs])
            return inputs | (resting_on(self.folder, source) if in_run else {})
        controls = {key: getattr(settings, key) for key in _CONTROLS}
        return inputs | self._comparisons.inputs | controls | {"seed": manifest.subject.seed}

    def _saved(self) -> SavedProbes:
        """Read the saved probes. The controls come only from a fit, so they are lost if its result is."""
        saved, old, now = SavedProbes.read(self.folder), self.stored, self._wanted
        if saved.inputs["activations"] != self.cache.identity:
            raise ComposeError(f"{self.folder} was fitted on other activations or labels. Run `probes fit` again.")
        if not self.settings.describes(saved.inputs["probe"]):
            raise ComposeError(f"{self.folder} holds another network than this config's. Run `probes fit` again.")
        inputs = old.inputs if old else saved.inputs | {"control": False, "code_length": False}
        inputs = inputs | Comparisons(self.cache, inputs["baselines"]).inputs
        return replace(saved, inputs=inputs | {key: now[key] for key in ("prompt", "labels")})

    def _fit(self, module: ProbeModule, data: ShardData, logger: Logger | None) -> None:
        options = {} if self.settings.network else self.trainer_options  # a network's own trainers take those
        total = len(data.layers) * len(data.items.folds)
        with progress_bar(f"{self.cache.manifest.subject}: {self._method} probes", total) as bar:
            progress = LambdaCallback(
                on_train_batch_end=lambda trainer, module, output, batch, at: bar.update(len(batch[1]))
            )
            with quiet_trainer(logger, options, progress) as trainer:
                trainer.fit(module, data)

    def _within_memory(self, saved: SavedProbes | None, inputs: dict[str, Any], logger: Logger | None) -> Tables:
        def attempt(together: int, on_cpu: bool) -> Tables:
            moved = {"accelerator": "cpu", "devices": 1} if on_cpu and not starts_on_cpu else {}
            work = replace(self, trainer_options={**self.trainer_options, **moved}) if moved else self
            return work._probe_tables(saved, inputs, logger, together)

        starts_on_cpu = self.trainer_options.get("accelerator", "cpu") == "cpu"
        together = layers_within(self.cache, self.memory_mb)
        return within_memory(attempt, together, starts_on_cpu, str(self.cache.manifest.subject))

    def _probe_tables(
        self, saved: SavedProbes | None, inputs: dict[str, Any], logger: Logger | None, together: int
    ) -> dict[str, pd.DataFrame]:
        module = probe_module(self.settings, self.trainer_options, isinstance(self.subject.target, Quantity))
        source, data = self._source, self._data
        data.together = together
        if source is not None:
            module.source = source.predictions
        elif saved is None:
            self._fit(module, data, logger)
        with quiet_trainer(logger, self.trainer_options) as trainer:
            if saved is not None:
                module.probes = saved.folds
                trainer.validate(module, data, verbose=False)
            trainer.test(module, data, verbose=False)
        if any(len(module.tables[split]) != len(data.layers) for split in ["test"] + ["validation"] * (not source)):
            raise ComposeError("the --trainer options left some layers out. Remove those on batches.")
        tables = {name: pd.concat(parts.values()) for name, parts in module.tables.items()}
        predictions, validation = tables.pop("test"), tables.pop("validation", None)
        if validation is not None and "cv_fold" not in validation:
            predictions = pd.concat([predictions, validation.assign(chosen=False)]).sort_index()
        tables["predictions"] = predictions.sort_values("layer", kind="stable", ignore_index=True)
        if source is not None:
            tables |= source.with_overlap(module, tables["predictions"])
        if saved is not None and (old := self.stored):
            tables |= {name: table for name, table in _tables(old).items() if name in _CONTROLS.values()}
        if validation is not None:
            tables |= Comparisons(self.cache, inputs["baselines"]).tables(data.items, validation.query("chosen"))
        if saved is None and source is None:  # last, so that the old result stands for as long as it can
            withdraw(self.folder)
            SavedProbes(module.probes, inputs).write(self.folder)
        return tables


def _validation_rows(tables: Tables) -> pd.DataFrame | None:
    if "validation" in tables:
        return tables["validation"].query("method == 'probe'")
    return migration.validation_rows(tables["predictions"])


def _tables(result: StageResult) -> dict[str, pd.DataFrame]:
    return {name: result.predictions(name) for name in _whole_tables(result)}


def _whole_tables(result: StageResult) -> list[str]:
    return [file.stem for file in result.folder.glob("*.parquet") if file not in result.damaged_tables]
