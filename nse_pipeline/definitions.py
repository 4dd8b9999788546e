"""Dagster's code location."""

from nse_pipeline.orchestration.defs.location import definitions

defs = definitions()
