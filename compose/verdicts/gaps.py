"""How a probe's score stands against the baselines' and the answers'. These describe a run, and decide no verdict."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import pandas as pd

from compose.results import Score
from compose.results.predictions import Predictions
from compose.results.recall import recall_scores
from compose.statistics import Estimate, best_guess_value
from compose.verdicts.asked import AnswerSet, best_on_validation
from compose.verdicts.errors import CONFIDENCE, VIEW, ErrorEvidence
from compose.verdicts.evidence import Evidence
from compose.verdicts.stored import OTHER_MODEL, UNTRAINED


@dataclass(frozen=True)
class Lead:
    """A lead is a score minus a baseline's, with its paired interval."""

    baseline: str
    value: float
    """The baseline's score."""
    by: Estimate

    @classmethod
    def of(cls, ours: Predictions, baseline: str, theirs: Predictions, metric: str) -> "Lead":
        return cls(baseline, theirs.value(metric), ours.minus(theirs, metric))


def strongest(leads: list[Lead]) -> Lead:
    """Return the lead over the baseline with the highest score."""
    return max(leads, key=lambda lead: lead.value)


def blind_leads(predictions: Predictions, evidence: Evidence) -> list[Lead]:
    """Compare predictions with the guesses that ignore the item: chance, the best mix, and the constant answer."""
    metric = evidence.metric
    guesses = {"chance": predictions.chance(metric, len(evidence.subject.classes))}
    lead = Lead.of(predictions, "constant", predictions.constant(), metric)
    if metric == "weighted_f1":
        best = best_guess_value(predictions.labels)
        guesses |= {"best_guess": best} if best > max(guesses["chance"], lead.value) + 1e-6 else {}
    score = predictions.score(metric)
    return [*(Lead(name, value, score.shifted(-value)) for name, value in guesses.items()), lead]


def gap_scores(evidence: Evidence) -> Iterator[Score]:
    """Yield the probe's gaps, as rows of results.csv. The evidence must have no mismatch."""
    probe, read, metric = evidence.probe, evidence.probe_score, evidence.metric
    if not (probe and read and probe.has(metric)):
        return

    def score(method: str, prompt: str, found: Estimate, metric: str = metric, view: str = "gap") -> Score:
        layer = read.layer if view == "gap" else None
        return Score(view, method, metric, n=read.n, prompt=prompt, layer=layer, **asdict(found))

    untrained = _best_draw(evidence, metric)
    leads = [Lead.of(probe, name, other, metric) for name, other in (evidence.baselines | untrained).items()]
    top = strongest(blind_leads(probe, evidence) + leads)
    yield score("over_baseline", top.baseline, top.by)
    if untrained:
        yield score("over_untrained", "", leads[-1].by)
        shown = (m for m in evidence.target.metrics if m != "auroc" or m == metric)
        yield from (score(UNTRAINED, "", untrained[UNTRAINED].score(m), m, "baseline") for m in shown)
    if evidence.tokens:
        yield score("over_token_probabilities", "", probe.minus(evidence.tokens, metric))
    scored = [asked for asked in evidence.asked.values() if asked.test.has(metric)]
    each = [asked.only(name) for asked in scored for name in asked.test.by_prompt]
    for method, answers in _against_probe(evidence, each).items():
        yield score(method, answers.prompt, probe.minus(answers.test, metric))
        for outcome, share in _agreement(probe, answers.test).items():
            yield score(method, answers.prompt, Estimate(share), outcome)
    if best := best_on_validation(each, metric):
        name = f"{best.method}/{best.prompt}"
        yield score("over_best_showing", name, probe.minus(best.test, metric))
        yield score("best_showing", name, best.test.score(metric), view="behaviour")


def ranking_scores(evidence: Evidence) -> Iterator[Score]:
    """Yield what no stage stores of a task whose headline is AUROC: a guess's, and the recall of the answers."""
    asked = evidence.asked.get("logprob")
    if evidence.metric != "auroc" or not (some := evidence.probe or (asked and asked.test)):
        return
    yield from (Score("baseline", guess, "auroc", 0.5, some.n) for guess in ("chance", "constant"))
    if not (asked and asked.test.logits and (result := evidence.stage("logprob"))):
        return
    for prompt, rows in result.predictions().rename(columns={"scores": "logits"}).groupby("prompt", sort=False):
        test, held = rows[rows["split"] == "test"], rows[rows["split"] == "validation"]
        if "cv_fold" in rows:  # nothing was fitted, so all the other folds can set a fold's threshold
            others = (test[test["cv_fold"] != fold].assign(cv_fold=fold) for fold in test["cv_fold"].unique())
            held = pd.concat(others)
        yield from recall_scores(test, held, Score("behaviour", "logprob", "", 0.0, len(test), prompt))


def _against_probe(evidence: Evidence, each: list[AnswerSet]) -> dict[str, AnswerSet]:
    """The answers that are singled out with no look at the test items, by the name of their gap."""
    found = {}
    for name, method in (("raw", "logprob"), ("calibrated", "logprob_calibrated")):
        if (asked := evidence.asked.get(method)) and asked.test.has(evidence.metric) and evidence.headline:
            prompt = evidence.headline.prompt_among(asked.test.by_prompt)
            found[name] = asked if prompt == "mean" else asked.only(prompt)
    best = best_on_validation([one for one in each if one.method == "logprob_calibrated"], evidence.metric)
    return found | ({"best_wording": best} if best else {})


def _agreement(probe: Predictions, answers: Predictions) -> dict[str, float]:
    probed, said = probe.right(), answers.right()
    cells = {
        "both_right": probed * said,
        "only_probe_right": probed * (1 - said),
        "only_answer_right": (1 - probed) * said,
        "both_wrong": (1 - probed) * (1 - said),
    }
    return {name: float(cell.mean()) for name, cell in cells.items()}


def error_leads(evidence: ErrorEvidence) -> list[Lead]:
    """Compare the error probe's AUROC with that of each measure of confidence, and then of each baseline."""
    if (probe := evidence.probe) is None:
        return []
    baselines = evidence.baselines | evidence.others | _best_draw(evidence, "auroc")
    return [
        *(Lead.of(probe, name, other, "auroc") for name, other in evidence.confidence.items()),
        Lead("chance", 0.5, probe.score("auroc").shifted(-0.5)),
        *(Lead.of(probe, name, other, "auroc") for name, other in baselines.items()),
    ]


def error_gap_scores(evidence: ErrorEvidence, leads: list[Lead]) -> Iterator[Score]:
    """Yield the error probe's gaps, as rows of results.csv."""
    if not (leads and (read := evidence.probe_score)):
        return
    compared = {
        "baseline": [lead for lead in leads if lead.baseline not in evidence.confidence],
        "confidence": [lead for lead in leads if lead.baseline == CONFIDENCE],
        "other_models": [lead for lead in leads if lead.baseline.startswith(OTHER_MODEL)],
        "untrained": [lead for lead in leads if lead.baseline == UNTRAINED],
    }
    for name, top in ((name, strongest(among)) for name, among in compared.items() if among):
        prompt = top.baseline * (name in ("baseline", "other_models"))
        yield Score("gap", f"errors_over_{name}", "auroc", n=read.n, prompt=prompt, layer=read.layer, **asdict(top.by))
    if best := _best_draw(evidence, "auroc").get(UNTRAINED):
        yield Score(VIEW, UNTRAINED, "auroc", n=read.n, prompt=read.prompt, **asdict(best.score("auroc")))


def _best_draw(evidence: Evidence | ErrorEvidence, metric: str) -> dict[str, Predictions]:
    """The strongest probe of the untrained architecture, under its method, if there is any."""
    draws = [draw.probe for draw in evidence.draws if draw.probe]
    return {UNTRAINED: max(draws, key=lambda draw: draw.value(metric))} if draws else {}
