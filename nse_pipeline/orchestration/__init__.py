"""Dagster's assets, jobs and sensors over the plain functions, and the processes that run them."""

import warnings

from dagster import BetaWarning, PreviewWarning, SupersessionWarning

# Range backfills, checks by partition and `dagster dev` each warn. A user can do nothing about it.
for _category in (BetaWarning, PreviewWarning, SupersessionWarning):
    warnings.filterwarnings("ignore", category=_category)
