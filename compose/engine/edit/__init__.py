"""Interventions: running a model with edited hidden states."""

from compose.engine.edit.editor import steering_sweep

__all__ = ["steering_sweep"]
