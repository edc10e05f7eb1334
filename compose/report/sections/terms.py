"""What the report's words mean."""

from compose.report.blocks import Terms
from compose.report.comparison import Comparison

_READINGS = {
    "strict": "an output that does not clearly pick one option is unreadable, and counts as wrong",
    "contains": "an output is right when it contains the gold option's label, even beside another",
}


def glossary(comparison: Comparison) -> Terms:
    """Explain each method that the compared runs have a score of."""
    reading = comparison.reading
    terms = {
        "logprob": (
            "Says, or log-probability",
            "The answer is the candidate that the model finds likeliest. Beside a probe it is the answer to the prompt "
            "template that the probe read, and elsewhere the mean over the task's templates.",
        ),
        "logprob_calibrated": (
            "Calibrated",
            "This is the answer after one bias per class is fitted on validation items. A probe learns from labels, "
            "so this is the score to hold against it.",
        ),
        comparison.mcq: (
            "Multiple choice",
            f"The model generates its answer. Under the {reading} reading, {_READINGS[reading]}.",
        ),
        "open": ("Free answer", "The model writes its answer greedily, and that is marked against the accepted texts."),
        "best_showing": (
            "Best showing",
            "Of all the prompt templates and ways of asking, this one did best on the validation items.",
        ),
        "token_probabilities": (
            "Token probabilities",
            "A small classifier learns the label from the model's probabilities of the item's own tokens. What it "
            "can read is not hidden.",
        ),
        "probe": (
            "Probe",
            "A classifier reads the label from the hidden state, at the layer chosen on validation items. The words "
            "alone can predict labels, so it shows knowledge only where it adds to the baselines.",
        ),
        "lens": (
            "Lens",
            "An inner layer is read through the model's own final norm and head. It uses no labels and enters no "
            "verdict. A layer may hold an answer in a form that the head cannot read.",
        ),
        "cosine": ("Cosine test", "It asks whether a word's hidden state is closer to the right one of two others."),
        "constant": ("Constant answer", "This baseline gives the same answer to every item."),
        "surface": (
            "Surface baseline",
            "This classifier sees only the text: characters, words, their order and pairs.",
        ),
        "group_majority": ("Group's label", "This baseline gives the commonest training label of the item's group."),
        "lexical": ("Lexical baseline", "This classifier sees the text's features and the words' input embeddings."),
        "candidates_only": ("Candidates alone", "This classifier sees the candidates, and not what they answer."),
        "random_weights": (
            "Random weights",
            "This is the best score of the same probe on untrained models.",
        ),
        "token_overlap": ("Token overlap", "This baseline picks the word that shares more tokens with the anchor."),
        "control": (
            "Control task",
            "The probe learns a random label for each group. Selectivity is its accuracy on the real labels less that.",
        ),
        "errors": (
            "Error probe",
            "A classifier reads from the hidden state whether the model's own answer was right. Its score is AUROC: "
            "the chance that a right answer is ranked above a wrong one, which is 0.5 for a guess.",
        ),
        "confidence": (
            "Confidence",
            "This is the model's probability of its answer, or of “true” when asked about that answer. The validation "
            "items choose the measure.",
        ),
    }
    present = {name for entry in comparison.entries for score in entry.measured for name in (score.method, score.view)}
    if any(entry.error_score("confidence") for entry in comparison.entries):
        present |= {"errors", "confidence"}
    return Terms(dict(term for name, term in terms.items() if name in present))
