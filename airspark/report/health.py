"""The state of the network: monitors that need a look, data capture, and what was set aside."""

import pandas as pd
from markupsafe import Markup

from airspark.air.grid import ACTIVE_DAYS
from airspark.report import words
from airspark.report.data import ReportData, site_names
from airspark.report.page import folded, table

_SHORT_LIST = 12
_FORMATS = {"Data capture": ".0%", "Reports every (days)": ".0f"}
_FORMATS |= dict.fromkeys(("Monitors", "Rows", "Readings", "Stuck hours"), ",.0f")
_PROBLEMS = {
    "stale": "Stale: later than their usual rhythm",
    "fallback": "Answered by a fallback",
    "stuck": f"Stuck on one value for a day or more in the last {ACTIVE_DAYS} days, and used unless suspect",
    "dead": f"Dead: inactive, silent for over {ACTIVE_DAYS} days and not forecast",
}


def health_blocks(report: ReportData) -> list[str]:
    monitors, run = _monitors(report), report.run
    blocks: list[str] = [_summary(monitors)]
    if len(report.suspects):
        blocks.append(_suspects(report))
    blocks += [_listing(monitors[monitors[key]], key) for key in _PROBLEMS if monitors[key].any()]
    if run.rows:
        counts = {**run.rows, "rejected": sum(run.rejected.values())}
        blocks.append("Rows: " + ", ".join(f"{n:,} {kind}" for kind, n in counts.items()) + ".")
    decisions = {words.pollutant(name): text for name, text in run.gate_notes.items()}
    for columns, entries in (
        (["Rejected because", "Rows"], run.rejected),
        (["Set aside", "Why"], run.set_aside),
        (["Pollutant", "The gate's decision"], decisions),
    ):
        if entries:
            blocks.append(table(pd.DataFrame(entries.items(), columns=columns), formats=_FORMATS))
    return blocks


def _monitors(report: ReportData) -> pd.DataFrame:
    """A row per site and pollutant, with a flag per problem."""
    keys = ["site", "pollutant"]
    answers = report.rows.sort_values("fallback").drop_duplicates(keys, keep="last")
    monitors = report.monitors.merge(answers[[*keys, "late", "fallback", "model"]], on=keys, how="left")
    dead = monitors["model"].isna()
    return monitors.assign(
        name=site_names(monitors["site"], report.sites),
        area=monitors["site"].map(report.sites.set_index("site")["area"]),
        dead=dead,
        stale=monitors["late"].eq(True),
        fallback=monitors["fallback"].eq(True),
        stuck=(monitors["stuck_hours"] > 0) & ~dead,
        capture=monitors["capture"].mask(dead),
    )


def _summary(monitors: pd.DataFrame) -> Markup:
    grouped = monitors.groupby(monitors["pollutant"].map(words.pollutant).rename("Pollutant"), sort=False)
    problems = grouped[list(_PROBLEMS)].sum().rename(columns=str.capitalize)
    totals = pd.DataFrame({"Monitors": grouped.size(), **problems, "Data capture": grouped["capture"].mean()})
    formats = dict.fromkeys(problems, ",") | _FORMATS
    return table(totals.reset_index(), f"Monitors, and their last {ACTIVE_DAYS} days", formats)


def _listing(monitors: pd.DataFrame, problem: str) -> Markup:
    monitors = monitors.sort_values(["stuck_hours" if problem == "stuck" else "last_date"], ascending=False)
    shown = {
        "Site": monitors["name"],
        "Id": monitors["site"],
        "Area": monitors["area"],
        "Pollutant": monitors["pollutant"].map(words.pollutant),
        "Last valid day": monitors["last_date"].dt.date,
        "Reports every (days)": monitors["cadence"].round(),
        "Data capture": monitors["capture"],
        "Stuck hours": monitors["stuck_hours"],
        "Model": monitors["model"],
    }
    listing = table(pd.DataFrame(shown), formats=_FORMATS, file="monitors.csv")
    summary = f"{_PROBLEMS[problem]} ({len(monitors):,})"
    return folded(summary, listing, opened=len(monitors) <= _SHORT_LIST and problem != "dead")


def _suspects(report: ReportData) -> Markup:
    rows = report.suspects
    shown = {
        "Site": site_names(rows["site"], report.sites),
        "Id": rows["site"],
        "Pollutant": rows["pollutant"].map(words.pollutant),
        "From": rows["first"].dt.strftime("%Y-%m-%d %H:%M"),
        "To": rows["last"].dt.strftime("%Y-%m-%d %H:%M"),
        "Readings": rows["readings"],
        "Highest": rows["highest"],
        "Unit": rows["unit"].map(words.unit),
        "Check": rows["check"],
    }
    advice = Markup(
        '<p class="quiet">They are kept in the store, but out of the forecasts and scores. To settle one, '
        "run <code>airspark readings confirm</code> or <code>reject</code> with its id and time.</p>"
    )
    listing = table(pd.DataFrame(shown), formats=_FORMATS, file="suspects.csv")
    summary = f"Suspect readings, newest first ({rows['readings'].sum():,})"
    return folded(summary, advice, listing, opened=len(rows) <= _SHORT_LIST)
