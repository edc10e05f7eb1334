"""What is said of a subject whose states were not put to the test, and what to do about it."""

from compose.verdicts.evidence import Evidence
from compose.verdicts.gaps import blind_leads, strongest

_METRICS = {"auroc": "AUROC", "weighted_f1": "weighted F1", "balanced_accuracy": "balanced accuracy"}
_PROBE = "For a verdict, run the stages `extract` and `probes` on a task that does not say `probe: false`."
RERUN = "Run `python -m compose run` on this folder. It keeps what is stored, and adds the verdict."


def untested(evidence: Evidence) -> tuple[str, str]:
    """Give the sentence and the next step."""
    if what := evidence.mismatch():
        return refusal(what), "Run the stages again with the same settings."
    if evidence.probe_stage:
        return "The states have yet to be compared with the words and the outputs.", RERUN
    scores = result.scores if (result := evidence.stage("answers")) else []
    for score in (s for s in scores if (s.method, s.metric, s.slice) == ("open", "accuracy", "")):
        interval = "" if score.low is None else f" ({score.low:.3f} to {score.high:.3f})"
        return f"Its free answers score {score.value:.3f} in accuracy{interval}; no probe reads the right answer.", ""
    if not (asked := evidence.asked.get("logprob") or evidence.asked.get("mcq_strict")):
        return "No answers and no probe of this task can be read.", RERUN if evidence.damaged else _PROBE
    answers = asked.test
    metric = evidence.metric if answers.has(evidence.metric) else "balanced_accuracy"
    others = [other.value(metric) for other in evidence.baselines.values() if other.pairs_with(answers)]
    baseline = max([strongest(blind_leads(answers, evidence)).value, *others])
    said = f"Its answers score {answers.value(metric):.3f} in {_METRICS.get(metric, metric)}"
    return (
        f"{said}, against {baseline:.3f} for the strongest baseline; nothing read its hidden states.",
        _PROBE,
    )


def refusal(what: str) -> str:
    """State that the stages cannot be compared, as they disagree on `what`."""
    return f"The data cannot tell, as the stages ran on different {what}."
