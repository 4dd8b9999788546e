"""Finds the factors and breaks in stored histories."""
