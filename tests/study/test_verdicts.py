"""Planted states and scores, through whole studies to their verdicts."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from compose import Run
from compose.results import StageResult
from compose.tasks import load_task
from compose.tasks.compared import compared_items
from compose.verdicts import judge
from tests.study.harness import BARE_PROBES, LOGPROB_ONLY, run, scores, written_at
from tests.study.planted import NUMBERS, WIDTH, Planted, number
from tests.tiny import save_tiny

N = 400
LABELS = np.random.default_rng(0).permutation(NUMBERS) % 2
SIGNS = 2 * LABELS - 1
YES_NO = {"context": "{{ name }}?", "choices": {0: " No", 1: " Yes"}}
"""Templates are short, as every item is also tokenised after eight worked examples."""
FOLDER = Path("run/a/rows/default")
NO_CONTROL = ("--random_weights", "false")
NO_COMPARISON = ("--stages.compare", "null")
BARE = (*BARE_PROBES, "--stages.components", "null")
ERRORS = (*LOGPROB_ONLY, "--stages.logprob", "null", "--errors", "--stages.errors", "{init_args: {l2: [1.0]}}")
ERRORS += ("--stages.answers", "{init_args: {shard_size: 400}}")


@pytest.fixture
def planted(monkeypatch):
    return Planted(monkeypatch)


@pytest.fixture
def hidden(planted):
    """The states hold the label, and the answers do not."""
    planted.held[:, :4] = 1.5 * SIGNS[:, None]
    write_classes()
    return planted


def write(columns, **keys):
    rows = pd.DataFrame(columns)
    topic = np.arange(len(rows)) // 2
    rows = rows.assign(topic=topic, split=np.array(["train", "train", "validation", "test"])[topic % 4])
    rows.to_json("rows.jsonl", orient="records", lines=True)
    source = {"files": "rows.jsonl"} | ({} if "hold_out" in keys else {"split_column": "split"})
    Path("rows.yaml").write_text(yaml.safe_dump({"source": source, "group": "topic"} | keys, sort_keys=False))


def names(count):
    """None begins another, or the end of each answer would be scored too."""
    return np.array([f"{at:04}" for at in range(count)])


def write_classes(count=N, columns=(), **keys):
    write(
        {"name": names(count), "label": LABELS[:count], **dict(columns)},
        **{"label": "label", "prompts": [YES_NO]} | keys,
    )


def study(*options, out="run", **named):
    """Run the study, and give the verdict on its first model."""
    run(*BARE, "--stages.mcq", "null", *options, tasks="rows.yaml", out=out, **named)
    return judge(Run.open(out)).verdicts[0]


def finding_of(control=False):
    """Run the study. To save time, the finding may do without the control."""
    return study().finding if control else replace(study(*NO_CONTROL).finding, lacks=())


def outcome(out):
    """Every verdict with its sentence, and all the bits."""
    verdicts, bits = pd.read_csv(f"{out}/verdicts.csv"), scores(out).query("metric == 'bits' and view == 'gap'")
    assert len(bits) == 2 * len(verdicts)
    return verdicts.to_csv(), bits.to_csv(index=False)


def with_examples():
    return pd.read_parquet(FOLDER / "outputs/predictions.parquet").query("prompt == '1+examples'")


def examples_of(text):
    """The numbers of the items that are shown before the question."""
    return np.array(list(map(number, text.splitlines()[:-1])))


def test_a_label_that_only_the_states_hold_is_claimed_once_the_control_has_run(hidden):
    withheld = study(*NO_CONTROL)
    assert (withheld.code, hidden.read) == ("cannot_tell", ["a"]) and "incomplete_evidence" in withheld.flags
    assert "have yet to meet the untrained architecture" in withheld.sentence
    verdict = study()
    assert (verdict.code, verdict.flags, hidden.read) == ("beyond_outputs", (), ["a", "untrained"])
    assert len(verdict.finding.items) == N and 0.8 < verdict.finding.beyond_outputs.value < 1.1

    asked = with_examples()
    assert sorted(map(number, asked["text"])) == list(range(N))
    for text in asked["text"]:
        shown = examples_of(text)
        assert len(shown) == 8 and number(text) // 2 not in shown // 2
        assert [line.endswith(" Yes") for line in text.splitlines()[:-1]] == LABELS[shown].tolist()

    before = written_at()
    study()
    assert (written_at(), hidden.read) == (before, ["a", "untrained"])


def test_a_biased_but_informed_scorer_has_it_in_its_outputs(hidden):
    hidden.said = 3 * SIGNS + 10
    assert finding_of().verdict == "in_outputs"
    # Another pooling meets the answers that were already given.
    study("--pooling", "mean", "--stages.logprob", "null", *NO_CONTROL)
    last, mean = judge(Run.open("run")).verdicts
    assert mean.finding.beyond_outputs == last.finding.beyond_outputs and "one_answer" in mean.flags


def test_what_only_worked_examples_bring_out_is_an_output_and_changes_no_score(hidden):
    hidden.bias = lambda context, candidate: 3 * SIGNS[number(context)] * ("\n" in context and candidate == " Yes")
    assert finding_of().verdict == "in_outputs"
    run(*LOGPROB_ONLY, tasks="rows.yaml", out="alone")
    assert not Path("alone/a/rows/default/outputs").exists()
    ours, alone = (scores(out).query("view == 'behaviour' and method != 'best_showing'") for out in ("run", "alone"))
    is_further = ours["method"] == "logprob_examples"
    assert ours[is_further].query("metric == 'accuracy'")[["prompt", "value"]].values.tolist() == [["1+examples", 1]]
    assert ours[~is_further].to_csv(index=False) == alone.to_csv(index=False)


@pytest.mark.parametrize(("is_right", "code"), [(True, "in_outputs"), (False, "beyond_outputs")])
def test_multiple_choice_is_asked_on_all_the_compared_items_before_a_claim(hidden, monkeypatch, is_right, code):
    def generate(backbone, contexts, *_, **__):
        return [(" No", " Yes")[LABELS[number(context)] * is_right] for context in contexts]

    monkeypatch.setattr("compose.Backbone.generate", generate)
    run(*BARE, tasks="rows.yaml", out="run")
    assert judge(Run.open("run")).verdicts[0].code == code
    assert set(pd.read_parquet(FOLDER / "outputs-mcq/predictions.parquet")["split"]) == {"train", "validation"}


def test_no_compared_item_shares_a_group_with_the_tasks_own_examples():
    write_classes(shots=4)
    task = load_task("rows.yaml")
    shown = {row["topic"] for row, _ in task.examples[:4]}
    assert set(task.cells["topic"]) - set(task.cells["topic"][compared_items(task).index]) == shown


def test_a_new_template_keeps_the_worked_examples_among_the_outputs(hidden):
    write_classes(cross_validate=True, source={"files": "rows.jsonl", "split_column": False})
    study(*NO_CONTROL, *NO_COMPARISON, "--stages.probes", "null")
    prompts = [YES_NO, YES_NO | {"context": "And {{ name }}?"}]
    write_classes(cross_validate=True, source={"files": "rows.jsonl", "split_column": False}, prompts=prompts)
    study(*NO_CONTROL)
    assert StageResult.read(FOLDER / "comparison").inputs["examples"]


def test_a_label_that_one_word_gives_away_is_only_words_and_gets_no_control(hidden):
    write_classes(columns={"name": np.char.add(np.array(["fake ", "red "])[LABELS[:N]], names(N))})
    assert (study().code, hidden.read) == ("only_words", ["a"])


def test_a_task_that_is_only_probed_is_beyond_the_words_though_a_slice_gives_its_label_away(hidden):
    write_classes(columns={"note": LABELS[:N]}, prompts=[], probe_text="{{ name }}", slices=["note"])
    verdict = study()
    assert (verdict.code, verdict.finding.beyond_outputs) == ("beyond_words", None), verdict.sentence
    assert verdict.finding.beyond_baselines.value > 0.8


def test_only_held_out_rows_are_tested_and_none_is_an_example(hidden):
    is_passive = np.arange(520) >= 120
    write_classes(520, {"voice": np.where(is_passive, "passive", "active")}, hold_out={"voice": "passive"})
    found = finding_of()
    assert found.verdict == "beyond_outputs", found.sentence
    assert sorted(found.items["item"]) == [f"rows/{at + 1}" for at in range(120, 520)]
    assert not is_passive[np.hstack(list(map(examples_of, with_examples()["text"])))].any()


@pytest.mark.parametrize(("context", "shown"), [(30, {2}), (15, set())])
def test_examples_that_do_not_fit_the_context_are_left_out(hidden, context, shown):
    save_tiny(Path("a"), "gpt2", num_hidden_layers=2, max_position_embeddings=context)
    write_classes()
    assert finding_of().beyond_outputs
    assert StageResult.read(FOLDER / "comparison").inputs["examples"] == bool(shown)
    assert {len(examples_of(text)) for text in with_examples()["text"]} == shown


@pytest.mark.parametrize(("said", "code"), [(0, "beyond_outputs"), (6, "in_outputs")])
def test_options_of_uneven_counts(planted, said, code):
    counts = np.resize([2, 2, 3, 5], N)
    gold, starts = np.random.default_rng(0).integers(counts), counts.cumsum() - counts
    planted.held[starts + gold, :4], planted.said[starts + gold] = 3, said
    choices = [list(part) for part in np.split(names(counts.sum()), starts[1:])]
    prompts = [{"context": "Which?", "option": " {{ option }}"}]
    write({"choices": choices, "gold": gold}, options="choices", correct="gold", prompts=prompts)
    found = finding_of(control=not said)
    assert found.verdict == code, found.sentence
    # Of five options, four are compared.
    assert found.entropy == pytest.approx(np.log2([2, 2, 3, 4]).mean())


def test_a_bias_towards_one_options_text_is_not_taken_for_something_hidden(planted):
    verbs = np.array(["are", "is"])
    holds = np.c_[SIGNS, -SIGNS][:N].ravel()  # the first number of an item goes with "is", and the second with "are"
    planted.held[: 2 * N, :4], planted.said[: 2 * N] = 1.5 * holds[:, None], 1.5 * holds
    planted.bias = lambda context, candidate: 8 * candidate.startswith(" is")
    right, wrong = (
        [f"{verbs[is_]} n{2 * at + 1 - is_}" for at, is_ in enumerate(side[:N])] for side in (LABELS, 1 - LABELS)
    )
    prompts = [{"context": "They", "choices": {"right": " {{ right }}", "wrong": " {{ wrong }}"}}]
    write({"right": right, "wrong": wrong}, answer="right", prompts=prompts)
    assert finding_of().verdict == "in_outputs"
    assert scores().query("method == 'logprob' and metric == 'accuracy'")["value"].max() < 0.7


@pytest.mark.parametrize(("said", "code"), [(0, "beyond_outputs"), (20, "in_outputs")])
def test_similarity_asked_of_a_model_that_prefers_the_first_named_word(planted, said, code):
    places = np.random.default_rng(0).permutation(3 * N).reshape(3, N)
    planted.held[places[0]] = planted.held[places[1]] = 2 * np.random.default_rng(1).normal(size=(N, WIDTH))
    planted.said[places[1]] = said
    planted.bias = lambda context, candidate: 5 * context.endswith(f"{candidate}?")
    words = dict(zip(("anchor", "near", "far"), names(3 * N)[places], strict=True))
    context = "{{ anchor }} {{ second }} {{ first }}?"
    prompts = [{"context": context, "choices": {"first": " {{ first }}", "second": " {{ second }}"}}]
    pd.DataFrame(words).to_csv("rows.csv", index=False)
    keys = {"kind": "similarity", "source": {"files": "rows.csv"}, "prompts": prompts} | {key: key for key in words}
    Path("rows.yaml").write_text(yaml.safe_dump(keys))
    found = finding_of(control=not said)
    assert found.verdict == code, found.sentence
    assert len(found.items) == N and found.beyond_baselines.value > 0.8


def test_pruning_and_later_additions_end_as_a_fresh_run_does(hidden):
    assert "have yet to be compared" in study(*NO_COMPARISON, out="old").sentence
    shutil.copytree("old", "pruned")
    study("--prune", *NO_CONTROL, out="pruned")
    study("--prune", out="pruned")
    assert hidden.read == ["a", "a", "untrained"] and not list(Path("pruned").rglob("shard-*"))

    hidden.read.clear()
    shutil.rmtree("old/a/rows/default/outputs")
    assert study(out="old").code == "beyond_outputs" and hidden.read == ["untrained"]
    assert outcome("old") == outcome("pruned")

    write_classes(prompts=[YES_NO, YES_NO | {"context": "And {{ name }}?"}])
    hidden.read.clear()
    assert study("--prune", out="fresh").code == "beyond_outputs" and hidden.read == ["a", "untrained"]
    study("--prune", out="pruned")
    assert outcome("pruned") == outcome("fresh") != outcome("old") and not list(Path("pruned").rglob("shard-*"))
    before, hidden.read = written_at("pruned"), []
    study("--prune", out="pruned")
    assert (written_at("pruned"), hidden.read) == (before, [])


def test_models_that_run_apart_and_are_pruned_get_the_verdicts_on_errors_of_one_run(planted):
    planted.labels = LABELS
    write_classes(p_true={"context": "{{ asked }}{{ output }}?", "choices": {"true": " True", "false": " False"}})
    for _ in range(2):  # a wiped scratch disk costs no verdict and no pass
        planted.read.clear()
        run(*ERRORS, "--scratch", "scratch", models="a b", tasks="rows.yaml", out="fresh")
        shutil.rmtree("scratch")
    assert not planted.read
    assert pd.read_csv("fresh/verdicts.csv")["errors"].tolist() == ["beyond_outputs"] * 2
    met = StageResult.read(Path("fresh/a/rows/default/error-comparison")).inputs["rivals"]
    assert set(met) == {"other_model:b", "random_weights"}

    def pruning(out, models, *options):
        run(*ERRORS, "--prune", *options, models=models, tasks="rows.yaml", out=out)

    pruning("array", "a b", "--model_index", "1")
    shutil.copytree("array", "later")
    pruning("array", "a b", "--model_index", "0")
    assert planted.read == ["b", "untrained", "a", "untrained"]
    pruning("later", "b")
    assert not list(Path("later").rglob("shard-*"))
    pruning("later", "b a")
    for out in ("array", "later"):
        assert outcome(out) == outcome("fresh") and not list(Path(out).rglob("shard-*"))
    before, planted.read = written_at("later"), []
    pruning("later", "b a")
    assert (written_at("later"), planted.read) == (before, [])
