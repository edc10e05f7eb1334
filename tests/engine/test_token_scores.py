"""The log-probabilities that are read beside the hidden states equal those of a plain forward pass."""

import pytest
import torch

from compose import Backbone, ComposeError
from compose.engine.head import Head
from compose.engine.request import _HEAD_ROWS
from compose.engine.side_requests import TokenScores
from tests.engine.reference import Reference, assert_scores, assert_states
from tests.engine.test_backbone import outputs_of, positions
from tests.tiny import START, tiny_tokenizer

HEAD, TAIL = "Is the following statement true or false?", " Answer:"
ITEMS = [" A fake gun is a gun", " A fake gun is", "", " The red car is not, 日本", " A fake gun is", " old"]
TEXTS = [HEAD + item + TAIL for item in ITEMS]
RANGES = [(len(HEAD), len(HEAD + item)) for item in ITEMS]


def expected(plain, head=START + HEAD):
    return [plain.token_scores(head, item) for item in ITEMS]


def read(lm, texts=TEXTS, ranges=RANGES, **options):
    scores = TokenScores(ranges)
    return lm.hidden_states(texts, token_scores=scores, **options), scores.rows


def assert_rows(found, wanted):
    assert list(map(len, found)) == list(map(len, wanted))
    assert_scores(torch.cat(list(found)), torch.cat(wanted))


@pytest.mark.parametrize("pooling", ["mean", [(3, 16)] * len(TEXTS)], ids=["mean", "a word before the item"])
def test_pooling_changes_no_score_and_scoring_no_state(pooling, either):
    lm, told = Backbone.load(either, pack_size=7), []
    states, rows = read(lm, pooling=pooling, progress=told.append)
    assert_rows(rows, expected(Reference(either)))
    assert_states(states, lm.hidden_states(TEXTS, pooling=pooling))
    assert sum(told) == pytest.approx(len(TEXTS))


@pytest.mark.parametrize("turn", ["m.content", "m.content | trim | replace('following', 'next')"])
def test_a_chat_template_adds_no_scored_token(turn, copy):
    template = "{% for m in messages %}<|{{ m.role }}|>\n{{ " + turn + " }}</s>{% endfor %}<|assistant|>"
    tiny_tokenizer(chat_template=template).save_pretrained(copy)
    head = HEAD if turn == "m.content" else HEAD.replace("following", "next")
    assert_rows(read(Backbone.load(copy, chat=True))[1], expected(Reference(copy), "<|user|>\n" + head))


def test_tokens_that_straddle_an_edge_count_and_a_first_token_does_not(copy, llama, plain):
    text = "A fake gun is"
    assert_rows(read(llama, [text], [(4, 8)])[1], [plain.token_scores(START + "A", " fake gun")])
    assert_rows(read(llama, [text], [(0, 6)])[1], [plain.token_scores(START, "A fake")])
    tiny_tokenizer(wrap="$A").save_pretrained(copy)
    rows = read(Backbone.load(copy), [text, text], [(0, 6), (0, 1)])[1]
    assert_rows(rows, [plain.token_scores("A", " fake"), torch.empty(0)])


def test_the_head_runs_once_at_each_scored_node_and_in_slices(llama, plain, monkeypatch):
    monkeypatch.setitem(_HEAD_ROWS, "cpu", 4)
    first = len(plain.tokens(HEAD))
    wholes = [plain.tokens(HEAD + item) for item in ITEMS]
    nodes = {tuple(tokens[:end]) for tokens in wholes for end in range(first, len(tokens))}
    with outputs_of(lambda module: getattr(module, "out_features", None) == len(plain.tokenizer)) as logits:
        read(llama)
    assert positions(logits) == len(nodes) > 8
    assert max(output.shape[1] for output in logits) <= 4


def test_a_head_that_is_wrong_by_itself_is_not_used(llama_folder, plain, monkeypatch):
    logits = Head.logits
    monkeypatch.setattr(Head, "logits", lambda *args: 2 * logits(*args))
    lm = Backbone.load(llama_folder, pack_size=7)
    states, rows = read(lm, layers=[2])
    assert_rows(rows, expected(plain))
    assert_states(states, plain.last_states(TEXTS, START)[:, [2]])
    assert lm.generate(TEXTS, 3) == plain.generate(TEXTS, 3, START)
    with pytest.raises(ComposeError, match="no lens"):
        lm.lens(["A"], [[" gun"]])
