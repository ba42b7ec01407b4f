"""What can be said of a site with no model: the state of its feed, persistence and climatology."""

import numpy as np
import pandas as pd

from airspark.air.grid import ACTIVE_DAYS
from airspark.air.windows import Trailing, fill, last_seen, shift

CADENCE_DAYS = 90


def cadence(values: np.ndarray) -> np.ndarray:
    """The usual days between values. A harmonic mean, which one long outage hardly moves."""
    gaps = last_seen(shift(values, 1))[1] + 1
    rates = np.where(np.isnan(values) | (gaps > ACTIVE_DAYS), np.nan, 1 / gaps)
    return np.round(1 / fill(Trailing(rates).mean(CADENCE_DAYS), 1)).astype(int)


def baselines(known: np.ndarray, threshold: float, cells: np.ndarray) -> pd.DataFrame:
    """A row for each of `cells` of `known[sites, days]`. Climatology is that of the past 365 days."""
    last, age = (values.take(cells) for values in last_seen(known))
    year = Trailing(known)
    events = Trailing(np.where(np.isnan(known), np.nan, known >= np.float32(threshold))).mean(365)
    days = year.count(365).take(cells)
    return pd.DataFrame(
        {
            "age": age,
            "late": age >= cadence(known).take(cells),
            "persistence": np.maximum(last, 0).astype(np.float64),
            "climatology": np.maximum(year.mean(365).take(cells), 0).astype(np.float64),
            "climatology_probability": (events.take(cells) * days + 0.5) / (days + 1),
        }
    )
