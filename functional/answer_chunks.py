"""The model's raw outputs, stored in chunks that are named by all that shapes them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from compose.job import Job
from compose.job.parts import read_part
from compose.storage import DELETE_PART, fingerprint, reading
from compose.tasks import Questions
from functional.scorer import Scorer


@dataclass(frozen=True)
class QuestionChunk:
    """Some questions, and the file that holds the model's raw output for each."""

    path: Path
    pass_name: str
    asked: Questions

    def __len__(self) -> int:
        return len(self.asked.items)


def part_places(job: Job, scorer: Scorer, parts: str = "parts") -> Callable[[str], Path]:
    """Make the function that says where the chunk with a given hash is stored, or is to be."""
    folder = job.stage_folder(scorer.folder) / parts
    # A name stands for its content, so a chunk that another condition or stage has stored serves this one too.
    paths = [*job.folder.parent.glob(f"*/*/{parts}/*.parquet"), *folder.glob("*.parquet")]
    stored = {path.stem: path for path in paths}
    return lambda name: stored.get(name, folder / f"{name}.parquet")


def plan_chunks(job: Job, scorer: Scorer) -> list[QuestionChunk]:
    """List the chunks of every pass over every prompt template that can be asked."""
    place = part_places(job, scorer)
    return [QuestionChunk(place(name), pass_name, asked) for name, pass_name, asked in job.planned(_named, scorer)]


def _named(job: Job, scorer: Scorer) -> list[tuple[str, str, Questions]]:
    chunks = []
    for prompt in scorer.prompts(job):
        for pass_name, questions in scorer.passes(job.task, prompt).items():
            for asked in questions:
                with job.task.naming_rows(asked.items):
                    chunks.append((fingerprint([job.model_inputs, *scorer.shaping(job, asked)]), pass_name, asked))
    return chunks


def read_passes(job: Job, scorer: Scorer, chunks: list[QuestionChunk]) -> dict[str, pd.DataFrame]:
    """Read each pass as a table with a row per prompt template and item, in the task's order."""
    tables: dict[str, list[pd.DataFrame]] = {}
    for chunk in chunks:
        asked = chunk.asked
        with reading(chunk.path, DELETE_PART):
            outputs = read_part(chunk.path, asked.items.index)[scorer.output].tolist()
        table = as_shown(job, asked).assign(candidates=asked.candidates, **{scorer.output: outputs})
        if asked.scored:
            table["lengths"] = [[one.length for one in row] for row in asked.scored]
        tables.setdefault(chunk.pass_name, []).append(table)
    return {name: in_order(parts).reset_index(drop=True) for name, parts in tables.items()}


def as_shown(job: Job, asked: Questions) -> pd.DataFrame:
    """Give the items with their `prompt` template, and the `text` that the model saw."""
    return asked.items.assign(prompt=asked.prompt, text=list(map(job.encoder.render, asked.contexts)))


def in_order(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Join chunks' rows template by template, and each template's in the order of their index."""
    return pd.concat(rows.sort_index() for _, rows in pd.concat(parts).groupby("prompt", sort=False))
