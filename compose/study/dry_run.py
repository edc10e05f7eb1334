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
from compose.study.config import Study
from compose.study.failures import Failures
from compose.study.plan import Plan, chosen_models, chosen_tasks, control_steps
from compose.study.steps import runnable
from compose.tasks import Task


def estimate(plan: Plan) -> None:
    """Print the work that is still to do. No weights are read, and nothing is written to the run folder."""
    study, failures = plan.study, Failures()
    rows, total, downloads, caches, answer_states = [], Cost(), 0, [0], 0
    for index, choice in tqdm(plan.models.items(), desc="Checking models", leave=False, disable=None):
        with failures.of(choice):
            model = plan.model(choice)
            download, work = model.checkpoint.download_size(), list(filter(None, map(runnable, plan.work(model))))
            if study.random_weights:
                untrained = plan.model(choice, untrained=True)
                work += [control_steps(steps, untrained) for steps in work]
            steps = (step for of_task in work for step in of_task)
            costs = [(stage.control_for if stage.states_folder(job) else None, stage.cost(job)) for job, stage in steps]
            cost = sum((part for _, part in costs), Cost())
            rows.append((str(index), str(choice), f"{cost.tokens:,}", _size(cost.bytes), _size(download)))
            total, downloads = total + cost, downloads + download
            extracted = [part.bytes for states_for, part in costs if states_for == "probes"]
            caches += [sum(extracted)] if study.transfer else extracted  # then all of a model's wait for its last task
            answer_states += sum(part.bytes for states_for, part in costs if states_for == "errors")
    for task, _ in plan.tasks:
        print(_described(task))
    if rows:
        rows.append(("", "total", f"{total.tokens:,}", _size(total.bytes), _size(downloads)))
        columns = ["index", "model", "tokens to compute", "disk needed", "weights to download"]
        print("\n" + pd.DataFrame(rows, columns=columns).to_string(index=False))
        results = total.bytes - sum(caches) - answer_states  # those of every model stay until the last has run
        at_once = answer_states + (max(caches) if study.prune else sum(caches))
        needs = [(study.scratch, at_once), (study.out, results)] if study.scratch else [(study.out, results + at_once)]
        if downloads:
            needs.append((Path(hub_constants.HF_HUB_CACHE), downloads))
        print("", *_room(needs), sep="\n")
        if study.random_weights is not False and any(caches):
            print("The untrained control, where a verdict rests on it, extracts a task once more.")
    failures.raise_any()


def fetch(study: Study) -> None:
    """Download the study's data and models into the Hugging Face caches, where an offline run finds them."""
    if not study.models and not study.tasks:
        raise ComposeError("there is nothing to fetch. Give --config, --models or --tasks.")
    models, failures = chosen_models(study), Failures()
    for task in chosen_tasks(study):  # loading a hub data set is what caches it
        print(_described(task))

    from compose.models.checkpoint import Checkpoint

    for choice in models.values():
        with failures.of(choice):
            Checkpoint(study.model_spec(choice)).fetch()
            print(f"{choice}: ready")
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
        yield f"{folder} needs {_size(needed)}, and {_size(free)} is free{', which is too little' * (free < needed)}."
    for sharing in disks.values():
        folders, sizes, frees = zip(*sharing, strict=True)
        if max(sizes) <= min(frees) < sum(sizes):
            yield f"{' and '.join(folders)} share a disk, which has too little room for their {_size(sum(sizes))}."


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
