"""How often the verdict is wrong, on planted tasks whose truth is known."""
