"""The outlooks and weather that the checks leave out, as rows of the daily table and as warnings."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from airspark.air.features.grid import Grid
from airspark.air.input_checks import FAULTS
from airspark.console import named
from airspark.store.grids import HELD_OUTLOOK, HELD_WEATHER
from airspark.store.tiles import Tiles

_SOURCES = {HELD_OUTLOOK: "the outlook's", HELD_WEATHER: "the measured"}


def held_rows(faults: Grid, sites: Sequence[str], days: range) -> pd.DataFrame:
    """A row for each issue day, site and variable with a fault."""
    rows = [
        (days[day], sites[site], variable, int(found[site, day]))
        for variable, found in faults.items()
        for site, day in np.argwhere(found > 0)
    ]
    return pd.DataFrame(rows, columns=["day", "site", "variable", "fault"])


def input_warnings(tiles: Tiles, issue_day: int) -> Iterator[str]:
    """One for each variable that was found faulty at this issue time or the one before."""
    days = range(issue_day - 1, issue_day + 1)
    for layer, source in _SOURCES.items():
        pieces = [rows for block in range(len(tiles.blocks)) for rows in tiles.read_rows(layer, block, days)]
        for variable, rows in pd.concat(pieces).groupby("variable") if pieces else ():
            faults = " or ".join(FAULTS[fault] for fault in sorted(set(rows["fault"])))
            sites = named(sorted(set(rows["site"])), 3)
            yield f"The forecast leaves out {source} {variable} at {sites}: it is {faults}."
