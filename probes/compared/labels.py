"""The stage `compare`: the verdict on whether the states add to the words, and to the model's outputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from compose.activations import Activations, Embeddings, Manifest, TokenLogProbabilities
from compose.conditions import Pooling
from compose.job import Job, Stage
from compose.results import StageResult
from compose.storage import fingerprint
from compose.targets import NearerWord, Quantity
from compose.tasks.compared import WITH_EXAMPLES, compared_items
from compose.verdicts import needs_control
from compose.verdicts.stored import ALL_CHOICES, CHOICES, COMPARISON, OUTPUTS, UNTRAINED
from probes.compared.outputs import answer_arrays
from probes.compared.words import embedded, shown_kinds
from probes.compared.work import ComparisonWork, design_of
from probes.comparisons import baseline_texts, span_surface
from probes.conditional.text import recurring
from probes.cosine import overlaps, similarities
from probes.token_probabilities import token_features


@dataclass(frozen=True)
class Compare(Stage):
    """This stage of a study tests what the probed states add to the words and to the model's outputs."""

    folder = COMPARISON
    control_for = "probes"
    repeatable = False

    def with_probes(self, probes: Sequence[Stage]) -> Stage:
        return self if probes else Stage()

    def work(self, job: Job) -> Iterator[ComparisonWork]:
        folder = job.subject.under(random_weights=0).folder(job.out) / "activations"
        if job.task.is_probed and (manifest := Manifest.read(folder)) and manifest.subject.data == job.subject.data:
            work = SimilarityComparison if isinstance(job.task.target, NearerWord) else LabelComparison
            yield work(job, Activations.open(folder, whole=False))


class LabelComparison(ComparisonWork):
    """The comparison for classes, options and numbers. The untrained control's job does it too, for its model."""

    def __init__(self, job: Job, cache: Activations) -> None:
        super().__init__(cache.manifest.subject, cache.folder.with_name(COMPARISON))
        self.task, self.cache, self.own, self.design = job.task, cache, [cache], design_of(job.task)
        self.rows = self._stored = cache.items[cache.items["item"].isin(compared_items(job.task)["item"])]
        control = self.subject.under(random_weights=1).folder(job.out) / cache.folder.name
        self.rivals = (
            {UNTRAINED: [Activations.open(control, whole=False)]} if self._is_control(Manifest.read(control)) else {}
        )
        if job.subject.setting.random_weights and needs_control(self.folder.parent, "probes"):
            self.demanded = [UNTRAINED]

    @property
    def made_from(self) -> dict[str, Any]:
        cache, prompts = self.cache, self._answers[0]["prompt"].unique() if self._answers else []
        words = [Embeddings.made_from(cache, whole_text) for whole_text in (False, True)]
        tokens = TokenLogProbabilities.made_from(cache)
        missing = {
            "the token probabilities": self.task.spec.trains_probe and not tokens,
            ALL_CHOICES: "mcq" in self._asked and len(self._answers) == 1,
        }
        return self.resting_on(list(self._asked.values())) | {
            "states": cache.manifest.inputs,
            "activations": cache.identity,
            "compared": fingerprint([self.rows["item"].tolist(), words, tokens]),
            "examples": bool(self.task.spec.shots) or any(prompt.endswith(WITH_EXAMPLES) for prompt in prompts),
            "lacks": ["the input embeddings"] * (words[0] is None),
            "lacks_outputs": [what for what, is_missing in missing.items() if is_missing and self._answers],
        }

    def states(self, caches: Sequence[Activations]) -> NDArray:
        return caches[0].take(caches[0].layers, self._stored.index.to_numpy()).numpy().swapaxes(0, 1)

    def arrays(self) -> dict[str, Any]:
        rows, places, texts = self.rows, self.rows.index.to_numpy(), baseline_texts(self.cache, self.rows)
        named, whole = (Embeddings.read(self.cache, whole_text) for whole_text in (False, True))
        named, whole = named and named.take(places), whole and whole.take(places)
        found: dict[str, Any] = {
            "texts": texts,
            "baselines": [x for words in filter(None, (named, whole)) for x in embedded(words)],
        }
        if spans := span_surface(rows):
            found["baselines"] += [spans.shape.toarray(), *recurring([spans.ngrams], pd.factorize(rows["group"])[0])]
        if "candidate" in rows:
            found |= {"labels": rows["candidate"] == rows["label"], "options_of": rows["item"]}
        else:
            found["labels"] = rows["label"] if isinstance(self.task.target, Quantity) else rows["label"].astype(str)
        outputs = answer_arrays(self._answers, rows)
        if outputs and (tokens := TokenLogProbabilities.read(self.cache)) and tokens.available:
            sizes = rows.groupby("item", sort=False).size().to_numpy()
            outputs.append(token_features([tokens.rows[at] for at in places], sizes, named, whole))
        return found | {"outputs": outputs, "crossed_with": shown_kinds(rows, texts)}

    def _is_control(self, other: Manifest | None) -> bool:
        ours = self.cache.manifest
        if other is None or not other.subject.is_control_of(ours.subject):
            return False
        return all(other.inputs[key] == ours.inputs[key] for key in ("text", "layers", "pooling"))

    @cached_property
    def _asked(self) -> dict[str, StageResult]:
        """The results that hold answers to these very items. Pooling changes what is probed, and not what is asked."""
        unpooled = self.subject.under(pooling=Pooling()).folder(self.folder.parents[3])
        found: dict[str, StageResult] = {}
        for name in ("logprob", OUTPUTS, "mcq", CHOICES):
            result = StageResult.read(self.folder.with_name(name)) or StageResult.read(unpooled / name)
            found |= {name: result} if result and self._is_of_this_job(result) else {}
        return found

    def _is_of_this_job(self, result: StageResult) -> bool:
        ours, theirs = self.subject.under(pooling=result.subject.setting.pooling), result.subject
        # A result that a new template leaves current does not know of that template.
        names = ours.contexts.keys() & theirs.contexts.keys()
        texts = [[(one.contexts[name], one.candidates.get(name)) for name in names] for one in (ours, theirs)]
        return theirs == ours and texts[0] == texts[1]

    @cached_property
    def _answers(self) -> list[pd.DataFrame]:
        """The log-probabilities, and then any multiple choice. There are none unless every item has been asked."""
        tables = {name: result.predictions() for name, result in self._asked.items()}
        if "logprob" not in tables:
            return []
        scored = pd.concat([tables["logprob"], tables.get(OUTPUTS)]).drop_duplicates(["prompt", "item"])
        scored = scored[scored["prompt"].str.removesuffix(WITH_EXAMPLES).isin(self.subject.contexts)]
        chosen = [tables[name] for name in ("mcq", CHOICES) if name in tables and "mcq" in tables]
        generated = [pd.concat(chosen).drop_duplicates(["prompt", "order", "item"])] if chosen else []
        return [scored, *filter(self._cover_all, generated)] if self._cover_all(scored) else []

    def _cover_all(self, answers: pd.DataFrame) -> bool:
        """Say whether each template's answers, in each order, are to all the compared items."""
        wanted, ways = self.rows["item"].unique(), list(answers.filter(["prompt", "order"]))
        return not answers.empty and answers.groupby(ways)["item"].agg(
            lambda items: items.isin(wanted).sum()
        ).min() == len(wanted)


class SimilarityComparison(LabelComparison):
    """The near word and the far word are an item's two options, and a word's state is its cosine with the anchor."""

    def __init__(self, job: Job, cache: Activations) -> None:
        super().__init__(job, cache)
        self.rows = self._stored[np.arange(len(self._stored)) % 3 > 0].assign(label=0)
        # No item can be recognised by its cosines, and to cluster them would group the items by their answers.
        self.design["grouped"] = True

    def states(self, caches: Sequence[Activations]) -> NDArray:
        layers = caches[0].take(caches[0].layers, self._stored.index.to_numpy())
        return np.stack([np.c_[similarities(x).ravel(), similarities(x - x.mean(dim=0)).ravel()] for x in layers], 1)

    def arrays(self) -> dict[str, Any]:
        rows, words = self.rows.assign(candidate=np.arange(len(self.rows)) % 2), self._stored["word"].to_numpy()
        found: dict[str, Any] = {"labels": rows["candidate"] == 0, "options_of": rows["item"], "baselines": []}
        if stored := Embeddings.read(self.cache):
            tokens = stored.take(self._stored.index.to_numpy())
            vectors = next(embedded(tokens))
            found["baselines"] = [
                overlaps(tokens).ravel(),
                similarities(torch.from_numpy(vectors)).ravel(),
                np.delete(vectors, np.s_[::3], 0),
            ]
        # Each word is asked once in either place. Arrays by the order of asking would give away which word is near.
        asked = self.task.target.questions(rows[::2])["item"].to_numpy().reshape(-1, 2)
        orders = rows.assign(item=asked.ravel(), candidate=0), rows.assign(item=asked[:, ::-1].ravel(), candidate=1)
        texts = [f"{anchor} {word}" for anchor, word in zip(words[::3].repeat(2), rows["word"], strict=True)]
        return found | {"texts": texts, "outputs": [x for order in orders for x in answer_arrays(self._answers, order)]}
