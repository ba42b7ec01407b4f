"""Forecast verification from additive sums, so that executors can tally and the driver can finish.

    total = merge(tally(chunk) for chunk in predictions)
    scores(total), reliability(total), daily_record(total)

Predictions are forecast rows with `observed`; rows without an observation are not scored.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import BaseModel

from airspark.air.pollutants import SPECIES
from airspark.air.units import unit_factor

AGES = ("0", "1", "2", "3 to 7", "8 or more")  # "3-7" would be a date in a spreadsheet
ALWAYS = "always alert"  # hard to beat where most days are events
METHODS = ("forecast", "vote", "persistence", "climatology", ALWAYS)
OUTCOMES = ["hits", "misses", "false_alarms"]
_HOURLY_KEYS = ["pollutant", "unit", "lead"]
_HOURLY_COLUMNS = [*_HOURLY_KEYS, "n", "mae", "bias", "coverage", "persistence_mae", "skill"]
_AGE_EDGES = (1, 2, 3, 8)
_PROBABILITY_BINS = 10
_BREAKDOWNS = {
    "overall": [],
    "horizon": ["horizon"],
    "age": ["horizon", "age"],
    "site": ["site", "horizon"],
}
_UNCERTAINTY = {name: species.uncertainty for name, species in SPECIES.items() if species.uncertainty}


def outcomes(warned: pd.Series, event: pd.Series) -> dict[str, pd.Series]:
    """Which of OUTCOMES each row is."""
    return {"hits": warned & event, "misses": ~warned & event, "false_alarms": warned & ~event}


def alert_scores(sums: pd.DataFrame) -> dict[str, pd.Series]:
    """From the sums of OUTCOMES. A score with nothing to divide by is missing."""
    hits, misses, false_alarms = (sums[name].astype(int) for name in OUTCOMES)
    events = hits + misses
    return {
        "events": events,
        "pod": hits / events,
        "far": false_alarms / (hits + false_alarms),
        "csi": hits / (events + false_alarms),
    }


class Tally(NamedTuple):
    """Sums, each indexed by its keys. None of them has a row per prediction."""

    groups: pd.DataFrame  # pollutant, unit, site, horizon, age, method
    bins: pd.DataFrame  # pollutant, horizon, probability bin
    days: pd.DataFrame  # pollutant, horizon, date


def tally(predictions: pd.DataFrame) -> Tally:
    rows = predictions[predictions["observed"].notna()].reset_index(drop=True)
    rows = rows.astype({"pollutant": str, "unit": str, "site": str, "observed": float, "alert": bool})
    rows["event"] = rows["observed"] >= rows["threshold"]
    bins = _bin_sums(rows["probability"], rows["event"], pollutant=rows["pollutant"], horizon=rows["horizon"])
    return Tally(_tally_groups(rows), bins, _tally_days(rows))


def merge(tallies: Iterable[Tally]) -> Tally:
    """The tally of all the predictions behind one or more tallies."""
    joined = (pd.concat(parts) for parts in zip(*tallies, strict=True))
    return Tally(*(sums.groupby(level=sums.index.names).sum() for sums in joined))


def scores(total: Tally, by: Iterable[str] = tuple(_BREAKDOWNS)) -> pd.DataFrame:
    """A row per pollutant, breakdown (`by`) and method. Keys that a breakdown pools are empty."""
    tables = []
    for name in by:
        sums = total.groups.groupby(level=["pollutant", "unit", *_BREAKDOWNS[name], "method"]).sum()
        tables.append(_finish(sums).reset_index().assign(by=name))
    keys = ["pollutant", "by", "site", "horizon", "age", "method", "unit"]
    table = pd.concat(tables, ignore_index=True)
    table = table.reindex(columns=[*keys, *table.columns.drop(keys, errors="ignore")])
    table["method"] = table["method"].map(dict(enumerate(METHODS)))
    return table.astype({"horizon": "Int64", "site": object, "age": object})


def refresh_scores(tallies: Sequence[Tally]) -> list[pd.DataFrame]:
    """The rows that refreshes add to `scores`, if any were observed."""
    observed = [each for each in tallies if len(each.groups)]
    return [scores(merge(observed), ["horizon"]).assign(by="refresh")] if observed else []


def reliability(total: Tally) -> pd.DataFrame:
    """Per pollutant, horizon and tenth of probability: its mean, the events' frequency, and n."""
    return _bin_means(total.bins).reset_index().drop(columns="bin")


def reliability_bins(probability: np.ndarray, event: np.ndarray) -> list[tuple[float, float, int]]:
    """The same for one set of probabilities."""
    return list(_bin_means(_bin_sums(probability, event)).itertuples(index=False, name=None))


def daily_record(total: Tally) -> pd.DataFrame:
    """Per pollutant, horizon and date: the sites' mean observation, forecast and error, and outcomes."""
    means = {name: total.days[name] / total.days["n"] for name in ("observed", "forecast", "mae")}
    return total.days.assign(**means).reset_index()


def _tally_groups(rows: pd.DataFrame) -> pd.DataFrame:
    ages = np.array(AGES)[np.searchsorted(_AGE_EDGES, rows["age"].to_numpy(float), side="right")]
    # Grouping by text is slow, so it is done once and its numbers serve every method.
    grouped = rows.assign(age=ages).groupby(["pollutant", "unit", "site", "horizon", "age"])
    group, keys = grouped.ngroup(), grouped.size().index
    by_method, rows = {}, rows.assign(**{ALWAYS: 1.0})
    for number, method in enumerate(METHODS):
        answered = rows[method].notna()
        sums = pd.DataFrame(_terms(rows, method), dtype=float)[answered].groupby(group[answered]).sum()
        by_method[number] = sums.set_axis(keys[sums.index])
    return pd.concat(by_method, names=["method"]).fillna(0.0)


def _terms(rows: pd.DataFrame, method: str) -> dict[str, pd.Series]:
    """What each row adds to a method's sums."""
    answer = rows[method]
    if method in ("vote", ALWAYS):
        return _event_terms(rows, answer >= 0.5, answer)
    terms = _value_terms(rows, answer)
    if method == "forecast":
        terms["intervals"] = rows["lower"].notna()
        terms["covered"] = rows["observed"].between(rows["lower"], rows["upper"])
        return terms | _event_terms(rows, rows["alert"], rows["probability"])
    warned = answer >= rows["threshold"]
    probability = rows["climatology_probability"] if method == "climatology" else warned
    return terms | _event_terms(rows, warned, probability)


def _value_terms(rows: pd.DataFrame, value: pd.Series) -> dict[str, pd.Series]:
    observed = rows["observed"]
    error, persistence_error = value - observed, (rows["persistence"] - observed).abs()
    paired = persistence_error.notna()
    return {
        "values": value.notna(),
        "observed": observed,
        "error": error,
        "absolute": error.abs(),
        "squared": error**2,
        "within_2": value.between(observed / 2, observed * 2),
        "paired_absolute": error.abs().where(paired),
        "paired_squared": (error**2).where(paired),
        "persistence_absolute": persistence_error,
        "tolerance_squared": (persistence_error + _uncertainty(rows)) ** 2,
    }


def _uncertainty(rows: pd.DataFrame) -> pd.Series:
    """FAIRMODE's U(persistence), in the rows' own unit."""
    result = pd.Series(np.nan, index=rows.index)
    for (pollutant, unit), level in rows.groupby(["pollutant", "unit"])["persistence"]:
        if pollutant in _UNCERTAINTY:
            relative, reference, fixed = _UNCERTAINTY[pollutant]
            reference *= unit_factor(f"{pollutant}_ugm3", unit, celsius=25)
            result[level.index] = relative * np.sqrt((1 - fixed**2) * level**2 + (fixed * reference) ** 2)
    return result


def _event_terms(rows: pd.DataFrame, warned: pd.Series, probability: pd.Series) -> dict[str, pd.Series]:
    brier = (probability.astype(float) - rows["event"]) ** 2
    counts = {"n": rows["observed"].notna(), "probabilities": probability.notna()}
    return counts | outcomes(warned, rows["event"]) | {"brier": brier}


def _bin_sums(probability: ArrayLike, event: ArrayLike, **keys: pd.Series) -> pd.DataFrame:
    terms = pd.DataFrame({**keys, "probability": np.asarray(probability, float), "events": event, "n": 1})
    terms["bin"] = np.floor(terms["probability"] * _PROBABILITY_BINS).clip(upper=_PROBABILITY_BINS - 1)
    return terms.groupby([*keys, "bin"]).sum()


def _bin_means(sums: pd.DataFrame) -> pd.DataFrame:
    n = sums["n"]
    return pd.DataFrame({"probability": sums["probability"] / n, "frequency": sums["events"] / n, "n": n})


def _tally_days(rows: pd.DataFrame) -> pd.DataFrame:
    terms = rows[["observed", "forecast"]].astype(float)
    terms = terms.assign(n=1, mae=(terms["forecast"] - terms["observed"]).abs())
    terms = terms.assign(**outcomes(rows["alert"], rows["event"]))
    return terms.groupby([rows["pollutant"], rows["horizon"], pd.to_datetime(rows["date"])]).sum()


def _finish(sums: pd.DataFrame) -> pd.DataFrame:
    n, alerts = sums["n"].astype(int), alert_scores(sums)
    specificity = 1 - _ratio(sums["false_alarms"], n - alerts["events"])
    return pd.DataFrame(
        {
            "n": n,
            "mae": _ratio(sums["absolute"], sums["values"]),
            "rmse": np.sqrt(_ratio(sums["squared"], sums["values"])),
            "bias": _ratio(sums["error"], sums["values"]),
            "nmb": _ratio(sums["error"], sums["observed"]),
            "fac2": _ratio(sums["within_2"], sums["values"]),
            "skill": 1 - _ratio(sums["paired_absolute"], sums["persistence_absolute"]),
            "mqi_f": np.sqrt(_ratio(sums["paired_squared"], sums["tolerance_squared"])),
            **{name: alerts[name] for name in ("pod", "far", "csi")},
            "g_mean": np.sqrt(alerts["pod"] * specificity),
            "brier": _ratio(sums["brier"], sums["probabilities"]),
            "coverage": _ratio(sums["covered"], sums["intervals"]),
            "events": alerts["events"],
            **sums[OUTCOMES].astype(int),
        }
    )


def _ratio(top: pd.Series, bottom: pd.Series) -> pd.Series:
    return top / bottom.where(bottom > 0)


def hourly_tally(rows: pd.DataFrame) -> pd.DataFrame:
    """Sums by pollutant and lead, over the hours that have an observation and a persistence forecast."""
    rows = rows.dropna(subset=["observed", "persistence"])
    observed = rows["observed"]
    sums = rows[_HOURLY_KEYS].assign(
        n=1,
        mae=(rows["forecast"] - observed).abs(),
        bias=rows["forecast"] - observed,
        coverage=observed.between(rows["lower"], rows["upper"]),
        persistence_mae=(rows["persistence"] - observed).abs(),
    )
    return sums.groupby(_HOURLY_KEYS, as_index=False).sum()


def hourly_scores(tallies: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """A row for each pollutant and lead, then one for all its leads together, with `lead` missing."""
    if not (tallies := [each for each in tallies if len(each)]):
        return pd.DataFrame(columns=_HOURLY_COLUMNS)
    by_lead = pd.concat(tallies).astype({"lead": "Int64"})
    overall = by_lead.assign(lead=pd.array([None] * len(by_lead), "Int64"))
    sums = pd.concat([by_lead, overall]).groupby(_HOURLY_KEYS, dropna=False).sum()
    means = sums.div(sums["n"], axis=0).assign(n=sums["n"])
    skill = 1 - _ratio(sums["mae"], sums["persistence_mae"])
    return means.assign(skill=skill).round(6).reset_index()[_HOURLY_COLUMNS]


class TrainingRecord(BaseModel, ser_json_inf_nan="constants"):
    """Next-day forecasts of the days that each fold did not train on."""

    trained_through: int  # the issue day
    mae: float
    persistence_mae: float
    hits: int
    misses: int
    false_alarms: int
    persistence_hits: int | None = None  # on the same days, with "today is an event" as the alert
    persistence_false_alarms: int | None = None
    reliability: list[tuple[float, float, int]]  # mean probability, events' frequency, forecasts

    @property
    def skill(self) -> float:
        """Over persistence; NaN if that makes no error."""
        return 1 - self.mae / self.persistence_mae if self.persistence_mae > 0 else math.nan
