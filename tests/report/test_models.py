from dataclasses import replace

from compose.engine.kinds import KINDS
from compose.report.sections.models import models
from tests.report.synthetic import Made, make_run


def test_each_kind_of_model_is_named_with_what_it_means_for_the_scores(tmp_path, build):
    made = [Made(str(i), condition=name) for i in range(len(KINDS)) for name in ("default", "stack-decoder")]
    run = make_run(tmp_path, *made)
    kinds = [replace(r.subject, model_kind=KINDS[int(r.subject.model)].description) for r in run.results]
    results = [replace(result, subject=subject) for result, subject in zip(run.results, kinds, strict=True)]
    table = build(models, replace(run, results=results)).table("models")
    scoring = {"causal language model", "masked encoder", "encoder-decoder"}
    headless = {f"{stack} with no language-model head" for stack in ("encoder", "decoder")}
    assert {row.cells[1].text for row in table.rows} == scoring | headless
    assert all(part in " ".join(table.notes) for part in ("pseudo-log", "encoder is probed", "decoder is probed"))
