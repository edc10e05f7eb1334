import re
import zlib
from base64 import b64decode
from dataclasses import replace
from io import BytesIO
from xml.etree import ElementTree

import pytest
from fontTools.ttLib import TTFont

from compose import Run
from compose.errors import ComposeError
from compose.report import write_report
from compose.report.comparison import Comparison
from compose.report.latex import escape
from compose.report.plots.saving import Figure
from compose.report.sections.tasks import task_details
from tests.report.synthetic import TASKS, Made, make_run

NOTHING = {"logprob": (), "strict": (), "probe": {}, "cosine": {}}


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_users_text_stays_text_in_page_figures_and_latex(tmp_path):
    model, task = "_m $x^$ =1+1 中文", "<script>_&%"
    made = Made(model, task, description="<script>alert(1)", text="<script>{{ 7*7 }}", slices=("k=<script>",))
    html = write_report([make_run(tmp_path, made)]).read_text(encoding="utf-8")
    assert "<script" not in html
    assert "&lt;script&gt;{{ 7*7 }}</pre>" in html
    drawings = re.findall(r"svg\+xml;base64,([^\"]+)", html)
    assert len(drawings) == 2  # the curve, wide and narrow
    for drawing in drawings:
        assert "Layer" in set(ElementTree.fromstring(b64decode(drawing)).itertext())
    (figure,) = (
        block for block in task_details(Comparison.of([Run.open(tmp_path)])).walk() if isinstance(block, Figure)
    )
    assert {model, task} <= set(ElementTree.fromstring(figure.images.wide.svg).itertext())
    latex = (tmp_path / "tables" / "overview.tex").read_text(encoding="utf-8")
    assert r"\_m \$x\textasciicircum{}\$ =1+1 中文 & 387 & 0.600 {\scriptsize {[}0.560, 0.630{]}} &" in latex
    assert r"\textless{}script\textgreater{}\_\&\%" in latex
    assert (tmp_path / "figures" / "layers-script.png").read_bytes().startswith(b"\x89PNG")
    pdf = (tmp_path / "figures" / "layers-script.pdf").read_bytes()
    assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
    streams = re.findall(rb"/Length1 \d+.*?stream\n(.*?)endstream", pdf, re.S)
    fonts = [TTFont(BytesIO(zlib.decompress(stream))) for stream in streams]
    assert fonts and all("glyf" in font and "GPOS" not in font for font in fonts)  # which is slow to cut down


def test_latex_escapes():
    assert escape("[a]* \\b{~}\n#--") == r"{[}a{]}{*} \textbackslash{}b\{\textasciitilde{}\} \#-{}-"


def test_a_long_table_is_split_into_floats_without_losing_a_row(tmp_path, figures):
    write_report([make_run(tmp_path, Made(strict=(), probe={}, slices=tuple(f"k={i}" for i in range(40))))])
    latex = (tmp_path / "tables" / "addone-by-k.tex").read_text(encoding="utf-8")
    assert (latex.count(r"\begin{table}"), latex.count(r"\label"), latex.count("tiny &")) == (2, 1, 40)


@pytest.mark.parametrize(
    ("stage", "drawn", "absent"),
    [
        ("logprob", {"study2-scan"}, "Probe"),
        ("strict", set(), "Restriction"),
        ("probe", {"curve-addone-tiny", "layers-addone"}, "Study 2"),
        ("cosine", {"curve-compcomb-tiny", "layers-compcomb", "study2-compcomb"}, "Constant answer"),
    ],
)
def test_any_one_stage_makes_a_report(tmp_path, figures, stage, drawn, absent):
    tasks = [TASKS[name] for name in ("addone", "compcomb", "scan")]
    run = make_run(tmp_path, *(replace(task, **NOTHING | {stage: getattr(task, stage)}) for task in tasks))
    html = write_report([run]).read_text(encoding="utf-8")
    assert set(figures) == drawn
    assert not re.search(rf"{absent}|disagree|(?<!\[)\b0\.000|\bnan\b|\bNone\b", html)


def test_only_the_reports_own_stale_files_are_deleted(tmp_path, figures):
    out = tmp_path / "out"
    write_report([make_run(tmp_path / "a", Made(task="old"))], out)
    (out / "figures" / "mine.png").write_text("mine")
    (out / "tables" / "gap.tex").write_text("edited")
    assert write_report([make_run(tmp_path / "b", Made(task="new", probe={}))], out) == out / "report.html"
    assert names(out / "figures") == ["mine.png"]
    assert names(out / "tables") == [
        f"{name}.tex" for name in ("baselines", "behaviour", "gap", "models", "multiple-choice", "overview")
    ]


@pytest.mark.parametrize("further", [(), (0.702,)])
def test_each_score_is_on_the_page_once_and_a_latex_table_stands_alone(tmp_path, figures, further):
    scores = {"logprob": (0.611, *further), "calibrated": (0.633, *further), "strict": (0.417,), "examples": 0.655}
    made = Made(task="mine", metric="accuracy", words={"surface": 0.671, "lexical": 0.693}, **scores)
    made = replace(made, constant=0.522, probe={0: 0.5, 5: 0.829}, bits=(0.31, 0.22))
    page = write_report([make_run(tmp_path, made)]).read_text()
    text = re.sub(r"<style>.*</style>|<[^>]*>|\[.*?\]", " ", page, flags=re.S)
    for number in ("0.611", "0.633", "0.417", "0.655", "0.671", "0.693", "0.522", "0.22 bits"):
        assert text.count(number) == 1, number
    assert text.count("0.829") == 2  # its accuracy and its AUROC
    assert set(re.findall(r"[\d.]+%", text)) == {"95%"}
    assert "0.611" in (tmp_path / "tables" / "behaviour.tex").read_text()


def test_a_damaged_record_deletes_nothing(tmp_path, figures):
    run = make_run(tmp_path, Made(task="mine"))
    write_report([run])
    (tmp_path / ".report.json").write_text("{")
    write_report([make_run(tmp_path / "other", Made(probe={}))], tmp_path)
    assert "layers-mine.png" in names(tmp_path / "figures")


def test_tasks_whose_file_names_would_be_equal_both_get_files(tmp_path, figures):
    write_report([make_run(tmp_path, Made(task="a_b"), Made(task="a.b"))])
    assert {"layers-a-b.png", "layers-a-b-2.png"} <= set(names(tmp_path / "figures"))


def test_an_unknown_reading_names_the_known_ones(tmp_path):
    with pytest.raises(ComposeError, match="strict or contains"):
        write_report([make_run(tmp_path, Made())], reading="loose")
