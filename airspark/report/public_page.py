"""public.html: the bulletin as an agency can put it on its site."""

import json
import math
from datetime import timedelta

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from airspark.report.data import ReportData, chips, with_hours
from airspark.report.page import render

# From the issue time. The next issue is a day later, and its job may take the morning.
_CURRENT_FOR = timedelta(hours=36)
_MAP_SIZE = 1000  # of its longer side, so that whole numbers are fine enough


def public_page(report: ReportData) -> str:
    """Each area's days in the report's language, with the areas of the worst warnings first."""
    standard, run = report.standard, report.run
    issued = pd.Timestamp(report.issue_day, tz=run.standard_time) + timedelta(hours=report.issue_hour)
    # Ozone and particles peak at opposite ends of the day, so the hours must be of the one that is warned of.
    rows = with_hours(report.bulletin.assign(pollutant=report.bulletin["warn_pollutant"]), report)
    rows = rows.assign(level=standard.levels_named(rows["warn_category"]))
    worst_first = rows.sort_values(["alert", "level", "aqi"], ascending=False)["area"]
    areas: dict[str, list] = {area: [] for area in worst_first}
    for row in rows.itertuples():
        areas[row.area].append(row)
    return render(
        "public.html",
        report=report,
        language=report.language.complete(standard),
        chips=chips(standard),
        areas=areas,
        town_days=list(_towns(report).itertuples()) if len(report.towns) else [],
        map=_Map(report) if len(report.surface) else None,
        expires=issued + _CURRENT_FOR,
    )


def _towns(report: ReportData) -> pd.DataFrame:
    """An override speaks for its whole area, and so for the towns in it."""
    overridden = report.bulletin.query("forecaster != ''").set_index(["area", "date"])["warn_category"]
    towns = report.towns.join(overridden.rename("said"), on=["area", "date"])
    return towns.assign(level=report.standard.levels_named(towns["said"].fillna(towns["warn_category"])))


class _Map:
    """Longitudes and latitudes as the coordinates of an SVG that holds the surface and the outlines."""

    def __init__(self, report: ReportData) -> None:
        shapes = [*report.surface["geometry"], *report.outlines.get("geometry", ())]
        points = np.concatenate([ring for shape in shapes for ring in _rings(shape)])
        (west, south), (east, north) = points.min(axis=0), points.max(axis=0)
        scale = np.array([math.cos(math.radians((south + north) / 2)), -1])
        self.corner = np.array([west, north])
        self.scale = scale * _MAP_SIZE / max((east - west) * scale[0], north - south)
        self.width, self.height = self.at([east, south])

    def at(self, points: ArrayLike) -> list:
        return ((points - self.corner) * self.scale).round().astype(int).tolist()

    def path(self, geometry: str) -> str:
        rings = (" ".join(f"{x} {y}" for x, y in self.at(ring)) for ring in _rings(geometry))
        return "".join(f"M{ring}Z" for ring in rings)


def _rings(geometry: str) -> list[np.ndarray]:
    shape = json.loads(geometry)
    polygons = shape["coordinates"] if shape["type"] == "MultiPolygon" else [shape["coordinates"]]
    return [np.array(ring)[:, :2] for polygon in polygons for ring in polygon]
