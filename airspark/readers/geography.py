"""The user's `places` and `boundaries`, in degrees of latitude and longitude."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from airspark.air.space import distances
from airspark.config import Settings
from airspark.errors import InputError
from airspark.readers.layout import Layout, as_written
from airspark.readers.sites import Site, degrees
from airspark.readers.sources import fetch, find_sources
from airspark.readers.tables import filled_rows, reading, tables

MOST_PLACES = 500_000
POSITION = ["latitude", "longitude"]
_FAR_KM = 500
_IN_DEGREES = "latitude and longitude may be swapped, or projected rather than in WGS 84 (EPSG:4326)"


def read_places(settings: Settings, sites: pd.DataFrame, boundaries: pd.Series) -> pd.DataFrame:
    """place, name, area, latitude and longitude. A place with no area takes that of its polygon."""
    source, columns = find_sources([str(settings.places)])[0], (str(Layout.latitude), str(Layout.longitude))
    with reading(source.path), fetch(source) as file:
        headers = ((t, header) for t in tables(source.name, file) for header in t.headers(settings.encoding))
        found = next((each for each in headers if each[1].has("place", *columns)), None)
        if not found or not (rows := next(filled_rows(*found, MOST_PLACES + 1), None)):
            raise InputError("it needs rows with the columns place, latitude and longitude")
        if rows.size > MOST_PLACES:
            raise InputError(f"it has more than {MOST_PLACES:,} places")
        places = pd.DataFrame({name: rows.texts(name) for name in ("place", "name", "area")})
        rows.refuse(places["place"].to_numpy() == "", "place", "it names no place")
        rows.refuse(places["place"].duplicated().to_numpy(), "place", "this place is listed twice")
        for name, column, limit in zip(POSITION, columns, (90, 360), strict=True):
            places[name] = degrees(rows, column, limit, f": {_IN_DEGREES}")
            rows.refuse(places[name].isna().to_numpy(), "place", f"it has no {name}")
        _refuse_swapped(places[POSITION].to_numpy(), sites)
    places["area"] = places["area"].where(places["area"] != "", areas_at(places, boundaries))
    return places


def read_boundaries(settings: Settings, sites: pd.DataFrame) -> pd.Series:
    """Each area's shapely polygon, by name. Features that share a name are one area."""
    if not settings.boundaries:
        return pd.Series(dtype=object)
    import shapely  # which is slow to import

    source = find_sources([settings.boundaries])[0]
    with reading(source.path), fetch(source) as file:
        try:
            document = json.load(file)
            features = document.get("features", [document])
            shapes = pd.Series(dict(enumerate(map(_polygon, features))), dtype=object)
            names = [_name(feature) for feature in features]
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError("it is not GeoJSON with a polygon and a name for each area") from None
        if shapes.empty:
            raise InputError("it has no polygons")
        _refuse_swapped(shapely.get_coordinates(shapely.centroid(shapes.to_numpy()))[:, ::-1], sites)
    return shapes.groupby(np.array(names, object)).agg(shapely.union_all)


def areas_at(points: pd.DataFrame, boundaries: pd.Series) -> np.ndarray:
    """The name of the smallest area that holds each of `points`, or an empty text."""
    names = np.full(len(points), "", object)
    if len(boundaries):
        import shapely

        tree = shapely.STRtree(shapely.points(wrapped(points["longitude"]), points["latitude"]))
        for name, shape in sorted(boundaries.items(), key=lambda item: -item[1].area):
            names[tree.query(shape, "intersects")] = name
    return names


def with_areas(sites: pd.DataFrame, boundaries: pd.Series, listed: Mapping[str, Site]) -> pd.DataFrame:
    """A site's polygon counts for more than the area in its readings, and less than the sites table's."""
    found, is_listed = areas_at(sites, boundaries), [bool(listed.get(s, Site()).area) for s in sites["site"]]
    return sites.assign(area=sites["area"].mask((found != "") & ~np.array(is_listed, bool), found))


def wrapped(longitude: pd.Series) -> pd.Series:
    """From -180 to 180, as GeoJSON has it."""
    return longitude.where(longitude <= 180, longitude - 360)


def _name(feature: dict) -> str:
    """The property `name` or `area`, or else the first text whose key has `name` in it, as `NAME_1` has."""
    given = {key.lower(): value for key, value in (feature.get("properties") or {}).items()}
    texts = [given.get("name"), given.get("area"), *(given[key] for key in given if "name" in key)]
    names = [each for each in texts if isinstance(each, str) and each.strip()] or [given.get("name")]
    if names[0] in (None, ""):
        raise InputError(f"each feature needs the property `name`, but one has {', '.join(given) or 'none'}")
    return as_written(str(names[0])).strip()


def _polygon(feature: dict) -> Any:
    import shapely

    name, shape = _name(feature), shapely.from_geojson(json.dumps(feature["geometry"]), on_invalid="ignore")
    if shape is None or shape.is_empty or shape.geom_type not in ("Polygon", "MultiPolygon"):
        raise InputError(f"the geometry of {name!r} is not a Polygon or MultiPolygon with closed rings")
    if (np.abs(shape.bounds) > (180.001, 90, 180.001, 90)).any():
        raise InputError(f"{name!r} is not on the globe: {_IN_DEGREES}")
    if not shape.is_valid:
        raise InputError(f"the polygon of {name!r} is not valid: {shapely.is_valid_reason(shape)}")
    return shapely.force_2d(shape)


def _refuse_swapped(points: np.ndarray, sites: pd.DataFrame) -> None:
    """Most of them are far from every site, and would be near with their coordinates the other way round."""
    sample, known = points[:: len(points) // 100 + 1], sites[POSITION].dropna().to_numpy()
    if len(known):
        given, swapped = (np.median(distances(each, known).min(axis=1)) for each in (sample, sample[:, ::-1]))
        if swapped < _FAR_KM and given > max(3 * swapped, _FAR_KM / 5):
            raise InputError(
                f"latitude and longitude seem to be swapped: it lies {given:,.0f} km from the sites"
            )
