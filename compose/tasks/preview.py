"""A task as text for the terminal: its splits, and what the model is given."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from compose.conditions import Pooling, with_marks
from compose.conversations import is_conversation, readable
from compose.targets import MARKINGS, Classes, WrittenAnswer
from compose.tasks.entries import Prompt
from compose.tasks.probed import probe_texts, task_pooling
from compose.tasks.prompts import Questions, multiple_choice, questions, why_not_lettered
from compose.tasks.task import Task

if TYPE_CHECKING:
    from compose.engine.encoding import Encoder


def overview(task: Task) -> Iterator[str]:
    """Show the task's name and description, and a table of its splits and classes."""
    items, spec = task.items, task.spec
    yield f"{task.name}: {spec.description}" if spec.description else task.name
    yield ""
    crossed = "cv_fold" in items
    parts = items.groupby("fold " + items["cv_fold"].astype(str)) if crossed else items.groupby("split", sort=False)
    listed = [*parts, ("all", items)] if parts.ngroups > 1 else list(parts)
    classes = task.classes if isinstance(task.target, Classes) else ()
    rows = [
        [len(part), part["group"].nunique(), *((part["label"] == number).sum() for number in range(len(classes)))]
        for _, part in listed
    ]
    yield pd.DataFrame(rows, [name for name, _ in listed], ["items", "groups", *classes]).to_string()
    if crossed:
        yield "Cross-validated: each fold is tested by a probe that was trained and tuned on the others."
    if task.skipped:
        yield f"\nInvalid rows that are left out: {len(task.skipped):,}"
        yield from (f"  {row}" for row in task.skipped)


def prompts(task: Task, count: int, pooling: Pooling, encoder: "Encoder | None") -> Iterator[str]:
    """Show the first test items in each prompt template, as multiple choice, and as they are probed."""
    few = _first_tested(task, count)
    if isinstance(task.target, WrittenAnswer):
        yield from _written(few, task.spec.prompts, encoder)
        yield from _how_marked(task)
        return
    for prompt in task.spec.prompts:
        if encoder and encoder.chat and not prompt.is_whole_turn:
            yield f"\nPrompt {prompt.name} is skipped in chat, as it cannot be split into a turn and a reply."
            continue
        asked = questions(few, prompt)
        in_one_order = range(0, len(asked.items), len(asked.items) // len(few.items))
        yield from _scored(few, asked[list(in_one_order)], encoder)
    if task.spec.prompts and (reason := why_not_lettered(task)):
        yield f"\nMultiple choice is skipped, because {reason}."
    elif task.spec.prompts:
        asked = multiple_choice(few, task.spec.prompts[0])[[0]]
        yield f"\nPrompt {asked.prompt} as multiple choice"
        with task.naming_rows(asked.items):
            yield _block(_spelt(encoder, encoder.prompts(asked.contexts)[0]) if encoder else asked.contexts[0])
    yield from _probed(few, pooling, encoder)


def first_item(task: Task) -> Iterator[str]:
    """Show the first test item in the first prompt template, or as it is probed if nothing is asked."""
    if not task.spec.prompts:
        return prompts(task, 1, task_pooling(task), None)
    if isinstance(task.target, WrittenAnswer):
        return _written(_first_tested(task, 1), task.spec.prompts[:1], None)
    return _scored(task, questions(task, task.spec.prompts[0])[[0]], None)


def _first_tested(task: Task, count: int) -> Task:
    chosen = task.items.index[task.items["split"] == "test"][:count]
    return replace(task, items=task.items.loc[chosen], cells=task.cells.loc[chosen])


def _written(task: Task, templates: Sequence[Prompt], encoder: "Encoder | None") -> Iterator[str]:
    for prompt in templates:
        asked = questions(task, prompt)
        for index, row in enumerate(task.rows(task.items.index)):
            context = asked.contexts[index]
            if encoder:
                with task.naming_rows(asked.items.iloc[[index]]):
                    context = _spelt(encoder, encoder.prompts([context], room=task.spec.max_new_tokens)[0])
            yield f"\nPrompt {prompt.name}, {task.where(asked.items['item'][index])}"
            yield _block(context)
            yield f"  accepted: {', '.join(map(_quoted, task.kind.accepted(row)))}"


def _how_marked(task: Task) -> Iterator[str]:
    spec = task.spec
    stops = "".join(f" or at {_quoted(stop)}" for stop in spec.stop)
    yield f"\nAn answer ends at the model's end token{stops}, and is cut off after {spec.max_new_tokens} tokens."
    yield f"It is right if {MARKINGS.get(spec.marking, f'{spec.marking} says so')}."


def _scored(task: Task, asked: Questions, encoder: "Encoder | None") -> Iterator[str]:
    for index, (item, label) in enumerate(zip(asked.items["item"], asked.items["label"], strict=True)):
        context, candidates = asked.contexts[index], asked.candidates[index]
        shown = list(map(_quoted, candidates))
        if encoder:
            with task.naming_rows(asked.items.iloc[[index]]):
                spans = encoder.choices([context], [candidates])
            context = _spelt(encoder, spans[0].tokens[: spans[0].start])
            shown = [_pieces(encoder, span.read) for span in spans]
        yield f"\nPrompt {asked.prompt}, {task.where(item)}"
        yield _block(context)
        yield from (f"  {'right' if place == label else 'wrong'}: {text}" for place, text in enumerate(shown))
        if asked.scored and (start := asked.scored[index][0].start):
            yield f"  Only the end of each is scored: {_quoted(candidates[0][start:])}"


def _probed(task: Task, pooling: Pooling, encoder: "Encoder | None") -> Iterator[str]:
    texts = probe_texts(task, pooling)
    if texts is None:
        yield "\nThe task is not probed."
        return
    if encoder and encoder.chat and not texts.is_whole_turn:
        yield "\nThe task is not probed in chat, as its first prompt cannot be split into a turn and a reply."
        return
    for index, (item, text) in enumerate(zip(texts.items["item"], texts.texts, strict=True)):
        probed = texts[[index]]
        pooling = probed.pooling
        spans = pooling.spans[0] if pooling.spans else [[chars] for chars in pooling.ranges]
        if encoder:
            with task.naming_rows(probed.items):
                runs = encoder.probed(probed.texts, pooling)
            tokens = [
                *getattr(runs[0], "source", ()),
                *runs[0].tokens,
                *runs[0].rest,
            ]  # an encoder's, then its decoder's
            marked = [at for run in runs for at in range(run.start, run.stop)] if spans else []
            text, read = _marked(encoder, tokens, marked), " | ".join(_pieces(encoder, run.read) for run in runs)
        else:
            read = {"last": "the last token", "first": "the first token", "mean": "the mean of the tokens"}.get(
                pooling.method, "the tokens"
            )
            quoted = (", ".join(_quoted(text[slice(*chars)]) for chars in span) for span in spans)
            read += f" of {' and of '.join(quoted)}" if spans else ""
            if spans and not is_conversation(text):
                text = with_marks(text, spans)
        yield f"\nProbed text, {task.where(item)}"
        yield _block(text)
        yield f"  probed: {read}"


def _marked(encoder: "Encoder", tokens: Sequence[int], places: Sequence[int]) -> str:
    """Spell tokens, with brackets around those at the `places`."""
    text = _spelt(encoder, tokens)
    starts, stops = (sorted({at + step for at in places} - {at + 1 - step for at in places}) for step in (0, 1))
    ranges = [
        (len(_spelt(encoder, tokens[:a])), len(_spelt(encoder, tokens[:b]))) for a, b in zip(starts, stops, strict=True)
    ]
    return with_marks(text, [ranges])


def _spelt(encoder: "Encoder", tokens: Sequence[int]) -> str:
    return encoder.tokenizer.decode(tokens, skip_special_tokens=False, clean_up_tokenization_spaces=False)


def _pieces(encoder: "Encoder", tokens: Sequence[int]) -> str:
    # A tokenizer may drop the space before a text's first token, so each is spelt after another.
    lead = encoder.tokenizer("a", add_special_tokens=False)["input_ids"]
    skip = len(_spelt(encoder, lead))
    return " ".join(_quoted(_spelt(encoder, [*lead, token])[skip:]) for token in tokens)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _block(text: str) -> str:
    return "\n".join(f"  | {line}" for line in readable(text).split("\n"))
