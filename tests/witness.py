"""A stage that records which process ran each of five chunks. The second process fails on a model named `doomed`."""

import os

from compose.errors import ComposeError
from compose.job import Cost, Job
from compose.loops.chunks import ModelModule, run_chunks


class Recorder(ModelModule):
    def __init__(self, doomed):
        super().__init__()
        self.doomed, self.first = doomed, os.getpid()

    def test_step(self, batch):
        if self.doomed and os.getpid() != self.first:
            raise ComposeError("this chunk is doomed.")
        with batch.open("a") as file:
            file.write(f"{os.getpid()}\n")
        self.progress(1)


class Witness:
    def run(self, job: Job) -> None:
        done = []
        chunks = [job.folder / f"chunk-{number}.txt" for number in range(5)]
        job.folder.mkdir(parents=True, exist_ok=True)
        run_chunks(job, Recorder(job.subject.model.endswith("doomed")), chunks, done.append)
        (job.folder / "progress.txt").write_text(str(round(sum(done))))

    def cost(self, job: Job) -> Cost:
        return Cost()
