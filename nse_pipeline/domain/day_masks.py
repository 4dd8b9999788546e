"""Sets of days as masks by day number. Their size does not depend on the clock."""

from collections.abc import Iterable
from datetime import date

import numpy as np

from nse_pipeline.domain.bars import Mask
from nse_pipeline.domain.days import Span, day_number

DAYS = day_number(date(2200, 1, 1))
WEEKDAY = (np.arange(DAYS) + 3) % 7 < 5


def day_mask(spans: Iterable[Span] = ()) -> Mask:
    mask = np.zeros(DAYS, bool)
    for start, end in spans:
        mask[max(day_number(start), 0) : max(day_number(end) + 1, 0)] = True
    return mask


def last_weekday(number: int) -> int:
    """That day, or the Friday before it."""
    return number - max((number + 3) % 7 - 4, 0)
