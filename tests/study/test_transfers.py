"""--transfer, on tasks whose nouns differ and whose size word gives the label away."""

import shutil
from pathlib import Path

from compose.report.comparison import Comparison
from compose.report.sections.transfer import transfer
from compose.results import StoredRun
from tests.study.harness import PROBES_ONLY, run, scores, write_task, written_at

OPTIONS = (*PROBES_ONLY, "--transfer", "--random_weights", "false", "--pooling", "word:size")
OPTIONS += ("--stages.components", "null", "--stages.compare", "null")


def edit(name, *changes):
    text = Path(f"{name}.yaml").read_text()
    for old, new in changes:
        text = text.replace(old, new)
    Path(f"{name}.yaml").write_text(text)


def matrix(metric):
    rows = scores().query("method.str.match('transfer:.*_best') and metric == @metric")
    return {(row.method[9:-5], row.task): row.value for row in rows.itertuples()}


def test_every_probe_meets_every_task_that_it_fits_however_they_arrive(work, capsys):
    for name in ("flipped", "reordered", "unfit"):
        write_task(Path(), name)
    edit("flipped", ("label: label", 'derived: {other: "{{ 1 - label | int }}"}\nlabel: other'))
    edit("reordered", ('{0: " No", 1: " Yes"}', '{1: " Yes", 0: " No"}'))
    edit("unfit", ("label: label", "label: size"), ("{0:", "{huge:"), (" 1:", " tiny:"))
    run(*OPTIONS, tasks="sizes.yaml")
    run(*OPTIONS, "--prune", tasks="flipped.yaml")  # sizes is left from the earlier study
    assert matrix("auroc") == {("sizes", "flipped"): 0, ("flipped", "sizes"): 0}

    everything = "reordered.yaml unfit.yaml flipped.yaml sizes.yaml"
    capsys.readouterr()
    run(*OPTIONS, "--prune", tasks=everything)
    said, names = capsys.readouterr(), ("sizes", "flipped", "reordered")
    agree = {(a, b): float("flipped" not in (a, b)) for a in names for b in names if a != b}
    assert matrix("auroc") == matrix("accuracy") == agree
    assert matrix("inverted") == dict.fromkeys(agree, 0)  # six groups are too few to be sure
    assert "unfit is left out of the transfers" in said.err and said.out.count("AUROC 0.00, inverted?") == 4
    assert not list(Path("run").rglob("shard-*"))

    figure, table = transfer(Comparison.of([StoredRun.open("run")])).blocks[1:]
    assert (len(table.rows), figure.images.wide.svg.count(b">inverted?<")) == (9, 4)

    work.take()
    before = written_at()
    run(*OPTIONS, "--prune", tasks=everything)
    assert (work.take(), written_at()) == (([], []), before)


def test_an_earlier_task_whose_states_are_gone_is_named(work, capsys):
    write_task(Path(), "later")
    run(*OPTIONS, "--scratch", "scratch", tasks="sizes.yaml")
    shutil.rmtree("scratch")
    run(*OPTIONS, tasks="later.yaml")
    assert set(matrix("auroc")) == {("sizes", "later")}
    assert "List sizes among the study's tasks" in capsys.readouterr().err
