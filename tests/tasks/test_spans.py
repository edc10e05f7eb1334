"""`span` and `messages` in a task file, and CoNLL-U files."""

import json
import os
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import yaml

from compose.cli.task_commands import new, show
from compose.conversations import readable
from compose.errors import ComposeError
from compose.tasks import load_task, probe_texts, questions
from compose.tasks.checks import notes_on
from compose.tasks.compared import with_examples
from compose.tasks.probed import task_pooling
from compose.tasks.prompts import multiple_choice
from compose.tasks.readers.files import RowFile
from tests.tiny import save_tiny


def task_of(folder, rows, file="rows.jsonl", limit=None, **keys):
    frame = pd.DataFrame(rows)
    frame.to_csv(folder / file, index=False) if file.endswith("csv") else frame.to_json(
        folder / file, orient="records", lines=True
    )
    (folder / "task.yaml").write_text(yaml.safe_dump({"source": {"files": file}, "label": "label"} | keys))
    return load_task(str(folder / "task.yaml"), limit=limit)


def sentences(**cells):
    return [{"s": f"The art of starting {n} is the art", "label": "ab"[n % 2], "other": "x"} | cells for n in range(12)]


def read_in(task):
    texts = probe_texts(task, task_pooling(task))
    pairs = zip(texts.texts, texts.pooling.spans, strict=True)
    return [[(text[:low], text[low:high]) for span in spans for low, high in span] for text, spans in pairs]


@pytest.mark.parametrize(
    ("span", "cells", "expected"),
    [
        ({"word": "i"}, {"i": 0}, [("Say: ", "The")]),
        ({"word": "i"}, {"i": "7.0"}, [("Say: The art of starting 0 is the ", "art")]),
        ({"word": "i", "last_word": "j"}, {"i": 1, "j": 3}, [("Say: The ", "art of starting")]),
        ({"start": "i", "end": "j"}, {"i": 11, "j": 16}, [("Say: The art of ", "start")]),
        ({"word": "i", "text": "w"}, {"i": 1, "w": "art"}, [("Say: The ", "art")]),
        ({"text": "w"}, {"w": "the"}, [("Say: The art of starting 0 is ", "the")]),
        ([{"word": "j"}, {"word": "i"}], {"i": 1, "j": 2}, [("Say: The art ", "of"), ("Say: The ", "art")]),
    ],
)
def test_a_span_lies_where_its_cell_says(tmp_path, span, cells, expected):
    assert read_in(task_of(tmp_path, sentences(**cells), probe_text="Say: {{ s }}", span=span))[0] == expected


@pytest.mark.parametrize(
    ("keys", "cells", "message"),
    [
        ({"span": {"word": "i"}}, {"i": 8}, 'line 1: "i" is "8", and the words of the text count from 0 to 7'),
        ({"span": {"word": "i"}}, {"i": -1}, '"i" is "-1"'),
        ({"span": {"start": "i", "end": "j"}}, {"i": 3, "j": 4}, "line 1: the span is empty"),
        ({"span": {"word": "i", "last_word": "j"}}, {"i": 3, "j": 1}, "ends before it starts"),
        ({"span": {"text": "w"}}, {"w": "art"}, 'line 1: "art" occurs 2 times'),
        ({"span": {"word": "i", "text": "w"}}, {"i": 2, "w": "art"}, 'the span is "of", but "w" is "art"'),
        ({"span": {"text": "w"}}, {"w": "start"}, "only inside a word"),
        ({"span": {"text": "w"}}, {"w": "OF"}, "only in other case"),
        ({"span": {"word": "i"}, "probe_text": "{{ other }} {{ s }}"}, {"i": 1}, "`within:` and one of other, s"),
        ({"span": {"word": "i"}, "probe_text": "{{ s | lower }}"}, {"i": 1}, "once and unchanged"),
        ({"span": {"role": "user"}}, {}, "a span of `messages`"),
        ({"span": {"start": "i"}}, {"i": 1}, "`start` and `end`"),
        ({"span": {"wrod": "i"}}, {"i": 1}, "Did you mean `word`"),
    ],
)
def test_a_bad_span_is_named(tmp_path, keys, cells, message):
    with pytest.raises(ComposeError, match=message):
        task_of(tmp_path, sentences(**cells), **{"probe_text": "{{ s }}"} | keys)


@pytest.mark.parametrize("text", ["  the cat sat", "\tthe cat sat", "x\r\n\r\nthe cat sat"])
@pytest.mark.parametrize("file", ["rows.jsonl", "rows.csv"])
def test_characters_count_as_the_cell_was_saved_or_the_row_is_refused(tmp_path, text, file):
    rows = [{"label": "ab"[n % 2], "s": f"{text} {n}", "i": (i := text.index("cat")), "j": i + 3} for n in range(12)]
    load = partial(task_of, tmp_path, rows, file, probe_text="{{ s }}", span={"start": "i", "end": "j"})
    if file == "rows.jsonl":
        assert read_in(load())[0][0][1] == "cat"
    else:
        with pytest.raises(ComposeError, match=r"row 2: .* can be counted in two ways"):
            load()


def test_a_prompt_must_say_which_span_it_asks_about(tmp_path):
    rows = [{"s": f"a b {n}", "i": i, "w": "ab"[i], "label": "ab"[i]} for n in range(30) for i in range(2)]
    load, choices = partial(task_of, tmp_path, rows, probe_text="{{ s }}", span={"word": "i"}), {"a": " A", "b": " B"}
    assert not load(prompts=[{"context": "{{ s }} {{ w }}?", "choices": choices}]).notes
    with pytest.raises(ComposeError, match="prompt 1 does not say which span"):
        load(prompts=[{"context": "{{ s }}?", "choices": choices}])


def test_a_span_counts_within_the_named_cell_and_bad_rows_can_be_skipped(tmp_path):
    rows = [*sentences(i=1), *sentences(i=99)[:2]]
    task = task_of(
        tmp_path, rows, probe_text="{{ other }} {{ s }}", span={"word": "i", "within": "s"}, skip_invalid=True
    )
    assert (read_in(task)[0], len(task.skipped)) == ([("x The ", "art")], 2)


@pytest.mark.parametrize("keys", [{}, {"group": "doc"}, {"cross_validate": False}])
def test_the_spans_of_a_text_stay_together(tmp_path, keys):
    rows = [{"s": f"a b c {n}", "i": i, "label": "ab"[i % 2], "doc": f"{n} {i}"} for n in range(60) for i in range(4)]
    task = task_of(tmp_path, rows, limit=42, probe_text="{{ s }}", span={"word": "i"}, **keys)
    by_text = task.items.assign(side=task.items.get("cv_fold", task.items["split"])).groupby(task.cells["s"])
    assert (by_text[["group", "side"]].nunique() == 1).all(axis=None)
    assert (by_text.size() == 4).all()
    assert not {"repeated_rows", "conflicting_labels"} & {note.flag for note in notes_on(task)}


def chats():
    def chat(n):
        turns = [
            ("system", "Be brief."),
            ("user", f"Say {n}"),
            ("assistant", "No"),
            ("user", "Do"),
            ("assistant", f"{n}"),
        ]
        return [{"role": role, "content": content} for role, content in turns]

    return [{"Chat Log": chat(n), "label": ["fine", "rude"][n % 2]} for n in range(40)]


ASKED = {"messages": "Chat Log", "prompts": [{"context": "Rude? (y/n)", "choices": {"fine": "No", "rude": "Yes"}}]}


@pytest.mark.parametrize("file", ["rows.jsonl", "rows.csv"])
def test_a_role_is_all_its_turns_and_the_question_follows(tmp_path, file):
    task = task_of(tmp_path, chats(), file, span={"role": "assistant"}, **ASKED)
    assert [own for _, own in read_in(task)[0]] == ["No", "0"]
    assert [str(task_pooling(task, given)) for given in (None, "last")] == ["mean", "last"]
    history, prompt = (
        "system: Be brief.\nuser: Say 0\nassistant: No\nuser: Do\nassistant: 0\nuser: ",
        task.spec.prompts[0],
    )
    assert readable(questions(task, prompt).contexts[0]) == history + "Rude? (y/n)"
    assert readable(multiple_choice(task, prompt).contexts[0]).startswith(
        history + "Choose one of these options.\nA. No"
    )
    shown = readable(with_examples(task, prompt, task.items, 2)[0].contexts[0])
    assert (shown.count("system:"), shown.count("user: Rude? (y/n)\nassistant: "), shown[-11:]) == (1, 2, "Rude? (y/n)")


@pytest.mark.parametrize(
    ("chat", "message"),
    [
        ([{"role": "robot", "content": "a"}], 'line 3: turn 0 has the unknown role "robot"'),
        ([{"role": "user", "text": "a"}], "line 3: turn 0 has no `content`"),
        ([{"role": "user", "content": "a"}], 'line 3: the conversation has no text in the role "assistant"'),
        ("Hello", "line 3: the conversation is no list of turns"),
        ([], 'line 3: "chat_log" is empty'),
    ],
)
def test_a_bad_conversation_is_named(tmp_path, chat, message):
    rows = chats()
    rows[2]["Chat Log"] = chat
    with pytest.raises(ComposeError, match=message):
        task_of(tmp_path, rows, span={"role": "assistant"}, **ASKED)


@pytest.mark.parametrize(("labels", "is_asked"), [(["fine", "rude"], True), ([0, 1], False)])
def test_new_recognises_conversations(tmp_path, labels, is_asked):
    shared = [
        {
            "history": [{"from": "human", "value": f"Say {n}"}, {"from": "gpt", "value": "No"}],
            "label": labels[n % 2],
        }
        for n in range(40)
    ]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, shared)))
    new(tmp_path / "log.jsonl")
    task = load_task(str(tmp_path / "log.yaml"))
    assert ([own for _, own in read_in(task)[0]], bool(task.spec.prompts), task.metric) == (["No"], is_asked, "auroc")


def test_show_marks_the_tokens_that_are_read(tmp_path, capsys):
    model = str(save_tiny(tmp_path / "model"))
    task_of(tmp_path, chats(), span={"turn": 1}, **ASKED)
    show(str(tmp_path / "task.yaml"), model, pooling="mean")
    assert "| ⁅Say 0⁆</s><|assistant|>" in capsys.readouterr().out
    task_of(tmp_path, sentences(i=7), probe_text="{{ s }}", span={"word": "i"})
    show(str(tmp_path / "task.yaml"))
    assert '| The art of starting 0 is the ⁅art⁆\n  probed: the last token of "art"' in capsys.readouterr().out


TREEBANK = """\
# sent_id = a
# text = We can't go, zum  Zoo
1 We we PRON _ _ 4 nsubj _ _
2-3 can't _ _ _ _ _ _ _ _
2 ca can AUX _ VerbForm=Fin 4 aux _ _
3 n't not PART _ _ 4 advmod _ _
4 go go VERB _ _ 0 root _ SpaceAfter=No
4.1 went go VERB _ _ _ _ _ _
5 , , PUNCT _ _ 4 punct _ _
6-7 zum _ _ _ _ _ _ _ _
6 zu zu ADP _ _ 8 case _ _
7 dem der DET _ _ 8 det _ _
8 Zoo Zoo NOUN _ _ 4 obl _ _

1 # # SYM _ _ 0 root _ SpaceAfter=No
2 _ _ SYM _ _ 1 dep _ _"""


def test_a_treebank_has_a_row_for_each_word_in_its_text(tmp_path):
    lines = [line if line.startswith("#") else line.replace(" ", "\t") for line in TREEBANK.split("\n")]
    (tmp_path / "t.conllu").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    table = RowFile(tmp_path / "t.conllu").whole()
    rows = table.cells.to_dict("records")
    assert [row["sentence"][int(row["start"]) : int(row["end"])] for row in rows] == [
        *("We", "ca", "n't", "go", ",", "Zoo", "#", "_")
    ]
    assert [rows[1][key] for key in ("id", "upos", "feats", "head", "sent_id", "head_start", "head_end")] == [
        *("2", "AUX", "VerbForm=Fin", "4", "a", "9", "11")
    ]
    assert (rows[3]["head_start"], rows[6]["sentence"], table.origin.at(5)[-7:]) == ("", "#_", "line 13")
    assert table.notes[0].text.endswith("2 (line 11).")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 We we PRON".replace(" ", "\t"), "line 2 lacks some of the ten fields"),
        ("1 We we PRON _ _ 0 root _ _", "line 2 lacks some of the ten fields"),
        ("one  We  we  PRON  _  _  0  root  _  _", 'line 2: "one" is no ID'),
        ("_  We  we  PRON  _  _  0  root  _  _", 'line 2: "_" is no ID'),
    ],
)
def test_a_broken_line_of_a_treebank_is_named(tmp_path, line, message):
    (tmp_path / "t.conllu").write_text(f"# text = We\n{line}\n")
    with pytest.raises(ComposeError, match=message):
        RowFile(tmp_path / "t.conllu").whole()


@pytest.mark.skipif("COMPOSE_DATA" not in os.environ, reason="needs the public data")
def test_every_test_word_of_ewt_is_found():
    table = RowFile(next(Path(os.environ["COMPOSE_DATA"], "ewt").glob("*test.conllu"))).whole()
    found = [row.sentence[int(row.start) : int(row.end)] for row in table.cells.itertuples()]
    lost = sum(int(note.text.rpartition(": ")[2].split()[0]) for note in table.notes)
    assert (found == table.cells["form"].tolist(), len(found) + lost, lost < 10) == (True, 25_094, True)
