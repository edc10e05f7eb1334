"""What the report's words mean."""

from compose.report.blocks import Terms
from compose.report.comparison import Comparison
from compose.report.entry import EXAMPLES

_READINGS = {
    "strict": "an output that does not clearly pick one option is unreadable, and counts as wrong",
    "contains": "an output is right when it contains the gold option's label, even beside another",
}


def glossary(comparison: Comparison) -> Terms:
    """Explain each method that the compared runs have a score of."""
    reading = comparison.reading
    terms = {
        "logprob": (
            "Log-probability",
            "The answer is the candidate that the model finds likeliest. Beside a probe it is the answer to the prompt "
            "template that the probe read, and elsewhere the mean over the task's templates.",
        ),
        "logprob_calibrated": (
            "Calibrated",
            "This is the answer after one bias per class is fitted on validation items. A probe learns from labels, "
            "so this is the score to hold against it.",
        ),
        comparison.mcq: (
            "Choice, or multiple choice",
            f"The model generates its answer. Under the {reading} reading, {_READINGS[reading]}.",
        ),
        EXAMPLES: (
            "Examples",
            "This is the answer to the first template after worked examples, on a sample of the test items.",
        ),
        "best_showing": ("Best other answer", "This is the template and way of asking that validation items chose."),
        "token_probabilities": (
            "Tokens, or token probabilities",
            "A small classifier learns the label from the model's probabilities of the item's own tokens. What it "
            "can read is not hidden.",
        ),
        "probe": (
            "Probe",
            "A classifier reads the label from the hidden state, at the layer chosen on validation items. The words "
            "alone can predict labels, so it counts only where it adds to the baselines.",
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
        "random_weights": ("Random weights", "This is the same probe on the untrained architecture."),
        "token_overlap": ("Token overlap", "This baseline picks the word that shares more tokens with the anchor."),
        "control": (
            "Control task",
            "The probe learns a random label for each group. Selectivity is its accuracy on the real labels less that. "
            "Code length is a share of the uniform code, so lower is better.",
        ),
        "cosine_centred": ("After centring", "The large direction that all states of a layer share is taken out."),
    }
    present = {name for entry in comparison.entries for score in entry.measured for name in (score.method, score.view)}
    return Terms(dict(term for name, term in terms.items() if name in present))
