"""report.html: the page that a duty forecaster opens."""

import shlex
from typing import Any

import pandas as pd

from airspark.report import words
from airspark.report.data import ReportData, chips, site_names, with_hours
from airspark.report.explorer import explorer_data
from airspark.report.headline import headline
from airspark.report.page import render
from airspark.report.trust import latest_day, pollutant_plots, track_record

_AREAS_LISTED = 1000  # bulletin.csv has them all
_LOW_CAPTURE = 0.75  # the usual least for a valid statistic
# Worst first. All are statuses but `gaps` and `stuck`, which are faults of a monitor that is on time.
_STATES = ["no valid day", "silent", "late", "gaps", "stuck", "retired", "forecast"]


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
        data=explorer_data(report),
        records={name: track_record(report, name) for name in top.pollutants},
        plots={name: pollutant_plots(report, name) for name in top.pollutants},
        latest=latest_day(report),
        monitors=monitor_states(report),
        site_names=site_names,
        quote=shlex.quote,
    )


def bulletin_table(report: ReportData) -> dict[str, dict[pd.Timestamp, Any]]:
    """Each area's row for each day. The worst warning's areas come first, then those with an override."""
    if report.bulletin.empty:
        return {}
    rows = report.warnings.assign(is_worst=lambda rows: rows["warn_level"] == rows["warn_level"].max())
    areas = rows.sort_values(["is_worst", "overridden"], ascending=False, kind="stable")["area"].unique()
    table: dict[str, dict[pd.Timestamp, Any]] = {area: {} for area in areas[:_AREAS_LISTED]}
    for row in with_hours(rows[rows["area"].isin(table)], report).itertuples():
        table[row.area][row.date] = row
    return table


def monitor_states(report: ReportData) -> pd.DataFrame:
    """Every row of monitors.csv with its `state`, the worst first."""
    monitors = report.monitors
    is_current = monitors["status"] == "forecast"
    state = monitors["status"].mask(is_current & (monitors["stuck_hours"] > 0), "stuck")
    state = state.mask(is_current & (monitors["capture"] < _LOW_CAPTURE), "gaps")
    names = site_names(monitors["site"], report.sites)
    monitors = monitors.assign(name=names, state=pd.Categorical(state, _STATES))
    return monitors.sort_values(["state", "capture", "last_date"])
