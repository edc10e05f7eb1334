"""The test behind every verdict: how many bits an item the states add to baselines and outputs, cross-fitted."""
