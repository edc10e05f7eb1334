"""Reading words in sentences and turns in chats, beside sorted batches of nnsight and transformers."""

import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

from torch import Tensor
from transformers import AutoTokenizer

from benchmarks.lineup import Lineup, is_installed
from benchmarks.made_up import made_up
from benchmarks.peers.spans import read_spans
from benchmarks.race import OURS, Outcome, race, within
from benchmarks.workloads import public_task
from compose import Backbone, bundled
from compose.conditions import Pooling
from compose.engine.layers import choose_layers

CHAT_ML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"

_SENTENCES, _CHATS = 160, 12
_SYSTEM_TOKENS, _EXCHANGES = 500, 3


def bundled_chats() -> list[dict]:
    return list(map(json.loads, (bundled.ROOT / "data" / "chats.jsonl").read_text().splitlines()))


def words(lineup: Lineup) -> Iterator[Outcome]:
    setting, tools, work = lineup.setting, lineup.tools, "Every word of EWT sentences, to disk"
    count, layers = setting.scaled(_SENTENCES), choose_layers(None, lineup.lm.n_layers)
    if setting.mini:
        sentences = made_up("addone", count).contexts
    else:
        sentences = public_task("ewt-pos").cells["sentence"].drop_duplicates().sample(count, random_state=0).tolist()
    spans = [[(word.span(),) for word in re.finditer(r"\w+|\S", sentence)] for sentence in sentences]
    rows = [sentence for sentence, own in zip(sentences, spans, strict=True) for _ in own]
    pooling = Pooling("last", spans=tuple((word,) for own in spans for word in own))

    def ours() -> Tensor:
        return lineup.stored(lineup.lm.hidden_states(rows, layers, pooling=pooling), layers)

    usual = "nnsight" if is_installed("nnsight") else "transformers"
    readers = {"transformers": tools.grids_transformers, usual: getattr(tools, f"grids_{usual}")}
    # A first word can be read only after a start token.
    read = partial(read_spans, tools, opening=[tools.tokenizer.bos_token_id], last_only=True)
    job = (sentences, spans, layers, setting.folder / "theirs.h5")
    read(readers[usual], sentences[:1], spans[:1], *job[2:], 1)  # loads the tool's own copy of the model
    size = lineup.batch_size(work, usual, partial(read, readers[usual], *job), setting.batch_sizes(2))
    contenders = {OURS: ours} | {name: partial(read, grids, *job, size) for name, grids in readers.items()}
    yield race(work, len(rows), usual, contenders, within(setting.tolerance), setting.rounds)


def chats(lineup: Lineup) -> Iterator[Outcome]:
    setting, tools, work = lineup.setting, lineup.tools, f"Chats that share a system prompt of {_SYSTEM_TOKENS} tokens"
    tokenizer = AutoTokenizer.from_pretrained(setting.model, chat_template=CHAT_ML)
    tokenizer.save_pretrained(folder := setting.kept / "chat-tokenizer")
    lm = Backbone.load(setting.model, tokenizer=str(folder), dtype=setting.dtype, device=setting.device)
    dialogues = iter([turn for turn in row["messages"] if turn["role"] != "system"] for row in bundled_chats())
    rules = tokenizer(" ".join(made_up("addone", 64).contexts), add_special_tokens=False).input_ids[:_SYSTEM_TOKENS]
    system = {"role": "system", "content": tokenizer.decode(rules)}
    count, layers = min(setting.scaled(_CHATS), 200), choose_layers(None, lm.n_layers)
    given = [[system, *(turn for one in islice(dialogues, _EXCHANGES) for turn in one)] for _ in range(count)]

    def ours() -> Tensor:
        return lineup.stored(lm.hidden_states(given, layers, pooling="role:assistant"), layers)

    def theirs(size: int) -> Tensor:
        texts = tokenizer.apply_chat_template(given, tokenize=False)
        replies = [[[found.span(1) for found in re.finditer(r"assistant\n(.*?)<\|im_end", text)]] for text in texts]
        return read_spans(tools, tools.grids_transformers, texts, replies, layers, setting.folder / "theirs.h5", size)

    contenders = {OURS: ours, "transformers": lineup.tuned(work, "transformers", theirs, setting.batch_sizes(16))}
    length = sum(map(len, tokenizer(tokenizer.apply_chat_template(given, tokenize=False)).input_ids)) // count
    yield race(work, count, "transformers", contenders, within(setting.tolerance), setting.rounds, tokens=length)
