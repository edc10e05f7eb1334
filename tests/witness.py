"""Stages of a user's own, which record the process that ran each of five chunks."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from compose.errors import ComposeError
from compose.job import Cost, Job
from compose.loops.chunks import ModelModule, run_chunks
from compose.loops.processes import rank_and_size


@dataclass(frozen=True)
class Note:
    path: Path


class Recorder(ModelModule):
    """The model's name says what befalls the second process."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def test_step(self, batch):
        is_second = rank_and_size()[0] == 1
        if is_second and self.model.endswith("doomed"):
            raise ComposeError("this chunk is doomed.")
        if is_second and "killed" in self.model:
            os.kill(os.getpid(), signal.SIGKILL)
        if self.model.endswith("killed-unnoticed"):
            time.sleep(120)
        with batch.path.open("a") as file:
            file.write(f"{os.getpid()}\n")
        self.progress(1)


def work_of(job):
    return Recorder(job.subject.model), [Note(job.folder / f"{job.key}-{number}.txt") for number in range(5)]


class Plain:
    """It has only `run` and `cost`."""

    def run(self, job: Job) -> None:
        done = []
        job.folder.mkdir(parents=True, exist_ok=True)
        run_chunks(job, *work_of(job), done.append)
        with (job.folder / f"{job.key}.progress").open("a") as file:
            file.write(str(round(sum(done))))

    def cost(self, job: Job) -> Cost:
        return Cost()


class Shared(Plain):
    def chunks(self, job):
        return work_of(job)
