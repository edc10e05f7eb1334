"""The work on one cache: fitting, testing, and telling whether its result is current."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from lightning.pytorch.loggers import Logger

from compose.activations import Activations, Embeddings
from compose.activations.embeddings import own_texts
from compose.errors import ComposeError, notice
from compose.loops.trainer import chunk_loader, progress_bar, quiet_trainer
from compose.results import StageResult
from compose.results.agreement import resting_on
from compose.results.stage_files import withdraw
from compose.storage import fingerprint, write_lock
from compose.tasks.kinds import KINDS
from compose.tracking.logger import log_scores, tracked
from compose.tracking.settings import Wandb
from probes.baselines import baseline_predictions
from probes.cosine import cosine_predictions, token_overlap
from probes.data import ShardData
from probes.fitting import LayerFit, Step, fit_step
from probes.learner import Learner
from probes.module import ProbeModule
from probes.scores import cosine_scores, probe_scores
from probes.settings import Settings
from probes.transfer import Source
from probes.weights import Probes, Saved


@dataclass(frozen=True)
class Probing:
    """Its result goes into the run folder `out`."""

    data: ShardData
    settings: Settings
    out: Path
    wandb: Wandb
    trainer_options: Mapping[str, Any]

    @property
    def cache(self) -> Activations:
        return self.data.cache

    @cached_property
    def learner(self) -> Learner:
        return self.settings.learner(self.cache.manifest.subject.seed, self.trainer_options)

    @property
    def applies(self) -> bool:
        """A similarity task has only the cosine test, and no probe is transferred to its own task."""
        if self._is_cosine:
            return self.settings.network is None and self.settings.source is None
        return self._source is None or self._source.saved.inputs["activations"] != self.cache.identity

    @property
    def folder(self) -> Path:
        subject = self.cache.manifest.subject
        if self._is_cosine:
            return subject.folder(self.out) / "cosine"
        task = self._source and self._source.result.subject.folder(self.out).parent.name
        return subject.folder(self.out) / (f"transfer-{task}{self._own}" if task else f"probes{self._own}")

    def keep_if_current(self) -> bool:
        """Whether the result in `folder` stands. If only its subject is described anew, that is written in."""
        old, subject = StageResult.read(self.folder), self.cache.manifest.subject
        if old is None or old.inputs != self._inputs():
            return False
        if old.subject != subject:
            with write_lock(self.folder):
                tables = _tables(old)
                replace(old, subject=subject).write(tables.pop("predictions"), self._config(old.inputs), **tables)
        return True

    def run(self, fit: bool) -> None:
        """Score the test items, with probes that are fitted now or else with saved ones."""
        cache, manifest = self.cache, self.cache.manifest
        cache.check_whole()
        with write_lock(self.folder):
            saved = None if fit or self._is_cosine or self._source else self._saved()
            inputs = self._inputs() if saved is None else self._inputs_when_tested(saved)
            with tracked(self.wandb, self.out, manifest.subject, self.folder.name, self._config(inputs)) as logger:
                if self._is_cosine:
                    tables = self._cosine_tables()
                    scores, shown = cosine_scores(tables), tables["predictions"].query(f"layer == {cache.layers[-1]}")
                else:
                    tables = self._probe_tables(saved, inputs, logger)
                    method = f"transfer:{self._source.task}{self._own}" if self._source else self.learner.name
                    scores = probe_scores(tables, len(manifest.subject.classes), method, manifest.prompt)
                    shown = tables["predictions"].query("chosen").drop(columns="chosen")
                result = StageResult(self.folder, manifest.subject, inputs, scores)
                result.write(tables.pop("predictions"), self._config(inputs), **tables)
                log_scores(logger, manifest.subject, scores, shown)

    @property
    def _is_cosine(self) -> bool:
        return not KINDS[self.cache.manifest.subject.kind].trains_probe

    @property
    def _own(self) -> str:
        return "" if self.settings.network is None else f"-{self.learner.name}"

    @cached_property
    def _source(self) -> Source | None:
        if self.settings.source is None:
            return None
        source = Source.find(self.settings.source, f"probes{self._own}", self.cache, self.out)
        source.check_fits(self.cache.manifest, self.learner)
        return source

    @cached_property
    def _labels(self) -> str:
        """Unlike the cache's identity, this is the same for every model."""
        columns = self.cache.items.filter(["item", "split", "label", "cv_fold"])
        return fingerprint(columns[name].tolist() for name in columns)

    def _inputs(self) -> dict[str, Any]:
        """Extraction reads the first three, to tell whether the result still rests on the cache."""
        cache, manifest, own = self.cache, self.cache.manifest, self.settings
        inputs = {"states": manifest.inputs, "activations": cache.identity, "words": Embeddings.made_from(cache)}
        inputs |= {"kind": manifest.subject.kind, "prompt": manifest.prompt, "labels": self._labels}
        if self._is_cosine:
            return inputs | {"baselines": own.baselines}
        inputs["probe"] = self.learner.settings
        if self._source is not None:
            source = self._source.result
            in_run = source.folder.resolve().is_relative_to(self.out.resolve())  # a run must open wherever it is moved
            inputs["source"] = fingerprint([self._source.saved.inputs])
            return inputs | (resting_on(self.folder, source) if in_run else {})
        extras = {"baselines": own.baselines, "control": own.control, "code_length": own.code_length}
        return inputs | extras | {"seed": manifest.subject.seed}

    def _config(self, inputs: dict[str, Any]) -> dict[str, Any]:
        source = {"source": str(self._source.result.folder)} if self._source else {}
        options = {key: inputs[key] for key in ("baselines", "control", "code_length", "seed") if key in inputs}
        about = {"activations": str(self.cache.folder), "layers": self.cache.layers}
        return about | inputs.get("probe", {}) | options | source

    def _saved(self) -> Saved:
        saved = Saved.read(self.folder)
        if saved.inputs["activations"] != self.cache.identity:
            raise ComposeError(f"{self.folder} was fitted on other activations or labels. Run `probes fit` again.")
        if saved.inputs["probe"].get("network") != self.learner.settings.get("network"):
            raise ComposeError(f"{self.folder} holds another network than this config's. Run `probes fit` again.")
        return saved

    def _inputs_when_tested(self, saved: Saved) -> dict[str, Any]:
        """The controls come only from a fit, so they are lost if its result is."""
        old, now = StageResult.read(self.folder), self._inputs()
        lost = {} if old and old.inputs["probe"] == saved.inputs["probe"] else {"control": False, "code_length": False}
        return (old.inputs if old and not lost else saved.inputs | lost) | {
            k: now[k] for k in ("words", "prompt", "labels")
        }

    def _embeddings(self, baseline: str) -> Embeddings | None:
        if (embeddings := Embeddings.read(self.cache)) is None:
            notice(
                f"{self.cache.manifest.subject} gets no {baseline} baseline, as {Embeddings.path(self.cache)} is "
                "missing. Run the same extraction again, which adds only that."
            )
        return embeddings

    def _cosine_tables(self) -> dict[str, pd.DataFrame]:
        tables = {"predictions": cosine_predictions(self.cache)}
        if self.settings.baselines and (embeddings := self._embeddings("token-overlap")):
            tables["baselines"] = token_overlap(self.cache, embeddings)
        return tables

    def _probe_tables(
        self, saved: Saved | None, inputs: dict[str, Any], logger: Logger | None
    ) -> dict[str, pd.DataFrame]:
        cache, items = self.cache, self.data.items
        if (source := self._source) is not None:
            source.warn_of_overlap(cache)
            predict = partial(source.predictions, cache, items, self.learner)
            return {"predictions": self._test(predict, source.layers, logger)}
        if saved is None:
            folds, tables = self._fit(logger)
        else:
            kept = [name for name, asked in (("control", "control"), ("code", "code_length")) if inputs[asked]]
            old = _tables(result) if kept and (result := StageResult.read(self.folder)) else {}
            folds, tables = saved.folds, {name: old[name] for name in kept if name in old}
        tables["predictions"] = self._test(partial(self._predictions, folds), cache.layers, logger)
        if inputs["baselines"]:
            tables["baselines"] = baseline_predictions(items, own_texts(cache.items), self._embeddings("lexical"))
        if saved is None:  # last, so that the old result stands for as long as it can
            withdraw(self.folder)
            Saved(folds, inputs).write(self.folder)
        return tables

    def _fit(self, logger: Logger | None) -> tuple[list[Probes], dict[str, pd.DataFrame]]:
        cache, items, fits = self.cache, self.data.items, list[LayerFit]()
        items.check_trainable(cache.manifest.subject.task)
        total = len(cache.layers) * len(items.folds)
        with progress_bar(f"{cache.manifest.subject}: {self.learner.name} probes", total) as bar:

            def take_step(step: Step, device: torch.device) -> None:
                fits.extend(fit_step(cache, items, step, self.learner, self.settings, device))
                bar.update(len(step.layers))

            if self.settings.network is None:
                module = ProbeModule()
                module.fit_step = take_step
                with quiet_trainer(logger, self.trainer_options) as trainer:
                    trainer.fit(module, datamodule=self.data)
            else:  # each network gets a trainer of its own, which moves the minibatches
                for step in self.data.steps():
                    take_step(step, torch.device("cpu"))
        if len(fits) != total:
            raise ComposeError("the --trainer options did not fit each layer once. Remove those on epochs and batches.")
        folds = [Probes({fit.layer: fit.state for fit in fits if fit.fold == fold.number}) for fold in items.folds]
        names = sorted({name for fit in fits for name in fit.tables})
        return folds, {name: pd.concat([fit.tables.get(name) for fit in fits], ignore_index=True) for name in names}

    def _test(self, predict: Callable[[int], pd.DataFrame], layers: list[int], logger: Logger | None) -> pd.DataFrame:
        module = ProbeModule()
        module.predict_layer = predict
        with quiet_trainer(logger, self.trainer_options) as trainer:
            trainer.test(module, chunk_loader(layers), verbose=False)
        if len(module.predictions) != len(layers):
            raise ComposeError("the --trainer options left some layers untested. Remove those on batches.")
        return pd.concat(module.predictions, ignore_index=True)

    def _predictions(self, folds: list[Probes], layer: int) -> pd.DataFrame:
        """Under cross-validation each item is predicted once, by the fold that tests it."""
        items, parts = self.data.items, []
        for fold, probes in zip(items.folds, folds, strict=True):
            index = np.concatenate([fold.validation, fold.test]) if fold.number is None else fold.test
            logits = probes.logits(self.learner, layer, self.cache.take([layer], items.rows(index))[0])
            chosen = np.isin(index, fold.test) & (layer == probes.best_layer)
            parts.append(items.predicted(index, items.by_item(logits)).assign(layer=layer, chosen=chosen))
        return pd.concat(parts).sort_index()


def _tables(result: StageResult) -> dict[str, pd.DataFrame]:
    return {file.stem: result.predictions(file.stem) for file in result.folder.glob("*.parquet")}
