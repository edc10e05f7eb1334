"""What comes before a study is run: estimating its cost, and downloading what it needs."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from huggingface_hub import constants as hub_constants
from tqdm import tqdm

from compose.errors import ComposeError
from compose.job import Cost
from compose.job.pipeline import Steps
from compose.storage import shown_size
from compose.study.config import Study
from compose.study.failures import Failures
from compose.study.plan import Plan, chosen_models, chosen_tasks, control_steps
from compose.study.steps import runnable
from compose.tasks import Task

_WITHOUT_KERNELS = (
    "fetched, but not the kernels for its quantised weights, which depend on the GPU. "
    "Run it once with a network, on the same kind of GPU and with the same cache folders."
)


def estimate(plan: Plan) -> None:
    """Print the work that is still to do. No weights are read, and nothing is written to the run folder."""
    from compose.engine.memory import memory_needed
    from compose.models.devices import held_now

    study, failures, held, memory = plan.study, Failures(), held_now(), list[str]()
    rows, total, downloads, caches, answer_states = [], Cost(), 0, [0], 0
    for index, choice in tqdm(plan.models.items(), desc="Checking models", leave=False, disable=None):
        with failures.of(choice):
            model = plan.model(choice)
            download, work = model.checkpoint.download_size(), list(filter(None, map(runnable, plan.work(model))))
            if study.random_weights:
                untrained = plan.model(choice, untrained=True)
                work += [control_steps(steps, untrained) for steps in work]
            costs = [cost for steps in work for cost in _costs(steps)]
            cost = sum((part for _, part in costs), Cost())
            rows.append((str(index), str(choice), f"{cost.tokens:,}", shown_size(cost.bytes), shown_size(download)))
            total, downloads = total + cost, downloads + download
            extracted = [part.bytes for states_for, part in costs if states_for == "probes"]
            caches += [sum(extracted)] if study.transfer else extracted  # then all of a model's wait for its last task
            answer_states += sum(part.bytes for states_for, part in costs if states_for == "errors")
            peak = memory_needed(model, cost.tokens, max(extracted, default=0), held)
            on_device = f"{shown_size(peak.device)} of the device's memory and " if peak.device else ""
            takes = f"In {model.spec.dtype}, {choice} takes {on_device}{shown_size(peak.host)} of the host's memory."
            memory += filter(None, [takes, peak.misfit])
    for task, _ in plan.tasks:
        print(_described(task))
    if rows:
        rows.append(("", "total", f"{total.tokens:,}", shown_size(total.bytes), shown_size(downloads)))
        columns = ["index", "model", "tokens to compute", "disk needed", "weights to download"]
        print("\n" + pd.DataFrame(rows, columns=columns).to_string(index=False))
        results = total.bytes - sum(caches) - answer_states  # those of every model stay until the last has run
        at_once = answer_states + (max(caches) if study.prune else sum(caches))
        needs = [(study.scratch, at_once), (study.out, results)] if study.scratch else [(study.out, results + at_once)]
        if downloads:
            needs.append((Path(hub_constants.HF_HUB_CACHE), downloads))
        print("", *memory, *_room(needs), sep="\n")
        if study.random_weights is not False and any(caches):
            print("The untrained control, where a verdict rests on it, extracts a task once more.")
    failures.raise_any()


def _costs(steps: Steps) -> list[tuple[str | None, Cost]]:
    """Give each stage's cost, with the probe whose states it stores."""
    costs = [(stage.control_for if stage.states_folder(job) else None, stage.cost(job)) for job, stage in steps]
    for job, _ in steps:
        job.forget_plans()
    return list(costs)


def fetch(study: Study) -> None:
    """Download the study's data and models into the Hugging Face caches, where an offline run finds them."""
    if not study.models and not study.tasks:
        raise ComposeError("there is nothing to fetch. Give --config, --models or --tasks.")
    models, failures = chosen_models(study), Failures()
    for task in chosen_tasks(study):  # loading a hub data set is what caches it
        print(_described(task))

    from compose.models.checkpoint import Checkpoint
    from compose.models.sizes import needs_hub_kernels

    for choice in models.values():
        with failures.of(choice):
            (checkpoint := Checkpoint(study.model_spec(choice))).fetch()
            print(f"{choice}: {_WITHOUT_KERNELS if needs_hub_kernels(checkpoint.config) else 'ready'}")
    failures.raise_any()
    print("Where there is no network, run with HF_HUB_OFFLINE=1 and the same cache folders.")


def _described(task: Task) -> str:
    sizes = ", ".join(f"{n:,} {split}" for split, n in task.items["split"].value_counts(sort=False).items())
    return f"{task.name}{f' (fold {task.fold})' if task.fold != 1 else ''}: {sizes}"


def _room(needs: Sequence[tuple[Path, int]]) -> Iterator[str]:
    """A sentence for each folder, and one more where folders fit alone but not on the disk that they share."""
    disks = defaultdict(list)
    for folder, needed in needs:
        whole = folder.resolve()
        existing = next(place for place in (whole, *whole.parents) if place.exists())
        free = shutil.disk_usage(existing).free
        disks[existing.stat().st_dev].append((str(folder), needed, free))
        lack = ", which is too little" * (free < needed)
        yield f"{folder} needs {shown_size(needed)}, and {shown_size(free)} is free{lack}."
    for sharing in disks.values():
        folders, sizes, frees = zip(*sharing, strict=True)
        if max(sizes) <= min(frees) < sum(sizes):
            yield f"{' and '.join(folders)} share a disk, which has too little room for their {shown_size(sum(sizes))}."
