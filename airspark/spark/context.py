"""What every task of one training shares."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from fsspec.core import url_to_fs

from airspark.config import Settings
from airspark.spark.model import Region
from airspark.store.files import Arrays, flatten, open_new
from airspark.store.tiles import Grids


@dataclass(frozen=True)
class TrainContext:
    grids: Grids
    settings: Settings
    issue_day: int
    folder: str  # the model's
    scratch: str
    task_site_days: float = 1  # the training data that falls to one task

    def seed(self, region: Region) -> tuple[int, ...]:
        return self.settings.seed, *region.name.encode()

    def write(self, region: Region, name: str, arrays: Arrays | None = None, **records: Any) -> None:
        """Keep `arrays`, and named tuples of arrays, for a later task."""
        named = (arrays or {}) | flatten(**records)
        # Not Parquet, which would copy these large arrays several times.
        with open_new(f"{self.scratch}/{region.name}-{name}.npy", durable=False) as file:
            for array in (np.array(list(named)), *named.values()):
                np.save(file, array, allow_pickle=False)

    def read(self, region: Region, name: str) -> Arrays:
        filesystem, path = url_to_fs(f"{self.scratch}/{region.name}-{name}.npy")
        with filesystem.open(path, "rb") as file:
            return {name: np.load(file) for name in np.load(file).tolist()}
