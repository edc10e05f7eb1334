"""Weights & Biases: the runs that stages log, and the report that compares them."""
