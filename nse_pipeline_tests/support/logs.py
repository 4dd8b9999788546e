"""Captures every log line, for the tests that look for secrets in them."""

import logging


def log_everything(caplog):
    # A Dagster run in an earlier test leaves the package's own logger at INFO.
    for logger in (None, "nse_pipeline"):
        caplog.set_level(logging.DEBUG, logger)
