"""Answers equal transformers' `generate`, and their states and probabilities a plain forward pass."""

import pytest
import torch
from transformers import GenerationConfig

from compose import Backbone, ComposeError
from compose.engine.answers import DraftAnswer, Stopping
from tests.engine import test_encoder_decoder, test_masked
from tests.engine.reference import Reference, assert_scores, assert_states, with_chat
from tests.engine.shallow import save_shallow
from tests.engine.test_backbone import embedding, outputs_of, positions
from tests.tiny import END, START, save_tiny, tiny_tokenizer

TEXTS = ["Is the following statement true? A fake gun is", "A", "Is the following dog old?", "A"]
LAYERS = [0, 2, 3]


def generated(plain, prompt, limit, stops):
    tokens = torch.tensor([plain.tokens(prompt)])
    options = {"stop_strings": stops, "tokenizer": plain.tokenizer} if stops else {}
    whole = plain.model.generate(tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=limit, **options)
    return whole[0, tokens.shape[1] :].tolist()


def assert_read_plainly(answer, plain, prompt, layers=LAYERS):
    head = plain.tokens(prompt)
    tokens = [*head, *answer.tokens]
    states = plain.states(tokens)[:, layers]
    log_p = plain.model(torch.tensor([tokens])).logits[0].log_softmax(-1)
    assert_states(answer.question_state, states[len(head) - 1])
    assert_states(answer.answer_state, states[len(head) :].mean(0) if answer.tokens else states[-1])
    assert_scores(answer.log_probabilities, log_p[range(len(head) - 1, len(tokens) - 1), answer.tokens])


@pytest.mark.parametrize("architecture", ["gemma2", "bloom", "mamba"])
def test_answers_end_as_generate_ends_them(architecture, tmp_path):
    plain = Reference(save_tiny(tmp_path, architecture, num_hidden_layers=3))
    free = [generated(plain, START + text, 6, []) for text in TEXTS]
    GenerationConfig(eos_token_id=free[1][2]).save_pretrained(tmp_path)
    words = [plain.decode([token]) for token in free[0][1:]]
    word = max(filter(str.isascii, words), key=len)
    plain, lm, stops = Reference(tmp_path), Backbone.load(tmp_path, pack_size=7), [word[1:] or word]
    answers = lm.answer(TEXTS, 6, stops, LAYERS)
    again = lm.read_answers(TEXTS, [answer.tokens for answer in answers], LAYERS)
    for text, answer, read in zip(TEXTS, answers, again, strict=True):
        tokens = generated(plain, START + text, 6, stops)
        ended = tokens[-1] == free[1][2]
        written, stop, _ = plain.decode(tokens[:-1] if ended else tokens).partition(stops[0])
        assert (answer.text, answer.cut_off) == (written, not (ended or stop))
        assert answer.tokens == tokens[: len(answer.tokens)] == read.tokens
        assert_read_plainly(answer, plain, START + text)
        assert_read_plainly(read, plain, START + text)
    assert not answers[0].cut_off and not answers[1].cut_off


def test_a_cut_off_answer_takes_one_more_step_and_no_second_pass(llama, plain):
    with outputs_of(embedding) as embedded:
        answer, twin = llama.answer(["A fake gun"] * 2, 3, layers=LAYERS)
    assert answer.cut_off and answer.tokens == twin.tokens == plain.new_tokens(START + "A fake gun", 3)
    assert positions(embedded) == len(plain.tokens(START + "A fake gun")) + 3
    assert_read_plainly(answer, plain, START + "A fake gun")


def test_a_chat_answer_follows_the_template(llama, plain):
    prompt = "<s><|user|>\nA gun</s><|assistant|>\n"
    (answer,) = with_chat(llama).answer(["A gun"], 3, layers=LAYERS)
    assert answer.tokens == plain.new_tokens(prompt, 3)
    assert_read_plainly(answer, plain, prompt)


@pytest.mark.parametrize(
    ("prompt", "written", "stops", "text", "kept"),
    [
        ("A:", " red car\nA", ["\n"], " red car", " red car"),
        ("A:", " red trenchcoat is", ["coat"], " red trench", " red trenchcoat"),
        ("A:", " red car is a gun", ["gun", " is a"], " red car", " red car"),
        ("A:", "\nred", ["\n"], "", ""),
        ("A:\n", "\nred", ["\n\n"], "", ""),
        ("A:\n", " red\n", ["\n"], " red", " red"),
        ("A:", " 日本語", ["語"], " 日本", " 日本"),
        ("A:", " red<|user|> car", ["<|user|>"], " red", " red"),
        ("A:", f" red{END} car", ["\n"], " red", " red"),
    ],
)
def test_where_an_answer_ends(prompt, written, stops, text, kept):
    tokenizer = tiny_tokenizer("$A")
    draft = DraftAnswer(tokenizer.encode(prompt), Stopping(tokenizer, 20, [tokenizer.eos_token_id], stops))
    for step, token in enumerate(tokenizer.encode(written)):
        if not draft.advance(token, -1.0, torch.full((1, 1), float(step))):
            break
    answer = draft.answer(tokenizer.decode)
    assert (answer.text, answer.tokens, answer.cut_off) == (text, tokenizer.encode(kept), False)
    assert answer.answer_state.item() == ((len(answer.tokens) + 1) / 2 if kept else 0)


def test_candidates_are_read_as_answers(either):
    plain, lm = Reference(either), Backbone.load(either, pack_size=7)
    candidates = [[" 1", " 10"], [" true", " the old mat"]]
    scores = lm.score_choices(TEXTS[:2], candidates, ends=True)
    chosen = lm.choose(TEXTS[:2], candidates, LAYERS)
    for text, options, answers, expected in zip(TEXTS[:2], candidates, chosen, scores, strict=True):
        assert_scores(torch.tensor([answer.score for answer in answers]), expected)
        assert [answer.tokens for answer in answers] == list(map(plain.tokens, options))
        for answer in answers:
            assert_read_plainly(answer, plain, START + text)
    assert_read_plainly(lm.read_answers(["A gun"], [[]], LAYERS)[0], plain, START + "A gun")


@pytest.mark.parametrize(("architecture", "stack"), [("t5", "encoder"), ("bart", "decoder")])
def test_an_encoder_decoder_answers_from_its_decoder(architecture, stack, tmp_path):
    plain = test_encoder_decoder.Plain(save_tiny(tmp_path, architecture))
    lm, texts = Backbone.load(tmp_path, stack=stack), ["A gun", "A car", "Yes"]
    layers, depths = ([0, 3, 6], [0, 2, 4]) if stack == "encoder" else (LAYERS, LAYERS)
    answers = lm.answer(texts, 3, layers=layers)
    assert [answer.text for answer in answers] == [plain.generate(text, 3) for text in texts]
    for found in (answers, lm.read_answers(texts, [answer.tokens for answer in answers], layers)):
        assert_states(torch.stack([answer.question_state for answer in found]), lm.hidden_states(texts, layers))
        for text, answer in zip(texts, found, strict=True):
            labels = torch.tensor([[*plain.tokenizer("").input_ids[:-1], *answer.tokens, 0]])
            output = plain.model(
                **plain.tokenizer([text], return_tensors="pt"), labels=labels, output_hidden_states=True
            )
            states = torch.stack(output.decoder_hidden_states, dim=2)[0, plain.opening + 1 :, depths]
            assert_states(answer.answer_state, states.mean(0))
            log_p = output.logits[0, plain.opening : -1].log_softmax(-1)
            assert_scores(answer.log_probabilities, log_p[range(len(log_p)), answer.tokens])


def test_a_masked_encoder_chooses_but_does_not_answer(tmp_path):
    plain, lm = test_masked.Plain(save_shallow(tmp_path, "bert")), Backbone.load(tmp_path)
    ((answer, _),) = lm.choose(["The red car is"], [[" a carpet", " old"]], LAYERS)
    assert_scores(answer.log_probabilities, plain.terms("The red car is", " a carpet"))
    assert_states(answer.question_state, plain.states("The red car is")[-2, LAYERS])
    states = plain.states("The red car is a carpet")[-1 - len(answer.tokens) : -1, LAYERS]
    assert_states(answer.answer_state, states.mean(0))
    with pytest.raises(ComposeError, match="cannot generate"):
        lm.answer(["A"], 2)


def test_bad_arguments_and_no_prompts(llama):
    assert llama.answer([], 2) == llama.read_answers([], []) == llama.choose([], []) == llama.lens([], []) == []
    with pytest.raises(ComposeError, match="stop string is empty"):
        llama.answer(["A"], 2, [""])
    with pytest.raises(ComposeError, match="one string"):
        llama.answer(["A"], 2, "\n")
