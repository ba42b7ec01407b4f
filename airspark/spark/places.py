"""Forecasts between the monitors: for the user's places, for areas with no monitor, and as a surface."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from airspark.air.calendar import day_number
from airspark.air.standards import Standard, get_standard
from airspark.cluster.mapper import Mapper
from airspark.config import Settings
from airspark.ingest.dataset import DailyDataset
from airspark.models.distribution import INTERVAL, SUREST, logit
from airspark.models.kriging import REACH_KM, Neighbours, Variogram, learn_variogram, weighted
from airspark.publish.bulletin import bulletin, highest
from airspark.readers.geography import POSITION, read_places, wrapped
from airspark.readers.sites import read_sites_table
from airspark.spark.forecast import DECIMALS

COLUMNS = [
    "place", "date", "horizon", "pollutant", "forecast", "lower", "upper", "probability", "category",
    "warn_category", "nearest_km", "reason", "unit", "aqi", "alert", "late", "name", "area", *POSITION,
    "issued",
]  # fmt: skip
_AMOUNTS = ["forecast", "lower", "upper"]
_PAST_DAYS, _LEARNED_EVERY = 365, 14  # Learning on fixed days gives a backtest the nightly job's variograms.
_PLACES_PER_TASK, _ROWS_AT_ONCE = 4_000, 500_000
_PLACE_COST = 200  # Kriging a place takes as long as reading this many bytes of text.
_LOCAL_KINDS = "(?i)traffic|industr|roadside|[kc][eu]rbside"
_MOST_TOWNS = 5_000  # that a page can search
_CELLS = 120  # along the surface's longer side
_SURE = np.array([1, 0.6, 0.3])  # in each third of the reach


class _Field(NamedTuple):
    """The sites' forecasts of one pollutant on one issue day."""

    sites: pd.DataFrame  # those that speak for their surroundings: site, latitude, longitude, age and late
    logs: np.ndarray  # [sites, _AMOUNTS x days]
    days: pd.DataFrame  # a row for each horizon, with what all places share
    cuts: np.ndarray  # the chance that raises an alert, then that which warns of each category
    variogram: Variogram
    offset: float  # added before a log is taken
    standard: Standard


class Interpolator:
    """Kriges forecast rows to the `places` of the settings, and to a grid within their `boundaries`."""

    def __init__(self, mapper_for: Callable[[float], Mapper], days: DailyDataset, settings: Settings) -> None:
        self._mapper_for, self._grids, self._settings = mapper_for, days.grids, settings
        self._standard = get_standard(settings.standard)
        self._variograms: dict[tuple[str, int], Variogram] = {}
        listed = read_sites_table(settings, set(days.sites["site"]))
        local = [site for site, described in listed.items() if re.search(_LOCAL_KINDS, described.kind)]
        self._sites = days.sites[~days.sites["site"].isin(local)].dropna(subset=POSITION)
        self.boundaries = days.boundaries
        self.places = (
            read_places(settings, days.sites, self.boundaries) if settings.places else pd.DataFrame()
        )

    def at_places(self, rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """The rows of places.csv and their working columns, for some issue days at a time."""
        per_night = len(self.places) * len(rows[["pollutant", "horizon"]].drop_duplicates())
        batch = rows.groupby("issued").ngroup() * per_night // _ROWS_AT_ONCE
        for _, own in rows.groupby(batch) if per_night else ():
            yield self._kriged(own, self.places)

    def surface(self, rows: pd.DataFrame) -> pd.DataFrame:
        """One issue's worst categories as polygons: date, horizon, category, sure and geometry."""
        import shapely

        if rows.empty or self._sites.empty or (self.places.empty and self.boundaries.empty):
            return pd.DataFrame()
        land = shapely.union_all(self.boundaries.to_numpy())
        cells, step = self._cells(land)
        worst = worst_pollutant(self._kriged(rows, cells), self._standard) if len(cells) else rows[:0]
        frames = []
        for _, day in worst[worst["category"] != ""].groupby("horizon"):
            parts = day.groupby(["date", "horizon", "category", "sure"])["box"].agg(
                shapely.coverage_union_all
            )
            # Simplifying them together takes the steps out of the edges, and leaves no gaps.
            shapes = shapely.coverage_simplify(parts.to_numpy(), step)
            shapes = shapes if land.is_empty else shapely.intersection(shapes, land.simplify(step / 10))
            frames.append(parts.index.to_frame(index=False).assign(geometry=_as_geojson(shapes)))
        return pd.concat(frames).dropna().reset_index(drop=True) if frames else pd.DataFrame()

    def outlines(self) -> pd.DataFrame:
        """area and geometry, with no more detail than a page can show."""
        import shapely

        if self.boundaries.empty:
            return pd.DataFrame()
        shapes = self.boundaries.to_numpy()
        west, south, east, north = shapely.total_bounds(shapes)
        simple = shapely.simplify(shapes, max(east - west, north - south) / (10 * _CELLS))
        return pd.DataFrame({"area": self.boundaries.index, "geometry": _as_geojson(simple)}).dropna()

    def _cells(self, land: object) -> tuple[pd.DataFrame, float]:
        """The boxes of a grid over the `land` near the sites, with their centres; and their height."""
        import shapely

        points = np.column_stack([wrapped(self._sites["longitude"]), self._sites["latitude"]])
        stretch = np.array([1 / np.cos(np.radians(points[:, 1].mean())), 1])
        margin = REACH_KM[1] / 111 if len(self.boundaries) else np.ptp(points, axis=0).max() / 5 + 0.1
        extent = shapely.bounds(land) if len(self.boundaries) else (-180, -90, 180, 90)
        low = np.maximum(points.min(axis=0) - margin * stretch, extent[:2])
        high = np.minimum(points.max(axis=0) + margin * stretch, extent[2:])
        step = np.abs((high - low) / stretch).max() / _CELLS * stretch
        x, y = np.meshgrid(*map(np.arange, low, high + step, step))
        boxes = shapely.box(x[:-1, :-1], y[:-1, :-1], x[1:, 1:], y[1:, 1:]).ravel()
        if len(self.boundaries):
            boxes = boxes[np.sort(shapely.STRtree(boxes).query(land, "intersects"))]
        longitude, latitude = shapely.get_coordinates(shapely.centroid(boxes)).T
        return pd.DataFrame({"box": boxes, "latitude": latitude, "longitude": longitude}), step[1]

    def _kriged(self, rows: pd.DataFrame, places: pd.DataFrame) -> pd.DataFrame:
        """A task takes one field to one region's places, so its memory does not grow with the whole."""
        fields = [self._field(own) for _, own in rows.groupby(["pollutant", "issued"])]
        located = places[POSITION].iloc[np.lexsort([places["longitude"], places["latitude"] // 2])]
        starts = range(0, len(places), _PLACES_PER_TASK)
        tasks = [(field, located[start : start + _PLACES_PER_TASK]) for field in fields for start in starts]
        mapper = self._mapper_for(_PLACE_COST * len(places) * len(fields))
        kriged = pd.concat(mapper.map(_krige, tasks, label="Forecasting"))
        return kriged.sort_index(kind="stable").join(places).reset_index(names="number")

    def _field(self, rows: pd.DataFrame) -> _Field:
        shared = ["date", "horizon", "pollutant", "unit", "issued", "threshold"]
        days = rows.drop_duplicates("horizon").sort_values("horizon")
        cuts = days.reindex(columns=[f"cut_{n}" for n in range(len(self._standard.names))])
        days = days[[*shared, "alert_cut"]]
        pollutant, day = days["pollutant"].iloc[0], day_number(days["issued"].iloc[0])
        offset = min(self._standard.category_floors(pollutant)[0], days["threshold"].iloc[0]) / 10
        rows = rows[rows["site"].isin(self._sites["site"])]
        sites = rows.drop_duplicates("site")[["site", *POSITION, "age", "late"]]
        amounts = rows.pivot(index="site", columns="horizon", values=_AMOUNTS)
        amounts = amounts.reindex(sites["site"], columns=[(a, h) for a in _AMOUNTS for h in days["horizon"]])
        key = pollutant, day - day % _LEARNED_EVERY
        if key not in self._variograms:
            self._variograms[key] = self._learned(*key, offset)
        logs = np.log(amounts.to_numpy(float) + offset)
        return _Field(
            sites,
            logs,
            days,
            cuts.iloc[0].fillna(days["alert_cut"].iloc[0]).to_numpy(),
            self._variograms[key],
            offset,
            self._standard,
        )

    def _learned(self, pollutant: str, day: int, offset: float) -> Variogram:
        column, days = f"{pollutant}.day", range(day - _PAST_DAYS, day + 1)
        past = self._grids.panel(self._sites["site"].tolist(), days, column.__eq__)[column]
        return learn_variogram(self._sites[POSITION].to_numpy(), np.log(np.maximum(past, 0) + offset))


def _krige(task: tuple[_Field, pd.DataFrame]) -> pd.DataFrame:
    """A row for each place and horizon, with the place's index. `site` is its nearest monitor."""
    field, places = task
    count, reach = len(field.days), field.variogram.reach_km
    rows = field.days.iloc[np.tile(np.arange(count), len(places))].set_axis(places.index.repeat(count))
    logs, km = np.full((3, len(rows)), np.nan), np.full(len(rows), np.nan)
    added, nearest = km, np.zeros(len(rows), int)
    if len(field.sites):
        neighbours = Neighbours.of(places.to_numpy(), field.sites[POSITION].to_numpy())
        weights, variance = neighbours.weights(field.variogram)
        logs = np.reshape(np.hsplit(weighted(weights, field.logs[neighbours.sites]), 3), (3, -1))
        km, nearest = neighbours.km[:, 0].repeat(count), neighbours.sites[:, 0].repeat(count)
        added = (field.variogram.error * variance).repeat(count)
    monitor = (
        field.sites[["site", "age", "late"]].reset_index(drop=True).reindex(nearest).set_axis(rows.index)
    )
    reasons = np.array(["no background monitor with a position has a forecast", "", ""], object)
    reasons[1] = f"too far from a monitor: beyond {reach:.0f} km a forecast does not beat climatology"
    return _described(rows, np.where(km <= reach, logs, np.nan), added, field).assign(
        nearest_km=km.round(1),
        reason=reasons[np.select([np.isnan(km), km > reach], [0, 1], 2)],
        sure=_SURE[np.digitize(km, [reach / 3, reach * 2 / 3])],
        site=monitor["site"],
        age=monitor["age"],
        late=monitor["late"].eq(True),
    )


def _described(rows: pd.DataFrame, logs: np.ndarray, added: np.ndarray, field: _Field) -> pd.DataFrame:
    """Each half of the log's distribution is logistic, and is widened by the variance `added`."""
    standard, (pollutant, unit, threshold) = field.standard, rows[["pollutant", "unit", "threshold"]].iloc[0]
    middle, edge = logs[0], logit(INTERVAL[1])
    below, above = np.sqrt(((logs[1:] - middle) / edge) ** 2 + added * 3 / np.pi**2 + 1e-12)
    amounts = np.exp([middle, middle - edge * below, middle + edge * above]) - field.offset
    forecast, lower, upper = np.maximum(amounts, 0).round(DECIMALS[unit])
    gaps = middle - np.log(np.append(threshold, standard.category_floors(pollutant)) + field.offset)[:, None]
    chances = expit(gaps / np.where(gaps > 0, below, above)).clip(SUREST, 1 - SUREST).round(6)
    reached = chances >= field.cuts[:, None]
    warned = (reached * np.arange(len(reached))[:, None]).max(axis=0)
    level, names = standard.level(pollutant, forecast), np.array([*standard.names, ""], object)
    return rows.assign(
        forecast=forecast,
        lower=lower,
        upper=upper,
        probability=chances[0],
        alert=reached[0],
        aqi=pd.array(standard.aqi(pollutant, forecast), "Int64"),
        category=names[level],
        warn_category=names[np.where(level < 0, -1, np.maximum(level, warned))],
    )


def worst_pollutant(rows: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """For each place and day, the row of its worst pollutant, with the worst warning of any."""
    group = rows.groupby(["number", "horizon"]).ngroup().to_numpy()
    size = rows["aqi"].fillna(-1), (rows["forecast"] / rows["threshold"]).fillna(-1)
    worst = rows.iloc[highest(group, standard.levels_named(rows["category"]), *size)]
    warned = highest(group, standard.levels_named(rows["warn_category"]))
    alert = np.bincount(group, rows["alert"]) > 0
    return worst.assign(warn_category=rows["warn_category"].to_numpy()[warned], alert=alert)


def towns(rows: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """What the pages show of the first places. One with no name goes by its id, and comes after the named."""
    chosen = rows.drop_duplicates("number").sort_values("name", key=lambda name: name == "", kind="stable")
    shown = worst_pollutant(rows[rows["number"].isin(chosen["number"][:_MOST_TOWNS])], standard)
    return shown.assign(name=shown["name"].where(shown["name"] != "", shown["place"]))[COLUMNS]


def estimated_bulletin(rows: pd.DataFrame, monitored: pd.Series, standard: Standard) -> pd.DataFrame:
    """The bulletin of the places' areas that are not `monitored`, from each pollutant's worst place."""
    rows = rows[~rows["area"].isin(["", *monitored.unique()]) & rows["forecast"].notna()]
    if rows.empty:
        return pd.DataFrame()
    # An area's chance would otherwise grow with the number of places that were listed in it.
    group = rows.groupby(["area", "horizon", "pollutant"]).ngroup().to_numpy()
    rows = rows.iloc[highest(group, rows["alert"], rows["forecast"])]
    rows = rows.assign(
        name=rows["name"].where(rows["name"] != "", rows["place"]), age=rows["age"].astype(int)
    )
    return bulletin(rows, standard).assign(site="", sites=0, late_sites=0, estimated=True)


def surface_geojson(surface: pd.DataFrame, standard: Standard) -> bytes:
    """surface.geojson: a feature for each date, category and degree of sureness."""
    colours, features = {each.name: each.colour for each in standard.categories}, []
    for row in surface.to_dict("records"):
        geometry = json.loads(row.pop("geometry"))
        properties = row | {"date": f"{row['date']:%Y-%m-%d}", "colour": colours[row["category"]]}
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    return json.dumps({"type": "FeatureCollection", "features": features}, separators=(",", ":")).encode()


def _as_geojson(shapes: np.ndarray) -> np.ndarray:
    """To about ten metres, with rings that turn as RFC 7946 asks; None for a shape with no area."""
    import shapely

    # Clipping can leave lines and points, which the buffer drops.
    polygons = shapely.orient_polygons(shapely.set_precision(shapely.buffer(shapes, 0), 1e-4))
    return np.where(shapely.is_empty(polygons), None, shapely.to_geojson(polygons))
