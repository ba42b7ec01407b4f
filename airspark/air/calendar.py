"""Days and seconds are counted from 1 January 1970, in local standard time."""

from datetime import date, datetime, timedelta

import numpy as np
from numpy.typing import ArrayLike

HOUR, DAY = 3600, 86_400
EPOCH = datetime(1970, 1, 1)


def day_number(when: date) -> int:
    return when.toordinal() - EPOCH.toordinal()


def to_date(day: int) -> date:
    return EPOCH.date() + timedelta(days=int(day))


def to_dates(days: ArrayLike) -> np.ndarray:
    """As pandas holds them."""
    return np.asarray(days).astype("datetime64[D]").astype("datetime64[ns]")


def overlap(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


def widened(days: range, by: int) -> range:
    return range(days.start - by, days.stop + by)
