"""A whole feed that has jumped about tenfold. It may be dust or smoke, so it is used, but in doubt."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from airspark.air.plausibility import USUAL_DAYS, Limits, limits_of, median
from airspark.air.reviews import Review, reviewed
from airspark.air.standards import get_standard
from airspark.config import Settings
from airspark.pipeline.daily.suspects import Alarm
from airspark.store.grids import Grids

_DOUBTED_DAYS = 30
_SAMPLED_SITES = 200
_JUMP = 5  # half of ten, since the air changes too
_STILL_HIGH = 3


def surge_alarms(
    grids: Grids, monitors: pd.DataFrame, issue_day: int, reviews: Sequence[Review], settings: Settings
) -> Iterator[Alarm]:
    """A warning for each pollutant whose sites jumped together, and are still high at the issue time."""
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
        if found := surge(values[:, :known], confirmed[:, :known], per_day, limits):
            step, factor = found
            since = pd.Timestamp(0) + pd.Timedelta(days=days.start, hours=step * 24 // per_day)
            text = (
                f"The {pollutant} feed is in doubt: most sites jumped together at {since:%Y-%m-%d %H:%M}, "
                f"and read {factor:.0f} times as much as before. The forecast uses these readings. If they "
                f"are dust or smoke, run `airspark readings confirm '*' --from {since:%Y-%m-%d}`; "
                "if not, reject them or send them again."
            )
            yield Alarm(text, feed_in_doubt=True)


def surge(
    values: np.ndarray, confirmed: np.ndarray, per_day: int, limits: Limits
) -> tuple[int, float] | None:
    """The step of `[sites, steps]` at which a lasting surge began, and its factor now."""
    floored = np.maximum(values, limits.trace)
    earlier = pd.DataFrame(floored.T).ffill().shift().to_numpy().T
    ratios = np.where(confirmed, 1, floored / earlier)
    # The few sites that report out of turn are not the feed.
    reporting = (~np.isnan(values)).sum(axis=0)
    jumps = np.where(3 * reporting >= reporting.max(), median(ratios.T), np.nan)
    for step in np.flatnonzero(jumps >= _JUMP)[::-1]:
        if step < USUAL_DAYS * per_day or (jumps[step:] <= 1 / _JUMP).any():
            break
        usual = median(floored[:, step - USUAL_DAYS * per_day : step])
        # Air seldom jumps so in an hour, so a new jump counts even if it began from cleaner air than usual.
        if per_day > 1 and values.shape[1] - step <= 2 * per_day:
            usual = np.fmin(usual, earlier[:, step])
        now = median(floored[:, max(step, values.shape[1] - 2 * per_day) :])
        factor, level = median(np.stack([now / usual, now]))
        if factor >= _STILL_HIGH and level >= min(limits.unclean, limits.high):
            return int(step), float(factor)
    return None
