"""Dagster's assets, jobs, sensors and instance."""
