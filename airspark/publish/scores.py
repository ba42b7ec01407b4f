"""Scores of bulletins, and the score files that a backtest and `airspark verify` share.

The input is a bulletin with its outcomes. Rows without an observation are not scored.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from airspark.air.standards import Standard
from airspark.console import notice
from airspark.publish.bulletin import KEYS
from airspark.report import words
from airspark.store.csv import csv_bytes
from airspark.store.files import write_bytes

_KEYS = ["days", "by", "area", "horizon", "method"]
_OUTCOMES = ["hits", "misses", "false_alarms"]

_NEXT_DAY = "by == 'horizon' and horizon == 1"


def area_scores(bulletin: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """By method and horizon, over all areas and in each: how often the category and the alert were right."""
    rows = _by_method(bulletin, standard)
    error = (rows["level"] - rows["observed"]).where(rows["observed"] >= 0)
    terms = {
        "n": 1,
        "right": error.abs() == 0,
        "near": error.abs() <= 1,
        "error": error,
        "rated": error.notna(),
    }
    terms |= {"brier": (rows["probability"] - rows["event"]) ** 2, "chance": rows["probability"]}
    terms |= {"chances": rows["probability"].notna(), **_outcomes(rows["alert"], rows["event"])}
    sums = _sums(rows, terms)
    rated, chances = (sums[name].where(sums[name] > 0) for name in ("rated", "chances"))
    return _with_skill(
        sums[[*_KEYS, "n", *_OUTCOMES]].assign(
            right_category=sums["right"] / rated,
            within_one=sums["near"] / rated,
            category_bias=sums["error"] / rated,
            probability=sums["chance"] / chances,
            brier=sums["brier"] / chances,
        )
    )


def category_scores(bulletin: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """By category: the days forecast in it, observed in it and both; and the warnings of it or worse."""
    rows = _by_method(bulletin, standard).query("observed >= 0")
    tables = []
    for level, name in enumerate(standard.names):
        forecast, observed = rows["level"] == level, rows["observed"] == level
        terms = {"n": 1, "forecast": forecast, "observed": observed, "right": forecast & observed}
        sums = _sums(rows, terms | _outcomes(rows["warned"] >= level, rows["observed"] >= level))
        sums.insert(len(_KEYS), "category", name)
        tables.append(sums)
    return _with_skill(pd.concat(tables).sort_index(kind="stable").reset_index(drop=True))


def _by_method(bulletin: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """A row for each method of each observed row. Overridden rows come twice, to be scored alone too."""
    seen = bulletin[bulletin["event"].notna()]

    def said(rows: pd.DataFrame, days: str, method: str, prefix: str) -> pd.DataFrame:
        alert = rows[f"{prefix}alert"].fillna(False).astype(bool)
        chances = {"model": rows["probability"], "persistence": alert.astype(float)}
        return rows[["area", "horizon"]].assign(
            days=days,
            method=method,
            level=standard.levels_named(rows[f"{prefix}category"]),
            warned=standard.levels_named(rows.get(f"{prefix}warn_category", rows[f"{prefix}category"])),
            observed=standard.levels_named(rows["observed_category"]),
            alert=alert,
            event=rows["event"].astype(bool),
            probability=chances.get(method, np.nan),
        )

    if "forecaster" not in seen:
        return pd.concat(
            [said(seen, "all", *each) for each in (("model", ""), ("persistence", "persistence_"))],
            ignore_index=True,
        )
    parts = [
        said(rows, days, method, prefix)
        for rows, days, ours in (
            (seen, "all", "published"),
            (seen[seen["forecaster"] != ""], "overridden", "forecaster"),
        )
        for method, prefix in (("model", "model_"), (ours, ""), ("persistence", "persistence_"))
    ]
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)


def _outcomes(warned: pd.Series, event: pd.Series) -> dict[str, pd.Series]:
    return dict(zip(_OUTCOMES, (warned & event, ~warned & event, warned & ~event), strict=True))


def _sums(rows: pd.DataFrame, terms: dict) -> pd.DataFrame:
    keys = ["days", "area", "horizon", "method"]
    each = rows[keys].assign(**terms).groupby(keys).sum()
    pooled = each.groupby(["days", "horizon", "method"]).sum().reset_index().assign(by="horizon", area="")
    return pd.concat([pooled, each.reset_index().assign(by="area")], ignore_index=True)[[*_KEYS, *terms]]


def _with_skill(table: pd.DataFrame) -> pd.DataFrame:
    hits, misses, false_alarms = (table[name] for name in _OUTCOMES)
    return table.assign(
        events=hits + misses,
        pod=hits / (hits + misses),
        far=false_alarms / (hits + false_alarms),
        csi=hits / (hits + misses + false_alarms),
    )


def write_scores(
    out: str, sites: pd.DataFrame, bulletins: Sequence[pd.DataFrame], standard: Standard
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Write the sites' scores, the bulletins with their outcomes, and their scores by area and by category.

    Returns the last two.
    """
    bulletin = pd.concat([each for each in bulletins if len(each)] or bulletins).sort_values(KEYS)
    areas, categories = area_scores(bulletin, standard), category_scores(bulletin, standard)
    tables = {"scores": sites, "bulletin": bulletin, "area_scores": areas, "category_scores": categories}
    for name, table in tables.items():
        write_bytes(f"{out}/{name}.csv", csv_bytes(table))
    return areas, categories


def print_scores(sites: pd.DataFrame, areas: pd.DataFrame) -> None:
    """Next-day scores. Alerts stand beside persistence's, since skill in levels can hide poor alerts."""
    for pollutant, rows in sites.query(_NEXT_DAY).groupby("pollutant"):
        ours = rows.set_index("method").loc["forecast"]
        levels = f"MAE {ours['mae']:.4g} {ours['unit']}, skill {ours['skill']:.0%} over persistence"
        alerts = _alerts(rows[rows["method"].isin(["forecast", "persistence"])])
        notice(f"{pollutant}, next day: {levels}. {alerts}")
    for days, rows in areas.query(_NEXT_DAY).groupby("days"):
        notice(f"Areas, next day{'' if days == 'all' else ', where overridden'}: {_alerts(rows)}")
    if sites.empty:
        notice("No forecast in this period has an observation to be scored against.")


def _alerts(rows: pd.DataFrame) -> str:
    said = [
        f"{row.method} {words.count(row.hits, 'hit')}, {words.count(row.false_alarms, 'false alarm')}, "
        f"CSI {words.MISSING if pd.isna(row.csi) else format(row.csi, '.2f')}"
        for row in rows.itertuples()
    ]
    return f"{words.count(rows['events'].max(), 'event')}: {'; '.join(said)}."
