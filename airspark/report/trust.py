"""The evidence for trusting the forecast."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from airspark.air.scores import scores, tally
from airspark.report.data import RECENT_DAYS, ReportData, site_names
from airspark.report.plots import calendar, reliability_diagram
from airspark.report.verification import AlertRecord, beside_persistence, record_plots

ENOUGH_DAYS = 7  # Fewer verified days say less than the training folds do.


class Trust(NamedTuple):
    """Next-day skill over persistence, the days it was measured on, and how the alerts did on them."""

    skill: float
    basis: str
    alerts: AlertRecord | None = None


def trust_in(report: ReportData, pollutant: str) -> Trust:
    if _has_enough(report, pollutant):
        recent = report.recent_scores.loc[pollutant]
        return Trust(recent["skill"], f"{recent['days']} recent days", AlertRecord.of(recent))
    if record := report.training.get(pollutant):
        return Trust(record.skill, "out of fold", AlertRecord.of(record))
    return Trust(math.nan, "no model")


def track_record(report: ReportData, pollutant: str) -> dict[int, tuple[Any, AlertRecord | None]]:
    """Next-day scores and alerts, by the number of days that they span. 0 stands for those of training."""
    verified = report.verified
    own = verified[verified["pollutant"] == pollutant]
    days_back = (verified["date"].max() - own["date"]).dt.days
    periods = {0: report.training.get(pollutant)}
    for days in (1, 7, RECENT_DAYS):
        if len(rows := own[days_back < days]):
            periods[days] = beside_persistence(scores(tally(rows.assign(site="")), ["overall"])).iloc[0]
    return {days: (each, AlertRecord.of(each)) for days, each in periods.items() if each is not None}


def _has_enough(report: ReportData, pollutant: str) -> bool:
    return not report.verified.empty and report.recent_scores["days"].get(pollutant, 0) >= ENOUGH_DAYS


def latest_day(report: ReportData) -> pd.DataFrame:
    """The last verified day's forecasts: misses first, then false alarms, then the highest readings."""
    rows = report.verified[report.verified["date"] == report.verified["date"].max()]
    kind = 2 * (rows["observed"] >= rows["threshold"]) + rows["alert"].astype(int)
    rows = rows.assign(
        name=site_names(rows["site"], report.sites),
        outcome=np.array(["no event", "false alarm", "miss", "hit"])[kind],
        urgency=np.array([0, 2, 3, 1])[kind],
        share=rows["observed"] / rows["threshold"],
    )
    return rows.sort_values(["urgency", "share"], ascending=False)


def pollutant_plots(report: ReportData, pollutant: str) -> list[Markup]:
    plots, standard = [], report.standard
    if _has_enough(report, pollutant):
        plots = record_plots(report.recent, pollutant, standard.unit(pollutant), f"last {RECENT_DAYS} days")
    elif pollutant in report.training:
        bins = pd.DataFrame(report.training[pollutant].reliability, columns=["probability", "frequency", "n"])
        plots = [reliability_diagram(bins, "out of fold")]
    worst = report.worst_days[report.worst_days["pollutant"] == pollutant]
    return [*plots, calendar(worst, pollutant, standard)]
