"""The hourly peers. From a panel and issue times in its hours, each gives `[sites, times, leads]`."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np

from airspark.air.grid import Panel
from airspark.air.windows import Trailing, last_seen, mean
from airspark.features.hours import hours_of, same_hour_known
from airspark.models.examples import root

CONTEXT_HOURS = 2048
_PAIRS = 300_000
_TREES = {"objective": "huber", "extra_trees": True, "num_leaves": 31, "learning_rate": 0.05, "verbose": -1}


def pooled_lightgbm(panel: Panel, pollutant: str, times: np.ndarray, leads: int) -> np.ndarray:
    """One model of all sites, issue hours and leads, trained once on the hours before the first time."""
    level = root(hours_of(panel, pollutant))
    month, latest = Trailing(level).mean(720), last_seen(level)[0]
    own, by_day, network = (
        Trailing(level),
        Trailing(level, 24),
        Trailing(mean(level - month, 0)[None]),
    )
    names = sorted({name.split(".")[0] for name in panel.columns} - {pollutant})
    others = [Trailing(hours_of(panel, name)) for name in names]

    def inputs(site: np.ndarray, time: np.ndarray, lead: np.ndarray) -> np.ndarray:
        last, hour, base, first = time - 1, time + lead - 1, month[site, time - 1], site * 0
        columns = [
            lead,
            hour % 24,
            (hour // 24 + panel.first_day) % 7,
            time % 24,
            base,
            latest[site, last] - base,
        ]
        columns += [own.mean_at(site, last, n) - base for n in (3, 6, 12, 24, 72, 168)]
        columns += [by_day.mean_at(site, same_hour_known(time, lead), n) - base for n in (1, 7, 28)]
        columns += [network.mean_at(first, last, n) for n in (1, 24)]
        for n in (1, 3, 6, 24):
            columns += [level[site, last] - level[site, last - n]]
            columns += [network.mean_at(first, last, 1) - network.mean_at(first, last - n, 1)]
        for sums in others:
            now = sums.mean_at(site, last, 3)
            columns += [now - sums.mean_at(site, last - n, count) for n, count in ((6, 3), (24, 3), (0, 720))]
        return np.stack(columns, axis=1, dtype=np.float32)

    random, sites = np.random.default_rng(0), len(level)
    site, time, lead = (
        random.integers(*ends, _PAIRS) for ends in ((0, sites), (168, times[0] - leads), (1, leads + 1))
    )
    target = level[site, time + lead - 1] - month[site, time - 1]
    known = ~np.isnan(target)
    threads = {"num_threads": int(os.environ.get("OMP_NUM_THREADS", "0"))}
    model = lightgbm.train(
        _TREES | threads, lightgbm.Dataset(inputs(site, time, lead)[known], target[known]), 400
    )
    site, time, lead = (
        each.ravel() for each in np.meshgrid(range(sites), times, range(1, leads + 1), indexing="ij")
    )
    forecast = model.predict(inputs(site, time, lead), **threads) + month[site, time - 1]
    return np.maximum(forecast, 0).reshape(sites, -1, leads) ** 2


def chronos(panel: Panel, pollutant: str, times: np.ndarray, leads: int) -> tuple[np.ndarray, float]:
    """Chronos-2's medians, and its CPU seconds for one issue time.

    It runs in the Python that CHRONOS_PYTHON names, or in this one.
    """
    readings = hours_of(panel, pollutant)
    with TemporaryDirectory() as folder:
        source, target = f"{folder}/contexts.npy", f"{folder}/medians.npz"
        np.save(source, [readings[:, time - CONTEXT_HOURS : time] for time in times])
        script = Path(__file__).with_name("hours_chronos.py")
        # With -P, this folder's kernels.py does not hide the package of that name.
        python = os.environ.get("CHRONOS_PYTHON", sys.executable), "-P"
        subprocess.run([*python, script, source, target, str(leads)], check=True)
        with np.load(target) as result:
            return np.maximum(result["medians"], 0).swapaxes(0, 1), float(result["seconds_a_day"])
