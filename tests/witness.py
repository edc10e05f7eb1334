"""Stages of a user's own, which record the process that ran each of five chunks."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from compose.errors import ComposeError
from compose.job import Cost, Job, JobWork, Stage
from compose.job.processes import rank_and_size


@dataclass(frozen=True)
class Note:
    path: Path

    def __len__(self):
        return 1


class Recording(JobWork):
    """The model's name says what befalls the second process."""

    def missing(self):
        return [Note(self.job.folder / f"{self.name}-{number}.txt") for number in range(5)]

    def compute(self, chunk, backbone, progress):
        is_second, model = rank_and_size()[0] == 1, self.subject.model
        if is_second and model.endswith("doomed"):
            raise ComposeError("this chunk is doomed.")
        if is_second and "killed" in model:
            os.kill(os.getpid(), signal.SIGKILL)
        if model.endswith("killed-unnoticed"):
            time.sleep(120)
        with chunk.path.open("a") as file:
            file.write(f"{os.getpid()}\n")
        progress(1)


class Shared(Stage):
    def work(self, job):
        return [Recording(job, job.key)]


class Plain:
    """It has only `run` and `cost`, so the other processes cannot know its chunks."""

    def run(self, job: Job) -> None:
        Shared().run(job)

    def cost(self, job: Job) -> Cost:
        return Cost()
