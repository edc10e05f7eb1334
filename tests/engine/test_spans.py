"""Spans, sites, conversations and token states equal a plain transformers pass.

The references find their tokens by word numbers or by tokenising pieces apart, and never by the engine's offsets.
"""

from unittest.mock import Mock

import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from compose import Backbone
from compose.conditions import Condition, Pooling
from compose.conversations import from_messages
from compose.engine.pair_encoding import PairEncoder
from compose.engine.side_requests import TokenScores, TokenStates
from compose.errors import ComposeError
from tests.engine.shallow import DEPTH, save_shallow
from tests.tiny import END, MASK, SPECIAL, START, tiny_tokenizer

SENTENCES = ["The old watch will watch the trenchcoat", "Zoë saw 猫 in a CAFÉ", "dog"]
LAYERS = [1, DEPTH]
POOLED = {"first": lambda x: x[0], "last": lambda x: x[-1], "mean": lambda x: x.mean(dim=0)}


def _tokenizer(scheme, wrap):
    if scheme == "bytes":
        tokenizer = tiny_tokenizer(wrap)
    else:
        is_wordpiece = scheme == "wordpiece"
        core = Tokenizer(models.WordPiece(unk_token=END) if is_wordpiece else models.Unigram())
        core.normalizer = normalizers.BertNormalizer() if is_wordpiece else normalizers.NFKC()
        core.pre_tokenizer = pre_tokenizers.WhitespaceSplit() if is_wordpiece else pre_tokenizers.Metaspace()
        trainer = trainers.WordPieceTrainer if is_wordpiece else trainers.UnigramTrainer
        options = {"vocab_size": 50, "special_tokens": list(SPECIAL), "initial_alphabet": list("abc")}
        core.train_from_iterator(SENTENCES, trainer(show_progress=False, **options))
        core.post_processor = processors.TemplateProcessing(single=wrap, special_tokens=[(START, 0), (END, 1)])
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, bos_token=START, eos_token=END)
    tokenizer.add_special_tokens({"mask_token": MASK})
    return tokenizer


KINDS = {
    "llama": (transformers.AutoModelForCausalLM, "$A", "mlp"),
    "bloom": (transformers.AutoModelForCausalLM, f"{START} $A", "mlp.dense_h_to_4h"),
    "bert": (transformers.AutoModelForMaskedLM, f"{START} $A {END}", "attention.output.dense"),
    "t5": (transformers.AutoModelForSeq2SeqLM, f"$A {END}", "layer.1.DenseReluDense"),
}


@pytest.fixture(scope="module", params=KINDS)
def saved(request, tmp_path_factory):
    return request.param, save_shallow(tmp_path_factory.mktemp("model"), request.param, vocab_size=512)


@pytest.fixture(scope="module")
def model(shallow_folders):
    return transformers.AutoModelForCausalLM.from_pretrained(shallow_folders["llama"])


def _plain(model, tokens):
    stack = model.get_encoder() if model.config.is_encoder_decoder else model
    with torch.no_grad():
        found = stack(input_ids=torch.tensor([tokens]), output_hidden_states=True).hidden_states
    return torch.stack([found[layer][0] for layer in LAYERS], dim=1)


def _words(tokenizer, sentence, is_causal):
    """Give a sentence's tokens, and each word's characters and positions, by tokenising ever longer beginnings."""
    tokens, bare = tokenizer(sentence).input_ids, lambda text: tokenizer(text, add_special_tokens=False).input_ids
    tokens = [0, *tokens] if is_causal and tokens[0] != 0 else tokens
    words, end = [], -1
    for word in sentence.split(" "):
        start, end = end + 1, end + 1 + len(word)
        low, high = (int(tokens[0] == 0) + len(bare(sentence[:at])) for at in (max(0, start - 1), end))
        is_space = start and tokenizer.convert_ids_to_tokens(tokens[low]) in ("Ġ", "▁")
        words.append(((start, end), slice(low + bool(is_space), high)))
    return tokens, words


@pytest.mark.parametrize("scheme", ["bytes", "wordpiece", "sentencepiece"])
def test_every_word_and_pair_equals_a_plain_pass(saved, scheme):
    (auto_class, wrap, _), folder = KINDS[saved[0]], saved[1]
    model, tokenizer = auto_class.from_pretrained(folder), _tokenizer(scheme, wrap)
    backbone, rows = Backbone.load(model, tokenizer=tokenizer), []
    for sentence in SENTENCES:
        tokens, words = _words(tokenizer, sentence, auto_class is transformers.AutoModelForCausalLM)
        states = _plain(model, tokens)
        rows += [(sentence, chars, states[places]) for chars, places in words]
    texts, spans = [row[0] for row in rows], tuple(((row[1],),) for row in rows)
    for method, pooled in POOLED.items():
        kept = TokenStates()
        found = backbone.hidden_states(texts, LAYERS, pooling=Pooling(method, spans=spans), token_states=kept)
        torch.testing.assert_close(found, torch.stack([pooled(row[2]) for row in rows]), atol=2e-4, rtol=1e-4)
        torch.testing.assert_close(kept.rows, [row[2] for row in rows], atol=2e-4, rtol=1e-4)
    pair = Pooling("mean", spans=(((rows[6][1],), (rows[2][1],)),))
    expected = torch.cat([rows[6][2].mean(dim=0), rows[2][2].mean(dim=0)], dim=1)
    torch.testing.assert_close(
        backbone.hidden_states(texts[:1], LAYERS, pooling=pair)[0], expected, atol=2e-4, rtol=1e-4
    )


@pytest.mark.parametrize(("word", "first"), [((0, 3), "d"), ((4, 7), "▁cat"), ((8, 11), "g")])
def test_a_words_first_token_is_never_the_bare_space_before_it(word, first):
    core = Tokenizer(models.Unigram([(piece, -1.0) for piece in (END, "▁", "▁cat", "d", "o", "g")], 0))
    core.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])  # T5's
    core.decoder = decoders.Metaspace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token=END)
    (span,) = PairEncoder(tokenizer, None, False).probed(["dog cat god"], Pooling("first", spans=(((word,),),)))
    assert tokenizer.convert_ids_to_tokens(span.read) == [first]


def test_the_spans_of_a_text_cost_one_pass(saved):
    backbone, seen = Backbone.load(saved[1], device="cpu"), []
    tokens, words = _words(backbone.encoder.tokenizer, SENTENCES[0], False)
    pooling = Pooling(spans=tuple(((chars,),) for chars, _ in words))
    embeddings = backbone.network.decoder.get_input_embeddings()
    with embeddings.register_forward_pre_hook(lambda _, args: seen.append(args[0].numel())):
        backbone.hidden_states([SENTENCES[0]] * len(words), LAYERS, pooling=pooling)
    assert seen == [len(tokens)]
    assert backbone.encoder.reading_cost(backbone.encoder.probed([SENTENCES[0]] * len(words), pooling)) == len(tokens)


def test_token_states_and_a_site_equal_plain_hooks(saved):
    (auto_class, _, site), folder = KINDS[saved[0]], saved[1]
    model, backbone = auto_class.from_pretrained(folder), Backbone.load(folder, device="cpu")
    named = [part for name, part in model.named_modules() if name.endswith(f".{site}") and "decoder" not in name]
    heard, expected, blocks = [], [], []
    for part in named:
        part.register_forward_hook(lambda _, args, output: heard.append(output[0].clone()))
    for sentence in SENTENCES:
        heard.clear()
        blocks.append(_plain(model, backbone.encoder.tokenizer(sentence).input_ids))
        expected.append(torch.stack([heard[layer - 1] for layer in LAYERS], dim=1))
    torch.testing.assert_close(backbone.token_states(SENTENCES, LAYERS), blocks, atol=2e-4, rtol=1e-4)
    torch.testing.assert_close(backbone.token_states(SENTENCES, LAYERS, site=site), expected, atol=2e-4, rtol=1e-4)
    last = -2 if saved[0] in ("bert", "t5") else -1
    found = backbone.hidden_states(SENTENCES, LAYERS, site=site, token_scores=TokenScores([(0, 3)] * 3))
    torch.testing.assert_close(found, torch.stack([rows[last] for rows in expected]), atol=2e-4, rtol=1e-4)


def test_a_generator_of_texts_is_not_taken_for_none(llama):
    with pytest.raises(TypeError):
        llama.hidden_states(text for text in SENTENCES)


def test_a_site_that_is_not_there_is_refused(llama):
    with pytest.raises(ComposeError, match=r'no submodule "ffn". Choose among: self_attn, .*mlp'):
        llama.hidden_states(["a b"], site="ffn")
    with pytest.raises(ComposeError, match="layer 0 is the embeddings"):
        llama.hidden_states(["a b"], [0], site="mlp")
    assert llama.hidden_states(["a b"], site="mlp.up_proj").shape == (1, 3, 48)


@pytest.mark.parametrize("pooling", ["mlp/last", "self_attn.o_proj/mean", "mlp/word:a/b", "word:a/b"])
def test_a_site_is_a_condition_of_its_own(pooling):
    condition = Condition(chat=True, pooling=Pooling.of(pooling))
    assert Condition.parse(str(condition)) == condition
    assert str(condition.pooling) == pooling


def test_a_first_word_gets_a_start_token_and_dropped_characters_are_refused(model):
    tokenizer = _tokenizer("wordpiece", "$A")
    backbone = Backbone.load(model, tokenizer=tokenizer)
    found = backbone.hidden_states(["watch the dog"], LAYERS, pooling=Pooling("word", "word", ((0, 5),)))
    expected = _plain(model, [0, *tokenizer("watch").input_ids])[1:].mean(dim=0)
    torch.testing.assert_close(found[0], expected, atol=2e-4, rtol=1e-4)
    with pytest.raises(ComposeError, match="no token among the characters"):
        backbone.hidden_states(["the \u200b dog"], pooling=Pooling(spans=((((3, 6),),),)))


PROMPT = "{% if add_generation_prompt %}<|assistant|>{% endif %}"
TEMPLATES = {
    "adds a system turn": (
        "{% if messages[0].role != 'system' %}<|user|>system\nA red car.</s>\n{% endif %}{% for m in messages %}"
        + "<|user|>{{ m.role }}<s>{{ m.content }}</s>{% endfor %}"
        + PROMPT
    ),
    "trims and alternates": (
        "{% for m in messages %}{% if not loop.first and m.role == loop.previtem.role %}"
        "{{ raise_exception('roles must alternate') }}{% endif %}"
        "<|user|>{{ m.role }}<s>{{ m.content | trim }}</s>{% endfor %}" + PROMPT
    ),
    "drops earlier reasoning": (
        "{% for m in messages %}<|user|>{{ m.role }}<s>"
        "{{ m.content if loop.last else m.content.split('</think>')[-1] }}</s>{% endfor %}" + PROMPT
    ),
}
CHATS = [
    [("user", "Say: the red car"), ("assistant", "the red car")],
    [
        ("system", "Be brief, assistant"),
        ("user", "Is it?"),
        ("assistant", "<think>hm</think>Yes"),
        ("user", "user"),
        ("assistant", "<think>so</think>assistant"),
    ],
]
MESSAGES = [[{"role": role, "content": content} for role, content in chat] for chat in CHATS]


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_chat_is_read_at_its_turns_own_tokens(model, template):
    tokenizer = tiny_tokenizer(chat_template=TEMPLATES[template])
    backbone, wholes, turns = Backbone.load(model, tokenizer=tokenizer), [], []
    for chat in MESSAGES:
        tokens = tokenizer.apply_chat_template(chat, return_dict=False)
        wholes.append(_plain(model, tokens))
        starts, ends = ([at for at, token in enumerate(tokens) if token == mark][-len(chat) :] for mark in (0, 1))
        turns.append([wholes[-1][start + 1 : end] for start, end in zip(starts, ends, strict=True)])
    replies = [torch.cat(turns[0][1:]), torch.cat(turns[1][2::2])]
    expected = {
        "last": [rows[-1] for rows in wholes],
        "mean": [torch.cat(rows).mean(dim=0) for rows in turns],
        "role:assistant": [rows.mean(dim=0) for rows in replies],
        "turn:-1": [rows[-1][-1] for rows in turns],
        "turn:0": [rows[0][-1] for rows in turns],
    }
    for pooling, rows in expected.items():
        found = backbone.hidden_states(MESSAGES, LAYERS, pooling=pooling)
        torch.testing.assert_close(found, torch.stack(rows), atol=2e-4, rtol=1e-4)
    torch.testing.assert_close(backbone.token_states(MESSAGES, LAYERS), wholes, atol=2e-4, rtol=1e-4)
    found = backbone.token_states(MESSAGES, LAYERS, pooling="role:assistant")
    torch.testing.assert_close(found, replies, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("template", TEMPLATES)
@pytest.mark.parametrize("length", [4, 5])
def test_a_question_follows_a_chat_as_a_users_turn(model, template, length):
    tokenizer, chat = tiny_tokenizer(chat_template=TEMPLATES[template]), MESSAGES[1][:length]
    asked = [*chat, {"role": "user", "content": "True?"}]
    if (template, length) == ("trims and alternates", 4):
        asked = [*chat[:3], {"role": "user", "content": "user\n\nTrue?"}]
    prompt = tokenizer.apply_chat_template(asked, add_generation_prompt=True, return_dict=False)
    with torch.no_grad():
        expected = model(torch.tensor([prompt])).logits[0, -1].log_softmax(0)[tokenizer.convert_tokens_to_ids("A")]
    found = Backbone.load(model, tokenizer=tokenizer, chat=True).score([(from_messages(chat) + "True?", "A")])
    torch.testing.assert_close(found[0], expected, atol=2e-4, rtol=1e-4)


def test_a_long_chat_is_rendered_and_held_once_whatever_its_turns(saved, monkeypatch):
    (auto_class, wrap, _), folder = KINDS[saved[0]], saved[1]
    tokenizer = _tokenizer("bytes", wrap)
    tokenizer.chat_template, model = TEMPLATES["trims and alternates"], auto_class.from_pretrained(folder).eval()
    chat = [{"role": ("user", "assistant")[turn % 2], "content": " red" * (1 + turn % 3)} for turn in range(10)]
    tokens, backbone = tokenizer.apply_chat_template(chat, return_dict=False), Backbone.load(model, tokenizer=tokenizer)
    starts, ends = ([at for at, token in enumerate(tokens) if token == mark] for mark in (0, 1))
    replies = [at for start, end in zip(starts[1::2], ends[1::2], strict=True) for at in range(start + 1, end)]
    found = backbone.hidden_states([chat], LAYERS, pooling="role:assistant")[0]
    torch.testing.assert_close(found, _plain(model, tokens)[replies].mean(dim=0), atol=2e-4, rtol=1e-4)

    held = backbone.encoder.tokenizer
    monkeypatch.setattr(held, "apply_chat_template", rendering := Mock(wraps=held.apply_chat_template))
    [[runs]] = backbone.encoder.chatting.selected([from_messages(chat)], Pooling("mean"))
    assert len(runs) == 10 and len({id(run.tokens) for run in runs}) == 1 and rendering.call_count == 2


def test_a_turn_that_the_template_drops_is_refused(model):
    template = "{% for m in messages if m.role != 'system' %}<|user|>{{ m.content }}{% endfor %}"
    with pytest.raises(ComposeError, match=r"text 1 .*leaves out turn 0, of the role system"):
        Backbone.load(model, tokenizer=tiny_tokenizer(chat_template=template)).hidden_states(MESSAGES)


def test_a_shared_system_prompt_is_computed_once(llama):
    system, seen = {"role": "system", "content": "Does the premise entail the hypothesis? " * 20}, []
    chats = [[system, {"role": "user", "content": word}] for word in ("dog", "car", "gun", "mat")]
    with llama.network.decoder.get_input_embeddings().register_forward_pre_hook(lambda _, x: seen.append(x[0].numel())):
        llama.hidden_states(chats, pooling="role:user")
    assert sum(seen) < 1.1 * len(llama.encoder.tokenizer.apply_chat_template(chats[0], return_dict=False))


def test_other_forms_of_a_chat_equal_the_plain_one():
    parts = [{"type": "text", "text": "Say: "}, {"type": "text", "text": "the red car"}]
    other = [{"role": "User", "content": parts, "tool_calls": None}, {"from": "gpt", "value": "the red car"}]
    assert from_messages(other) == from_messages(MESSAGES[0])


@pytest.mark.parametrize(
    ("turn", "message"),
    [
        ({"role": "bot", "content": "a"}, 'turn 1 has the unknown role "bot"'),
        ({"role": "assistant", "content": None, "tool_calls": [{"id": 1}]}, "turn 1 has `tool_calls`"),
        ({"role": "assistant", "content": [{"type": "image_url"}]}, r'not text \("image_url"\)'),
        ({"role": "user", "content": "a"}, "roles must alternate"),
        ({"role": "assistant", "content": "a\ufdd1"}, "U\\+FDD0"),
    ],
)
def test_a_bad_chat_is_named(model, turn, message):
    backbone = Backbone.load(model, tokenizer=tiny_tokenizer(chat_template=TEMPLATES["trims and alternates"]))
    with pytest.raises(ComposeError, match=message) as raised:
        backbone.hidden_states([MESSAGES[0], [MESSAGES[0][0], turn]])
    assert raised.value.index == 1
