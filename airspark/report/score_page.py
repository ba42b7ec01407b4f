"""The page of a backtest and of `airspark verify`."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from airspark.air.scores import ALWAYS, Tally
from airspark.config import Settings
from airspark.report.data import chips
from airspark.report.page import render
from airspark.report.verification import AlertRecord, record_plots
from airspark.urls import without_secrets

_OURS = ["published", "model", "forecast"]  # The first that a table has is the one that is judged.
_BASELINES = {"persistence": "persistence_", ALWAYS: "always_"}


def score_page(
    title: str,
    period: str,
    sources: Sequence[str],
    settings: Settings,
    total: Tally,
    tables: Mapping[str, pd.DataFrame],
    simulated: bool = False,
) -> str:
    """`tables` are the score files, by name. `sources` are the paths of the readings, or of the store."""
    standard, episodes = settings.published_standard, tables["episodes"]
    episodes = episodes.assign(level=standard.levels_named(episodes["category"]))
    return render(
        "scores.html",
        title=title,
        subtitle=period,
        sources=["/".join(without_secrets(path).rstrip("/").split("/")[-2:]) for path in sources],
        settings=settings,
        standard=standard,
        chips=chips(standard),
        simulated=simulated,
        tables=tables,
        episodes=episodes.sort_values(["level", "peak"], ascending=False),
        compared=_comparisons(tables, standard.event, settings.issue_hour)
        if len(tables["area_scores"])
        else {},
        plots=lambda pollutant: record_plots(total, pollutant, standard.unit(pollutant)),
    )


def _comparisons(tables: Mapping[str, pd.DataFrame], event: str, issue_hour: int) -> dict[str, pd.DataFrame]:
    """For each question that the page answers: a row for each `subject` and horizon, with `lost`.

    The warnings of the `event` category are left out, since the alerts say the same.
    """
    areas, categories = (tables[name].query("days == 'all'") for name in ("area_scores", "category_scores"))
    pooled, sites = areas.query("by == 'horizon'"), tables["scores"].query("by == 'horizon'")
    # Every day is in the best category or a worse one, so that tells nothing.
    categories = categories[(categories["by"] == "horizon") & (categories["events"] < categories["n"])]
    happened = categories[categories["events"] > 0]
    worst = happened[happened["category"].isin(happened["category"].tail(1))]
    return {
        "episodes": _beside_baselines(_first_days(tables["episodes"], tables["bulletin"]), "hits"),
        "right": _beside_baselines(pooled, "right_category"),
        "warnings": _beside_baselines(happened[happened["category"] != event], "csi", "category"),
        "worst": _beside_baselines(worst[worst["method"] != ALWAYS], "hits", "category"),
        "alerts": _beside_baselines(pooled, "csi"),
        "areas": _beside_baselines(areas.query("by == 'area'"), "csi", "area"),
        "site_alerts": _beside_baselines(sites, "csi", "pollutant").query("events > 0 or false_alarms > 0"),
        "days": _beside_baselines(sites, "skill", "pollutant"),
        "hours": _hours_by_horizon(tables["hourly_scores"], issue_hour),
    }


def _beside_baselines(table: pd.DataFrame, score: str, subject: str = "") -> pd.DataFrame:
    """Our rows, with the baselines' columns. A row is `lost` if either has a higher `score`."""
    table = table.assign(subject=table.get(subject, "")).set_index(["subject", "horizon"])
    judged = next((name for name in _OURS if (table["method"] == name).any()), "")
    rows = table[table["method"] == judged]
    for method, prefix in _BASELINES.items():
        rows = rows.join(table[table["method"] == method].add_prefix(prefix))
    lost = rows[score] < rows[[prefix + score for prefix in _BASELINES.values()]].max(axis=1)
    if score == "csi":  # With no hits on either side, the false alarms decide.
        lost |= np.array([bool(each and each.worse) for each in map(AlertRecord.of, rows.itertuples())], bool)
    return rows.assign(lost=lost).reset_index()


def _first_days(episodes: pd.DataFrame, bulletin: pd.DataFrame) -> pd.DataFrame:
    """By horizon and method: how many episodes had an alert for their first day."""
    days = bulletin.merge(episodes[["area", "first"]].rename(columns={"first": "date"}))
    said = days.assign(model=days["alert"], persistence=days["persistence_alert"].fillna(False))
    said = said.melt("horizon", ["model", "persistence"], "method", "warned").astype({"warned": int})
    return said.groupby(["horizon", "method"], as_index=False)["warned"].agg(hits="sum", events="size")


def _hours_by_horizon(scores: pd.DataFrame, issue_hour: int) -> pd.DataFrame:
    """The leads of hourly_scores.csv, pooled by the day that they fall on."""
    leads, errors = scores.dropna(subset="lead"), ["mae", "persistence_mae"]
    keys = [leads["pollutant"].rename("subject"), ((issue_hour + leads["lead"] - 1) // 24).rename("horizon")]
    sums = leads[errors].mul(leads["n"], axis=0).groupby(keys).sum()
    means = sums.div(leads["n"].groupby(keys).sum(), axis=0)
    return means.assign(lost=means["mae"] > means["persistence_mae"]).reset_index()
