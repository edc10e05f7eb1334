"""Saved probes applied to new rows, outside the run that fitted them. `compose.load_probe` is the way in."""
