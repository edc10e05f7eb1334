"""The model's raw outputs, stored in chunks that are named by all that shapes them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from compose.errors import ComposeError, first_line
from compose.job import Job
from compose.storage import atomic_write, fingerprint
from compose.tasks import Questions
from functional.methods import Method


@dataclass(frozen=True)
class Part:
    path: Path
    pass_name: str
    asked: Questions

    def write(self, column: str, outputs: list[Any]) -> None:
        with atomic_write(self.path) as partial:
            pd.DataFrame({column: outputs}).to_parquet(partial, index=False, write_page_checksum=True)

    def read(self, column: str) -> list[Any]:
        try:
            table = pd.read_parquet(self.path, page_checksum_verification=True)
        except (OSError, ValueError) as error:
            raise self._damaged(first_line(error)) from None
        if list(table) != [column] or len(table) != len(self.asked.items):
            raise self._damaged("it holds other rows than its name stands for")
        return table[column].tolist()

    def _damaged(self, how: str) -> ComposeError:
        return ComposeError(
            f"{self.path} is damaged ({how}). Delete that one file and run the same command: the rest is kept."
        )


def plan_parts(job: Job, method: Method) -> list[Part]:
    """Every pass over every wording that can be asked."""
    folder, parts = job.folder / method.name / "parts", []
    for prompt in job.task.spec.prompts:
        for pass_name, chunks in method.passes(job.task, prompt, job.chat).items():
            for asked in chunks:
                name = fingerprint([job.model_inputs, method.settings, asked.contexts, asked.candidates])
                parts.append(Part(folder / f"{name}.parquet", pass_name, asked))
    return parts


def missing_parts(parts: list[Part]) -> list[Part]:
    """Those still to be asked. Parts with the same texts are one file, and are asked once."""
    return list({part.path: part for part in parts if not part.path.is_file()}.values())


def gather(job: Job, method: Method, parts: list[Part]) -> dict[str, pd.DataFrame]:
    """For each pass, a row per wording and item, in the task's order."""
    render = job.model.encoder(job.chat).render
    chunks: dict[str, list[pd.DataFrame]] = {}
    for part in parts:
        asked = part.asked
        shown = {"prompt": asked.prompt, "text": list(map(render, asked.contexts)), "candidates": asked.candidates}
        table = asked.items.assign(**shown, **{method.output: part.read(method.output)})
        chunks.setdefault(part.pass_name, []).append(table)
    return {name: _in_order(pd.concat(tables)) for name, tables in chunks.items()}


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([own.sort_index() for _, own in table.groupby("prompt", sort=False)], ignore_index=True)
