"""Forecasts between the monitors: for the user's places, for areas with no monitor, and as a surface."""

import json
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from scipy.special import expit

from airspark.air.calendar import day_number
from airspark.air.standards import Standard, get_standard
from airspark.cluster.mapper import Mapper
from airspark.config import Settings
from airspark.ingest.dataset import DailyDataset
from airspark.models.distribution import INTERVAL, SUREST, logit
from airspark.models.kriging import Kriging, Variogram, learn_variogram
from airspark.publish.bulletin import bulletin, highest
from airspark.readers.geography import POSITION, points
from airspark.spark.predict import DECIMALS
from airspark.store.layout import PUBLISHED_FILES

COLUMNS: list[str] = PUBLISHED_FILES["places"]
_SHARED = ["date", "horizon", "pollutant", "unit", "issued", "threshold"]
_AMOUNTS = ["forecast", "lower", "upper"]
_PAST_DAYS, _LEARNED_EVERY = 365, 14  # Learning on fixed days gives a backtest the nightly job's variograms.
_PLACES_PER_TASK, _ROWS_AT_ONCE = 4_000, 500_000
_PLACE_COST = 3000  # Kriging a place takes as long as reading this many bytes of text.
_MOST_TOWNS = 5_000  # that a page can search
_CELLS = 120  # along the surface's longer side
_SURE = np.array([1, 0.6, 0.3])  # in each third of the reach


class _Field(NamedTuple):
    """The background sites' forecasts of one pollutant on one issue day."""

    rows: pd.DataFrame
    variogram: Variogram
    offset: float  # added before a log is taken
    standard: Standard


class Interpolator:
    """Kriges forecast rows to the places of `days`, and to a grid within its boundaries."""

    def __init__(self, mapper_for: Callable[[float], Mapper], days: DailyDataset, settings: Settings) -> None:
        self._mapper_for, self._days, self._standard = mapper_for, days, get_standard(settings.standard)
        self._variogram = cache(self._learned)

    def at_places(self, rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """The rows of places.csv and their working columns, for some issue days at a time."""
        rows = rows[rows["site"].isin(self._days.background)]
        per_night = len(self._days.places) * len(rows[["pollutant", "horizon"]].drop_duplicates())
        batch = rows.groupby("issued").ngroup() * per_night // _ROWS_AT_ONCE
        for _, own in rows.groupby(batch) if per_night else ():
            yield self._kriged(own, self._days.places)

    def surface(self, rows: pd.DataFrame) -> pd.DataFrame:
        """One issue's polygons: date, horizon, category, warn_category, sure, geometry."""
        rows = rows[rows["site"].isin(self._days.background)]
        hull, areas = shapely.multipoints(points(rows)).convex_hull, self._days.boundaries
        # In degrees: the areas that are near enough to matter, or else a margin around the sites.
        near = hull.buffer(5 if len(areas) else 0.1 + hull.length / 15)
        region = near & shapely.union_all(areas) if len(areas) else near
        if region.is_empty:
            return pd.DataFrame()
        cells, size = _cells(region)
        worst = _worst_pollutant(self._kriged(rows, cells), self._standard)
        keys = ["date", "horizon", "category", "warn_category", "sure"]
        shapes = worst[worst["category"] != ""].groupby(keys)["box"].agg(shapely.coverage_union_all)
        # Simplifying a day's polygons together takes the steps out of their edges, and leaves no gaps.
        shapes = shapes.groupby("date").transform(lambda day: shapely.coverage_simplify([*day], 1.5 * size))
        return _as_geojson(shapely.intersection(shapes, region.simplify(size / 10)))

    def outlines(self) -> pd.DataFrame:
        """area and geometry, with no more detail than a page can show."""
        shapes = self._days.boundaries.rename_axis("area")
        perimeter = shapely.GeometryCollection([*shapes]).envelope.length
        return _as_geojson(shapely.simplify(shapes, perimeter / 4000))

    def _kriged(self, rows: pd.DataFrame, places: pd.DataFrame) -> pd.DataFrame:
        """A task takes one field to one region's places, so its memory does not grow with the whole."""
        rows = rows[[*_SHARED, *_AMOUNTS, *POSITION, "site", "age", "late", *rows.filter(like="cut")]]
        fields = [self._field(own, *key) for key, own in rows.groupby(["pollutant", "issued"])]
        by_region = places[POSITION].iloc[np.lexsort([places["longitude"], places["latitude"] // 2])]
        blocks = [by_region[at : at + _PLACES_PER_TASK] for at in range(0, len(places), _PLACES_PER_TASK)]
        tasks = [(field, block) for field in fields for block in blocks]
        mapper = self._mapper_for(_PLACE_COST * len(places) * len(fields))
        kriged = pd.concat(mapper.map(_krige, tasks, label="Forecasting"))
        return kriged.sort_index(kind="stable").join(places).reset_index(names="number")

    def _field(self, rows: pd.DataFrame, pollutant: str, issued: pd.Timestamp) -> _Field:
        offset = min(self._standard.category_floors(pollutant)[0], rows["threshold"].iloc[0]) / 10
        learned_on = day_number(issued) // _LEARNED_EVERY * _LEARNED_EVERY
        return _Field(rows, self._variogram(pollutant, learned_on, offset), offset, self._standard)

    def _learned(self, pollutant: str, day: int, offset: float) -> Variogram:
        sites, column, span = self._days.background, f"{pollutant}.day", range(day - _PAST_DAYS, day + 1)
        past = self._days.grids.panel(sites, span, lambda name: name == column)[column]
        return learn_variogram(self._days.grids.positions_of(sites), np.log(np.maximum(past, 0) + offset))


def _krige(task: tuple[_Field, pd.DataFrame]) -> pd.DataFrame:
    """A row for each place and horizon, with the place's index. `site` is its nearest monitor."""
    field, places = task
    sites, days = (field.rows.drop_duplicates(key).sort_values(key) for key in ("site", "horizon"))
    amounts = field.rows.pivot(index="site", columns="horizon", values=_AMOUNTS).to_numpy(float)
    kriging = Kriging(field.variogram, places.to_numpy(), sites[POSITION].to_numpy())
    logs = kriging.estimate(np.log(amounts + field.offset))
    place, day = np.divmod(np.arange(len(places) * len(days)), len(days))
    km, reach = kriging.km[place, 0], field.variogram.reach_km
    logs = np.where(km <= reach, np.reshape(np.hsplit(logs, len(_AMOUNTS)), (len(_AMOUNTS), -1)), np.nan)
    too_far = f"too far from a monitor: beyond {reach:.0f} km a forecast does not beat climatology"
    rows, nearest = days[_SHARED].iloc[day].set_axis(places.index[place]), kriging.sites[place, 0]
    cuts = field.rows.set_index(["site", "horizon"]).filter(like="cut").unstack().to_numpy()
    cuts = cuts.reshape(len(sites), -1, len(days))[nearest, :, day]
    return _described(rows, logs, field.variogram.error * kriging.variance[place], cuts, field).assign(
        nearest_km=km.round(1),
        reason=np.array([too_far, ""], object)[(km <= reach).astype(int)],
        sure=_SURE[np.digitize(km, [reach / 3, reach * 2 / 3])],
        **{name: sites[name].to_numpy()[nearest] for name in ("site", "age", "late")},
    )


def _described(
    rows: pd.DataFrame, logs: np.ndarray, added: np.ndarray, cuts: np.ndarray, field: _Field
) -> pd.DataFrame:
    """Each half of the log's distribution is logistic, and is widened by the variance `added`."""
    standard, (pollutant, unit, threshold) = field.standard, rows[["pollutant", "unit", "threshold"]].iloc[0]
    middle, edge = logs[0], logit(INTERVAL[1])
    below, above = np.sqrt(((logs[1:] - middle) / edge) ** 2 + added * 3 / np.pi**2 + 1e-12)
    amounts = np.exp([middle, middle - edge * below, middle + edge * above]) - field.offset
    amounts = np.maximum(amounts, 0).round(DECIMALS[unit])
    # The first level is the event's, and the others are the categories'.
    gaps = middle - np.log(np.append(threshold, standard.category_floors(pollutant)) + field.offset)[:, None]
    chances = expit(gaps / np.where(gaps > 0, below, above)).clip(SUREST, 1 - SUREST).round(6)
    reached = chances >= cuts.T
    warned = (reached * np.arange(len(reached))[:, None]).max(axis=0)
    level, names = standard.level(pollutant, amounts[0]), np.array([*standard.names, ""], object)
    return rows.assign(
        **dict(zip(_AMOUNTS, amounts, strict=True)),
        probability=chances[0],
        alert=reached[0],
        alert_cut=cuts[:, 0],
        aqi=pd.array(standard.aqi(pollutant, amounts[0]), "Int64"),
        category=names[level],
        warn_category=names[np.where(level < 0, -1, np.maximum(level, warned))],
    )


def _worst_pollutant(rows: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """For each place and day, the row of its worst pollutant, with the worst warning of any."""
    group = rows.groupby(["number", "horizon"]).ngroup().to_numpy()
    size = rows["aqi"].fillna(-1), (rows["forecast"] / rows["threshold"]).fillna(-1)
    worst = rows.iloc[highest(group, standard.levels_named(rows["category"]), *size)]
    warned = rows["warn_category"].to_numpy()[highest(group, standard.levels_named(rows["warn_category"]))]
    return worst.assign(warn_category=warned, alert=np.bincount(group, rows["alert"]) > 0)


def towns(rows: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """What the pages show of the first places."""
    return _worst_pollutant(rows[rows["number"] < _MOST_TOWNS], standard)[COLUMNS]


def estimated_bulletin(rows: pd.DataFrame, monitored: pd.Series, standard: Standard) -> pd.DataFrame:
    """The bulletin of the places' areas that are not `monitored`, from each pollutant's worst place."""
    rows = rows[~rows["area"].isin(["", *monitored.unique()]) & rows["forecast"].notna()]
    # An area's chance would otherwise grow with the number of places that were listed in it.
    group = rows.groupby(["area", "horizon", "pollutant"]).ngroup().to_numpy()
    rows = rows.iloc[highest(group, rows["alert"], rows["forecast"])]
    return bulletin(rows, standard).assign(site="", sites=0, late_sites=0, estimated=True)


def _cells(region: shapely.Geometry) -> tuple[pd.DataFrame, float]:
    """The boxes of a square grid over `region`, with their centres; and their height in degrees."""
    west, south, east, north = region.bounds
    narrowing = np.cos(np.radians(south + north) / 2)
    size = max((east - west) * narrowing, north - south) / _CELLS
    steps = size * np.arange(-2, _CELLS + 3)
    x, y = np.meshgrid(west + steps / narrowing, south + steps)
    boxes = shapely.box(x[:-1, :-1], y[:-1, :-1], x[1:, 1:], y[1:, 1:]).ravel()
    boxes = boxes[shapely.STRtree(boxes).query(region.buffer(2 * size), "intersects")]
    longitude, latitude = shapely.get_coordinates(shapely.centroid(boxes)).T
    return pd.DataFrame({"box": boxes, "latitude": latitude, "longitude": longitude}), size


def _as_geojson(shapes: pd.Series) -> pd.DataFrame:
    """The index of `shapes`, and their `geometry` as text, to about ten metres."""
    # Clipping can leave lines and points, which the buffer drops.
    polygons = shapely.orient_polygons(shapely.set_precision(shapely.buffer(shapes, 0), 1e-4))
    return shapely.to_geojson(polygons[~shapely.is_empty(polygons)]).reset_index(name="geometry")


def surface_geojson(surface: pd.DataFrame, standard: Standard) -> bytes:
    """surface.geojson: a feature for each row of `surface`, in the colour of its warning."""
    colours, features = {each.name: each.colour for each in standard.categories}, []
    for row in surface.to_dict("records"):
        geometry = json.loads(row.pop("geometry"))
        properties = row | {"date": f"{row['date']:%Y-%m-%d}", "colour": colours[row["warn_category"]]}
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    return json.dumps({"type": "FeatureCollection", "features": features}, separators=(",", ":")).encode()
