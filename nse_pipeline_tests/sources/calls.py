"""Arguments and assertions that the tests of the sources share."""

from datetime import date

import pytest

from nse_pipeline.errors import TransportError
from nse_pipeline.standin.writers import EQUITY_LIST as FILE

__all__ = ["FILE", "WINDOW", "fails"]

WINDOW = (date(2026, 9, 1), date(2026, 9, 4))


def fails(reason, call, *arguments, kind=TransportError):
    """The error that the call raises. A chained one could hold headers, so there must be none."""
    with pytest.raises(kind) as caught:
        call(*arguments)
    assert caught.value.reason == reason
    assert caught.value.__cause__ is None
    assert caught.value.__context__ is None
    return caught.value
