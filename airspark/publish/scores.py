"""Scores of bulletins, and the score files that a backtest and `airspark verify` share.

The input is a bulletin with its outcomes. Rows without an observation are not scored.
"""

import numpy as np
import pandas as pd

from airspark.air import scores
from airspark.air.scores import ALWAYS, Tally, alert_scores, merge, outcomes, tally
from airspark.air.standards import Standard
from airspark.console import notice
from airspark.publish.bulletin import KEYS, highest, with_outcomes
from airspark.report import words
from airspark.store.csv import csv_bytes
from airspark.store.files import remove, write_bytes

_KEYS = ["days", "by", "area", "horizon", "method"]
_NEXT_DAY = "by == 'horizon' and horizon == 1"
_LONGEST_GAP = pd.Timedelta(days=3)  # between an episode's observations; many monitors sample every third day
_PEAK = {"category": "observed_category", "peak": "observed_value", "pollutant": "observed_pollutant"}


class Scorecard:
    """The scores of a period, whose forecasts are added a few issue days at a time."""

    total: Tally

    def __init__(self, standard: Standard) -> None:
        self.standard = standard
        self.bulletins: list[pd.DataFrame] = []
        self.refreshes: list[Tally] = []
        self.hour_tallies: list[pd.DataFrame] = []

    def add(self, rows: pd.DataFrame, bulletin: pd.DataFrame) -> None:
        """Forecast rows with `observed`, and the bulletin that was made of them."""
        self.total = merge([self.total, tally(rows)]) if self.bulletins else tally(rows)
        self.bulletins.append(with_outcomes(bulletin, rows, self.standard))

    def publish(self, out: str) -> dict[str, pd.DataFrame]:
        """Write the files and print the next day's scores. Returns the files' rows, by name."""
        bulletin = pd.concat([*filter(len, self.bulletins)] or self.bulletins).sort_values(KEYS)
        sites = scores.scores(self.total)
        areas, categories = area_scores(bulletin, self.standard), category_scores(bulletin, self.standard)
        tables = {"scores": sites, "bulletin": bulletin, "area_scores": areas, "category_scores": categories}
        tables["episodes"] = episodes(bulletin, self.standard)
        tables["scores"] = pd.concat([sites, *scores.refresh_scores(self.refreshes)])
        for name, table in tables.items():
            write_bytes(f"{out}/{name}.csv", csv_bytes(table))
        _print_scores(sites, areas)
        if len(warned := tables["episodes"]["warned"]):
            episodes_seen, in_time = words.count(len(warned), "episode"), (warned >= 1).sum()
            notice(f"{episodes_seen}: {in_time:,} had a day's notice or more.")
        return tables | {"hourly_scores": self._publish_hours(f"{out}/hourly_scores.csv")}

    def _publish_hours(self, path: str) -> pd.DataFrame:
        table = scores.hourly_scores(self.hour_tallies)
        if self.hour_tallies:
            write_bytes(path, csv_bytes(table))
        else:
            remove(path)  # an earlier run's
        for row in table[table["lead"].isna()].itertuples():
            notice(
                f"{row.pollutant}, hour by hour: MAE {row.mae:.4g} {row.unit}, against "
                f"{row.persistence_mae:.4g} for the same hour yesterday."
            )
        return table


def episodes(bulletin: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """Each area's runs of days with an event. `warned` is the horizon of the first day's earliest alert."""
    days = bulletin[bulletin["event"].notna()].sort_values(KEYS).drop_duplicates(["area", "date"])
    event, before = days["event"].astype(bool), days.groupby("area")[["date", "event"]].shift()
    continues = before["event"].fillna(False).astype(bool) & (days["date"] - before["date"] <= _LONGEST_GAP)
    days = days[event].assign(episode=(~continues[event]).cumsum().to_numpy() - 1)
    level, aqi = standard.levels_named(days["observed_category"]), days["observed_aqi"].fillna(-1)
    worst = days.iloc[highest(days["episode"].to_numpy(), level, aqi, days["observed_value"])]
    table = days.groupby("episode").agg(area=("area", "first"), first=("date", "min"), last=("date", "max"))
    table = table.assign(**{name: worst[column].to_numpy() for name, column in _PEAK.items()})
    earliest = bulletin[bulletin["alert"].astype(bool)].groupby(["area", "date"])["horizon"].max()
    table = table.join(earliest.astype("Int64").rename("warned"), on=["area", "first"])
    table["unit"] = table["pollutant"].map(standard.unit)
    return table[["area", "category", "first", "last", "peak", "warned", "pollutant", "unit"]]


def area_scores(bulletin: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """By method and horizon, over all areas and in each: how often the category and the alert were right."""
    rows = _by_method(bulletin, standard)
    error = (rows["level"] - rows["observed"]).where((rows["observed"] >= 0) & (rows["method"] != ALWAYS))
    # Each score is the mean of a term over the rows that have it.
    terms = {
        "right_category": (error == 0).where(error.notna()),
        "within_one": (error.abs() <= 1).where(error.notna()),
        "category_bias": error,
        "probability": rows["probability"],
        "brier": (rows["probability"] - rows["event"]) ** 2,
    }
    table = _sums(rows, {"n": 1} | outcomes(rows["alert"], rows["event"]))
    sums = _sums(rows, {name: term.astype(float) for name, term in terms.items()})
    counts = _sums(rows, {name: term.notna() for name, term in terms.items()})
    return table.assign(**{name: sums[name] / counts[name] for name in terms}, **alert_scores(table))


def category_scores(bulletin: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """By category: the days forecast in it, observed in it and both; and the warnings of it or worse."""
    rows = _by_method(bulletin, standard).query("observed >= 0")
    tables = []
    for level, name in enumerate(standard.names):
        forecast, observed = rows["level"] == level, rows["observed"] == level
        terms = {"n": 1, "forecast": forecast, "observed": observed, "right": forecast & observed}
        sums = _sums(rows, terms | outcomes(rows["warned"] >= level, rows["observed"] >= level))
        sums.insert(len(_KEYS), "category", name)
        tables.append(sums)
    table = pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)
    return table.assign(**alert_scores(table))


def _by_method(bulletin: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """A row for each method of each observed row. Overridden rows come twice, to be scored alone too."""
    seen = bulletin[bulletin["event"].notna()]
    groups = [(seen, "all", {"model": ""})]
    if "forecaster" in seen:
        groups = [(seen, "all", {"model": "model_", "published": ""})]
        groups += [(seen[seen["forecaster"] != ""], "overridden", {"model": "model_", "forecaster": ""})]
    parts = []
    for rows, days, ours in groups:
        methods = ours | {"persistence": "persistence_"}
        parts += [_said(rows, days, method, prefix, standard) for method, prefix in methods.items()]
    always = {"level": -1, "warned": len(standard.names), "alert": True, "probability": 1.0}
    parts.append(parts[0].assign(method=ALWAYS, **always))
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)


def _said(rows: pd.DataFrame, days: str, method: str, prefix: str, standard: Standard) -> pd.DataFrame:
    """What a method said, from the columns that start with `prefix`, beside what happened."""
    alert, category = rows[f"{prefix}alert"].fillna(False).astype(bool), rows[f"{prefix}category"]
    chances = {"model": rows["probability"], "persistence": alert.astype(float)}
    return rows[["area", "horizon"]].assign(
        days=days,
        method=method,
        level=standard.levels_named(category),
        warned=standard.levels_named(rows.get(f"{prefix}warn_category", category)),
        observed=standard.levels_named(rows["observed_category"]),
        alert=alert,
        event=rows["event"].astype(bool),
        probability=chances.get(method, np.nan),
    )


def _sums(rows: pd.DataFrame, terms: dict) -> pd.DataFrame:
    keys = ["days", "area", "horizon", "method"]
    each = rows[keys].assign(**terms).groupby(keys).sum()
    pooled = each.groupby(["days", "horizon", "method"]).sum().reset_index().assign(by="horizon", area="")
    return pd.concat([pooled, each.reset_index().assign(by="area")], ignore_index=True)[[*_KEYS, *terms]]


def _print_scores(sites: pd.DataFrame, areas: pd.DataFrame) -> None:
    """Next-day scores. Alerts stand beside persistence's, since skill in levels can hide poor alerts."""
    for pollutant, rows in sites.query(_NEXT_DAY).groupby("pollutant"):
        ours = rows.set_index("method").loc["forecast"]
        levels = f"MAE {ours['mae']:.4g} {ours['unit']}, skill {ours['skill']:.0%} over persistence"
        alerts = _alerts(rows[rows["method"].isin(["forecast", "persistence", ALWAYS])])
        notice(f"{pollutant}, next day: {levels}. {alerts}")
    for days, rows in areas.query(_NEXT_DAY).groupby("days"):
        notice(f"Areas, next day{'' if days == 'all' else ', where overridden'}: {_alerts(rows)}")
    if sites.empty:
        notice("No forecast in this period has an observation to be scored against.")


def _alerts(rows: pd.DataFrame) -> str:
    csi = rows.set_index("method")["csi"]
    beaten = csi.index[csi < csi.get(ALWAYS, 0)]
    said = [
        f"{row.method} {words.count(row.hits, 'hit')}, {words.count(row.false_alarms, 'false alarm')}, "
        f"CSI {words.MISSING if pd.isna(row.csi) else format(row.csi, '.2f')}"
        for row in rows.itertuples()
    ]
    verdict = f" Alerting every day beats: {', '.join(beaten)}." if len(beaten) else ""
    return f"{words.count(rows['events'].max(), 'event')}: {'; '.join(said)}.{verdict}"
