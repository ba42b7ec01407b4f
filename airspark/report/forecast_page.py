"""report.html: the page that a duty forecaster opens."""

from typing import Any, NamedTuple

import pandas as pd

from airspark.report import words
from airspark.report.bulletin import bulletin_table
from airspark.report.data import ReportData, chips
from airspark.report.explorer import explorer_data
from airspark.report.headline import headline
from airspark.report.health import health_blocks
from airspark.report.page import render
from airspark.report.trust import trust_blocks

IN_VIEW = 10  # on the first day with alerts; the rest open on a click
LISTED = 200  # a day; forecast.csv has them all
NEAREST = 3  # of the next day's highest chances, for a forecast without alerts

Areas = list[tuple[str, list[Any]]]


def forecast_page(report: ReportData) -> str:
    """One HTML file that needs no other, and no network."""
    top, published = headline(report), report.run.published
    return render(
        "forecast.html",
        title=f"Air-quality forecast for {words.full_day(report.main_date)}" if top.dates else "No forecast",
        subtitle=f"Published {words.full_day(published)}, {published:%H:%M %Z}",
        report=report,
        standard=report.standard,
        chips=chips(report.standard),
        top=top,
        bulletin=bulletin_table(report),
        alert_days=alert_days(report.rows),
        in_view=IN_VIEW,
        listed=LISTED,
        nearest=_by_area(report.rows.query("horizon == 1").nlargest(NEAREST, "probability")),
        data=explorer_data(report),
        trust=trust_blocks(report, [summary.pollutant for summary in top.pollutants]),
        health=health_blocks(report),
    )


class AlertDay(NamedTuple):
    date: pd.Timestamp
    alerts: int
    in_view: Areas
    folded: Areas


def alert_days(rows: pd.DataFrame) -> list[AlertDay]:
    """Whole days come in order, and then what is left of the issue day."""
    days: list[AlertDay] = []
    alerts = rows[rows["alert"]]
    for (_, date), its in alerts.groupby([alerts["horizon"] == 0, "date"]):
        split = 0 if days else IN_VIEW
        days.append(AlertDay(date, len(its), _by_area(its[:split]), _by_area(its[split:LISTED])))
    return days


def _by_area(rows: pd.DataFrame) -> Areas:
    """Areas come in the order of their first row."""
    areas: dict[str, list[Any]] = {}
    for row in rows.itertuples():
        areas.setdefault(row.area, []).append(row)
    return list(areas.items())
