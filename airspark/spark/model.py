"""The record of a trained model, and its regions: bounded groups of sites that share nets."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel, Field

from airspark.air.grid import Panel
from airspark.air.outlook import outlook_columns
from airspark.air.scores import TrainingRecord
from airspark.air.space import distances
from airspark.config import Settings
from airspark.models.settings import SvmSettings
from airspark.readers.settings import Affects
from airspark.store.files import Arrays, read_arrays, read_scratch, write_scratch
from airspark.store.tiles import Grids

if TYPE_CHECKING:  # It loads the kernels, which reading a record does not need.
    from airspark.models.forecaster import Target

REGION_SITES = 256  # at most, on average; a cut may move a few from one region to the next
_CUT_LEEWAY = 0.02  # as a share of the sites
UPDATED = "updated"  # the file of a model that has learned the days since its full training
HALO_SITES = 256
HALO_KM = 1000
BINDING_SETTINGS = Settings.affecting(Affects.BINDING)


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
    hourly: bool = False  # whether it has an hourly model

    @property
    def site_days(self) -> int:
        return len(self.sites) * (self.last_day - self.first_day)

    def url(self, folder: str, part: str) -> str:
        return f"{folder}/{self.name}-{part}.parquet"

    def arrays(self, folder: str) -> Arrays:
        """All of its model but the SVMs: the states `days` and `hours`, and the `targets`."""
        return read_arrays(self.url(folder, UPDATED if self.digest else "model"))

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


def plan_regions(pollutant: str, sites: Sequence[str], grids: Grids) -> list[Region]:
    """Compact groups of the sorted `sites`. Those with no position follow in the order of their ids."""
    positions = grids.positions_of(sites)
    # Cuts and halos prefer the sites that come first in this order, so one more site seldom moves them.
    lots = np.array([zlib.crc32(site.encode()) for site in sites])
    groups = _split(np.arange(len(sites)), positions, lots, -(-len(sites) // REGION_SITES))
    return [
        Region(
            pollutant=pollutant,
            name=f"{pollutant}-{number}",
            sites=[sites[row] for row in rows],
            halo=[sites[row] for row in _halo(rows, positions, lots)],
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


def _split(rows: np.ndarray, positions: np.ndarray, lots: np.ndarray, parts: int) -> list[np.ndarray]:
    if parts <= 1:
        return [np.sort(rows)] * parts
    latitude, longitude = positions[rows].T
    axes = latitude, longitude * np.cos(np.radians(np.nan_to_num(latitude).mean()))
    widest = max(axes, key=lambda axis: np.nanstd(axis) if np.isfinite(axis).any() else 0)
    rows = rows[np.lexsort((rows, widest))]
    even, leeway = len(rows) * (parts // 2) // parts, int(len(rows) * _CUT_LEEWAY)
    cut = even - leeway + lots[rows[even - leeway : even + leeway + 1]].argmin()
    first, second = rows[:cut], rows[cut:]
    return _split(first, positions, lots, parts // 2) + _split(second, positions, lots, parts - parts // 2)


def _halo(rows: np.ndarray, positions: np.ndarray, lots: np.ndarray) -> np.ndarray:
    near = distances(positions[rows[:: 1 + len(rows) // 64]], positions) < HALO_KM
    found = np.setdiff1d(np.flatnonzero(near.any(axis=0)), rows)
    return np.sort(found[np.argsort(lots[found], kind="stable")[:HALO_SITES]])


class Model(TrainingRecord):
    """One pollutant's model. Keep it with `model_dump_json()`; its regions' arrays are in `folder`.

    `mae` and `skill` are those of its out-of-fold forecasts of the next day.
    """

    folder: str
    release: str = ""  # whose `api.train` wrote the arrays; `api.forecast` rebuilds those of any other
    threshold: float
    svm: SvmSettings
    binding: dict[str, str | int]
    regions: list[Region]
    extra_columns: tuple[str, ...] = ()  # the user's own inputs that it was given
    settings: dict[str, Any] = Field(default_factory=dict)  # given to `api.train`; `api.forecast` uses them
    cuts: list[float] = Field(default_factory=list)  # of an event, then of each category from the second on
    episode_level: float | None = None  # a site that has reached it is in an episode, and has lower cuts


@dataclass(frozen=True)
class TrainContext:
    """What every task of one training shares."""

    grids: Grids
    settings: Settings
    targets: Sequence["Target"]
    issue_day: int
    folder: str  # the model's
    scratch: str

    def seed(self, region: Region) -> tuple[int, ...]:
        return self.settings.seed, *region.name.encode()

    def write(self, region: str, name: str, arrays: Arrays) -> None:
        write_scratch(f"{self.scratch}/{region}-{name}.npy", arrays)

    def read(self, region: str, name: str) -> Arrays:
        return read_scratch(f"{self.scratch}/{region}-{name}.npy")

    def read_both(self, region: Region, name: str) -> Arrays:
        """The "states" or "examples" of the days and of any hours, which separate tasks built."""
        hours = self.read(region.name, f"hour-{name}") if region.hourly else {}
        return self.read(region.name, f"day-{name}") | hours

    def svm_folder(self, region: str) -> str:
        """Where each task leaves the region's SVMs that it trained."""
        return f"{self.scratch}/{region}-svms"
