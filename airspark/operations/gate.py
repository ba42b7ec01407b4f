"""The gate: a new model serves only if new deliveries have not made it worse on the old days."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from airspark.errors import DamagedFileError
from airspark.features.history import LOOK_BACK_DAYS
from airspark.ingest.dataset import DailyDataset
from airspark.operations.job import Job
from airspark.operations.serving import conflicting_setting, days_of, with_usable_arrays
from airspark.operations.versions import load_model
from airspark.spark.forecast import forecast
from airspark.spark.model import Model, Region
from airspark.store.manifest import Decision, Delivery, Version
from airspark.store.outputs import read_provenance
from airspark.store.parts import any_between

SAMPLE_REGIONS = 2
# The inputs of every day in the sample's span are computed, so many sites get a shorter one.
SPAN_SITE_DAYS = 75_000
SPAN_DAYS = (180, 730)
SAMPLE_SITE_DAYS = 10_000
SAMPLE_DAYS = (12, 120)
# A forecast leans on about this many days before its issue.
INPUT_DAYS = 7
# Fewer forecasts than this cannot tell 10% from chance.
MIN_SAMPLE = 30
# With hardly any events, a share of the Brier score would be too small a difference to matter.
LEAST_BRIER = 0.01
STANDARD_ERRORS = 3


def gate(job: Job, days: DailyDataset, candidates: dict[str, Model]) -> dict[str, Decision]:
    """A decision on each pollutant's new model."""
    by_rival: dict[int, dict[str, Model]] = {}
    decisions = {}
    for pollutant, model in candidates.items():
        if rival := _rival(job, pollutant):
            by_rival.setdefault(rival.number, {})[pollutant] = model
        else:
            decisions[pollutant] = judge(model, None, None, 0)
    for number, models in by_rival.items():
        decisions |= _compare(job, days, models, job.manifest.version(number))
    return {name: count_refusal(job, name, decisions[name]) for name in candidates}


def judge(model: Model, serving: Model | None, sample: pd.DataFrame | None, tolerance: float) -> Decision:
    """`sample` has the new model's forecasts, with the other's as `serving` and `serving_probability`."""
    figures: dict = {"skill": model.skill}
    finite, chances_worse = math.isfinite(model.mae), False
    if sample is not None:
        finite &= bool(np.isfinite(sample[["forecast", "lower", "upper", "probability"]]).all(axis=None))
        errors = sample[["forecast", "serving"]].sub(sample["observed"], axis=0).abs().dropna()
        if len(errors) >= MIN_SAMPLE:
            figures |= {"mae": errors["forecast"].mean(), "serving_mae": errors["serving"].mean()}
            figures["sample"] = len(errors)
        if len(errors) >= MIN_SAMPLE and "serving_probability" in sample:
            brier, serving_brier, chances_worse = _compare_chances(sample.loc[errors.index], tolerance)
            figures |= {"brier": brier, "serving_brier": serving_brier}
    if not finite:
        return Decision(outcome="refused", reason="its output is not finite", **figures)
    if serving and model.skill < 0 <= serving.skill:
        reason = f"its skill over persistence fell from {serving.skill:.2f} to {model.skill:.2f}"
        return Decision(outcome="refused", reason=reason, **figures)
    if "mae" not in figures:
        lacking = "too few old days to compare on" if serving else "no model to compare with"
        return Decision(outcome="accepted", reason=lacking, **figures)
    reason = "MAE {mae:.3g} against the serving model's {serving_mae:.3g}, "
    reason += "Brier score {brier:.3g} against {serving_brier:.3g}, " if "brier" in figures else ""
    reason += "on {sample:,} forecasts"
    worse = chances_worse or figures["mae"] > (1 + tolerance) * figures["serving_mae"]
    return Decision(outcome="refused" if worse else "accepted", reason=reason.format(**figures), **figures)


def _compare_chances(sample: pd.DataFrame, tolerance: float) -> tuple[float, float, bool]:
    """The two Brier scores, and whether the new one is worse by more than `tolerance` and than chance.

    One episode can move a Brier score by more than the tolerance, so the noise is measured between days.
    """
    event = sample["observed"] >= sample["threshold"]
    new, old = ((sample[name] - event) ** 2 for name in ("probability", "serving_probability"))
    excess = new - old
    daily_deviations = (excess - excess.mean()).groupby(sample["date"]).sum()
    noise = np.sqrt((daily_deviations**2).sum()) / len(sample)
    allowed = max(tolerance * max(old.mean(), LEAST_BRIER), STANDARD_ERRORS * noise)
    return new.mean(), old.mean(), bool(excess.mean() > allowed)


def count_refusal(job: Job, pollutant: str, decision: Decision) -> Decision:
    """`decision`, with the length of the run of refusals and the deliveries that it began with."""
    if decision.outcome == "accepted":
        return decision
    manifest = job.manifest
    previous = manifest.decisions.get(pollutant, decision)
    new = manifest.deliveries
    if pollutant in manifest.serving:
        with suppress(DamagedFileError):
            _, new = _split_deliveries(job, manifest.version(manifest.serving[pollutant]))
    suspects = [delivery for delivery in new if delivery.hash in previous.suspects] or new
    named = {delivery.hash: delivery.path for delivery in suspects}
    return decision.model_copy(update={"refusals": previous.refusals + 1, "suspects": named})


def untouched_days(first: int, last: int, new: Sequence[Delivery], horizons: int) -> np.ndarray:
    """The issue days from `first` to `last` whose inputs and outcomes no `new` delivery has changed."""
    untouched = np.arange(first, last + 1)
    for days in (days for delivery in new for days in delivery.changed_days):
        untouched = untouched[(untouched + horizons < days[0]) | (untouched - INPUT_DAYS > days[-1])]
    return untouched


def _rival(job: Job, pollutant: str) -> Version | None:
    """The serving version, unless the config has changed so that it answers another question."""
    if pollutant not in job.manifest.serving:
        return None
    version = with_usable_arrays(job, job.manifest.version(job.manifest.serving[pollutant]))
    if pollutant not in version.decisions or conflicting_setting(job.store, version, pollutant, job.settings):
        return None
    return version


def _compare(job: Job, days: DailyDataset, models: dict[str, Model], rival: Version) -> dict[str, Decision]:
    serving = {name: load_model(job.store, rival, name) for name in models}
    settings = job.settings.model_copy(update={"pollutants": tuple(models), "hourly": False})
    _, new = _split_deliveries(job, rival)
    regions = {
        name: _sampled_regions(serving[name], model.trained_through, new) for name, model in models.items()
    }
    sites = sorted({site for each in regions.values() for region in each for site in region.sites})
    days, issue_days = _sample(job, days, rival, sites)
    if not issue_days:
        return {name: judge(models[name], serving[name], None, 0) for name in models}
    asked = [region.sites[len(region.sites) // 2] for each in regions.values() for region in each]
    mapper = job.workers.forecaster(len(days.summary))
    ours = forecast(mapper, days, models, issue_days, settings, sites=asked).days
    theirs = forecast(mapper, days, serving, issue_days, settings, sites=asked).days
    keys = ["pollutant", "site", "date", "horizon"]
    names = {"forecast": "serving", "probability": "serving_probability"}
    both = ours.merge(theirs[[*keys, *names]].rename(columns=names), on=keys, how="left")
    tolerance = settings.nightly.tolerance
    return {
        name: judge(models[name], serving[name], both[both["pollutant"] == name], tolerance)
        for name in models
    }


def _sampled_regions(serving: Model, night: int, new: Sequence[Delivery]) -> list[Region]:
    """Those in which the `new` deliveries reach furthest back; otherwise others each night."""
    recent = serving.trained_through - INPUT_DAYS
    starts = [(days.start, delivery) for delivery in new for days in delivery.changed_days[:1]]
    revised = [(day, part) for day, delivery in starts if day < recent for part in delivery.parts]

    def first_revised_day(region: Region) -> int:
        sites = sorted(region.sites)
        days = [day for day, part in revised if any_between(sites, part.first_site, part.last_site)]
        return min(days, default=recent)

    turn = night * SAMPLE_REGIONS % len(serving.regions)
    return sorted(serving.regions[turn:] + serving.regions[:turn], key=first_revised_day)[:SAMPLE_REGIONS]


def _sample(job: Job, days: DailyDataset, rival: Version, sites: list[str]) -> tuple[DailyDataset, list[int]]:
    """Issue days that both models trained on, and readings of them that the new deliveries did not touch."""
    old, new = _split_deliveries(job, rival)
    ends = [day for each in old for day in (each.first_day, each.last_day) if day is not None]
    if not ends:
        return days, []
    last = min(rival.issue_day, max(ends)) - job.settings.horizons
    span = int(np.clip(SPAN_SITE_DAYS // len(sites), *SPAN_DAYS))
    first = max(last - span, min(ends) + INPUT_DAYS)
    usable = untouched_days(first, last, new, job.settings.horizons)
    if len(usable) < (last - first) / 2:
        # History that was sent again has changed most days: read these sites as they were before.
        days = _days_before(job, rival, sites, first - LOOK_BACK_DAYS)
        usable = np.arange(first, last + 1)
    count = min(len(usable), int(np.clip(SAMPLE_SITE_DAYS // len(sites), *SAMPLE_DAYS)))
    return days, sorted(np.random.default_rng(last).choice(usable, count, replace=False).tolist())


def _days_before(job: Job, rival: Version, sites: list[str], first: int) -> DailyDataset:
    """A daily table of the rival's deliveries alone, for some sites and from the day `first` on."""
    old, _ = _split_deliveries(job, rival)
    job.check(part for each in old if first < each.days.stop for part in each.parts)
    old, _ = _split_deliveries(job, rival)  # again, since the check may have mended some
    reaching = [each for each in old if first < each.days.stop]
    recent = [each.model_copy(update={"first_day": max(first, each.days.start)}) for each in reaching]
    return days_of(job, rival, recent, job.settings, job.manifest.reviews, sites)


def _split_deliveries(job: Job, version: Version) -> tuple[list[Delivery], list[Delivery]]:
    """The deliveries that `version` was trained on, and those that came after."""
    known = read_provenance(job.store, version.run).deliveries
    deliveries = job.manifest.deliveries
    old = [each for each in deliveries if each.hash in known]
    return old, [each for each in deliveries if each.hash not in known]
