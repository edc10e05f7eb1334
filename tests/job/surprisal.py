"""A user's stage in one file: how unlikely the model finds each test item's question."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from compose.job import Cost, JobWork, Outcome, Stage
from compose.job.parts import read_part, write_part
from compose.results import Score
from compose.storage import fingerprint, is_stored
from compose.tasks import questions


@dataclass(frozen=True)
class Surprisal(Stage):
    chunk_size: int = 4

    folder = "surprisal"

    def work(self, job):
        return [Scoring(job, self.chunk_size)]


@dataclass(frozen=True)
class Texts:
    path: Path
    texts: pd.Series

    def __len__(self):
        return len(self.texts)


class Scoring(JobWork):
    def __init__(self, job, size):
        super().__init__(job, Surprisal.folder)
        asked = questions(job.task, job.task.spec.prompts[0])
        self.items = asked.items.assign(text=asked.contexts)
        parts = [self.items["text"][start : start + size] for start in range(0, len(self.items), size)]
        self.chunks = [Texts(self.folder / "parts" / fingerprint([job.model_inputs, *part]), part) for part in parts]

    @property
    def inputs(self):
        return self.job.model_inputs | {"text": fingerprint(self.items["text"])}

    def missing(self):
        return [chunk for chunk in self.chunks if not is_stored(chunk.path)]

    def cost(self, chunk):
        encoder = self.job.encoder
        return Cost(encoder.scoring_cost(encoder.answers(["Q:"] * len(chunk), [[f" {t}"] for t in chunk.texts])))

    def compute(self, chunk, backbone, progress):
        scores = backbone.score([("Q:", f" {text}") for text in chunk.texts], progress=progress)
        write_part(chunk.path, pd.DataFrame({"nats": -scores.numpy()}))

    def assemble(self, logger):
        table = self.items.join(pd.concat(read_part(chunk.path, chunk.texts.index) for chunk in self.chunks))
        return Outcome([Score("behaviour", "surprisal", "nats", float(table["nats"].mean()), len(table))], table)
