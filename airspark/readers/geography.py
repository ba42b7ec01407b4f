"""The user's `places` and `boundaries`, in degrees of latitude and longitude."""

import json
from collections.abc import Mapping

import numpy as np
import pandas as pd
import shapely

from airspark.air.space import distances
from airspark.config import Settings
from airspark.errors import InputError
from airspark.readers.layout import Layout, as_written
from airspark.readers.sites import Site, degrees
from airspark.readers.sources import fetch, find_sources
from airspark.readers.tables import filled_rows, reading, tables

MOST_PLACES = 500_000
POSITION = ["latitude", "longitude"]
_LOCAL_KINDS = "(?i)traffic|industr|roadside|[kc][eu]rbside"
_NEAR_KM = 100
_IN_DEGREES = "latitude and longitude may be swapped, or projected rather than in WGS 84 (EPSG:4326)"


def read_geography(settings: Settings, sites: pd.DataFrame, listed: Mapping[str, Site]) -> dict:
    """The fields of a `DailyDataset` that `places` and `boundaries` bear on."""
    entries = [vars(listed.get(site, Site())) for site in sites["site"]]
    described = pd.DataFrame(entries, sites.index, ["kind", "area"])
    background = sites[~described["kind"].str.contains(_LOCAL_KINDS)].dropna(subset=POSITION)["site"]
    if settings.places and background.empty:
        raise InputError("`places` needs a background site with a position: give one in the sites table")
    boundaries = _boundaries(settings.boundaries, sites) if settings.boundaries else pd.Series(dtype=object)
    places = _places(settings, sites) if settings.places else sites[:0]
    # A polygon counts for less than an area that the user wrote, and for more than one in the readings.
    sites = sites.assign(area=_areas(sites, described["area"] != "", boundaries))
    places = places.assign(area=_areas(places, places["area"] != "", boundaries))
    return {"sites": sites, "background": [*background], "places": places, "boundaries": boundaries}


def points(rows: pd.DataFrame) -> np.ndarray:
    """With longitudes from -180 to 180, as GeoJSON has them."""
    return shapely.points(rows["longitude"].to_numpy() - 360 * (rows["longitude"] > 180), rows["latitude"])


def _areas(rows: pd.DataFrame, keep: pd.Series, boundaries: pd.Series) -> pd.Series:
    """Where polygons overlap, the smallest counts."""
    names, tree = rows["area"].to_numpy(object, copy=True), shapely.STRtree(points(rows))
    for name, shape in sorted(boundaries.items(), key=lambda item: -item[1].area):
        names[tree.query(shape, "intersects")] = name
    return rows["area"].where(keep, names)


def _places(settings: Settings, sites: pd.DataFrame) -> pd.DataFrame:
    """place, name, area, latitude and longitude. A place with no name goes by its id."""
    source, columns = find_sources([str(settings.places)])[0], (str(Layout.latitude), str(Layout.longitude))
    with reading(source.path), fetch(source) as file:
        headers = ((t, header) for t in tables(source.name, file) for header in t.headers(settings.encoding))
        found = next((each for each in headers if each[1].has("place", *columns)), None)
        if not found or not (rows := next(filled_rows(*found, MOST_PLACES + 1), None)):
            raise InputError("it needs rows with the columns place, latitude and longitude")
        if rows.size > MOST_PLACES:
            raise InputError(f"it has more than {MOST_PLACES:,} places")
        places = pd.DataFrame({name: rows.texts(name) for name in ("place", "name", "area")})
        for name, column, limit in zip(POSITION, columns, (90, 360), strict=True):
            places[name] = degrees(rows, column, limit, f": {_IN_DEGREES}")
        rows.refuse(places.isna().any(axis="columns"), "place", "it has no position")
        rows.refuse(places["place"].duplicated() | (places["place"] == ""), "place", "it needs its own id")
        _refuse_swapped(places[POSITION].to_numpy(), sites)
    return places.assign(name=places["name"].where(places["name"] != "", places["place"]))


def _boundaries(path: str, sites: pd.DataFrame) -> pd.Series:
    """Each area's polygon, by name. Features that share a name are one area."""
    source = find_sources([path])[0]
    with reading(source.path), fetch(source) as file:
        try:
            document = json.load(file)
            names, shapes = zip(*map(_named_polygon, document.get("features", [document])), strict=True)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError("it is not GeoJSON with a polygon and a name for each area") from None
        _refuse_swapped(shapely.get_coordinates(shapely.centroid(shapes))[:, ::-1], sites)
    return pd.Series(shapes, names).groupby(level=0).agg(shapely.union_all)


def _named_polygon(feature: dict) -> tuple[str, shapely.Geometry]:
    """Its name is the property `name`, or else one such as `NAME_1`, or else `area`."""
    given = {key.lower(): value for key, value in (feature.get("properties") or {}).items()}
    keys = [key for key in ("name", *(key for key in given if "name" in key), "area") if given.get(key)]
    if not keys or isinstance(given[keys[0]], float):
        raise InputError(f"each feature needs the property `name`, but one has {', '.join(given) or 'none'}")
    name = as_written(str(given[keys[0]])).strip()
    shape = shapely.from_geojson(json.dumps(feature["geometry"]), on_invalid="ignore")
    if shape is None or shape.is_empty or shape.geom_type not in ("Polygon", "MultiPolygon"):
        raise InputError(f"the geometry of {name!r} is not a Polygon or MultiPolygon with closed rings")
    if (np.abs(shape.bounds) > (180.001, 90, 180.001, 90)).any():
        raise InputError(f"{name!r} is not on the globe: {_IN_DEGREES}")
    if not shape.is_valid:
        raise InputError(f"the polygon of {name!r} is not valid: {shapely.is_valid_reason(shape)}")
    return name, shapely.force_2d(shape)


def _refuse_swapped(positions: np.ndarray, sites: pd.DataFrame) -> None:
    """Most are far from every site, and would be much nearer with their coordinates the other way round."""
    sample, known = positions[:: len(positions) // 100 + 1], sites[POSITION].dropna().to_numpy()
    km = (distances(each, known).min(axis=1, initial=1e5) for each in (sample, sample[:, ::-1]))
    given, swapped = map(np.median, km)
    if given > max(4 * swapped, _NEAR_KM):
        raise InputError(f"latitude and longitude seem to be swapped: it lies {given:,.0f} km from the sites")
