"""BLiMP beside minicons and BEAR beside lm-pub-quiz, which are the tools that their results are published with."""

from collections.abc import Iterator
from contextlib import redirect_stderr
from functools import partial
from io import StringIO
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from transformers import AutoModelForMaskedLM, AutoTokenizer

from benchmarks.engine import scorers
from benchmarks.lineup import Lineup
from benchmarks.made_up import Asked
from benchmarks.peers.torch_tools import TorchTools, with_kernels
from benchmarks.race import OURS, STOCK, Outcome, race, within
from benchmarks.workloads import Workload, public_task
from compose import Backbone

MASKED_MODEL = "FacebookAI/roberta-base"
_RELATION = "P36"  # capitals


def blimp(lineup: Lineup) -> Iterator[Outcome]:
    from minicons.scorer import MaskedLMScorer

    setting, work = lineup.setting, "Pseudo-log-likelihood on BLiMP, RoBERTa-base"
    asked = setting.asked(Workload("blimp", 1, 16))
    sentences, tokenizer = [text for _, text in asked.pairs], AutoTokenizer.from_pretrained(MASKED_MODEL)
    lm = Backbone.load(MASKED_MODEL, dtype=setting.dtype, device=setting.device)

    def load(stock: bool) -> Any:
        model = AutoModelForMaskedLM.from_pretrained(MASKED_MODEL, dtype=getattr(torch, setting.dtype))
        scorer = MaskedLMScorer(with_kernels(model.to(setting.device), stock), setting.device, tokenizer)
        scorer.sequence_score(tokenizer(sentences[:1]))
        return scorer

    def theirs(scorer: Any, size: int) -> Tensor:
        order = torch.tensor(list(map(len, tokenizer(sentences).input_ids))).argsort()
        scores = torch.empty(len(sentences))
        for index in order.split(size):
            # minicons would tokenise text through a method that transformers 5 has removed.
            tokens = tokenizer([sentences[i] for i in index], padding=True)
            scores[index] = torch.stack(scorer.sequence_score(tokens, torch.sum, PLL_metric="within_word_l2r")).cpu()
        return scores

    lm.score(asked.pairs[:1])
    # Each sentence is a row for each of its tokens.
    tuned = lineup.tuned(work, "minicons", partial(theirs, load(False)), setting.batch_sizes(12))
    contenders = {OURS: lambda: torch.cat(lm.score_choices(asked.contexts, asked.candidates)), "minicons": tuned}
    if setting.device == "cpu":
        contenders[STOCK] = partial(theirs, load(True), tuned.args[-1])
    yield race(work, len(asked), "minicons", contenders, within(setting.tolerance), setting.rounds)


def bear(lineup: Lineup) -> Iterator[Outcome]:
    from lm_pub_quiz import Evaluator, Relation

    from compose.tasks import questions

    setting, task, work = lineup.setting, public_task("bear"), f"One BEAR relation ({_RELATION})"
    whole = questions(task, task.spec.prompts[0])
    facts = whole.items.index[whole.items["slice:relation"] == _RELATION][: setting.scaled(6)]
    sample = whole[facts.tolist()]
    cells = task.cells.loc[task.items.index[task.items["item"].isin(sample.items["item"])]]
    # The task rotates each fact's options, and lm-pub-quiz has one order for them all.
    asked = Asked(sample.contexts, [sorted(statements) for statements in sample.candidates], [])
    template = cells["templates_1"].iloc[0]
    before, after = template.replace("[X]", cells["sub_label"].iloc[0]).split("[Y]")
    answers = pd.Series([text[len(before) : len(text) - len(after)] for text in asked.candidates[0]])
    table = cells[["sub_label", "obj_id"]].reset_index(drop=True)
    relation = Relation(_RELATION, templates=[template], answer_space=answers, instance_table=table, lazy_options=None)

    def evaluator(tools: TorchTools) -> Any:
        tokenizer = AutoTokenizer.from_pretrained(setting.model)  # it changes the one that it is given
        return Evaluator.from_model(tools.model, "CLM", tokenizer=tokenizer, device=setting.device)

    def theirs(evaluator: Any, size: int) -> Tensor:
        with redirect_stderr(StringIO()):  # its progress bar
            result = evaluator.evaluate_relation(relation, template_index=0, batch_size=size)
        return torch.tensor(result.instance_table["pll_scores"].tolist()).flatten()

    contenders = scorers(lineup, work, asked, setting.batch_sizes())
    # Its batch never holds more than one fact's statements.
    sizes = [len(answers) // 2, len(answers)]
    tuned = contenders["lm-pub-quiz"] = lineup.tuned(
        work, "lm-pub-quiz", partial(theirs, evaluator(lineup.tools)), sizes
    )
    if lineup.stock:
        contenders[STOCK] = partial(theirs, evaluator(lineup.stock), tuned.args[-1])
    check = within(setting.tolerance)
    yield race(work, len(asked), "lm-pub-quiz", contenders, check, setting.rounds, statements=len(asked.pairs))
