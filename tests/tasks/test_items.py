"""A task's items, for use without a study."""

import json
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM

from compose import Backbone, ComposeError, load_items
from compose.tasks.task import SPLITS
from tests.tasks.conftest import PROMPT
from tests.tiny import tiny_tokenizer

CHAT = [{"role": "user", "content": "Is it a gun?"}, {"role": "assistant", "content": "It is not"}]


def by_row(path, prompt=None, splits=("test",)):
    return {item.name.partition("/")[2]: item for split in splits for item in load_items(path, split, prompt)}


def test_an_item_has_its_rows_text_options_target_and_group(task_file, rows):
    second = {"name": "short", "context": "{{ other }}?", "choices": {"no": " Wrong", "yes": " Right"}}
    path = task_file(rows(40), group="word", prompts=[PROMPT, second], probe_text="{{ text }}. ", test_size=12)
    first, short, probed = (by_row(path, prompt, SPLITS) for prompt in (None, "short", "probe_text"))
    assert [(one["7"].text, list(one["7"].options)) for one in (first, short, probed)] == [
        ("Is it right? text 6\nAnswer:", [" No", " Yes"]),
        ("other 6?", [" Wrong", " Right"]),
        ("text 6.", []),
    ]
    found = [(item.classes[item.target], item.group) for item in (probed[str(at + 1)] for at in range(40))]
    assert found == [(row["label"], row["word"]) for row in rows(40)]
    groups = [{item.group for item in load_items(Path(path), split)} for split in SPLITS]
    assert all(groups) and sum(map(len, groups)) == 10


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"prompt": "3"}, 'no template "3". Choose 1 or probe_text'),
        ({"split": "train"}, 'is cross-validated, and has no split "train". Choose test'),
        ({"limit": 2.5}, "limit is 2.5"),
        ({"task": "lm_eval:winogrande"}, "in its own way"),
    ],
)
def test_what_a_task_lacks_is_named(task_file, rows, arguments, said):
    with pytest.raises(ComposeError, match=said):
        load_items(**{"task": task_file(rows(40))} | arguments)


def test_rows_that_are_left_out_are_announced(task_file, rows, caplog):
    table = rows(40)
    table[3]["label"] = "maybe"
    assert len(load_items(task_file(table, skip_invalid=True))) == 39
    assert "Invalid rows that are left out: 1" in caplog.text


def test_worked_examples_come_before_the_items_own_text(task_file, rows):
    for item in load_items(task_file(rows(40), shots=2, test_size=12)):
        assert item.text[: item.own_start].count("Answer: ") == 2
        assert item.text[item.own_start :] == f"Is it right? text {int(item.name.partition('/')[2]) - 1}\nAnswer:"


def test_the_target_points_at_the_right_option_wherever_that_is_shown(task_file):
    table = [
        {"q": f"q{at}", "listed": json.dumps([f"o{n}" for n in range(2 + at % 3)]), "gold": "o1"} for at in range(30)
    ]
    prompts = [{"context": "{{ q }}", "option": " {{ option }}"}]
    items = load_items(task_file(table, label=None, options="listed", correct="gold", prompts=prompts))
    assert {item.options[item.target] for item in items} == {" o1"}
    assert {item.target for item in items} == {0, 1, 2, 3} and {len(item.options) for item in items} == {2, 3, 4}


def test_numbers_spans_and_accepted_texts(task_file):
    table = [{"text": f"It is {at} high", "label": at / 2, "word": 2, "said": f"{at}|n{at}"} for at in range(30)]
    item = by_row(task_file(table, kind="number", prompts=None, probe_text="> {{ text }}", span={"word": "word"}))["12"]
    assert (item.target, [item.text[low:high] for ((low, high),) in item.spans]) == (5.5, ["11"])
    keys = {"kind": "open", "label": None, "correct": "said", "separator": "|", "prompts": [{"context": "{{ text }} "}]}
    item = by_row(task_file(table, **keys))["12"]
    assert (item.text, item.options, item.target) == ("It is 11 high", (), ("11", "n11"))


def test_a_conversation_is_only_ever_read_in_the_chat_template(task_file, tiny_llama):
    table = [{"chat": json.dumps([*CHAT, {"role": "user", "content": str(at)}]), "label": "no"} for at in range(4)]
    prompts = [PROMPT | {"context": "Is it right?"}]
    path = task_file(
        [*table, {"chat": json.dumps(CHAT), "label": "yes"}], messages="chat", prompts=prompts, probe=False
    )
    asked, lm = by_row(path)["5"], Backbone.load(tiny_llama)
    turns = [*CHAT, {"role": "user", "content": "Is it right?"}]
    tokens = tiny_tokenizer().apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
    plain = AutoModelForCausalLM.from_pretrained(tiny_llama)(**tokens, output_hidden_states=True).hidden_states
    torch.testing.assert_close(lm.hidden_states([asked.text], [2])[0], plain[2][:, -1], rtol=1e-4, atol=1e-4)
    for ask in (lambda: lm.score_choices([asked.text], [asked.options]), lambda: lm.generate([asked.text])):
        with pytest.raises(ComposeError, match="chat=True"):
            ask()
