"""An encoder-decoder gives the values of transformers alone, on one pair of texts at a time."""

import json

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from compose import Backbone, ComposeError
from compose.engine.side_requests import TokenScores
from compose.models.checkpoint import Checkpoint
from compose.models.spec import ModelSpec
from tests.engine.reference import assert_scores, assert_states
from tests.engine.shallow import DECODER_DEPTH, DEPTH, EVERY_LAYER, save_shallow
from tests.tiny import ENCODER_DECODERS

QUESTION = "Does the premise entail the hypothesis?"
PAIRS = [
    (QUESTION, "A"),
    (QUESTION, "B"),
    (QUESTION, "not at all true"),
    ("A gun", "fake"),
    ("A car", "red"),
    ("", "A"),
]
TEXTS = ["The small dog sat on the doormat.", "A gun", "A car", "Yes"]


class Plain:
    def __init__(self, folder):
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = AutoModelForSeq2SeqLM.from_pretrained(folder, attn_implementation="eager").requires_grad_(False)
        self.opening = len(self.tokenizer("").input_ids) - 1

    def run(self, context, answer):
        labels = self.tokenizer(answer, return_tensors="pt").input_ids
        tokens = self.tokenizer(context, return_tensors="pt").input_ids
        return self.model(tokens, labels=labels, output_hidden_states=True), labels[0]

    def score(self, context, answer):
        output, labels = self.run(context, answer)
        return output.logits[0].log_softmax(-1)[range(len(labels)), labels][self.opening : -1].sum()

    def states(self, text, stack):
        return torch.stack(self.run(text, "")[0][f"{stack}_hidden_states"], dim=2)[0]

    def generate(self, text, limit):
        tokens, written = self.tokenizer(text, return_tensors="pt").input_ids, self.tokenizer("").input_ids[:-1]
        while len(written) < self.opening + limit and self.tokenizer.eos_token_id not in written:
            written.append(int(self.model(tokens, labels=torch.tensor([[*written, 0]])).logits[0, -1].argmax()))
        return self.tokenizer.decode(written, skip_special_tokens=True)


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    return save_shallow(tmp_path_factory.mktemp("t5"), "t5")


@pytest.mark.parametrize("architecture", ENCODER_DECODERS)
def test_scores_answers_and_states_equal_a_plain_pass(architecture, tmp_path):
    plain, lm = Plain(save_shallow(tmp_path, architecture)), Backbone.load(tmp_path, pack_size=40)
    assert_scores(lm.score(PAIRS), torch.stack([plain.score(*pair) for pair in PAIRS]))
    assert lm.generate(TEXTS, 4) == [plain.generate(text, 4) for text in TEXTS]
    states = [plain.states(text, "encoder") for text in TEXTS]
    for pooling, where in {"first": slice(1), "last": slice(-2, -1), "mean": slice(plain.opening, -1)}.items():
        expected = torch.stack([one[where].mean(0) for one in states])
        assert_states(lm.hidden_states(TEXTS, EVERY_LAYER, pooling=pooling), expected)
    decoder = Backbone.load(tmp_path, stack="decoder")
    assert (lm.n_layers, decoder.n_layers) == (DEPTH, DECODER_DEPTH)
    assert Checkpoint(ModelSpec(str(tmp_path), stack="decoder")).width == 32
    expected = torch.stack([plain.states(text, "decoder")[plain.opening] for text in TEXTS])
    assert (decoder.hidden_states(TEXTS, range(DECODER_DEPTH + 1)) - expected).abs().max() < 1e-4 * expected.abs().max()


def test_the_encoder_runs_once_for_all_candidates(t5):
    lm, rows = Backbone.load(t5, pack_size=1), []
    lm.network.model.get_encoder().register_forward_hook(lambda _, args, output: rows.append(len(output[0])))
    lm.score(PAIRS[:3])
    assert rows == [1]


def test_a_space_at_the_join_changes_nothing(t5):
    scores = Backbone.load(t5).score([("Answer:", "Yes"), ("Answer: ", "Yes"), ("Answer:", " Yes")])
    assert scores[0] == scores[1] == scores[2]


def test_a_summarisers_beam_search_is_not_used(tmp_path):
    greedy = Backbone.load(save_shallow(tmp_path, "bart")).generate(TEXTS, 6)
    settings = {"num_beams": 4, "min_length": 56, "no_repeat_ngram_size": 1, "forced_eos_token_id": 1}
    for file in (tmp_path / "config.json", tmp_path / "generation_config.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | settings))
    assert Backbone.load(tmp_path).generate(TEXTS, 6) == greedy


def test_what_does_not_apply(t5):
    scores = TokenScores([(0, 5)])
    Backbone.load(t5).hidden_states(["A gun"], token_scores=scores)
    assert scores.rows is None
    with pytest.raises(ComposeError, match="--stack encoder"):
        Backbone.load(t5, stack="decoder").hidden_states(["A gun"], pooling="mean")
