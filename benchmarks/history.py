"""Whether the day's commands slow as a store's history grows, and what each fetches from S3 (moto)."""

import os
import statistics
import sys
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import fsspec
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import WSGIRequestHandler, make_server

from airspark.simulation.network import Network
from airspark.simulation.write import write_network
from benchmarks.processes import Command, airspark, measure
from benchmarks.timing import print_table

YEARS = 1, 10


def commands(store: object) -> dict[str, Command]:
    verdict = "all", Network.end + timedelta(days=1), "--aqi", 120, "--name", "A", "--note", "Dust"
    arguments = {
        "override": ("override", *verdict),
        "A refresh (`forecast`)": ("forecast",),
        "report": ("report",),
        "models list": ("models", "list"),
    }
    return {name: airspark(*each, "--store", store) for name, each in arguments.items()}


def on_s3(store: Path) -> Iterator[list]:
    """Each command's requests, and the megabytes that it fetched."""
    moto, counts = DomainDispatcherApplication(create_backend_app), Counter()

    def counted(environ: dict, start_response: object) -> Iterator[bytes]:
        counts["requests"] += 1
        for chunk in moto(environ, start_response):
            counts["bytes"] += len(chunk)
            yield chunk

    WSGIRequestHandler.log = lambda *_: None
    server = make_server("127.0.0.1", 0, counted, threaded=True)
    Thread(target=server.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.port}"
    os.environ |= {"FSSPEC_S3_ENDPOINT_URL": endpoint, "AWS_EC2_METADATA_DISABLED": "true"}
    os.environ |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    filesystem = fsspec.filesystem("s3", endpoint_url=endpoint)
    filesystem.makedirs("air", exist_ok=True)
    filesystem.put(str(store), "air/store", recursive=True)
    yield ["The whole store", len(filesystem.find("air/store")), filesystem.du("air/store") / 1e6]
    for name, command in commands("s3://air/store").items():
        counts.clear()
        measure(command)
        yield [name, counts["requests"], counts["bytes"] / 1e6]
    server.shutdown()


def main(sites: int = 500) -> None:
    with TemporaryDirectory() as folder:
        seconds: dict[str, list[float]] = {}
        for years in YEARS:
            files, store = f"{folder}/files-{years}", Path(folder, f"store-{years}")
            write_network(Network(sites, years, daily=True, seed=5, pollutants=("pm25",)), files)
            measure(airspark("run", files, "--store", store))
            for name, command in commands(store).items():
                took = statistics.median(measure(command).seconds for _ in range(3))
                seconds.setdefault(name, []).append(took)
        rows = [[name, short, long, long / short] for name, (short, long) in seconds.items()]
        print_table([f"Seconds, {sites} sites", "One year", "Ten years", "Ratio"], rows)
        print_table(["Ten years, on S3", "Requests", "MB fetched"], list(on_s3(store)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
