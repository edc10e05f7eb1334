"""Many candidates are spliced onto their context's tokens, and get those of the whole text."""

import random
from unittest.mock import Mock

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from compose.engine.encoding import Encoder
from tests.tiny import tiny_tokenizer

PIECES = ["a", "b", "ab", "ba", " ", " ", " a", "  ", "\n", ":", "?", "1", "11", "é", "猫", "'s", "</s>"]
DIGITS_BY_THREE = Regex(r"'s|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+")
SCHEMES = {
    "bytes": (models.BPE, trainers.BpeTrainer, None, pre_tokenizers.ByteLevel(add_prefix_space=False)),
    "digits by three": (models.BPE, trainers.BpeTrainer, None, pre_tokenizers.Split(DIGITS_BY_THREE, "isolated")),
    "punctuation together": (
        models.BPE,
        trainers.BpeTrainer,
        None,
        pre_tokenizers.Split(Regex(r" ?[^\s:?]+"), "isolated"),
    ),
    "merges across words": (models.BPE, trainers.BpeTrainer, normalizers.Prepend(" "), None),
    "wordpiece": (
        lambda: models.WordPiece(unk_token="<s>"),
        trainers.WordPieceTrainer,
        normalizers.BertNormalizer(),
        pre_tokenizers.BertPreTokenizer(),
    ),
    "sentencepiece": (models.Unigram, trainers.UnigramTrainer, normalizers.NFKC(), pre_tokenizers.Metaspace()),
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_candidate_has_the_tokens_of_the_whole_text(scheme):
    draw, (model, trainer, normalizer, pre_tokenizer) = random.Random(0), SCHEMES[scheme]

    def text(most):
        return "".join(draw.choices(PIECES, k=draw.randint(0, most)))

    core = Tokenizer(model())
    core.normalizer, core.pre_tokenizer = normalizer, pre_tokenizer
    options = {"vocab_size": 150, "special_tokens": ["<s>", "</s>"], "show_progress": False}
    core.train_from_iterator([text(30) for _ in range(200)], trainer(**options))
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>")
    contexts = [f"b: b: {text(12)}" for _ in range(400)]
    candidates = [[f"{lead}{text(3)}b" for _ in range(8)] for lead in draw.choices(["", " "], k=len(contexts))]
    wholes = [context + one for context, row in zip(contexts, candidates, strict=True) for one in row]
    found = Encoder(tokenizer, None, False).choices(contexts, candidates)
    assert [span.tokens for span in found] == tokenizer(wholes).input_ids
    # Items that share their candidates also share the work on them, whichever way their contexts end.
    for words in (
        [f" {word}" for word in ("a", "b", "ab", "ba", "1", "11", "é", "猫")],
        [" ba", " : a", " ?:", " 's"] * 2,
    ):
        found = Encoder(tokenizer, None, False).choices(contexts, [words] * len(contexts))
        wholes = [context + word for context in contexts for word in words]
        assert [span.tokens for span in found] == tokenizer(wholes).input_ids


def test_shared_candidates_are_tokenised_once():
    tokenizer, candidates = Mock(wraps=tiny_tokenizer()), [f" word{number}" for number in range(100, 200)]
    tokenizer.is_fast = True
    Encoder(tokenizer, None, False).choices([f"It is {number}a" for number in range(50)], [candidates] * 50)
    assert sum(len(call.kwargs.get("text") or call.args[0]) for call in tokenizer.call_args_list) < 300


def test_an_added_token_may_swallow_a_candidates_space():
    tokenizer = tiny_tokenizer("$A")
    tokenizer.add_tokens([AddedToken("<ask>", rstrip=True), AddedToken("<no>", lstrip=True)])
    candidates = [" <no>", *(f" {letter}" for letter in "abcdefg")]
    found = Encoder(tokenizer, None, False).choices(["It is a<ask>"] * 2, [candidates] * 2)
    assert [span.tokens for span in found] == tokenizer([f"It is a<ask>{one}" for one in candidates] * 2).input_ids


def test_an_added_token_may_span_the_last_words_and_a_candidate():
    tokenizer = tiny_tokenizer("$A")
    tokenizer.add_tokens(["big red car"])
    candidates = [" car", *(f" {letter}" for letter in "abcdefg")]
    found = Encoder(tokenizer, None, False).choices(["It is a big red"], [candidates])
    assert [span.tokens for span in found] == tokenizer([f"It is a big red{one}" for one in candidates]).input_ids


def test_a_token_that_is_added_between_two_calls_is_used():
    encoder, contexts = Encoder(tokenizer := tiny_tokenizer(), None, chat=False), ["It is a", "It was a"]
    candidates = [f" {word}" for word in ("cat", "dog", "hen", "cow", "pig", "fox", "owl", "zebra")]
    before = encoder.choices(contexts, [candidates] * 2)[-1].tokens
    tokenizer.add_tokens(["zebra"])
    after = encoder.choices(contexts, [candidates] * 2)[-1].tokens
    assert before != after == Encoder(tokenizer, None, chat=False).choices(contexts[1:], [[" zebra"]])[0].tokens
