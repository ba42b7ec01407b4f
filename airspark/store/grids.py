"""Reading the daily table: any sites, days and columns, as known on an issue day."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from airspark.air.features.grid import Grid
from airspark.air.features.panel import Panel
from airspark.store.tiles import Tiles, Wanted

# The table's layers. SERIES has the readings as they came, and the others derive from it or the outlooks.
SERIES, GRID, OUTLOOK, SUSPECTS, EXTENTS = "series", "grid", "outlook", "suspects", "extents"
HELD_WEATHER, HELD_OUTLOOK = "held-weather", "held-outlook"  # rows, as SUSPECTS has

_NOWHERE = np.nan, np.nan


def shifted_layer(hours: int) -> str:
    return f"{GRID}{hours:+}h"


@dataclass(frozen=True)
class Grids:
    """Where the daily table is; small enough to send to every task."""

    folder: str  # for scratch files
    tiles: Tiles
    positions: Mapping[str, tuple[float, float]]
    layers: tuple[str, ...] = (GRID, OUTLOOK)
    until: int | None = None  # the last day that is known
    delays: Mapping[str, int] = field(default_factory=dict)  # column: how many days later it is known
    shifted: tuple["Grids", ...] = ()  # the hourly sites' again, with midnight moved

    def positions_of(self, sites: Sequence[str]) -> np.ndarray:
        return np.array([self.positions.get(site, _NOWHERE) for site in sites], float).reshape(-1, 2)

    def panel(self, sites: Sequence[str], days: range, wanted: Wanted) -> Panel:
        """The `wanted` columns. One that is all gaps on these sites and days may be left out."""
        columns: Grid = {}
        for layer in self.layers:
            columns |= self.tiles.read(layer, sites, days, wanted)
        if self.until is not None:
            for name, values in columns.items():
                values[:, max(0, self.until + 1 - self.delays.get(name, 0) - days.start) :] = np.nan
        return Panel(sites, self.positions_of(sites), days.start, len(days), columns)
