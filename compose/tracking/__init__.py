"""The Weights & Biases runs that stages log."""
