"""The pages of a backtest and of `airspark verify`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from markupsafe import Markup

from airspark.air.scores import Tally, daily_record, reliability, scores
from airspark.report import words
from airspark.report.headline import SIMULATED
from airspark.report.page import Section, folded, page, table, warning
from airspark.report.plots import PALETTE, Swatch, calendar, reliability_diagram
from airspark.report.verification import AlertRecord, beside_persistence, daily_plot, score_table

_SUMMARY = "skill", "mae", "csi", "pod", "far", "brier", "coverage", "events", "n"
_NEXT_DAY = (
    "pollutant", "unit", "skill", "mae", "events", "hits", "persistence_hits", "csi", "persistence_csi",
    "far", "brier", "coverage", "n",
)  # fmt: skip
_LEVELS = "method", "mae", "rmse", "bias", "nmb", "fac2", "skill", "mqi_f", "coverage", "n"
_EVENTS = "method", "hits", "misses", "false_alarms", "pod", "far", "csi", "g_mean", "brier"
_OUTCOMES = {
    "misses": Swatch("mostly misses", PALETTE[1]),
    "false_alarms": Swatch("mostly false alarms", "#f0c850"),
    "hits": Swatch("mostly hits", PALETTE[0]),
}
_QUIET = Swatch("no event and no alert", "#dde3e9")
_SITES_LISTED = 100
_GLOSSARY = (
    "Skill is 1 - MAE / persistence's MAE on the same days. NMB is the bias as a share of the observed mean. "
    "FAC2 is the share of forecasts within a factor of two. MQI_f is FAIRMODE's forecast indicator, which "
    "passes at 1 or less; persistence always passes it, so read it beside skill.",
    "POD is the share of events that had an alert, FAR the share of alerts that were false, and CSI is "
    "hits / (hits + misses + false alarms). G-mean is the geometric mean of POD and specificity. Brier is "
    "the mean squared error of the probability. The vote is the SVMs' majority on its own.",
)

_ALERTS = {
    "events": "Events",
    "hits": "Hits",
    "false_alarms": "False alarms",
    "pod": "POD",
    "far": "FAR",
    "csi": "CSI",
}
_AREAS = {
    "method": "Method",
    "n": "Days",
    "right_category": "Right category",
    "within_one": "Within one",
    **_ALERTS,
}
_CATEGORIES = {
    "category": "Category",
    "method": "Method",
    "forecast": "Forecast",
    "observed": "Observed",
    "right": "Both",
    **_ALERTS,
}
_FORMATS = dict.fromkeys(("POD", "FAR", "CSI"), ".2f") | dict.fromkeys(
    ("Right category", "Within one"), ".0%"
)
_SITES = "pollutant", "method", "unit", "n", "mae", "skill", "events", "hits", "false_alarms", "csi", "brier"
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
    if next_day.empty:
        summary.append(warning("No forecast in this period has an observation to be scored against."))
    else:
        for row in next_day.itertuples():
            if (alerts := AlertRecord.of(row)) and alerts.worse:
                name = words.pollutant(row.pollutant)
                summary.append(
                    warning(f"{name}'s next-day alerts did worse than persistence's: they {alerts}.")
                )
        summary.append(score_table(next_day, _NEXT_DAY, "Next-day forecasts"))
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
    sites = ours.query("by == 'site' and horizon == 1").sort_values("skill")
    return [
        daily_plot(record, unit),
        reliability_diagram(reliability(total).query(next_day)),
        score_table(methods.query("method != 'vote'"), _LEVELS, f"Next-day levels, in {words.unit(unit)}"),
        score_table(methods, _EVENTS, f"Next-day events: {words.event(threshold, unit)}"),
        _calendar(record),
        score_table(ours.query("by == 'horizon'"), ("horizon", *_SUMMARY), "By horizon"),
        score_table(
            ours.query("by == 'age' and horizon == 1"), ("age", *_SUMMARY), "Next day, by age of the data"
        ),
        folded(
            "Next day, by site, least skill first", score_table(sites, ("site", *_SUMMARY), "", _SITES_LISTED)
        ),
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
        empty = warning("No forecast in this period has an observation to be scored against.")
        return page("Verification", description, [Section("", [empty])])
    by_day = {"horizon": "Days ahead"} | _AREAS
    pooled, overridden = (
        areas.query(f"by == 'horizon' and days == '{days}'") for days in ("all", "overridden")
    )
    next_day = "days == 'all' and horizon == 1 and by == "
    sections = [
        Section(
            "The bulletin",
            [
                _table(pooled, by_day, "All areas"),
                _table(categories.query(next_day + "'horizon'"), _CATEGORIES, "Next day, by category"),
                folded(
                    "Next day, by area",
                    _table(areas.query(next_day + "'area'"), {"area": "Area"} | _AREAS, ""),
                ),
            ],
        ),
        Section(
            "The forecasters",
            [
                _table(overridden, by_day, "Overridden days")
                if len(overridden)
                else "No scored day was overridden."
            ],
        ),
        Section(
            "The sites",
            [
                score_table(
                    sites.query("by == 'horizon' and horizon == 1 and method != 'vote'"), _SITES, "Next day"
                )
            ],
        ),
        Section("The scores", [_KEY]),
    ]
    return page("Verification", description, sections)


def _table(rows: pd.DataFrame, headings: dict[str, str], caption: str) -> Markup:
    return table(rows[list(headings)].rename(columns=headings), caption, _FORMATS)
