"""What the checks hold or doubt, as a table and as warnings."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from airspark.air.calendar import to_dates
from airspark.air.grid import Grid
from airspark.air.plausibility import CHECKS, USUAL_DAYS, Review, frozen_since, limits_of, reviewed, surge
from airspark.air.standards import Standard, get_standard
from airspark.config import Settings
from airspark.console import named
from airspark.store.tiles import HELD_OUTLOOK, HELD_WEATHER, SUSPECTS, Grids, Tiles

LISTED_DAYS = 30
LISTED_ROWS = 10_000
COLUMNS = {
    "site": object,
    "pollutant": object,
    "first": "datetime64[ns]",
    "last": "datetime64[ns]",
    "readings": int,
    "highest": float,
    "unit": object,
    "check": object,
    "judged": "datetime64[ns]",  # the issue day
}
_WARNED_DAYS = 2
_SITES_NAMED = 3
_DOUBTED_DAYS = 30
_SAMPLED_SITES = 200
_FROZEN_STEPS = {24: 8, 1: 2}  # of hourly and of daily readings
_SOURCES = {HELD_OUTLOOK: "the outlook's", HELD_WEATHER: "the measured"}


class Alarm(NamedTuple):
    text: str
    feed_in_doubt: bool = False
    advice: str = ""  # for those who keep a store


def suspect_rows(
    tiles: Tiles, pollutants: Sequence[str], days: range, standard: Standard, most: int | None = LISTED_ROWS
) -> pd.DataFrame:
    """A row of COLUMNS for each site, pollutant, check and issue day among `days`; the `most` newest."""
    found: list[pd.DataFrame] = []
    for block in range(len(tiles.blocks)):
        pieces = [rows[rows["pollutant"].isin(pollutants)] for rows in tiles.read_rows(SUSPECTS, block, days)]
        if pieces := [rows for rows in pieces if len(rows)]:
            keys = ["day", "last", "site", "pollutant", "check"]
            found = [pd.concat(found + pieces).sort_values(keys, ascending=[False] * 2 + [True] * 3)[:most]]
    if not found:
        return pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)
    rows = found[0].reset_index(drop=True)
    return rows.assign(
        **{name: rows[name].to_numpy().astype("datetime64[h]") for name in ("first", "last")},
        unit=rows["pollutant"].map(standard.unit),
        check=rows["check"].map(CHECKS),
        judged=to_dates(rows["day"]),
    )[list(COLUMNS)].astype(COLUMNS)


def alarms(suspects: pd.DataFrame, monitors: pd.DataFrame, issue_day: int) -> Iterator[Alarm]:
    """For each pollutant, a warning of the suspect readings that this forecast would have leaned on."""
    since = issue_day - _WARNED_DAYS + 1
    recent = suspects[(suspects["judged"] >= to_dates(since)) & (suspects["check"] != "rejected")]
    for pollutant, rows in recent.groupby("pollutant"):
        own = monitors[monitors["pollutant"] == pollutant]
        # A fault is over once the site has had a valid day after it.
        last_valid = rows["site"].map(pd.Series(to_dates(own["last_day"]), own["site"]))
        lasting = rows[(rows["check"] != "spike") & ~(last_valid > rows["last"])]
        faulty, stepped = lasting["site"].nunique(), lasting.loc[lasting["check"] == "step", "site"].nunique()
        reporting = len({*own.loc[own["latest"] >= since - 1, "site"], *rows["site"]})
        in_doubt = 3 * faulty >= reporting or stepped >= max(5, reporting / 50)
        count = rows["readings"].sum()
        readings = f"{count:,} suspect {pollutant} reading{'s' * int(count != 1)}"
        text = f"The forecast leaves out {readings}: {_named(rows)}."
        if in_doubt:
            why = ", perhaps because its unit changed" if stepped else ""
            text = f"The {pollutant} feed is in doubt at {faulty:,} of {reporting:,} sites{why}. {text}"
        yield Alarm(text, in_doubt, "See suspects.csv, and confirm any that are real.")


def _named(rows: pd.DataFrame) -> str:
    sites = list(dict.fromkeys(rows["site"]))
    texts = []
    for site in sites[:_SITES_NAMED]:
        own = rows[rows["site"] == site]
        check, unit = own[["check", "unit"]].iloc[0]
        since, highest = own["first"].min(), own["highest"].max()
        texts.append(f"{site} ({check} at {since:%Y-%m-%d %H:%M}, up to {highest:.4g} {unit})")
    more = len(sites) - _SITES_NAMED
    return ", ".join(texts) + (f" and {more:,} more site{'s' * (more > 1)}" if more > 0 else "")


def feed_alarms(
    grids: Grids, monitors: pd.DataFrame, issue_day: int, reviews: Sequence[Review], settings: Settings
) -> Iterator[Alarm]:
    """A warning for each pollutant whose sites jumped together and are still high, or froze together."""
    if "checks" in settings.without:
        return
    days = range(issue_day - _DOUBTED_DAYS - USUAL_DAYS, issue_day + 1)
    for pollutant, own in monitors[monitors["latest"] >= issue_day - 1].groupby("pollutant"):
        sites = own["site"].tolist()[:: 1 + len(own) // _SAMPLED_SITES]
        names = {f"{pollutant}.hours": 24, f"{pollutant}.value": 1}
        panel = grids.panel(sites, days, names.__contains__)
        is_hourly = ~np.isnan(panel[f"{pollutant}.hours"]).reshape(len(sites), -1).all(axis=1)
        name = f"{pollutant}.hours" if is_hourly.mean() >= 0.5 else f"{pollutant}.value"
        per_day, values = names[name], panel[name].reshape(len(sites), -1)
        confirmed, _ = reviewed(reviews, str(pollutant), sites, days, per_day)
        known = values.shape[1] - (24 - settings.issue_hour if per_day > 1 else 0)
        limits = limits_of(str(pollutant), get_standard(settings.standard))
        values, confirmed = values[:, :known], confirmed[:, :known]
        if found := surge(values, confirmed, per_day, limits):
            step, factor = found
            what, real = f"jumped together, to {factor:.0f} times as much,", "dust or smoke"
        elif step := frozen_since(np.where(confirmed, np.nan, values), _FROZEN_STEPS[per_day]):
            what, real = "began to repeat their last readings", "real"
        else:
            continue
        since = pd.Timestamp(0) + pd.Timedelta(days=days.start, hours=step * 24 // per_day)
        text = f"The {pollutant} feed is in doubt: most sites {what} at {since:%Y-%m-%d %H:%M}."
        command = f"airspark readings confirm '*' --from {since:%Y-%m-%d} --pollutant {pollutant}"
        advice = f"If they are {real}, run `{command}`; if not, `reject` them likewise or send them again."
        yield Alarm(f"{text} The forecast uses these readings.", feed_in_doubt=True, advice=advice)


def held_rows(faults: Grid, sites: Sequence[str], days: range) -> pd.DataFrame:
    """A row for each issue day, site and variable with a fault."""
    rows = [
        (days[day], sites[site], variable, int(found[site, day]))
        for variable, found in faults.items()
        for site, day in np.argwhere(found > 0)
    ]
    return pd.DataFrame(rows, columns=["day", "site", "variable", "fault"])


def input_alarms(tiles: Tiles, issue_day: int) -> Iterator[Alarm]:
    """One for each variable that was found faulty at this issue time or the one before."""
    days = range(issue_day - 1, issue_day + 1)
    for layer, source in _SOURCES.items():
        pieces = [rows for block in range(len(tiles.blocks)) for rows in tiles.read_rows(layer, block, days)]
        for variable, rows in pd.concat(pieces).groupby("variable") if pieces else ():
            faults = " or ".join(CHECKS[fault] for fault in sorted(set(rows["fault"])))
            sites = named(sorted(set(rows["site"])), _SITES_NAMED)
            yield Alarm(f"The forecast leaves out {source} {variable} at {sites}: it is {faults}.")
