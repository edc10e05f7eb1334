"""Compose beside the tools that it replaces. Run `make bench`; docs/results.md has the method."""
