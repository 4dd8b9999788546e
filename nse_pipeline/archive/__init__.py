"""The raw archive: every byte received, and what became of it."""
