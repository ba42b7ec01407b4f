"""Which rows train together: the thesis's equations 3.18 (by site), 3.19 (by window) and 3.20 (both)."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from airspark.models.settings import Partition

YEAR = 365
MAX_ROWS = 10_000
NO_FOLD = -1


class PartitionModel(NamedTuple):
    """The SVMs of one partition for one target. Arrays are float32."""

    support: np.ndarray  # [support vectors, features]
    coef: np.ndarray  # [support vectors, members]
    intercept: np.ndarray  # [members]
    weight: np.ndarray  # [members]: each member's weight in the partition's vote
    unconverged: int = 0
    site: Hashable = None  # None if the partition spans sites
    target: int = 0  # the column of labels that it learned
    # What it learned from: the window, its first and last day, and the fold that was left out.
    window: int = 0
    first_day: int = 0
    last_day: int = 0
    fold: int = NO_FOLD

    def averaged(self) -> "PartitionModel":
        """With one member, whose margin is the members' weighted mean."""
        share = (self.weight / self.weight.sum())[:, None]
        coef, intercept = self.coef @ share, self.intercept @ share
        return self._replace(coef=coef, intercept=intercept, weight=np.ones(1, "f4"))


def window_numbers(days: np.ndarray, first_day: int, last_day: int, length: int = YEAR) -> np.ndarray:
    """Each day's window, counted back from `last_day`: 0 is the newest.

    An oldest stub of under half a window joins its neighbour. Days outside the span take the nearest window.
    """
    count = max(1, (last_day - first_day + 1 + length // 2) // length)
    return np.clip((last_day - days) // length, 0, count - 1)


def partition_rows(sites: np.ndarray, windows: np.ndarray, partition: Partition) -> list[np.ndarray]:
    """Row numbers of each partition, by site and then window; both are given as integers from 0.

    Solving takes time quadratic in the rows, so a partition of over MAX_ROWS is dealt into smaller ones.
    """
    by_site, by_window = partition in ("site", "both"), partition in ("window", "both")
    keys = by_site * sites.astype(np.int64) * (int(windows.max()) + 1) + by_window * windows
    order = np.argsort(keys, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    hands = [-(-len(rows) // MAX_ROWS) for rows in groups]
    return [rows[hand::count] for rows, count in zip(groups, hands, strict=True) for hand in range(count)]


def pack_models(models: Sequence[PartitionModel]) -> dict[str, np.ndarray]:
    """Models of one target, as three flat arrays."""
    return {
        "sites": np.array([model.site for model in models]),
        "shapes": np.array([(*model.support.shape, len(model.weight)) for model in models]),
        "values": np.concatenate([array.ravel() for model in models for array in model[:4]]),
    }


def unpack_models(packed: dict[str, np.ndarray]) -> list[PartitionModel]:
    models, rest = [], packed["values"]
    for (rows, features, members), site in zip(packed["shapes"], packed["sites"].tolist(), strict=True):
        sizes = rows * features, rows * members, members, members
        support, coef, intercept, weight, rest = np.split(rest, np.cumsum(sizes))
        support, coef = support.reshape(rows, features), coef.reshape(rows, members)
        models.append(PartitionModel(support, coef, intercept, weight, site=site))
    return models
