"""The pages of a backtest and of `airspark verify`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from markupsafe import Markup

from airspark.air.scores import Tally, daily_record, reliability, scores
from airspark.report import words
from airspark.report.headline import SIMULATED
from airspark.report.page import Section, folded, page, warning
from airspark.report.plots import PALETTE, Swatch, calendar, reliability_diagram
from airspark.report.verification import AlertRecord, beside_persistence, daily_plot, score_table

_SUMMARY = "skill", "mae", "csi", "pod", "far", "brier", "coverage", "events", "n"
_NEXT_DAY = (
    "pollutant", "unit", "skill", "mae", "events", "hits", "persistence_hits", "csi", "persistence_csi",
    "far", "brier", "coverage", "n",
)  # fmt: skip
_LEVELS = "method", "mae", "rmse", "bias", "nmb", "fac2", "skill", "mqi_f", "coverage", "n"
_EVENTS = "method", "hits", "misses", "false_alarms", "pod", "far", "csi", "g_mean", "brier"
_ALERTS = "events", "hits", "false_alarms", "pod", "far", "csi"
_AREAS = "method", "area_days", "right_category", "within_one", *_ALERTS
_CATEGORIES = "category", "method", "forecast", "observed", "right", *_ALERTS
_SITES = "pollutant", "method", "unit", "n", "mae", "skill", "events", "hits", "false_alarms", "csi", "brier"

_OUTCOMES = {
    "misses": Swatch("mostly misses", PALETTE[1]),
    "false_alarms": Swatch("mostly false alarms", "#f0c850"),
    "hits": Swatch("mostly hits", PALETTE[0]),
}
_QUIET = Swatch("no event and no alert", "#dde3e9")
_SITES_LISTED = 100

_NOTHING_SCORED = "No forecast in this period has an observation to be scored against."
_GLOSSARY = (
    "Skill is 1 - MAE / persistence's MAE on the same days. NMB is the bias as a share of the observed mean. "
    "FAC2 is the share of forecasts within a factor of two. MQI_f is FAIRMODE's forecast indicator, which "
    "passes at 1 or less; persistence always passes it, so read it beside skill.",
    "POD is the share of events that had an alert, FAR the share of alerts that were false, and CSI is "
    "hits / (hits + misses + false alarms). G-mean is the geometric mean of POD and specificity. Brier is "
    "the mean squared error of the probability. The vote is the SVMs' majority on its own.",
)
_KEY = (
    "The model is the forecast before any override, and published is what went out. Persistence repeats the "
    "latest value. An area has an event if any of its sites does. POD is the share of events that had an "
    "alert, FAR the share of alerts that were false, and CSI is hits / (hits + misses + false alarms). By "
    "category, an event is a day in that category or a worse one, and the alert is the warning category."
)


def backtest_page(
    total: Tally, thresholds: Mapping[str, float], description: str, simulated: bool = False
) -> str:
    """`description` goes under the title; `thresholds` has each pollutant's event level."""
    table = scores(total)
    summary: list[str] = [warning(SIMULATED)] if simulated else []
    next_day = beside_persistence(table.query("by == 'horizon' and horizon == 1"))
    for row in next_day.itertuples():
        if (alerts := AlertRecord.of(row)) and alerts.worse:
            name = words.pollutant(row.pollutant)
            summary.append(warning(f"{name}'s next-day alerts did worse than persistence's: they {alerts}."))
    summary.append(
        score_table(next_day, _NEXT_DAY, "Next-day forecasts") if len(next_day) else warning(_NOTHING_SCORED)
    )
    sections = [
        Section(words.pollutant(name), _pollutant_blocks(total, table, name, thresholds[name]))
        for name in next_day["pollutant"]
    ]
    return page("Backtest", description, [Section("", summary), *sections, Section("The scores", _GLOSSARY)])


def _pollutant_blocks(total: Tally, table: pd.DataFrame, pollutant: str, threshold: float) -> list[str]:
    table = table[table["pollutant"] == pollutant]
    unit, ours = table["unit"].iloc[0], table.query("method == 'forecast'")
    methods = table.query("by == 'horizon' and horizon == 1")
    next_day = "pollutant == @pollutant and horizon == 1"
    record = daily_record(total).query(next_day)
    ages = ours.query("by == 'age' and horizon == 1")
    sites = ours.query("by == 'site' and horizon == 1").sort_values("skill")
    by_site = score_table(sites, ("site", *_SUMMARY), limit=_SITES_LISTED)
    return [
        daily_plot(record, unit),
        reliability_diagram(reliability(total).query(next_day)),
        score_table(methods.query("method != 'vote'"), _LEVELS, f"Next-day levels, in {words.unit(unit)}"),
        score_table(methods, _EVENTS, f"Next-day events: {words.event(threshold, unit)}"),
        _calendar(record),
        score_table(ours.query("by == 'horizon'"), ("horizon", *_SUMMARY), "By horizon"),
        score_table(ages, ("age", *_SUMMARY), "Next day, by age of the data"),
        folded("Next day, by site, least skill first", by_site),
    ]


def _calendar(record: pd.DataFrame) -> Markup:
    days = record[record["date"] > record["date"].max() - pd.Timedelta(days=366)]
    counts = days[list(_OUTCOMES)].to_numpy()
    colours = np.array([swatch.colour for swatch in _OUTCOMES.values()])[counts.argmax(axis=1)]
    days = days.assign(
        colour=np.where(counts.any(axis=1), colours, _QUIET.colour),
        note=[words.outcomes(hits, misses, false_alarms) for misses, false_alarms, hits in counts],
    )
    title = "Alerts against events, day by day" + (", in the last year" if len(days) < len(record) else "")
    return calendar(days, title, [*_OUTCOMES.values(), _QUIET])


def verification_page(
    description: str, sites: pd.DataFrame, areas: pd.DataFrame, categories: pd.DataFrame
) -> str:
    """The three frames are scores.csv, area_scores.csv and category_scores.csv."""
    if areas.empty:
        return page("Verification", description, [Section("", [warning(_NOTHING_SCORED)])])
    areas = areas.rename(columns={"n": "area_days"})
    pooled = areas.query("by == 'horizon' and days == 'all'")
    by_area = areas.query("by == 'area' and days == 'all' and horizon == 1")
    by_category = categories.query("by == 'horizon' and days == 'all' and horizon == 1")
    bulletin = [
        score_table(pooled, ("horizon", *_AREAS), "All areas"),
        score_table(by_category, _CATEGORIES, "Next day, by category"),
        folded("Next day, by area", score_table(by_area, ("area", *_AREAS))),
    ]
    overridden = areas.query("by == 'horizon' and days == 'overridden'")
    forecasters = score_table(overridden, ("horizon", *_AREAS), "Overridden days")
    next_day = sites.query("by == 'horizon' and horizon == 1 and method != 'vote'")
    sections = [
        Section("The bulletin", bulletin),
        Section("The forecasters", [forecasters if len(overridden) else "No scored day was overridden."]),
        Section("The sites", [score_table(next_day, _SITES, "Next day")]),
        Section("The scores", [_KEY]),
    ]
    return page("Verification", description, sections)
