"""The record of a trained model, and its regions: bounded groups of sites that share nets."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from pydantic import AliasChoices, BaseModel, Field

from airspark.air.grid import Panel
from airspark.air.outlook import outlook_columns
from airspark.air.scores import TrainingRecord
from airspark.air.space import distances
from airspark.models.settings import SvmSettings
from airspark.store.tiles import Grids

MAX_SITES = 256
HALO_SITES = 256
HALO_KM = 1000


# A model means nothing under other values of these.
BINDING_SETTINGS = ("standard", "issue_hour", "horizons")


class Region(BaseModel):
    pollutant: str
    name: str
    sites: list[str]
    halo: list[str] = []  # sites around it, which tell what the wind may bring
    # The days of its full training. With a `digest` of those, its nets went on to learn the days after.
    first_day: int = 0
    last_day: int = 0
    digest: str = ""
    first_outlook_day: int = 0  # earlier outlooks are not used
    # The cost of each batch of SVM partitions, which has a file of its own.
    batches: list[int] = Field(default=[], validation_alias=AliasChoices("batches", "wards"))
    hourly: bool = False  # whether it has an hourly model
    format: int = 1  # of its files; format 1 did not record it

    @property
    def site_days(self) -> int:
        return len(self.sites) * (self.last_day - self.first_day)

    def url(self, folder: str, part: str) -> str:
        return region_url(folder, self.name, part)

    def panels(
        self, grids: Grids, days: range, new_sites: Sequence[str] = (), outlook: bool = True
    ) -> tuple[Panel, Panel]:
        """Its own, with any new sites last, and its halo's."""
        target, daily = f"{self.pollutant}.value", f"{self.pollutant}.day"
        read = partial(grids.panel, [*self.sites, *new_sites], days)
        own = read(lambda name: name == target or not name.endswith((".value", ".hours")))
        if outlook:
            own.columns.update(outlook_columns(read, self.first_outlook_day))
        return own, grids.panel(self.halo, days, daily.__eq__)


def region_url(folder: str, region: str, part: str) -> str:
    return f"{folder}/{region}-{part}.parquet"


def plan_regions(pollutant: str, sites: Sequence[str], grids: Grids) -> list[Region]:
    """Compact groups of the sorted `sites`. Those with no position follow in the order of their ids."""
    positions = grids.positions_of(sites)
    groups = _split(np.arange(len(sites)), positions, -(-len(sites) // MAX_SITES))
    return [
        Region(
            format=2,
            pollutant=pollutant,
            name=f"{pollutant}-{number}",
            sites=[sites[row] for row in rows],
            halo=[sites[row] for row in _halo(rows, positions)],
        )
        for number, rows in enumerate(groups)
    ]


def adopt(regions: Sequence[Region], sites: Sequence[str], grids: Grids) -> list[list[str]]:
    """For each region, those of `sites` that no region has and that lie nearest to it."""
    known = {site for region in regions for site in region.sites}
    new = [site for site in sites if site not in known]
    positions = grids.positions_of(new)
    nearest = [
        np.nan_to_num(distances(positions, grids.positions_of(region.sites)), nan=np.inf).min(axis=1)
        for region in regions
    ]
    homes = np.argmin(nearest, axis=0)
    return [[new[row] for row in np.flatnonzero(homes == number)] for number in range(len(regions))]


def _split(rows: np.ndarray, positions: np.ndarray, parts: int) -> list[np.ndarray]:
    if parts <= 1:
        return [np.sort(rows)] * parts
    latitude, longitude = positions[rows].T
    axes = latitude, longitude * np.cos(np.radians(np.nan_to_num(latitude).mean()))
    widest = max(axes, key=lambda axis: np.nanstd(axis) if np.isfinite(axis).any() else 0)
    rows = rows[np.lexsort((rows, widest))]
    cut = len(rows) * (parts // 2) // parts
    return _split(rows[:cut], positions, parts // 2) + _split(rows[cut:], positions, parts - parts // 2)


def _halo(rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
    near = distances(positions[rows[:: 1 + len(rows) // 64]], positions) < HALO_KM
    found = np.setdiff1d(np.flatnonzero(near.any(axis=0)), rows)
    return found[np.linspace(0, len(found) - 1, min(len(found), HALO_SITES)).astype(int)]


class Model(TrainingRecord):
    """One pollutant's model. Keep it with `model_dump_json()`; its regions' arrays are in `folder`.

    `mae` and `skill` are those of its out-of-fold forecasts of the next day.
    """

    folder: str
    threshold: float
    svm: SvmSettings
    binding: dict[str, str | int]
    regions: list[Region]
    extra_columns: tuple[str, ...] = ()  # the user's own inputs that it was given
    settings: dict[str, Any] = Field(default_factory=dict)  # given to `api.train`; `api.forecast` uses them
    cuts: list[float] = Field(default_factory=list)  # of an event, then of each category from the second on
