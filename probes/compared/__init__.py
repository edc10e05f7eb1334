"""A study's caches and answers, handed to `probes.compare` for the verdicts on labels and on errors."""
