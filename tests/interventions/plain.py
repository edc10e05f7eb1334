"""What the stage's margins must equal: a job's edits, fitted afresh and run with plain hooks."""

import pytest
import torch
from concept_erasure import LeaceEraser
from safetensors.torch import load_file

from compose.activations import Activations
from compose.tasks import probe_texts, questions
from functional.interventions.plan import EditPlan
from functional.interventions.probe import FittedProbe
from tests.interventions.hooks import Hooked


class Plain:
    """The job's items, edited with plain hooks."""

    def __init__(self, job):
        self.model, self.job = Hooked(job.model.spec.name), job
        self.contexts = {}
        for split in ("train", "test"):
            asked = questions(job.task, job.task.spec.prompts[0], split)
            self.contexts.update(zip(asked.items["item"], asked.contexts, strict=True))

    def states(self, item):
        """[tokens, width], at layer 3."""
        return self.model.run(self.tokens(self.contexts[item]))[1][:, 3]

    def filled(self, item):
        tokens, fixed = self.tokens(self.contexts[item]), len(self.tokens("True or false:"))
        return range(fixed + (self.model.tokenizer.decode(tokens[fixed]) == " "), len(tokens))

    def tokens(self, text):
        if not self.job.chat:
            return self.model.tokenizer(text).input_ids
        turn = [{"role": "user", "content": text}]
        return self.model.tokenizer.apply_chat_template(turn, add_generation_prompt=True).input_ids

    def margin(self, item, layer, change, at=None):
        head = self.tokens(self.contexts[item])
        edit = (layer, at or range(len(head) - 1, len(head)), change)
        words = [word.strip() if self.job.chat else word for word in self.job.task.spec.prompts[0].choices.values()]
        wholes = [head + self.model.tokenizer(word, add_special_tokens=False).input_ids for word in words]
        (first, second), _ = self.model.scores(wholes, len(head), *edit)
        return pytest.approx(float(second - first), abs=2e-3)

    def word(self, item):
        """The positions of the adjective, where it last stands."""
        context, task = self.contexts[item], self.job.task
        adjective = task.cells[task.spec.words[0]][task.items["item"] == item].item()
        before = context[: context.rindex(f" {adjective} ")]
        start = len(self.tokens(before))
        # The tiny tokenizer may leave the space before a word as a token of its own.
        tokens = self.tokens(f"{before} {adjective}")
        return range(start + (self.model.tokenizer.decode(tokens[start]) == " "), len(tokens))


def leace(x, y):
    eraser = LeaceEraser.fit(x.double(), torch.as_tensor(y), constrain_cov_trace=False, svd_tol=1e-9)
    return lambda states: eraser(states.double()).float()


def training_states(job):
    cache = Activations.open(job.folder)
    return cache.layer(3, "train"), torch.tensor(cache.items.query("split == 'train'")["label"].to_numpy())


def plan_of(job, stage):
    texts = probe_texts(job.task, job.pooling)
    return EditPlan.of(job, stage, texts, FittedProbe.of(job, texts))


def random_direction(job, stage, row):
    """The draw that the product dealt to this row. All else about a control is worked out afresh."""
    plan = plan_of(job, stage)
    order = job.task.items["item"].iloc[[case.row for part in plan.parts for case in part.cases]].tolist()
    direction = load_file(plan.folds[0].directions)["probed/3/random"]
    direction = direction[order.index(row.item) * stage.controls + row.control - 1, 0]
    return direction / direction.norm()


def random_removal(x, y, direction):
    """What is taken from a state: its part along `direction`, scaled to the size of LEACE's change of `x`."""

    def along(states):
        return torch.outer((states - x.mean(dim=0)) @ direction, direction)

    gain = (leace(x, y)(x) - x).norm() / along(x).norm()
    return lambda states: gain * along(states)
