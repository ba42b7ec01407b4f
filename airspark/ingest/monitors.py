"""What is known of each pollutant at each site with no model, from a bounded number of days."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from airspark.air.grid import ACTIVE_DAYS
from airspark.air.plausibility import stuck_hours
from airspark.air.standards import POLLUTANTS
from airspark.air.windows import Trailing, fill, last_seen, shift
from airspark.store.tiles import EXTENTS, GRID, SERIES, SPAN_DAYS, Grids, Tiles, days_of, spans_of

COLUMNS = (
    "site",
    "pollutant",
    "first_day",
    "last_day",  # with a valid value
    "cadence",
    "stuck_hours",  # in its last 30 days
    "latest",  # the last day on which it reported, perhaps too few hours or suspect ones
    "reported",  # on each of the 31 days up to `latest`, newest first
    "valid",  # the same, for a valid value
)
_RECENT = np.arange(ACTIVE_DAYS + 1)
CADENCE_DAYS = 90


def write_extents(tiles: Tiles, block: int, spans: range) -> None:
    """Note where each monitor's days begin and end in each span, so that no reader has to search for them.

    The layer's days are the spans. It has a monitor's `first` day with any value, the first on which one
    was `known`, and the `last` valid one.
    """
    sites, days = tiles.blocks[block], range(days_of(spans.start).start, days_of(spans.stop).start)
    numbers, extents = np.array(days, np.float32).reshape(-1, SPAN_DAYS), {}

    def days_where(flags: np.ndarray) -> np.ndarray:
        return np.where(flags.reshape(len(sites), -1, SPAN_DAYS), numbers, np.float32("nan"))

    for pollutant in POLLUTANTS:
        names = f"{pollutant}.value", f"{pollutant}.day"
        if columns := tiles.read(GRID, sites, days, names.__contains__):
            gaps = np.full((len(sites), len(days)), np.nan)
            valid, known = (~np.isnan(columns.get(name, gaps)) for name in names)
            extents[f"{pollutant}.first"] = np.fmin.reduce(days_where(valid | known), axis=2)
            extents[f"{pollutant}.known"] = np.fmin.reduce(days_where(known), axis=2)
            extents[f"{pollutant}.last"] = np.fmax.reduce(days_where(valid), axis=2)
    tiles.write(EXTENTS, block, spans, extents)


def summarise(grids: Grids, pollutants: Sequence[str], issue_hour: int) -> pd.DataFrame:
    """A row of COLUMNS for each site and pollutant that had a day by `grids.until`, in order."""
    stored = [place.span for place in grids.tiles.files if place.layer == GRID]
    until = days_of(max(stored, default=0)).stop - 1 if grids.until is None else grids.until
    spans = spans_of(range(days_of(min(stored, default=0)).start, until + 1))
    frames = []
    for sites in grids.tiles.blocks:
        extents = grids.tiles.read(EXTENTS, sites, spans, lambda _: True)
        for pollutant in (name for name in pollutants if f"{name}.known" in extents):
            known = extents[f"{pollutant}.known"] <= until
            newest = np.where(known, spans, spans.start - 1).max(axis=1)
            first = np.fmin.reduce(extents[f"{pollutant}.first"], axis=1)
            last = extents.get(f"{pollutant}.last", np.full(known.shape, np.nan))
            for span in np.unique(newest[newest >= spans.start]):
                rows, start = np.flatnonzero(newest == span), days_of(span).start
                days = range(start - CADENCE_DAYS - ACTIVE_DAYS, min(until + 1, start + 2 * SPAN_DAYS))
                earlier = np.fmax.reduce(last[rows, : span - spans.start], axis=1, initial=np.nan)
                chosen = [sites[row] for row in rows.tolist()]
                frame = _monitors(grids, chosen, pollutant, days, earlier, issue_hour)
                frames.append(frame.assign(first_day=first[rows].astype(int)))
    if not frames:
        return pd.DataFrame(columns=list(COLUMNS))
    summary = pd.concat(frames)[list(COLUMNS)]
    order = np.lexsort((summary["pollutant"].map(POLLUTANTS.index), summary["site"]))
    return summary.iloc[order].reset_index(drop=True)


def latest_full_day(monitors: pd.DataFrame) -> int:
    """The latest day on which half of the recently active sites reported; failing that, on which any did."""
    latest = int(monitors["latest"].max())
    reported = _aligned(monitors, "reported", latest).groupby(monitors["site"]).any()
    shares = reported[reported.any(axis=1)].mean().to_numpy()
    return latest - int(np.argmax(shares >= 0.5))


def capture(monitors: pd.DataFrame, day: pd.Series) -> pd.Series:
    """Of the values due in each monitor's 30 days up to its `day`, or since it opened, the valid share."""
    valid = _aligned(monitors, "valid", day).iloc[:, :ACTIVE_DAYS].sum(axis=1)
    days = (day - monitors["first_day"] + 1).clip(1, ACTIVE_DAYS)
    return (valid / days * monitors["cadence"]).clip(upper=1)


def _monitors(
    grids: Grids, sites: list[str], pollutant: str, days: range, earlier: np.ndarray, issue_hour: int
) -> pd.DataFrame:
    """`days` hold each site's last; `earlier` is its last valid day before them."""
    names = [f"{pollutant}.{part}" for part in ("value", "day", "published", "hourly")]
    panel = replace(grids, layers=(GRID, SERIES)).panel(sites, days, set(names).__contains__)
    valid, known, published = (~np.isnan(panel[name]) for name in names[:3])
    hours = panel.columns.get(names[3])
    # Suspect readings count as reported, or a faulty feed would move the issue day back unnoticed.
    reported = valid | published
    if hours is not None:
        reported |= ~np.isnan(hours[..., issue_hour - 1])
    last = _last(valid, np.where(np.isnan(earlier), _last(known, 0), earlier - days.start).astype(int))
    latest, rows = _last(reported, _last(known, 0)), np.arange(len(sites))[:, None]
    stuck = np.zeros(len(sites), int)
    if hours is not None:
        month = last[:, None] + np.arange(-ACTIVE_DAYS, 1)
        recent = hours[rows, month.clip(0)]
        recent[month < 0] = recent[:, 0] = np.nan  # the first day parts one site's hours from the next's
        stuck = stuck_hours(recent).sum(axis=(1, 2))
    back = latest[:, None] - _RECENT
    return pd.DataFrame(
        {
            "site": pd.Series(sites, dtype=object),
            "pollutant": pollutant,
            "last_day": days.start + last,
            "cadence": cadence(panel[names[0]])[rows[:, 0], last.clip(0)],
            "stuck_hours": stuck,
            "latest": days.start + latest,
            "reported": list(reported[rows, back.clip(0)] & (back >= 0)),
            "valid": list(valid[rows, back.clip(0)] & (back >= 0)),
        }
    )


def _last(flags: np.ndarray, otherwise: np.ndarray | int) -> np.ndarray:
    return np.where(flags.any(axis=1), flags.shape[1] - 1 - flags[:, ::-1].argmax(axis=1), otherwise)


def _aligned(monitors: pd.DataFrame, column: str, day: int | pd.Series) -> pd.DataFrame:
    """Each monitor's flags on the days up to `day`, newest first."""
    back = _RECENT + (monitors["latest"] - day).to_numpy()[:, None]
    flags = np.take_along_axis(np.stack(monitors[column].tolist()), back.clip(0, ACTIVE_DAYS), axis=1)
    return pd.DataFrame(flags & (back >= 0) & (back <= ACTIVE_DAYS))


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
