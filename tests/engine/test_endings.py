"""Where one candidate begins another, the end of the answer is scored too, so that either can win."""

import pytest
import torch

from compose import Backbone
from tests.engine.reference import Reference, assert_scores, require_model
from tests.engine.shallow import save_shallow
from tests.engine.test_encoder_decoder import Plain
from tests.tiny import SPECIAL, START, tiny_tokenizer

# All of the tiny vocabulary that is a special token, a line break or closing punctuation.
ENDINGS = [*SPECIAL, *'\n\r.,;:!?)]"', ' "']


def ending_tokens(but=""):
    tokens = tiny_tokenizer()([text for text in ENDINGS if text != but], add_special_tokens=False).input_ids
    return [token for (token,) in tokens]


@pytest.mark.parametrize(("options", "but"), [([" 1", " 10", " 2"], ""), ([" 1", " 1.5"], ".")])
def test_a_causal_model_scores_the_end(options, but, either):
    lm, plain = Backbone.load(either, pack_size=5), Reference(either)
    found, untouched = lm.score_choices(["A gun is", "A"], [options, [" car", " gun"]], ends=True)
    inputs = [torch.tensor([plain.tokens(f"{START}A gun is{option}")]) for option in options]
    ends = [plain.model(tokens).logits[0, -1].softmax(-1)[ending_tokens(but)].sum().log() for tokens in inputs]
    assert_scores(found, plain.scores([("A gun is", option) for option in options], START) + torch.stack(ends))
    assert_scores(untouched, plain.scores([("A", " car"), ("A", " gun")], START))


def test_a_decoder_scores_the_end(tmp_path):
    plain, options = Plain(save_shallow(tmp_path, "t5")), ["1", "10"]
    ends = [plain.run("A", option)[0].logits[0, -1].softmax(-1)[ending_tokens()].sum().log() for option in options]
    expected = torch.stack([plain.score("A", option) for option in options]) + torch.stack(ends)
    assert_scores(Backbone.load(tmp_path).score_choices(["A"], [options], ends=True)[0], expected)


def test_either_can_win_in_a_real_model():
    lm, rooms = Backbone.load(require_model("HuggingFaceTB/SmolLM2-135M"), device="cpu"), ["1", "2", "10", "11"]
    example = "Locker 7 is Ann's. Ann has locker 7.\nLocker 25 is Bob's. Bob has locker 25.\n"
    contexts = [f"{example}Locker {room} is Eve's. Eve has locker" for room in rooms]
    scores = lm.score_choices(contexts, [[f" {room}" for room in rooms]] * 4, ends=True)
    assert [int(row.argmax()) for row in scores] == [0, 1, 2, 3]
