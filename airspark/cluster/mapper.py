"""Where work is done: in Spark, or on the driver if that is quicker."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from threadpoolctl import threadpool_limits

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from airspark.cluster.dispatch import Cluster

# Work is measured by the bytes of text that take as long to read. The driver does this much in less time
# than a running Spark takes to begin and end a job, and the second amount before a new one has started.
DRIVER_COST, STARTING_COST = 16_000_000, 250_000_000
_MOST_MONITORS = 4000  # that the driver's threads forecast
_THREADS = min(os.cpu_count() or 1, 4)  # More would wait for Python's lock, each with a region in memory.

Costs = Sequence[float] | None


class Mapper(Protocol):
    """A `Cluster`, or one of the executors below."""

    def map(self, function: Callable, items: Iterable, costs: Costs = None, label: str = "") -> list[Any]: ...


class LocalExecutor:
    """Does the work in this process."""

    def map(self, function: Callable, items: Iterable, costs: Costs = None, label: str = "") -> list[Any]:
        return [function(item) for item in items]


class ThreadedExecutor:
    """Does work on arrays in this process, on several cores. Readers cannot use it: HDF5 takes one thread."""

    def map(self, function: Callable, items: Iterable, costs: Costs = None, label: str = "") -> list[Any]:
        with threadpool_limits(1), ThreadPoolExecutor(_THREADS) as threads:
            return list(threads.map(function, items))


def unless_small(mapper: Mapper, cost: float) -> Mapper:
    """As `Workers.mapper`, for a caller that has its `mapper` already."""
    return mapper if cost > DRIVER_COST else LocalExecutor()


class Workers(ExitStack):
    """Chooses between Spark and the driver. A session that it starts is stopped when its `with` ends.

    `spark` is a caller's own session, and `check` sees the cluster before any work does.
    """

    def __init__(
        self,
        master: str | None = None,
        spark: "SparkSession | None" = None,
        check: Callable[["Cluster"], None] = lambda _: None,
    ) -> None:
        super().__init__()
        self._master, self._spark, self._check = master, spark, check

    def mapper(self, cost: float) -> Mapper:
        """Where to do work that takes as long as reading `cost` bytes of text."""
        limit = DRIVER_COST if self.has_session else STARTING_COST
        return self.cluster if cost > limit else LocalExecutor()

    def forecaster(self, monitors: int) -> Mapper:
        """Where to forecast one night. Spark sums the votes if it is running, or is worth starting."""
        return self.cluster if self.has_session or monitors > _MOST_MONITORS else ThreadedExecutor()

    @cached_property
    def cluster(self) -> "Cluster":
        """Started on first use, so that a refusal or a small job does not wait for the JVM."""
        from airspark.cluster.session import connect

        cluster = self.enter_context(connect(self._master, self._spark))
        self._spark = cluster.spark
        self._check(cluster)
        return cluster

    @property
    def has_session(self) -> bool:
        """Whether Spark is running already, whoever started it."""
        sql = sys.modules.get("pyspark.sql")  # It is slow to import, and no session runs without it.
        return bool(self._spark or (sql and sql.SparkSession.getActiveSession()))
