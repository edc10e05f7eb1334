"""Rows of our own in the layouts of five benchmarks, in folders that lm-eval's own task files take for the hub's."""

import json
import random
from pathlib import Path

import lm_eval
import yaml

TASKS = Path(lm_eval.__file__).parent / "tasks"
ARC, HELLASWAG = TASKS / "arc/arc_easy.yaml", TASKS / "hellaswag/hellaswag.yaml"
WINOGRANDE, GSM8K = TASKS / "winogrande/default.yaml", TASKS / "gsm8k/gsm8k.yaml"
SUBJECTS = ("anatomy", "astronomy")
NUMBERS = ("#### 7", "#### 12")

_WORDS = ["gun", "car", "dog", "mat", "house", "animal", "coat", "red", "small", "old", "fake", "trench", "letter"]


def words(draw, count):
    return " ".join(draw.choices(_WORDS, k=count))


def arc(draw, number):
    options = [words(draw, draw.randint(1, 4)) + f" {place}" for place in range(draw.randint(3, 5))]
    odd = {
        1: ["dog", "dog house", "a mat"],  # one begins another
        2: ["a car", "a car", "a gun"],
        3: ["  a coat ", "A) red", "{{ option }} </s>"],
        4: ["a dog", "a mat", "both A and B"],
    }
    options = odd.get(number % 8, options)
    labels = list("12345" if number % 5 == 0 else "ABCDE")[: len(options)]
    question = f"Is {{{{ {words(draw, 5)} }}}} a {{question}}\\n {{% if %}}?"
    return {"question": question, "choices": {"text": options, "label": labels}, "answerKey": draw.choice(labels)}


def hellaswag(draw, number):
    endings = [f"{words(draw, draw.randint(1, 6))} [step] {place}." for place in range(4)]
    start = {"activity_label": words(draw, 1), "ctx_a": f"[header] {words(draw, 4)} [title]", "ctx_b": words(draw, 2)}
    return start | {"endings": endings, "label": str(draw.randrange(4))}


def winogrande(draw, number):
    first, second = draw.sample(_WORDS, 2)
    sentence = f"{words(draw, 5)} as the " * (number % 6 > 0) + f"_ is {words(draw, 3)}."
    return {"sentence": sentence, "option1": first, "option2": second, "answer": draw.choice("12")}


def mmlu(draw, number):
    return {"question": f" {words(draw, 4)}?", "choices": draw.sample(_WORDS, 4), "answer": draw.randrange(4)}


def gsm8k(draw, number):
    return {"question": f"How many {words(draw, 4)}?", "answer": f"{words(draw, 2)} <<1+1=2>>\n{draw.choice(NUMBERS)}"}


def write_rows(folder, config, splits):
    """Add a configuration to the data set in `folder`."""
    (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    for split, rows in splits.items():
        (folder / f"{config}-{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    card = folder / "README.md"
    configs = yaml.safe_load(card.read_text().strip("-\n"))["configs"] if card.exists() else []
    files = [{"split": split, "path": f"{config}-{split}.jsonl"} for split in splits]
    configs = [one for one in configs if one["config_name"] != config] + [{"config_name": config, "data_files": files}]
    card.write_text(f"---\n{yaml.safe_dump({'configs': configs})}---\n")


def drawn(layout, seed="", **sizes):
    draw = random.Random(layout.__name__ + seed)
    return {split: [layout(draw, number) for number in range(size)] for split, size in sizes.items()}


def write_all(folder):
    rows = drawn(arc, train=24, validation=8, test=24)
    rows["test"] += rows["test"][:2]
    rows["train"].append(rows["test"][5])
    write_rows(folder / "allenai/ai2_arc", "ARC-Easy", rows)
    write_rows(folder / "Rowan/hellaswag", "default", drawn(hellaswag, train=16, validation=24))
    write_rows(folder / "allenai/winogrande", "winogrande_xl", drawn(winogrande, train=16, validation=24))
    write_rows(folder / "openai/gsm8k", "main", drawn(gsm8k, train=16, test=12))
    for subject, size in zip(SUBJECTS, (10, 14), strict=True):
        write_rows(folder / "cais/mmlu", subject, drawn(mmlu, subject, dev=5, test=size))
    members = ", ".join(f"mmlu_{subject}" for subject in SUBJECTS)
    (folder / "two.yaml").write_text(
        f"group: two\ntask: [{members}]\nnum_fewshot: 5\naggregate_metric_list: [{{metric: acc, weight_by_size: true}}]"
    )


def changed(file, name="changed", **keys):
    """Write a task file that includes one of lm-eval's."""
    Path(f"{name}.yaml").write_text(yaml.safe_dump({"include": str(file), "task": name} | keys))
    return f"{name}.yaml"
