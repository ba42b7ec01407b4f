"""LightGBM set up for accuracy, with no Spark: `python -m ... OUT.csv TREES FOLDER`.

It gets what airspark learns from: the site's lags, its weather, and the air to its west, east and around it.
There is a model for each of three horizons, on a million rows of six years. It gives no intervals.
"""

import sys

import numpy as np
import pandas as pd
import pyarrow.dataset
from lightgbm import LGBMRegressor

ROWS, DAYS = 1_000_000, 6 * 365


def read(folder: str) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """The sites' positions, and each variable as `[sites, days]`."""
    table = pyarrow.dataset.dataset(folder, format="csv").to_table()
    rows = table.to_pandas(date_as_object=False, strings_to_categorical=True)
    rows = rows[rows["date"] > rows["date"].max() - pd.Timedelta(days=DAYS)]
    site, day = rows["site"].cat.codes, (rows["date"] - rows["date"].min()).dt.days
    grids = {}
    for name in rows.columns.drop(["site", "date", "latitude", "longitude"]):
        grids[name] = np.full((site.max() + 1, DAYS), np.nan, np.float32)
        grids[name][site, day] = rows[name]
    return rows.groupby("site", observed=True)[["latitude", "longitude"]].first(), grids


def columns(places: pd.DataFrame, grids: dict[str, np.ndarray]) -> list[np.ndarray]:
    level = pd.DataFrame(np.sqrt(grids.pop("pm25").clip(0)).T).ffill()
    means = [level.rolling(days, 1).mean().to_numpy("f4").T for days in (7, 30, 365)]
    today = level.to_numpy("f4").T
    anomaly, inputs = np.nan_to_num(today - means[1]), [today, np.roll(today, 1, 1), *means]
    north = 111 * places["latitude"].to_numpy("f4")
    east = (
        111 * places["longitude"].to_numpy("f4") * np.cos(np.radians(places["latitude"].mean(), dtype="f4"))
    )
    for away, reach in (0, 50), (-300, 150), (-700, 300), (300, 150):
        near = np.exp(-((east - east[:, None] - away) ** 2 + (north - north[:, None]) ** 2) / reach**2)
        near = np.where(near > 1e-3, near, 0)
        inputs.append(near @ anomaly / (near.sum(axis=1, keepdims=True) + 1e-3))
    for values in grids.values():
        inputs += [values, values - np.roll(values, 1, 1)]
    return [*inputs, *(np.broadcast_to(np.arange(DAYS, dtype="f4") % n, today.shape) for n in (7, 365.25))]


def main(out: str, trees: str, folder: str) -> None:
    places, grids = read(folder)
    level, inputs = np.sqrt(grids["pm25"].clip(0)), columns(places, grids)
    site, day = np.random.default_rng(0).integers((0, 1), (len(places), DAYS - 3), (ROWS, 2)).T
    x, last = (np.column_stack([each[at] for each in inputs]) for at in ((site, day), np.s_[:, -1]))
    forecasts = []
    for horizon in (1, 2, 3):
        y = level[site, day + horizon] - x[:, 3]
        model = LGBMRegressor(n_estimators=int(trees), num_leaves=63, verbose=-1).fit(x[y == y], y[y == y])
        forecast = (model.predict(last) + last[:, 3]).clip(0) ** 2
        forecasts.append(pd.DataFrame({"site": places.index, "forecast": forecast}))
    pd.concat(forecasts).to_csv(out, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
