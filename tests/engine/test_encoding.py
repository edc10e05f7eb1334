"""Which tokens the model is given, and which are read. Each test spells out the text that it expects."""

import pytest
import torch

from compose import Backbone
from compose.errors import ComposeError, TextError
from tests.engine.reference import Reference, assert_scores, assert_states, with_chat
from tests.engine.shallow import EVERY_LAYER, save_shallow
from tests.tiny import CHAT_TEMPLATE, END, START, tiny_tokenizer

WRAPS = {"BOS": f"{START} $A", "no BOS": "$A", "BOS and EOS": f"{START} $A {END}"}

LLAMA_2 = (
    "{% for m in messages %}{% if m.role == 'user' %}{{ bos_token }}[INST] {{ m.content | trim }} [/INST]"
    "{% else %} {{ m.content | trim }} {{ eos_token }}{% endif %}{% endfor %}"
)
NO_SYSTEM_TURN = (
    "{% if messages[0].role == 'system' %}{{ raise_exception('No system turn') }}{% endif %}" + CHAT_TEMPLATE
)
# A template; what it writes before and after the user's turn; and what it writes before the reply.
CHATS = {
    "ends in a newline": (CHAT_TEMPLATE, "<s><|user|>\n", "</s><|assistant|>\n", ""),
    "refuses a system turn": (NO_SYSTEM_TURN, "<s><|user|>\n", "</s><|assistant|>\n", ""),
    "writes no BOS": (CHAT_TEMPLATE.replace("{{ bos_token }}", ""), "<|user|>\n", "</s><|assistant|>\n", ""),
    "Llama 2": (LLAMA_2, "<s>[INST] ", " [/INST]", " "),
}


def load_with(folder, tokenizer, **options):
    (folder / "chat_template.jinja").unlink()
    tokenizer.save_pretrained(folder)
    return Backbone.load(folder, device="cpu", **options)


@pytest.mark.parametrize("wrap", WRAPS)
def test_a_text_opens_as_its_tokenizer_opens_it_and_is_not_closed(wrap, copy, plain):
    lm, opening = load_with(copy, tiny_tokenizer(WRAPS[wrap])), "" if wrap == "no BOS" else START
    assert_scores(lm.score([("A fake", " gun")]), plain.scores([("A fake", " gun")], opening))
    assert_states(lm.hidden_states(["A fake"], range(7)), plain.last_states(["A fake"], opening))
    assert lm.generate(["A fake"], 4) == plain.generate(["A fake"], 4, opening)


def test_a_text_that_writes_its_own_bos_gets_no_second(llama, plain):
    assert_scores(llama.score([("<s>A fake", " gun")]), plain.scores([("<s>A fake", " gun")]))


def test_the_last_real_token_is_read_though_it_is_the_pad_token(either):
    texts = [f"A gun{END}", f"A{END} fake gun is a gun", "A", f"A gun{END}{END}"]
    lm, plain = Backbone.load(either, device="cpu"), Reference(either)
    assert plain.tokenizer.pad_token == END
    assert_states(lm.hidden_states(texts, EVERY_LAYER), plain.last_states(texts, START))
    pairs = [(text, END) for text in texts]
    assert_scores(lm.score(pairs), plain.scores(pairs, START))
    assert lm.generate(texts, 4) == plain.generate(texts, 4, START)


def test_a_space_counts_the_same_on_either_side_of_the_join(llama, plain):
    scores = llama.score([("Answer: ", "Yes"), ("Answer:", " Yes")])
    assert_scores(scores, plain.scores([("Answer:", " Yes")] * 2, START))


@pytest.mark.parametrize(
    ("context", "candidates", "given"),
    [
        ("a trench", ["coat", " coat"], "a"),
        ('as "JU', ["MP", 'MP" twice', "G"], 'as "'),
        ('as "', ["JUMP", "WALK"], 'as "'),
        ("trench", ["coat", " coat"], ""),
    ],
)
def test_all_candidates_are_scored_from_before_a_token_that_spans_the_join(context, candidates, given, llama, plain):
    expected = plain.scores([(given, context.removeprefix(given) + c) for c in candidates], START)
    assert_scores(llama.score([(context, c) for c in candidates]), expected)
    assert_scores(llama.score_choices([context], [candidates])[0], expected)


@pytest.mark.parametrize("wrap", WRAPS)
def test_a_candidate_with_no_token_before_it_follows_the_start_token(wrap, copy, plain):
    lm = load_with(copy, tiny_tokenizer(WRAPS[wrap]))
    expected = plain.scores([(START, "A gun"), (START, "A"), (START, "trenchcoat")])
    assert_scores(lm.score([("", "A gun"), ("", "A"), ("trench", "coat")]), expected)
    assert lm.generate([""], 4) == plain.generate([START], 4)


def test_nested_candidates_and_duplicate_rows(llama, plain):
    pairs = [("A", " fake"), ("A fake", " gun"), ("A", " fake gun"), ("A", " fake"), ("A", " fake gun is")]
    assert_scores(llama.score(pairs), plain.scores(pairs, START))


@pytest.mark.parametrize("chat", CHATS)
def test_the_context_is_the_users_turn_and_the_candidate_opens_the_reply(chat, copy, plain):
    template, before, after, space = CHATS[chat]
    lm = load_with(copy, tiny_tokenizer(chat_template=template), chat=True)
    prompt = f"{before}Answer:{after}"
    scores = lm.score([("Answer:", " Yes"), ("Answer:", "Yes"), ("Answer: ", "Yes")])
    assert_scores(scores, plain.scores([(prompt, space + "Yes")] * 3))
    assert_states(lm.hidden_states(["Answer:"], range(7)), plain.last_states([prompt]))
    assert lm.generate(["Answer:"], 4) == plain.generate([prompt], 4)


def test_chat_can_be_switched_without_changing_the_original(llama, plain):
    chatting = with_chat(llama)
    assert_scores(chatting.score([("A", " gun")]), plain.scores([("<s><|user|>\nA</s><|assistant|>\n", "gun")]))
    for lm in (llama, with_chat(chatting, False)):
        assert_scores(lm.score([("A", " gun")]), plain.scores([("<s>A", " gun")]))


@pytest.mark.parametrize(
    ("template", "message"),
    [(None, "has no chat template"), ("{{ raise_exception('Tools only') }}", r"failed \(Tools only\)")],
)
def test_chat_without_a_working_template_is_an_error(template, message, copy):
    with pytest.raises(ComposeError, match=message):
        load_with(copy, tiny_tokenizer(chat_template=template), chat=True)


def test_a_text_may_fill_the_context_but_not_pass_it(tmp_path):
    lm = Backbone.load(save_shallow(tmp_path, "gpt2", max_position_embeddings=16), device="cpu")
    plain, full = Reference(tmp_path), " gun" * 15
    assert_states(lm.hidden_states([full], EVERY_LAYER), plain.last_states([full], START))
    for call in (
        lambda: lm.hidden_states(["A", "B", full + " gun"]),
        lambda: lm.hidden_states(["A", "B", full + " gun"], pooling="mean"),
        lambda: lm.score([("A", " gun"), ("B", " gun"), ("A", full)]),
        lambda: lm.generate(["A", "B", full], 2),
    ):
        with pytest.raises(TextError, match=r"text 2 has 1[67] tokens.* limit is 16") as caught:
            call()
        assert caught.value.index == 2


def test_a_tokenizer_saved_with_truncation_cuts_nothing(copy, plain):
    tokenizer, text = tiny_tokenizer(), "A fake gun is a gun"
    tokenizer.model_max_length = 3
    tokenizer.backend_tokenizer.enable_truncation(3)
    assert_states(load_with(copy, tokenizer).hidden_states([text], range(7)), plain.last_states([text], START))


def test_the_limit_of_a_rescaling_rotation_is_where_it_starts(tmp_path):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    save_shallow(tmp_path, "phi3", rope_parameters=rope, original_max_position_embeddings=16)
    lm, full = Backbone.load(tmp_path, device="cpu"), " gun" * 15
    assert_states(lm.hidden_states([full, "A"], EVERY_LAYER), Reference(tmp_path).last_states([full, "A"], START))
    with pytest.raises(TextError, match="limit is 16"):
        lm.hidden_states([full + " gun"])


@pytest.mark.parametrize("wrap", ["BOS", "no BOS"])
def test_no_mean_includes_the_first_position(wrap, either):
    lm = load_with(either, tiny_tokenizer(WRAPS[wrap]), pack_size=4 if wrap == "BOS" else 256)
    plain, opening = Reference(either), START if wrap == "BOS" else ""
    texts = ["A fake gun is a gun", "A fake car", "The dog"]
    expected = torch.stack([plain.states(opening + text)[1:].mean(0) for text in texts])
    assert_states(lm.hidden_states(texts, EVERY_LAYER, pooling="mean"), expected)
    assert_states(lm.hidden_states(texts, EVERY_LAYER, pooling=[(0, len(text)) for text in texts]), expected)


def test_a_text_of_one_token_has_no_mean(copy):
    with pytest.raises(TextError, match="text 1 has its first token among those to average"):
        load_with(copy, tiny_tokenizer("$A")).hidden_states(["A gun", "A"], pooling="mean")


@pytest.mark.parametrize("chat", [None, "ends in a newline", "Llama 2"])
def test_a_words_vector_is_the_mean_of_its_own_tokens(chat, copy, plain):
    template, before, *_ = CHATS[chat] if chat else (None, START)
    lm = load_with(copy, tiny_tokenizer(chat_template=template), chat=bool(chat))
    text = "é user fakes is a gun"
    start, stop = len(plain.tokens(before + "é user")), len(plain.tokens(before + "é user fakes"))
    assert stop - start > 1
    expected = plain.states(before + text)[start:stop].mean(0)
    assert_states(lm.hidden_states([text], range(7), pooling=[(7, 12)])[0], expected)


def test_a_mean_in_chat_leaves_out_the_templates_tokens(llama, plain):
    header = "<s><|user|>\n"
    expected = plain.states(header + "user")[len(plain.tokens(header)) :].mean(0)
    assert_states(with_chat(llama).hidden_states(["user"], range(7), pooling="mean")[0], expected)


@pytest.mark.parametrize(("pooling", "message"), [("max", 'not "max"'), ([(0, 1)], "1 ranges for 2 texts")])
def test_bad_pooling_is_named(pooling, message, llama):
    with pytest.raises(ComposeError, match=message):
        llama.hidden_states(["A", "B"], pooling=pooling)
