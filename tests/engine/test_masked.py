"""A masked encoder gives the values of transformers alone, on one masked copy of a text at a time."""

import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from compose import Backbone, ComposeError
from compose.engine.side_requests import TokenScores
from tests.engine.reference import assert_scores, assert_states
from tests.engine.shallow import EVERY_LAYER, save_shallow
from tests.tiny import MASKED

PAIRS = [
    ("", "A fake gunslinger is a gun."),
    ("The red car is", " a carpet"),
    ("The red car is", " a car"),
    ("Answer:", " Yes"),
    ("Answer:", " No"),
    ("", "A"),
]
TEXTS = ["The small dog sat on the doormat.", "A gun", "A car", "Yes"]


class Plain:
    def __init__(self, folder):
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = AutoModelForMaskedLM.from_pretrained(folder, attn_implementation="eager").requires_grad_(False)

    def terms(self, context, candidate, after="", within_word=True):
        encoded, terms = self.tokenizer(context + candidate + after), []
        tokens, words = encoded.input_ids, encoded.word_ids()
        for at in range(*(len(self.tokenizer(text).input_ids) - 1 for text in (context, context + candidate))):
            hidden = [i for i in range(at, len(tokens)) if i == at or (within_word and words[i] == words[at])]
            masked = torch.tensor([tokens])
            masked[0, hidden] = self.tokenizer.mask_token_id
            terms.append(self.model(masked).logits[0, at].log_softmax(-1)[tokens[at]])
        return torch.stack(terms)

    def states(self, text):
        tokens = self.tokenizer(text, return_tensors="pt").input_ids
        return torch.stack(self.model(tokens, output_hidden_states=True).hidden_states, dim=2)[0]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return save_shallow(tmp_path_factory.mktemp("bert"), "bert")


@pytest.mark.parametrize("architecture", MASKED)
def test_scores_and_states_equal_a_plain_pass(architecture, tmp_path):
    plain, lm = Plain(save_shallow(tmp_path, architecture)), Backbone.load(tmp_path, pack_size=40)
    assert_scores(lm.score(PAIRS), torch.stack([plain.terms(*pair).sum() for pair in PAIRS]))
    states = list(map(plain.states, TEXTS))
    for pooling, where in {"first": slice(1), "last": slice(-2, -1), "mean": slice(1, -1)}.items():
        expected = torch.stack([one[where].mean(0) for one in states])
        assert_states(lm.hidden_states(TEXTS, EVERY_LAYER, pooling=pooling), expected)


def test_the_original_masking_hides_one_token(bert):
    plain, found = Plain(bert), Backbone.load(bert, masking="original").score(PAIRS)
    assert_scores(found, torch.stack([plain.terms(*pair, within_word=False).sum() for pair in PAIRS]))
    assert not torch.isclose(found[0], Backbone.load(bert).score(PAIRS)[0])


def test_a_word_and_its_token_scores_see_the_text_after_it(bert):
    plain, scores = Plain(bert), TokenScores([(3, 10), (0, 0)])
    texts = ["The carpet is red.", "A gun"]
    found = Backbone.load(bert).hidden_states(texts, EVERY_LAYER, pooling=[(4, 10), (2, 5)], token_scores=scores)
    terms = plain.terms("The", " carpet", " is red.")
    assert_scores(scores.rows[0], terms)
    assert len(terms) > 1 and len(scores.rows[1]) == 0
    start = len(plain.tokenizer("The").input_ids) - 1
    assert_states(found[0], plain.states(texts[0])[start : start + len(terms)].mean(0))


def test_the_head_runs_once_for_candidates_of_one_token(bert):
    lm, shapes = Backbone.load(bert), []
    lm.network.model.get_output_embeddings().register_forward_hook(lambda _, args, out: shapes.append(out.shape[:2]))
    item = ["Answer:"], [[" Yes", " No", " True"]]
    lm.score_choices(*item)
    assert shapes == [(1, 1)]
    assert lm.encoder.scoring_cost(lm.encoder.choices(*item)) == len(Plain(bert).tokenizer("Answer: Yes").input_ids)


@pytest.mark.parametrize(("architecture", "limit"), [("bert", 16), ("roberta", 13)])
def test_the_longest_text_runs_and_a_longer_one_is_refused(architecture, limit, tmp_path):
    lm = Backbone.load(save_shallow(tmp_path, architecture, max_position_embeddings=16))
    assert lm.score([("", " a" * (limit - 2))]).isfinite().all()
    for read in (lambda text: lm.score([("", text)]), lambda text: lm.hidden_states([text])):
        with pytest.raises(ComposeError, match=f"has {limit + 1} tokens, but the model's limit is {limit}"):
            read(" a" * (limit - 1))


def test_what_does_not_apply_says_so(bert, llama):
    with pytest.raises(ComposeError, match="a masked encoder cannot generate"):
        Backbone.load(bert).generate(["A"])
    with pytest.raises(ComposeError, match="first token sees none of the text"):
        llama.hidden_states(["A gun"], pooling="first")


def test_the_last_block_computes_only_keys_and_values_of_the_unmasked_tokens(bert):
    lm, rows = Backbone.load(bert), {}
    for name, part in lm.network.decoder.encoder.layer[-1].named_modules():
        if isinstance(part, torch.nn.Linear):
            part.register_forward_hook(lambda _, args, __, name=name: rows.update({name: args[0][..., 0].numel()}))
    lm.score([("The red car is", " old")])
    assert {name for name, count in rows.items() if count > 1} == {"attention.self.key", "attention.self.value"}
