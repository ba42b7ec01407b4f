"""How work reaches executors: items packed into tasks of equal cost, through `mapInPandas`."""

import heapq
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, TypeVar

import pandas as pd
from pyspark import TaskContext
from pyspark.errors import PySparkException, PythonException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from airspark import errors
from airspark.console import progress
from airspark.errors import AirsparkError, keeping_interrupts

Item = TypeVar("Item")
Result = TypeVar("Result")

TASKS_PER_CORE = 2
DYNAMIC_CORES = 64  # the most that are counted on before their executors have started
_RESULTS = "number long, result binary"


class Cluster:
    """A Spark session, and how many tasks each stage is cut into (by default two per core)."""

    def __init__(self, spark: SparkSession, tasks: int | None = None) -> None:
        self.spark, self._tasks = spark, tasks

    @property
    def tasks(self) -> int:
        return self._tasks or TASKS_PER_CORE * self.cores

    @property
    def cores(self) -> int:
        present = self._context.defaultParallelism if self._context else self._cores_over_connect
        return max(present, self._cores_on_demand)

    @property
    def local(self) -> bool:
        """Whether the executors run on the driver's machine."""
        return bool(self._context and self._context.master.startswith("local"))

    def generate(
        self,
        function: Callable[[Item], pd.DataFrame],
        items: Sequence[Item],
        schema: StructType | str,
        costs: Sequence[float] | None = None,
    ) -> DataFrame:
        """The rows of `function(item)` for all `items`. Each task takes its own items in their order.

        Nothing is shuffled, since adaptive execution would merge a small shuffle into one task however
        much work it stands for.
        """
        tasks = max(1, min(len(items), self.tasks))
        assigned = pack([1.0] * len(items) if costs is None else costs, tasks)

        def run(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            own = {task for frame in frames for task in frame["id"]}
            made = (function(item) for item, task in zip(items, assigned, strict=True) if task in own)
            return filter(len, made)

        return self.spark.range(0, tasks, 1, tasks).mapInPandas(run, schema)

    def map(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        costs: Sequence[float] | None = None,
        label: str = "",
    ) -> list[Result]:
        """`[function(item) for item in items]`, on executors. Results should be small."""
        numbered = list(enumerate(items))
        if not numbered:
            return []
        boxed = self.generate(lambda each: _boxed(function, *each), numbered, _RESULTS, costs)
        return self._results(boxed, label)

    def map_partitions(
        self, frame: DataFrame, function: Callable[[int, pd.DataFrame], Result], label: str = ""
    ) -> list[Result]:
        """`function(number, rows)` for each of the frame's partitions that has rows."""

        def run(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            if (pieces := list(frames)) and (task := TaskContext.get()):
                number = task.partitionId()
                yield _boxed(partial(function, number), number, pd.concat(pieces, ignore_index=True))

        return self._results(frame.mapInPandas(run, _RESULTS), label)

    def fetch(self, frame: DataFrame, label: str = "") -> pd.DataFrame:
        """A small DataFrame's rows, on the driver."""
        with keeping_interrupts(), _plain_errors(), self._watched(label):
            return frame.toArrow().to_pandas() if hasattr(type(frame), "toArrow") else frame.toPandas()

    def _results(self, boxed: DataFrame, label: str) -> list[Any]:
        with keeping_interrupts(), self._watched(label):
            values = [pickle.loads(row[1]) for row in sorted(boxed.collect(), key=lambda row: row[0])]
        for value in values:
            if isinstance(value, AirsparkError):
                raise value
        return values

    @cached_property
    def _context(self) -> Any:
        """None over Spark Connect."""
        try:
            return self.spark.sparkContext
        except (PySparkException, NotImplementedError):
            return None

    @cached_property
    def _cores_on_demand(self) -> int:
        """Dynamic allocation starts executors only for waiting tasks, and counts two cores until then."""

        def setting(name: str, default: object = "") -> str:
            return self.spark.conf.get(f"spark.{name}", None) or str(default)

        is_dynamic = not self.local and setting("dynamicAllocation.enabled").lower() == "true"
        if not is_dynamic or setting("default.parallelism"):
            return 0
        executors = int(setting("dynamicAllocation.maxExecutors", DYNAMIC_CORES))
        return min(executors * int(setting("executor.cores", 1)), DYNAMIC_CORES)

    @cached_property
    def _cores_over_connect(self) -> int:
        """Spark cuts a range into a partition for each core."""
        return self.spark.range(100_000).select(F.spark_partition_id()).distinct().count()

    @contextmanager
    def _watched(self, label: str) -> Iterator[None]:
        """Name the step in the terminal and in Spark's own pages."""
        if not (context := self._context):
            with progress(label, lambda: (0, 0)):
                yield
            return

        def tasks_done() -> tuple[int, int]:
            tracker = context.statusTracker()
            stages = [stage for stage in map(tracker.getStageInfo, tracker.getActiveStageIds()) if stage]
            return sum(stage.numCompletedTasks for stage in stages), sum(stage.numTasks for stage in stages)

        before = context.getLocalProperty("spark.job.description")
        context.setJobDescription(label or before)
        try:
            with progress(label, tasks_done):
                yield
        finally:
            context.setJobDescription(before)


def pack(costs: Sequence[float], tasks: int) -> list[int]:
    """Each item's task: the costliest first, always to the least loaded task."""
    loads = [(0.0, 0, task) for task in range(tasks)]
    assigned = [0] * len(costs)
    for item in sorted(range(len(costs)), key=lambda item: -costs[item]):
        load, items, task = heapq.heappop(loads)
        assigned[item] = task
        heapq.heappush(loads, (load + costs[item], items + 1, task))
    return assigned


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Raise an executor's AirsparkError as itself, without Spark's stack trace."""
    try:
        yield
    except PythonException as error:
        if found := re.search(rf"{errors.__name__}\.(\w+): (.*)", str(error)):
            raise getattr(errors, found[1])(found[2]) from None
        raise


def _boxed(function: Callable[[Item], Any], number: int, item: Item) -> pd.DataFrame:
    try:
        result = function(item)
    except AirsparkError as error:
        # Returned, not raised: Spark would retry the task and bury the message in a stack trace.
        result = error
    return pd.DataFrame({"number": [number], "result": [pickle.dumps(result)]})
