"""The `simulate` command: a network, and what a weather model would have forecast for it, as CSV files."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from itertools import islice

import fsspec
import numpy as np
import pyarrow as pa

from airspark.console import notice
from airspark.errors import InputError
from airspark.simulation.network import Air, Atmosphere, Network, cycles, observe
from airspark.store.csv import csv_bytes

ARCHIVE_DAYS = 365
ISSUE_HOUR = 6  # when each day's run, which starts at midnight, is available
STEP_HOURS, LAST_HOUR = 3, 96
# A run's correlation with the truth falls from 0.98 to 0.88, and its temperature errs by 1 to 2 degrees.
FIRST_CORRELATION, MEMORY_HOURS = 0.98, 900
WARM_BIAS, WIND_BIAS = 1.0, 1.2
ROWS_PER_FILE = 250_000


def outlook_tables(network: Network) -> Iterator[pa.Table]:
    """For each site, a run of every three hours for each of the network's last ARCHIVE_DAYS days."""
    days = network.days
    runs, leads = np.arange(max(0, days - ARCHIVE_DAYS), days) * 24, np.arange(0, LAST_HOUR, STEP_HOURS)
    run, lead = runs.repeat(len(leads)), np.tile(leads, len(runs))
    hours = run + lead
    start = np.datetime64(network.end, "h") + 24 - 24 * days
    winter, afternoon = cycles(start + hours, hours, network.daily)
    places = network.places()
    truth = Atmosphere(network.seed, 24 * days, places[:, 0].max(), LAST_HOUR)
    # Each run errs towards the weather of some other days, so near sites and hours err alike.
    random = np.random.default_rng([network.seed, 3])
    other = Atmosphere(int(random.integers(1 << 32)), 240 * ARCHIVE_DAYS + LAST_HOUR, places[:, 0].max())
    other_hours = random.uniform(0, 240 * ARCHIVE_DAYS, len(runs)).repeat(len(leads)) + lead
    correlation = FIRST_CORRELATION * np.exp(-lead / MEMORY_HOURS)
    stamps = {"issued": (start + run + ISSUE_HOUR).astype("M8[s]"), "time": (start + hours).astype("M8[s]")}
    for index, (east, north) in enumerate(places):
        right = np.array(truth.at(east, north, hours + 0.5))
        wrong = np.array(other.at(east, north, other_hours))
        weather = observe(Air(*correlation * right + np.sqrt(1 - correlation**2) * wrong), winter, afternoon)
        weather["temperature"] = (weather["temperature"] + WARM_BIAS).round(1)
        weather["wind_speed"] = (weather["wind_speed"] * WIND_BIAS).round(1)
        weather["precipitation"] = (weather["precipitation"] * STEP_HOURS / network.step_hours).round(2)
        yield pa.table({"site": pa.repeat(network.site_name(index), len(hours)), **stamps, **weather})


def simulate(
    sites: int,
    years: float,
    daily: bool,
    seed: int,
    out: str,
    end: date | None = None,
    pollutants: Sequence[str] = (),
    outlook: str | None = None,
) -> None:
    """Write a network that ends on `end`, yesterday by default, to the folder `out`.

    With `outlook`, another folder, also write the last year's weather forecasts there.
    """
    end = end or date.today() - timedelta(days=1)
    network = Network(sites, years, daily, seed, end, tuple(pollutants) or Network.pollutants)
    if outlook and f"{outlook}/".startswith(f"{out.rstrip('/')}/"):
        raise InputError("--outlook must lie outside --out, where its files would be taken for readings")
    try:
        notice(f"Simulated {sites:,} sites up to {end}: {write_network(network, out)} file(s) in {out}")
        if outlook:
            files = _write(outlook_tables(network), outlook, "simulated-outlook")
            notice(f"Simulated their outlook: {files} file(s) in {outlook}")
    except OSError as error:
        raise InputError(f"cannot write to {' or '.join(filter(None, (out, outlook)))}: {error}") from error


def write_network(network: Network, out: str) -> int:
    """Write a few sites at a time, in place of any network simulated there before. Returns the file count."""
    return _write(network.site_tables(), out, "simulated")


def _write(tables: Iterator[pa.Table], out: str, stem: str) -> int:
    filesystem, folder = fsspec.url_to_fs(out)
    filesystem.makedirs(folder, exist_ok=True)
    # Files left from a larger network would be read as part of this one.
    for earlier in filesystem.glob(f"{folder}/{stem}-[0-9][0-9][0-9][0-9][0-9].csv"):
        filesystem.rm_file(earlier)
    files = 0
    for first in tables:
        group = [first, *islice(tables, max(0, ROWS_PER_FILE // len(first) - 1))]
        files += 1
        filesystem.pipe_file(f"{folder}/{stem}-{files:05d}.csv", csv_bytes(pa.concat_tables(group)))
    return files
