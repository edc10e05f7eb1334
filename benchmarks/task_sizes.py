"""Count the items and the tokens of every built-in task, for `python -m compose tasks`.

It reads all of their data and SmolLM2's tokenizer, but no weights. Name tasks to count only those again.
"""

import sys

import pandas as pd
from transformers import AutoTokenizer, PreTrainedTokenizerBase

from compose.tasks import load_task, probe_texts, questions
from compose.tasks.catalogue import SIZES
from compose.tasks.spec import built_in_tasks


def sizes_of(name: str, tokenizer: PreTrainedTokenizerBase) -> dict[str, int]:
    """Count a task's items, its test items and its tokens. A context counts once for all of its candidates."""
    task = load_task(name)
    texts = probed.texts if (probed := probe_texts(task)) else []
    if task.spec.span:  # all the spans of a text are read in one pass
        texts = list(set(texts))
    for prompt in task.spec.prompts:
        asked = questions(task, prompt)
        texts += [*asked.contexts, *(text for candidates in asked.candidates for text in candidates)]
    tokens = sum(map(len, tokenizer(texts, add_special_tokens=False)["input_ids"]))
    return {"items": len(task.items), "tested": int((task.items["split"] == "test").sum()), "tokens": tokens}


def main(names: list[str]) -> None:
    """Write the sizes of the named tasks, or of all, beside their task files."""
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M")
    sizes = pd.read_csv(SIZES, index_col="task").to_dict("index") if names else {}
    sizes |= {name: sizes_of(name, tokenizer) for name in names or built_in_tasks()}
    pd.DataFrame.from_dict(sizes, orient="index").sort_index().to_csv(SIZES, index_label="task")


if __name__ == "__main__":
    main(sys.argv[1:])
