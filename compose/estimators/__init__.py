"""Probes as estimators on plain arrays. This file imports nothing, so that --help can read the strengths."""
