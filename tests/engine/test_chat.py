"""Chat templates that reason, tell the date or take arguments. Each test spells out the prompt that it expects."""

import pytest
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from compose.engine.encoding import Encoder
from compose.errors import ComposeError
from tests.engine.test_encoding import LLAMA_2
from tests.tiny import CHAT_TEMPLATE, tiny_tokenizer

PROMPT, EMPTY_BLOCK = "<s><|user|>\nA</s><|assistant|>\n", "<think>\n\n</think>\n\n"


def prompting(ending):
    return CHAT_TEMPLATE + "{% if add_generation_prompt %}" + ending + "{% endif %}"


def replying(opening):
    return CHAT_TEMPLATE.replace(
        "{{ m.content }}", "{{ " + repr(opening) + " if m.role == 'assistant' }}{{ m.content }}"
    )


def encoder_with(template, **arguments):
    return Encoder(tiny_tokenizer(chat_template=template), None, True, arguments)


@pytest.mark.parametrize(
    ("template", "lead_in"),
    [
        (prompting("<think>\n"), EMPTY_BLOCK),
        (prompting("[THINK]"), "[THINK][/THINK]"),
        (prompting("<|START_THINKING|>"), "<|START_THINKING|><|END_THINKING|>"),
        (prompting("\u25c1think\u25b7"), "\u25c1think\u25b7\u25c1/think\u25b7"),
        (prompting("{{ '<think></think>' if enable_thinking is false else '<think>' }}"), "<think></think>"),
        (replying(EMPTY_BLOCK), EMPTY_BLOCK),
        (replying("<|channel|>final<|message|>"), "<|channel|>final<|message|>"),
    ],
    ids=[
        "opens a block",
        "in brackets",
        "start and end",
        "in triangles",
        "has a switch",
        "expects a block",
        "has a channel",
    ],
)
def test_the_answer_comes_after_the_reasoning(template, lead_in, caplog):
    encoder = encoder_with(template)
    (span,) = encoder.choices(["A"], [[" Yes"]])
    assert encoder.tokenizer.decode(span.tokens[: span.start]) == PROMPT + lead_in
    assert encoder.decode(span.read) == "Yes"
    assert encoder.prompts(["A"]) == [span.tokens[: span.start]]
    encoder.announce("m")
    assert "its reasoning is skipped" in caplog.text and "chat template" in encoder.settings


def test_a_template_that_only_drops_earlier_reasoning_is_reported(caplog):
    encoder = encoder_with(CHAT_TEMPLATE.replace("m.content", "m.content.split('</think>')[-1]"))
    encoder.announce("m")
    assert encoder.render("A") == PROMPT and "may expect to reason first" in caplog.text


@pytest.mark.parametrize("marker", ["<|begin_of_thought|>", "<|channel>thought", "Reasoning:"])
def test_a_block_that_cannot_be_closed_is_reported(marker, caplog):
    encoder_with(prompting(marker + "\n")).announce("m")
    assert f"ends in {marker!r}, so its answer may be read inside a block" in caplog.text


def test_a_plain_template_is_used_as_it_comes(caplog):
    encoder = encoder_with(CHAT_TEMPLATE)
    encoder.announce("m")
    assert not encoder.settings and not caplog.text
    assert encoder.render("A <think>").endswith("<think></s><|assistant|>\n")


def test_the_date_is_pinned(caplog):
    dated = "{% set today = date_string or (strftime_now is defined and strftime_now('%d %b %Y')) %}{{ today }}"
    assert encoder_with(dated + CHAT_TEMPLATE, date_string="1 May").render("A") == "1 May" + PROMPT
    encoder = encoder_with(dated + CHAT_TEMPLATE)
    encoder.announce("m")
    assert encoder.render("A") == "26 Jul 2024" + PROMPT
    assert "26 July 2024" in caplog.text and "chat template" in encoder.settings


def test_the_users_arguments_reach_the_template_and_the_fingerprint(caplog):
    low, high = (encoder_with("{{ effort }}" + CHAT_TEMPLATE, effort=effort) for effort in ("low", "high"))
    assert low.render("A") == "low" + PROMPT and low.settings != high.settings
    encoder_with(CHAT_TEMPLATE, efort="low").announce("m")
    assert "has no argument efort" in caplog.text
    with pytest.raises(ComposeError, match="Check --chat_template_kwargs"):
        encoder_with(CHAT_TEMPLATE, tokenize=True)


@pytest.mark.parametrize("legacy", [False, True])
def test_llama_2s_answer_begins_with_the_token_that_its_template_writes(legacy):
    pieces = ["<unk>", "<s>", "</s>", "▁", "▁Yes", "Yes", "▁A", "▁[INST]", "[INST]", "▁[/INST]"]
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=0))
    if legacy:
        backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    special = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=LLAMA_2, **special)
    turns = [{"role": "user", "content": "A"}, {"role": "assistant", "content": "Yes"}]
    written = tokenizer.apply_chat_template(turns, return_dict=False)
    for span in Encoder(tokenizer, None, True).choices(["A"], [["Yes", " Yes"]]):
        assert span.tokens == written[: span.stop] and span.read == [pieces.index("▁Yes")]
