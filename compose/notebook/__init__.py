"""A run folder as a user holds it in Python: its scores, verdicts and items as DataFrames, and its view in Jupyter."""
