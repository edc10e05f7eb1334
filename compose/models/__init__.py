"""Which model is meant, and finding and loading its files."""
