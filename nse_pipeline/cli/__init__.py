"""The nse-pipeline command."""
