"""Stores a model's own answers, with their marks, its confidence in them, and its states as it gave them."""
