"""How time and memory grow with sites, years and cores, on simulated networks with default settings."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.csv

from airspark.cluster.dispatch import pack
from airspark.simulation.network import Network
from airspark.simulation.write import simulate
from benchmarks.processes import airspark, measure, spark_submit
from benchmarks.timing import print_table

# Sites, years and whether they are daily. Hourly ones have an outlook. The largest need 30 GB of disk.
SIZES = {
    "2,000 sites, 1 year, daily": (2000, 1, True),
    "2,000 sites, 10 years, daily": (2000, 10, True),
    "20,000 sites, 10 years, daily": (20_000, 10, True),
    "200 sites, 3 years, hourly, with an outlook": (200, 3, False),
    "2,000 sites, 3 years, hourly, with an outlook": (2000, 3, False),
}
PROJECTED_CORES = 64


def network(folder: str, sites: int, years: float, daily: bool) -> str:
    outlook = None if daily else f"{folder}/outlook"
    simulate(sites, years, daily, 11, f"{folder}/files", Network.end, ["pm25"], outlook)
    Path(folder, "config.toml").write_text("" if daily else 'outlook = ["outlook"]')
    return f"{folder}/files"


def growth() -> None:
    rows = []
    for name, size in SIZES.items():
        with TemporaryDirectory() as folder:
            options = "--store", f"{folder}/store", "--config", f"{folder}/config.toml"
            cost = measure(airspark("run", network(folder, *size), *options))
            rows.append([name, *cost[:3], Path(folder, "store", "report.html").stat().st_size / 1e6])
    print_table(["`airspark run`", "Seconds", "Peak GB", "The driver's Python", "report.html, MB"], rows)


class Timeline:
    """A run's tasks by step, from Spark's event log."""

    def __init__(self, files: str, cores: int, tasks: int | None = None) -> None:
        with TemporaryDirectory() as folder:
            settings = {"enabled": "true", "dir": folder, "compress": "false", "rolling.enabled": "false"}
            options = ["--master", f"local[{cores}]", "--conf", f"spark.default.parallelism={tasks or cores}"]
            options += [
                part
                for name, value in settings.items()
                for part in ("--conf", f"spark.eventLog.{name}={value}")
            ]
            # Pinned, or the JVM of a one-core run would have the other core to itself.
            pinned = ["taskset", "--cpu-list", f"0-{cores - 1}"]
            self.seconds = measure(
                [*pinned, *spark_submit("run", files, "--store", f"{folder}/store", options=options)]
            ).seconds
            events = [
                json.loads(line) for line in next(Path(folder).glob("local-*")).read_text().splitlines()
            ]
        self.tasks: dict[str, dict[int, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
        self.shuffled, step = 0, ""
        for event in events:
            if event["Event"] == "SparkListenerJobStart":
                step = event["Properties"].get("spark.job.description", step)
            elif event["Event"] == "SparkListenerTaskEnd":
                info = event["Task Info"]
                self.tasks[step][event["Stage ID"]].append(
                    (info["Launch Time"] / 1e3, info["Finish Time"] / 1e3)
                )
                self.shuffled += event["Task Metrics"]["Shuffle Write Metrics"]["Shuffle Bytes Written"]

    def span(self, step: str) -> float:
        """From its first task to its last, since its stages may overlap."""
        moments = [moment for tasks in self.tasks[step].values() for task in tasks for moment in task]
        return max(moments) - min(moments)

    def busy(self, step: str) -> float:
        return sum(end - start for tasks in self.tasks[step].values() for start, end in tasks)

    def on_cores(self, step: str, cores: int) -> float:
        """The step's time if its measured tasks were packed onto that many cores."""
        total = 0.0
        for tasks in self.tasks[step].values():
            seconds, loads = [end - start for start, end in tasks], [0.0] * cores
            for core, took in zip(pack(seconds, cores), seconds, strict=True):
                loads[core] += took
            total += max(loads)
        return total


def cores() -> None:
    with TemporaryDirectory() as folder:
        files = network(folder, 1000, 4, True)
        one, two = Timeline(files, 1), Timeline(files, 2)
    rows = [[step, one.span(step), two.span(step), one.span(step) / two.span(step)] for step in one.tasks]
    print_table(["1,000 sites, 4 years", "One core, s", "Two cores, s", "Speed-up"], rows)


def skew() -> None:
    tables = list(Network(100, 25, seed=12, pollutants=("pm25",)).site_tables())
    with TemporaryDirectory() as folder:
        pyarrow.csv.write_csv(tables[0], f"{folder}/long.csv")
        pyarrow.csv.write_csv(
            pa.concat_tables(table[-len(table) // 50 :] for table in tables[1:]), f"{folder}/rest.csv"
        )
        run = Timeline(folder, 2)
    rows = [[step, run.span(step), 2 * run.span(step) - run.busy(step)] for step in run.tasks]
    print_table(["100 hourly sites, one 50 times longer", "Seconds", "Idle core-seconds"], rows)


def projection() -> None:
    with TemporaryDirectory() as folder:
        run = Timeline(network(folder, 2000, 10, True), 2, PROJECTED_CORES)
    rows = [[step, run.busy(step), run.on_cores(step, PROJECTED_CORES)] for step in run.tasks]
    serial = run.seconds - sum(map(run.span, run.tasks))
    rows += [["Outside any task", serial, serial]]
    rows += [[f"All ({run.shuffled / 1e6:.0f} MB shuffled)", *(sum(row[n] for row in rows) for n in (1, 2))]]
    print_table(
        ["2,000 sites, 10 years", "Measured core-seconds", f"Projected seconds, {PROJECTED_CORES} cores"],
        rows,
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (growth, cores, skew, projection)}
    for name in sys.argv[1:] or parts:
        parts[name]()
