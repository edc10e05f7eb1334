import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest

from compose import load_probe
from compose.__main__ import main
from compose.study.prediction import rows as reading
from compose.tasks.readers.files import RowFile
from compose.tasks.readers.table import Layout

TABLE = pd.DataFrame(
    {"size": ["007", "NA", "=1+1", "-3.5", "très"], "noun": ["a,b", 'c"d', "e\nf", "null", "€5"], "prediction": "old"}
)
SAVED = {
    "a.csv": lambda path: TABLE.to_csv(path, index=False),
    "b.csv": lambda path: path.write_bytes(("Title\r\n\r\n" + TABLE.to_csv(index=False, sep=";")).encode("utf-8-sig")),
    "c.txt": lambda path: TABLE.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "d.csv.gz": lambda path: path.write_bytes(gzip.compress(TABLE.to_csv(index=False).encode("utf-8-sig"))),
    "e.jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "f.json": lambda path: path.write_text(json.dumps(TABLE.to_dict("records"), indent=1)),
    "g.parquet": TABLE.to_parquet,
    "h.xlsx": lambda path: TABLE.replace("=1+1", "x").to_excel(path, index=False),
}


@pytest.mark.parametrize("name", SAVED)
def test_batches_hold_the_cells_and_places_that_a_task_would_read(name, tmp_path):
    SAVED[name](path := tmp_path / name)
    layout = Layout(["size", "noun"])
    whole, batches = RowFile(path).whole(layout), list(RowFile(path).batches(2, layout))
    assert [len(batch.cells) for batch in batches] == [2, 2, 1]
    assert pd.concat(batch.cells for batch in batches).to_numpy().tolist() == whole.cells.to_numpy().tolist()
    assert [b.origin.at(row) for b in batches for row in b.cells.index] == list(map(whole.origin.at, range(5)))


def test_a_batch_is_handed_over_before_the_rest_is_parsed(tmp_path):
    (path := tmp_path / "rows.csv").write_text("size,noun\n" + "a,b\n" * 100 + 'a,"b\n')
    assert len(next(RowFile(path).batches(60, Layout(["size"]))).cells) == 60


def test_standard_output_is_the_rows_with_their_predictions_and_nothing_else(travelled, tmp_path, capsys, monkeypatch):
    folder = travelled / "classes/default"
    expected = load_probe(folder).predict(TABLE)
    monkeypatch.setattr(reading, "_BATCH", 2)
    SAVED["b.csv"](tmp_path / "rows.csv")
    capsys.readouterr()
    main(["predict", str(folder), str(tmp_path / "rows.csv")])
    found = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype=str, keep_default_na=False)
    assert list(found) == ["size", "noun", "input_prediction", "prediction", "probability_no", "probability_=yes"]
    assert found["size"].tolist() == ["007", "NA", "'=1+1", "-3.5", "très"]
    assert found["noun"].tolist() == TABLE["noun"].tolist()
    assert found["prediction"].tolist() == expected["prediction"].replace("=yes", "'=yes").tolist()
    np.testing.assert_allclose(found["probability_no"].astype(float), expected["probability_no"], atol=1e-5)
    assert load_probe(folder).predict(TABLE)["prediction"].equals(expected["prediction"])


def test_a_late_bad_row_is_named_and_the_old_output_stays(travelled, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(reading, "_BATCH", 2)
    rows, out = tmp_path / "rows.csv", tmp_path / "out.csv"
    command = ["predict", str(travelled / "listed/default"), str(rows), "--out", str(out)]
    rows.write_text("noun,offers\n" + "cat,\"['wet', 'old']\"\n" * 4)
    main(command)
    before = out.read_bytes()
    assert set(json.loads(pd.read_csv(out)["probabilities"][3])) == {"wet", "old"}
    rows.write_text(rows.read_text() + ",\"['wet', 'old']\"\n")
    for line, message in ((command, 'row 6: "noun" is empty'), ([*command[:-1], str(rows)], "file of rows itself")):
        with pytest.raises(SystemExit, match="1"):
            main(line)
        assert message in (said := capsys.readouterr()).err and not said.out
    assert out.read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.csv", "rows.csv"]


def test_every_row_gets_a_row_and_no_encoding_is_guessed(travelled, tmp_path, capsys):
    (rows := tmp_path / "rows.csv").write_bytes("size,noun\nbig,thé\nsize,noun\nwee,dog\n".encode("cp1252"))
    command = ["predict", str(travelled / "classes/default"), str(rows), "--out", str(tmp_path / "out.csv")]
    with pytest.raises(SystemExit, match="1"):
        main(command)
    assert "line 2 is not utf-8 text" in capsys.readouterr().err
    main([*command, "--encoding", "cp1252"])
    assert pd.read_csv(tmp_path / "out.csv")["noun"].tolist() == ["thé", "noun", "dog"]


def test_a_carriage_return_in_a_cell_starts_no_row_and_no_formula(travelled, tmp_path):
    rows, out, nouns = tmp_path / "rows.jsonl", tmp_path / "out.csv", ["cat\r=1+1", "dog"]
    rows.write_text("\n".join(json.dumps({"noun": noun}) for noun in nouns))
    main(["predict", str(travelled / "crossed/default"), str(rows), "--out", str(out)])
    assert pd.read_csv(out)["noun"].tolist() == nouns
