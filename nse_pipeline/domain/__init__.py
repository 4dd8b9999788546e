"""The rules for the data, with no I/O."""
