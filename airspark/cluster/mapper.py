"""Where the work of reading is done: on a cluster, or in this process."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

Costs = Sequence[float] | None


class Mapper(Protocol):
    """A `Cluster`, or `LocalExecutor`."""

    def map(self, function: Callable, items: Iterable, costs: Costs = None, label: str = "") -> list[Any]: ...


class LocalExecutor:
    """For inputs that take less time to read than Spark takes to start."""

    def map(self, function: Callable, items: Iterable, costs: Costs = None, label: str = "") -> list[Any]:
        return [function(item) for item in items]
