"""What an lm-eval task becomes: its splits, its worked examples, and what is refused."""

import os
import random
import sys
from pathlib import Path

import pytest

from compose import ComposeError, load_probe, trace
from compose.cli.task_commands import show
from compose.tasks import load_task, multiple_choice, probe_texts, questions
from compose.tasks.checks import notes_on
from compose.tasks.compared import with_examples
from compose.tasks.marking import marking_function
from tests.harness.layouts import ARC, GSM8K, HELLASWAG, TASKS, WINOGRANDE, arc, changed, drawn, mmlu, write_rows
from tests.study.harness import PROBES_ONLY, run

ANATOMY = TASKS / "mmlu/default/mmlu_anatomy.yaml"
TESTED = {ARC: "test", GSM8K: "test", WINOGRANDE: "validation"}


def loaded(file, **options):
    return load_task(f"lm_eval:{file}", **options)


def asked(task, split="test"):
    return questions(task, task.spec.prompts[0], split)


def sizes(task):
    return task.items["split"].value_counts().to_dict()


def flags(task):
    return {note.flag for note in notes_on(task)}


def test_every_test_document_is_tested_and_no_copy_of_one_is_learnt_from():
    task = loaded(changed(ARC, num_fewshot=1, fewshot_config={"samples": [arc(random.Random(0), 0)]}))
    assert sizes(task) == {"train": 24, "validation": 8, "test": 26}
    assert flags(task) == {"repeats_taken_out", "repeated_rows"}
    groups = task.items.query("split == 'test'")["group"].tolist()
    assert groups[:2] == groups[-2:]
    assert task.where("test/3") == "the test documents of changed, doc_id 2"


def test_options_are_not_lettered_if_the_right_one_keeps_its_place():
    mixed, fixed = loaded(ARC), loaded(changed(ARC, doc_to_target=0))
    assert multiple_choice(mixed, mixed.spec.prompts[0]).contexts
    with pytest.raises(ComposeError, match="favour one place"):
        multiple_choice(fixed, fixed.spec.prompts[0])


def test_a_validation_split_that_is_tested_chooses_nothing():
    assert sizes(loaded(HELLASWAG)) == {"train": 12, "validation": 4, "test": 24}
    assert sizes(loaded(HELLASWAG, limit=4)) == {"train": 4, "validation": 4, "test": 4}


@pytest.mark.parametrize("training", [None, "dev", "test"])
def test_without_enough_training_documents_all_test_documents_are_cross_validated(training):
    rows = drawn(mmlu, dev=5, test=1100)
    write_rows("cais/mmlu", "anatomy", rows)
    task = loaded(changed(ANATOMY, training_split=training))
    assert task.items["label"].tolist() == [row["answer"] for row in rows["test"]]
    assert task.items["cv_fold"].nunique() == 5
    assert ("unused_splits" in flags(task)) == (training == "dev")


@pytest.mark.parametrize("file", [ARC, WINOGRANDE, GSM8K], ids=lambda file: file.parent.name)
@pytest.mark.parametrize("description", ["", "{{ 1 + 1 }} examples follow.\n"])
def test_no_training_document_is_among_its_own_worked_examples(file, description):
    examples = {"sampler": "first_n", "split": "train"}
    task = loaded(
        changed(file, num_fewshot=3, fewshot_config=examples, test_split=TESTED[file], description=description)
    )
    places = {task.where(item) for item in task.items["item"]}
    assert [f"the train documents of changed, doc_id {at}" in places for at in range(4)] == [False] * 3 + [True]
    assert "rows_left_out" in flags(task)


def test_a_test_document_that_lm_eval_gives_away_stays_and_is_named():
    task = loaded(changed(HELLASWAG, num_fewshot=2, fewshot_config={"sampler": "first_n", "split": "validation"}))
    assert sizes(task)["test"] == 24
    assert any(note.flag == "label_in_prompt" and ": 2 (" in note.text for note in task.notes)


def test_the_baselines_read_all_that_comes_from_the_document_and_no_worked_example():
    def own(file):
        items = probe_texts(loaded(file)).items
        return [text[start:] for text, start in zip(items["text"], items["own_start"], strict=True)]

    assert own(changed(ANATOMY, num_fewshot=5)) == own(changed(ANATOMY, description=""))
    assert all(text.startswith("Hint: ") for text in own(changed(ANATOMY, description="Hint: {{ answer }}\n")))


def test_the_verdicts_worked_examples_follow_the_description_and_show_right_answers():
    task = loaded(ANATOMY)
    plain, labels = asked(task), task.items["label"]
    description = plain.contexts[0].partition("\n\n")[0]
    solved = {
        f"{text.partition('anatomy.')[2].strip()} {'ABCD'[at]}" for text, at in zip(plain.contexts, labels, strict=True)
    }
    for part in with_examples(task, task.spec.prompts[0], task.items, 2):
        for context in part.contexts:
            first, *examples, question = context.split("\n\n")
            assert (first, len(examples)) == (description, 2)
            assert set(examples) <= solved
            assert not any(example.startswith(question) for example in examples)


def test_multiple_choice_letters_the_published_order_and_turns_only_what_may_be_turned():
    task, rows = loaded(ARC), drawn(arc, train=24, validation=8, test=24)["test"]
    forwards, backwards = (multiple_choice(task, task.spec.prompts[0], reverse).contexts for reverse in (False, True))
    options = rows[0]["choices"]["text"]
    assert f"\nA. {options[0]}\n" in forwards[0]
    assert f"\nA. {options[-1]}\n" in backwards[0]
    assert forwards[4] == backwards[4]  # both A and B


def test_changed_rows_and_hooks_are_read_again_and_no_rerun_is_cut_short():
    hook = "def shown(text):\n    return text + {!r}\n\ndef process(docs):\n"
    hook += "    return docs.map(lambda doc: {{'question': shown(doc['question'])}})\n"
    Path("own.yaml").write_text(f"include: {ANATOMY}\nprocess_docs: !function hooks.process\n")
    for seed, ending in (("a", "!"), ("b", "!"), ("b", "???")):
        write_rows("cais/mmlu", "anatomy", rows := drawn(mmlu, seed, dev=5, test=10))
        for file in Path("cais/mmlu").iterdir():
            os.utime(file, (0, 0))
        Path("hooks.py").write_text(hook.format(ending))
        assert f"{rows['test'][0]['question'].strip()}{ending}\n" in asked(loaded("own.yaml")).contexts[0]
    trace.run_or_repeat(record := Path("record"), "", lambda: trace.concludes(loaded("own.yaml").name))
    assert not record.exists()


def test_the_marks_follow_the_first_filter_of_the_file_as_it_is_now():
    flexible = [
        {"name": "last", "filter": [{"function": "regex", "regex_pattern": r"(\d+)"}, {"function": "take_first"}]}
    ]
    strict, lenient = loaded(changed(GSM8K)), loaded(changed(GSM8K, filter_list=flexible))
    row = next(strict.rows(strict.items.index))
    (number,) = strict.kind.accepted(row)
    marks = [marking_function(task)(output=f"It is {number}.", accepted=[], row=row) for task in (strict, lenient)]
    assert marks == [False, True]


@pytest.mark.parametrize(
    ("file", "changes", "said"),
    [
        (GSM8K, {"output_type": "loglikelihood_rolling"}, "has the type loglikelihood_rolling"),
        (GSM8K, {"generation_kwargs": {"temperature": 0.7}}, "samples its answers"),
        (GSM8K, {"generation_kwargs": {"num_beams": 4}}, "generates with num_beams"),
        (GSM8K, {"unsafe_code": True}, "runs what the model writes"),
        (GSM8K, {"metric_list": [{"metric": "bleu"}]}, "needs 0 or 1"),
        (ARC, {"doc_to_target": [0, 1]}, "doc_id 0 has several right options"),
        (ARC, {"doc_to_target": -1}, "doc_id 0 has no right option"),
        (ARC, {"metric_list": [{"metric": "mcc"}]}, "neither acc nor acc_norm"),
        (ARC, {"doc_to_text": "{{ absent }}"}, "lm-eval failed on changed.yaml .*absent"),
    ],
)
def test_what_cannot_equal_lm_eval_is_refused_by_name(file, changes, said):
    with pytest.raises(ComposeError, match=said):
        loaded(changed(file, **changes))


def test_a_missing_file_or_extra_is_named(monkeypatch):
    with pytest.raises(ComposeError, match=r"gone\.yaml does not exist"):
        loaded("gone.yaml")
    monkeypatch.setitem(sys.modules, "lm_eval", None)
    with pytest.raises(ComposeError, match=r'pip install "\.\[lm-eval\]"'):
        loaded("arc_easy")


def test_show_says_which_part_of_an_option_is_scored(model, capsys):
    show(f"lm_eval:{WINOGRANDE}", model)
    assert 'Only the end of each is scored: " is ' in capsys.readouterr().out


def test_a_saved_probe_refuses_new_rows(model):
    run(*PROBES_ONLY, "--limit", "8", models=model, tasks=f"lm_eval:{HELLASWAG}")
    with pytest.raises(ComposeError, match="lm-eval wrote the prompts of hellaswag"):
        load_probe(next(Path("run").glob("*/hellaswag/default"))).predict([{"question": "A dog"}])
