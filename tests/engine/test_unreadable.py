"""Text that a tokenizer cannot read is never scored in silence."""

import pytest
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from compose.engine.encoding import Encoder
from compose.engine.kinds.masked import MaskingEncoder
from compose.engine.pair_encoding import PairEncoder
from compose.errors import TextError
from tests.tiny import tiny_tokenizer


@pytest.fixture(params=[Encoder, MaskingEncoder, PairEncoder])
def uncased(request):
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(["[UNK]", "a", "b"])}, "[UNK]"))
    words.normalizer, words.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    return request.param(transformers.PreTrainedTokenizerFast(tokenizer_object=words, unk_token="[UNK]"), None, False)


def test_candidates_that_differ_only_in_unknown_words_are_refused_by_row(uncased):
    with pytest.raises(TextError, match=r'text 1 has the candidates "a 猫" and "a 犬".*\[UNK\].*`where`'):
        uncased.answers(["a", "a"], [[" a 猫", " b 犬"], [" b", " a 猫", " a 犬"]])


def test_a_tie_by_case_gets_one_notice(uncased, caplog):
    uncased.answers(["a", "b"], [[" a 猫", " A 猫"], [" b", " B"]])
    assert caplog.text.count("so they tie") == 1


def test_unreadable_cells_are_counted_once(uncased, caplog):
    for _ in range(2):
        uncased.for_cells(["a b", "a 猫", "犬", "B"], ["{{ text }}"])
    assert caplog.text.count("2 of 4 cells") == 1


def test_a_tokenizer_of_bytes_reads_everything(caplog):
    Encoder(tiny_tokenizer(), None, False).for_cells(["猫"], []).answers(["a"], [[" 猫", " 犬", " 犬"]])
    assert not caplog.text
