"""The runner, on a stage that squares numbers."""

import random
import signal
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd
import pytest

from compose.activations.choice_scores import Query
from compose.engine.lazy import LazyModel
from compose.errors import ComposeError
from compose.job import Cost, Job, JobWork, Outcome, Stage
from compose.job.chunks import ChunkModule
from compose.job.parts import read_part, write_part
from compose.job.pipeline import pipeline
from compose.models.spec import ModelSpec
from compose.results import Score, StageResult
from compose.storage import is_stored, write_lock
from compose.tasks import load_task
from tests.study.harness import Fork, count_steps, kill_at


@dataclass(frozen=True)
class Number:
    path: Path
    value: int

    def __len__(self):
        return 1


@dataclass(frozen=True)
class Squares(Stage):
    """A negative number does not fit the model, and 13 fails in it."""

    numbers: tuple[int, ...] = (1, 2, 3)
    waits: bool = False
    calls: list = field(default_factory=list)

    def work(self, job):
        return [Squaring(job, self)]

    def take(self, kind="compute"):
        found = [value for called, value in self.calls if called == kind]
        self.calls[:] = [call for call in self.calls if call[0] != kind]
        return found


class Squaring(JobWork):
    def __init__(self, job, stage):
        super().__init__(job, "squares")
        self.stage, self.waits_for_lock = stage, stage.waits
        self.chunks = [Number(self.folder / "parts" / f"{value}.parquet", value) for value in stage.numbers]

    @property
    def inputs(self):
        return self.job.model_inputs | {"numbers": self.stage.numbers}

    def missing(self):
        return [chunk for chunk in self.chunks if not is_stored(chunk.path)]

    def cost(self, chunk):
        self.stage.calls.append(("check", chunk.value))
        if chunk.value < 0:
            raise ComposeError("it is too long.")
        return Cost(chunk.value, 8)

    def compute(self, chunk, backbone, progress):
        if chunk.value == 13:
            raise ComposeError("it is unlucky.")
        self.stage.calls.append(("compute", chunk.value))
        write_part(chunk.path, pd.DataFrame({"square": [chunk.value**2]}))

    def assemble(self, logger):
        table = pd.concat(read_part(chunk.path, pd.Index([chunk.value])) for chunk in self.chunks)
        scores = [("behaviour", "squares", table["square"].sum()), ("baseline", "constant", 1)]
        return Outcome([Score(view, method, "sum", float(value), len(table)) for view, method, value in scores], table)


@pytest.fixture(scope="module")
def template(tiny_llama):
    return Job(Path(), LazyModel(ModelSpec(tiny_llama, device="cpu")), load_task("mini-plane", limit=6))


@pytest.fixture
def job(template, tmp_path):
    return replace(template, out=tmp_path / "run")


def total(job):
    result = StageResult.read(job.folder / "squares")
    return result and result.scores[0].value


def stamp(job):
    return (job.folder / "squares" / "result.json").stat().st_ino


def test_a_current_result_needs_neither_its_chunks_nor_the_model(job, monkeypatch):
    (stage := Squares()).run(job)
    assert (stage.take(), total(job)) == ([1, 2, 3], 14)
    before = stamp(job)
    (job.folder / "squares" / "parts" / "2.parquet").unlink()
    monkeypatch.delattr(LazyModel, "backbone")
    stage.run(job)
    assert (stage.cost(job), stage.take(), stamp(job)) == (Cost(), [], before)


def test_other_inputs_compute_only_the_new_chunks(job):
    Squares().run(job)
    stage = Squares((2, 3, 4))
    assert stage.cost(job) == Cost(4, 8)
    stage.run(job)
    assert (stage.take(), total(job)) == ([4], 29)
    assert stage.take("check") == [4]  # what the estimate has checked is not checked again


def test_a_new_description_or_a_damaged_table_is_assembled_from_the_chunks(job):
    Squares().run(job)
    job = replace(job, task=replace(job.task, spec=job.task.spec.model_copy(update={"description": "Anew."})))
    (stage := Squares()).run(job)
    assert StageResult.read(job.folder / "squares").subject.description == "Anew."
    (job.folder / "squares" / "predictions.parquet").write_bytes(b"PAR1")
    assert total(job) is None
    stage.run(job)
    assert (stage.take(), total(job)) == ([], 14)


@pytest.mark.parametrize("what", ["weights", "dtype", "test items", "seed"])
def test_a_result_of_something_else_is_replaced_only_when_told_to(job, what):
    Squares().run(job)
    old = StageResult.read(job.folder / "squares")
    subject = {"weights": {"weights": "other"}, "test items": {"test_items": "other"}, "seed": {"seed": 9}}
    inputs = old.inputs | ({"dtype": "bfloat16"} if what == "dtype" else {})
    replace(old, subject=replace(old.subject, **subject.get(what, {})), inputs=inputs).write(old.predictions(), {})
    stage = Squares((5,))
    for call in (stage.cost, stage.run):
        with pytest.raises(ComposeError, match=f"made with other {what}. Choose another --out, or pass --overwrite"):
            call(job)
    assert (stage.calls, total(job)) == ([], 14)
    stage.run(replace(job, overwrite=True))
    assert total(job) == 25


def test_every_chunk_is_checked_before_the_model_loads(job, monkeypatch):
    monkeypatch.delattr(LazyModel, "backbone")
    with pytest.raises(ComposeError, match="too long"):
        Squares((1, -1)).run(job)
    assert not (job.folder / "squares").exists()


def test_a_failure_keeps_the_finished_chunks_and_the_old_result(job):
    Squares((1,)).run(job)
    with pytest.raises(ComposeError, match="unlucky"):
        Squares((2, 13, 3)).run(job)
    assert total(job) == 1
    (stage := Squares((2, 3))).run(job)
    assert (stage.take(), total(job)) == ([3], 13)


def test_a_second_writer_stops_and_a_leftover_lock_blocks_nobody(job):
    with write_lock(job.folder / "squares"), pytest.raises(ComposeError, match="another process is writing"):
        Squares().run(job)
    (job.folder / ".squares.lock").touch()
    Squares().run(job)
    assert total(job) == 14


def test_work_that_several_jobs_share_waits_its_turn(job):
    second = threading.Thread(target=Squares(waits=True).run, args=[job])
    with write_lock(job.folder / "squares"):
        second.start()
        second.join(0.3)
        assert total(job) is None
    second.join()
    assert total(job) == 14


def test_chunks_that_the_trainer_skips_give_no_result(job):
    with pytest.raises(ComposeError, match="left some items unasked"):
        Squares().run(replace(job, trainer_options={"limit_test_batches": 2}))
    assert total(job) is None


def test_a_second_stage_of_one_class_goes_by_its_key(job):
    Squares().run(job.for_stage("more", "more"))
    assert [s.method for s in StageResult.read(job.folder / "squares-more").scores] == ["squares:more", "constant"]


def test_a_kill_at_any_moment_leads_to_the_same_result(job, tmp_path):
    numbers = (1, 2, 3, 4, 5)
    Squares(numbers).run(job)
    expected, left = StageResult.read(job.folder / "squares"), set()
    steps = count_steps("whole", lambda: Squares(numbers).run(replace(job, out=tmp_path / "whole")))
    for moment in random.Random(0).sample(range(steps), 16):
        killed = replace(job, out=tmp_path / f"killed-{moment}")
        action = kill_at(moment, killed.out.name, lambda killed=killed: Squares(numbers).run(killed))
        assert Fork(action).wait()[0] == -signal.SIGKILL
        finished = {int(part.stem) for part in killed.folder.glob("squares/parts/*.parquet")}
        (stage := Squares(numbers)).run(killed)
        assert stage.take() == sorted(set(numbers) - finished)
        result = StageResult.read(killed.folder / "squares")
        assert result.scores == expected.scores and result.predictions().equals(expected.predictions())
        assert not list(killed.out.rglob("*.partial"))
        left.add(len(finished))
    assert len(left) >= 5


def test_a_write_beside_the_next_chunk_is_finished_and_its_failure_is_raised():
    written = []

    def step(number):
        def write():
            if number == 13:
                raise ComposeError("the disk is full.")
            written.append((number, threading.current_thread() is threading.main_thread()))

        return write

    ChunkModule(step, overlap=True).run([1, 2, 3], None, {})
    assert written == [(1, False), (2, False), (3, False)]
    for numbers in ([4, 13], [13, 5]):
        with pytest.raises(ComposeError, match="the disk is full"):
            ChunkModule(step, overlap=True).run(numbers, None, {})
    assert written[3:] == [(4, False)]


class Asks(Stage):
    def requests(self, job):
        return [Query(job.key, (" a",), (1,), "test/1")]


class Serves(Stage):
    def serves(self, job):
        return job.shared.requests()[:1]

    def probed_layers(self, job):
        return [0, 3]


def test_a_pass_is_offered_what_comes_after_it_and_those_stages_learn_what_it_takes(job):
    stages = {"before": Asks(), "pass": Serves(), "first": Asks(), "second": Asks()}
    shared = {own.key: own.shared for own, _ in pipeline(job, [(key, "", stage) for key, stage in stages.items()])}
    assert [query.context for query in shared["pass"].requests()] == ["first", "second"]
    assert [query.context for query in shared["second"].promised()] == ["first"]
    assert not shared["before"].promised() and shared["before"].layers() == [0, 3]
    assert (job.shared.requests(), job.shared.layers()) == ([], None)
