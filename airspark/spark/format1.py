"""The migration of models in store format 1. It happens as they are read, so their files never change."""

from collections.abc import Iterator

import numpy as np

from airspark.models.distribution import LOGITS
from airspark.models.partitions import YEAR, PartitionModel, split_arrays
from airspark.spark.model import Region
from airspark.store.files import Arrays, read_arrays

_RENAMED = {"basis/": "state/", "record/": "counts/", "/errors/": "/residuals/", "/stack/": "/stacker/"}


def arrays(folder: str, region: Region) -> Arrays:
    """What `RegionModel.from_arrays` takes."""
    found = read_arrays(region.url(folder, "inputs")) | read_arrays(region.url(folder, "nets"))
    migrated = {"correlation_ratios": np.empty((0, 2))}
    for name, values in found.items():
        if name.endswith("/size_weights"):  # errors had one size on both sides
            values = np.column_stack([values, values])
        elif name.endswith("/shape"):  # the nets' level was the median
            values = np.where(
                LOGITS < 0, np.minimum(values, 1e-6 * LOGITS), np.maximum(values, 1e-6 * LOGITS)
            )
            values[LOGITS == 0] = 0
        for old, new in _RENAMED.items():
            name = name.replace(old, new)
        migrated[name] = values
    return migrated


def svms(folder: str, region: Region, batch: int) -> Iterator[tuple[PartitionModel, str, int, int]]:
    """Each model, with its region, window and horizon. They were packed into two flat arrays."""
    packed = read_arrays(region.url(folder, f"ward-{batch}"))
    keys, shapes = np.hsplit(packed["sizes"].reshape(-1, 7), [4])
    for (site, target, first, last), arrays in zip(
        keys.tolist(), split_arrays(packed["values"], shapes), strict=True
    ):
        model = PartitionModel(*arrays, 0, region.sites[site] if site >= 0 else None, target, first, last)
        yield model, region.name, int(keys[:, 3].max() - last) // YEAR, target + 1
