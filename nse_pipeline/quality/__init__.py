"""Checks on stored data, and their report."""
