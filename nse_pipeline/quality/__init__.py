"""The checks on stored data."""
