"""Ingesting hourly CSV, against Spark's own CSV reader writing the same rows to Parquet.

python -m benchmarks.ingest [--sites 240] [--years 10] [--repeats 3] [--one-file]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from pyspark.sql import SparkSession

from airspark.cluster.dispatch import Cluster
from airspark.ingest.parse import ReadingsParser
from airspark.readers.settings import ReadSettings
from airspark.readers.sources import find_sources
from airspark.simulation.network import Network
from airspark.simulation.write import write_network
from airspark.store.manifest import Delivery
from airspark.store.parts import PartWriter
from benchmarks.timing import interleaved, print_table

SPARK_TYPES = {"site": "string", "time": "timestamp_ntz"}
# Not the product's own session, whose JVM is tuned to start quickly and would slow Spark's reader.
SPARK_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


def join_files(folder: Path) -> None:
    first, *others = sorted(folder.iterdir())
    with first.open("ab") as joined:
        for path in others:
            joined.write(path.read_bytes().partition(b"\n")[2])
            path.unlink()


def compare(files: Path, out: Path, repeats: int) -> None:
    sources = find_sources([str(files)])
    with open(sources[0].path) as file:
        names = file.readline().strip().split(",")
    schema = ", ".join(f"{name} {SPARK_TYPES.get(name, 'double')}" for name in names)
    kept = []

    with SparkSession.builder.master("local[*]").config(map=dict(SPARK_SETTINGS)).getOrCreate() as session:
        cluster = Cluster(session)

        def ingest() -> None:
            shutil.rmtree(out / "airspark", ignore_errors=True)
            results = ReadingsParser(ReadSettings()).parse(
                cluster, sources, PartWriter(str(out / "airspark"))
            )
            kept.append(sum(result.read for result in results if isinstance(result, Delivery)))

        def spark() -> None:
            frame = cluster.spark.read.csv(str(files), schema, header=True)
            frame.write.mode("overwrite").parquet(str(out / "spark"))

        seconds = interleaved({"airspark": ingest, "Spark's CSV reader": spark}, repeats)
        rows = cluster.spark.read.parquet(str(out / "spark")).where("time is not null").count()
    assert kept[-1] == rows, "the two sides read different rows"
    size = sum(source.size for source in sources) / 1e9
    print(f"{rows:,} rows, {len(names)} columns, {size:.2f} GB in {len(sources)} file(s)\n")
    peer = seconds["Spark's CSV reader"]
    print_table(
        ("Reader", "Seconds", "Share of Spark's"),
        ((name, time, time / peer) for name, time in seconds.items()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=240)
    parser.add_argument("--years", type=float, default=10)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--one-file", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        files = Path(scratch, "csv")
        write_network(Network(options.sites, options.years), str(files))
        if options.one_file:
            join_files(files)
        compare(files, Path(scratch), options.repeats)


if __name__ == "__main__":
    main()
