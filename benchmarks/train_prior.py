"""Make the prior's weights from the openly licensed networks in AIRSPARK_DATA. NOTICE credits them.

    python -m benchmarks.train_prior

writes the weights that ship with airspark. Benchmarks call `prior_without`, so that no network is scored with
a prior that saw it.
"""

import os
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from airspark.air.grid import Panel
from airspark.air.space import distances
from airspark.air.windows import last_seen, shift
from airspark.cluster.mapper import LocalExecutor
from airspark.config import Settings, load_settings
from airspark.features import prior
from airspark.features.prior import Prior, PriorInputs
from airspark.ingest.dataset import DailyDataset, build_days
from airspark.ingest.parse import read_files
from airspark.models.distribution import LOGITS, logistic
from airspark.models.examples import NamedInputs
from airspark.models.nets import fit_nets, predict_nets, step_sizes
from airspark.models.settings import MlpSettings
from airspark.store.files import flatten, pack_arrays
from benchmarks.real_data import data

SHIPPED = Path(prior.__file__).with_suffix(".npy")
KEPT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "airspark-priors")

DAILY, HOURLY = (24,), (5, 10, 14, 19, 24)
# Each network's files, the issue hours that differ, and how many examples it gives.
NETWORKS = {
    "beijing": ("beijing", HOURLY, 120_000),
    "madrid": ("madrid", HOURLY, 120_000),
    "friuli": ("friuli/readings*", HOURLY, 70_000),
    "hawaii-so2": ("hawaii-so2", DAILY, 30_000),
    "us-pm25": ("us-pm25", DAILY, 80_000),
    "oregon": ("oregon", DAILY, 40_000),
    "northwest": ("northwest", DAILY, 130_000),
    "poland": ("poland", DAILY, 130_000),
    "minnesota": ("minnesota/readings*", DAILY, 50_000),
}
SAME_AIR_KM = 100  # the networks overlap, so leaving one out leaves out all sites this near to it
HORIZON_SHARES = np.array([3, 6, 4, 3, 1, 1, 1, 1])
RECORD_DAYS = 150  # each example comes from a record that is cut as if the network had just begun
EXAMPLES_PER_RECORD = 800
WIDENING = 1.04  # errors are larger on a network that was left out than in training
MLP = MlpSettings(nets=6, hidden=24, updates=8_000_000, learning_rate=0.1, alpha=1, huber=0.3, max_features=1)
SIZE_MLP = MLP.model_copy(
    update={"nets": 2, "updates": 2_000_000, "learning_rate": 0.03, "huber": 1.0, "alpha": 10}
)


def examples(days: DailyDataset, settings: Settings, count: int, seed: int) -> Iterator[pd.DataFrame]:
    """Records of random days and sites. A pollutant with more sites gives more of them."""
    random, monitors = np.random.default_rng(seed), days.summary
    for _ in range(count // EXAMPLES_PER_RECORD):
        one = monitors.iloc[random.integers(len(monitors))]
        first = int(random.integers(one["first_day"] - 30, one["latest"]))
        own = monitors[monitors["pollutant"] == one["pollutant"]]
        sites = own.loc[
            (own["first_day"] < first + RECORD_DAYS) & (own["latest"] >= first), "site"
        ].to_numpy()
        away = distances(days.grids.positions_of([one["site"]]), days.grids.positions_of(sites))[0]
        nearest = np.argsort(away * random.uniform(1, 3, len(away)))[
            : random.choice([1, 4, 12, 40, 120, 120])
        ]
        span, wanted = range(first, first + RECORD_DAYS), f"{one['pollutant']}."
        panel = days.grids.panel(sites[nearest].tolist(), span, lambda name: name.startswith(wanted))  # noqa: B023
        yield from _record_examples(panel, one["pollutant"], settings, random)


def _record_examples(
    panel: Panel, pollutant: str, settings: Settings, random: np.random.Generator
) -> Iterator[pd.DataFrame]:
    value = panel[f"{pollutant}.value"]
    # An archive lacks the late feeds of real nights.
    late = (random.random(value.shape) < 0.02) | (random.random(panel.days) < 0.02)
    panel = replace(
        panel,
        columns={
            name: np.where(late, np.nan, each) for name, each in panel.columns.items() if each.ndim == 2
        },
    )
    cells = np.flatnonzero(last_seen(panel[f"{pollutant}.day"])[1] <= 10)
    if not len(cells):
        return
    no_halo = Panel([], np.empty((0, 2)), panel.first_day, panel.days, {})
    inputs = PriorInputs(panel, no_halo, pollutant, cells, settings)
    early = 1 + 10 / (1 + cells % panel.days / 3)  # the first days are few, and the prior is alone on them
    # The days of an episode are few too, and matter most. Only the past may tell which they are.
    height = inputs.scale / inputs.usual
    shares = HORIZON_SHARES / HORIZON_SHARES[settings.horizon_range].sum()
    for horizon in settings.horizon_range:
        observed = np.maximum(shift(value, -horizon).take(cells), 0)
        chance = early * height.clip(1, 6) * ~np.isnan(observed)
        count = min(round(EXAMPLES_PER_RECORD * shares[horizon] * 1.3), np.count_nonzero(chance) // 4)
        if count:
            rows = random.choice(len(cells), count, replace=False, p=chance / chance.sum())
            latitude, longitude = panel.positions[cells // panel.days].T
            columns = inputs.columns(horizon) | {
                "_change": np.sqrt(observed / inputs.scale) - inputs.today,
                "_weight": np.sqrt(height).clip(0.3, 3),
                "_latitude": latitude,
                "_longitude": longitude,
            }
            yield pd.DataFrame({name: each[rows].astype(np.float32) for name, each in columns.items()})


@cache
def every_example() -> pd.DataFrame:
    frames = []
    for name, (files, hours, count) in NETWORKS.items():
        with TemporaryDirectory() as folder:
            readings = read_files(LocalExecutor(), [data(files)], f"{folder}/readings", load_settings())
            for hour in hours:
                settings = load_settings(issue_hour=hour, horizons=7)
                days = build_days(LocalExecutor(), readings, settings, f"{folder}/{hour}")
                own = examples(days, settings, count // len(hours), zlib.crc32(name.encode()) + hour)
                frames.append(pd.concat(own).assign(_network=name))
    return pd.concat(frames, ignore_index=True)


def fit(table: pd.DataFrame) -> Prior:
    columns = {name: table[name].to_numpy() for name in table if not name.startswith("_")}
    inputs = NamedInputs.fit(columns)
    x, y = inputs.transform(columns, len(table)), table["_change"].to_numpy().clip(-5, 5)
    steps = step_sizes(x, MLP, table["_weight"].to_numpy())
    change = fit_nets(x, y, steps, np.arange(len(y)), 1, MLP, (0,))
    errors = y - predict_nets(change, x).mean(axis=1)
    log_sizes = np.log(np.abs(errors) + 0.02)
    sides = [
        fit_nets(x, log_sizes, steps, np.flatnonzero(side), 1, SIZE_MLP, (1,))
        for side in (errors < 0, errors >= 0)
    ]
    sizes = np.exp(np.where(errors < 0, *(predict_nets(nets, x).mean(axis=1) for nets in sides)))
    # Sizes become mean errors, as those of a network's own model are.
    usual = np.abs(errors / sizes).mean()
    below, above = (nets._replace(output_bias=nets.output_bias + np.float32(np.log(usual))) for nets in sides)
    shape = WIDENING * np.quantile(errors / sizes, logistic(LOGITS)) / usual
    return Prior(change, below, above, inputs, shape)


def without(table: pd.DataFrame, network: str) -> pd.DataFrame:
    places = table.groupby(["_latitude", "_longitude"], dropna=False)
    positions, place = places.size().index.to_frame().to_numpy(), places.ngroup().to_numpy()
    own = (table["_network"] == network).to_numpy()
    near = (distances(positions, positions[np.unique(place[own])]) < SAME_AIR_KM).any(axis=1)
    return table[~own & ~near[place]]


def prior_without(network: str) -> str | None:
    """The file of a prior that never saw a network's sites. It is made again when the shipped one changes."""
    if network not in NETWORKS:
        return None
    path = KEPT / f"{zlib.crc32(SHIPPED.read_bytes()):08x}-{network}.npy"
    if not path.exists():
        KEPT.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pack_arrays(flatten(prior=fit(without(every_example(), network)))))
    return str(path)


if __name__ == "__main__":
    SHIPPED.write_bytes(pack_arrays(flatten(prior=fit(every_example()))))
