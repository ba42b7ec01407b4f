"""The evidence for trusting the forecast."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from airspark.air.scores import daily_record, reliability
from airspark.report import words
from airspark.report.data import RECENT_DAYS, ReportData, site_names
from airspark.report.page import folded, table
from airspark.report.plots import Swatch, calendar, reliability_diagram
from airspark.report.verification import AlertRecord, daily_plot, score_table

ENOUGH_DAYS = 7  # Fewer verified days say less than the training folds do.
_TRAINING = "pollutant", "skill", *AlertRecord._fields, "mae", "persistence_mae", "unit"
_RECENT = *_TRAINING[:-1], "bias", "unit", "coverage", "n"
_LATEST_ROWS = 8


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


def trust_blocks(report: ReportData, pollutants: list[str]) -> list[str]:
    """`pollutants` come worst first, and the first one's plots are in view."""
    blocks: list[str] = []
    if len(report.verified):
        caption = f"Next-day forecasts issued in the last {RECENT_DAYS} days"
        blocks += [score_table(report.recent_scores.reset_index(), _RECENT, caption), _latest_day(report)]
    else:
        blocks.append("No earlier forecast has been verified yet. The record here is from training alone.")
    if report.training:
        blocks.append(_training_scores(report))
    for place, pollutant in enumerate(pollutants):
        plots = _plots(report, pollutant)
        blocks.append(folded(f"{words.pollutant(pollutant)} in plots", *plots, opened=place == 0))
    return blocks


def _has_enough(report: ReportData, pollutant: str) -> bool:
    return not report.verified.empty and report.recent_scores["days"].get(pollutant, 0) >= ENOUGH_DAYS


def _latest_day(report: ReportData) -> Markup:
    """Misses come first, then false alarms, then the highest readings."""
    date = report.verified["date"].max()
    rows = report.verified[report.verified["date"] == date]
    outcome = 2 * (rows["observed"] >= rows["threshold"]) + rows["alert"]
    urgency, share = np.array([0, 2, 3, 1])[outcome], rows["observed"] / rows["threshold"]
    rows = rows.assign(outcome=outcome, urgency=urgency, share=share)
    rows = rows.nlargest(_LATEST_ROWS, ["urgency", "share"])
    shown = {
        "Site": site_names(rows["site"], report.sites),
        "Pollutant": rows["pollutant"].map(words.pollutant),
        "Outcome": np.array(["no event", "false alarm", "miss", "hit"])[rows["outcome"]],
        "Observed": rows["observed"],
        "Forecast": rows["forecast"],
        "80% interval": rows["lower"].map(words.number) + " to " + rows["upper"].map(words.number),
        "Unit": rows["unit"].map(words.unit),
        "Chance": rows["probability"].map(words.chance),
    }
    _, false_alarms, misses, hits = np.bincount(outcome, minlength=4)
    counts = f"{words.outcomes(hits, misses, false_alarms)} in {words.count(len(outcome), 'forecast')}"
    caption = f"What happened on {words.day(date)}: {counts}"
    if len(rows) < len(outcome):
        caption += f" (the {len(rows)} that matter most)"
    return table(pd.DataFrame(shown), caption)


def _training_scores(report: ReportData) -> Markup:
    records = pd.DataFrame(
        vars(record) | {"pollutant": name, "skill": record.skill, "unit": report.standard.unit(name)}
        for name, record in report.training.items()
    )
    caption = "Out of fold: next-day forecasts of training days that were held out"
    return score_table(records.astype(dict.fromkeys(AlertRecord._fields, float)), _TRAINING, caption)


def _plots(report: ReportData, pollutant: str) -> list[Markup]:
    plots = []
    if _has_enough(report, pollutant):
        record, bins = daily_record(report.recent), reliability(report.recent)
        record, bins = record[record["pollutant"] == pollutant], bins[bins["pollutant"] == pollutant]
        plots.append(daily_plot(record, report.standard.unit(pollutant)))
        plots.append(reliability_diagram(bins, f"Reliability of the chance, last {RECENT_DAYS} days"))
    elif pollutant in report.training:
        bins = pd.DataFrame(report.training[pollutant].reliability, columns=["probability", "frequency", "n"])
        plots.append(reliability_diagram(bins, "Reliability of the chance, out of fold"))
    return [*plots, _calendar(report, pollutant)]


def _calendar(report: ReportData, pollutant: str) -> Markup:
    days, standard = report.worst_days[report.worst_days["pollutant"] == pollutant], report.standard
    if days.empty:
        return Markup()
    categories = [standard.categories[level] for level in standard.level(pollutant, days["value"])]
    unit = words.unit(standard.unit(pollutant))
    days = days.assign(
        colour=[category.colour for category in categories],
        note=[f"{words.number(v)} {unit}, {c.name}" for v, c in zip(days["value"], categories, strict=True)],
    )
    legend = [Swatch(category.name, category.colour) for category in standard.categories]
    return calendar(days, "Observed at each day's worst site", legend)
