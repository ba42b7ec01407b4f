"""The state of the network: every row of monitors.csv, and the suspect readings that are still open."""

import shlex
from typing import NamedTuple

import pandas as pd

from airspark.report.data import ReportData, site_names

_LOW_CAPTURE = 0.75  # the usual least for a valid statistic
# Worst first. All are statuses but `gaps` and `stuck`, which are faults of a monitor that is on time.
_STATES = ["no valid day", "silent", "late", "gaps", "stuck", "retired", "forecast"]


class Health(NamedTuple):
    monitors: pd.DataFrame  # worst first, with their `state`
    suspects: pd.DataFrame  # with the `options` of `airspark readings` that name them and no others


def network_health(report: ReportData) -> Health:
    monitors, suspects = report.monitors, report.suspects
    is_current = monitors["status"] == "forecast"
    state = monitors["status"].mask(is_current & (monitors["stuck_hours"] > 0), "stuck")
    state = state.mask(is_current & (monitors["capture"] < _LOW_CAPTURE), "gaps")
    monitors = monitors.assign(
        name=site_names(monitors["site"], report.sites), state=pd.Categorical(state, _STATES)
    )
    if len(suspects):
        suspects = suspects[suspects["check"] != "rejected"]
        options = [
            f"{shlex.quote(row.site)} --pollutant {row.pollutant} "
            f"--from {row.first:%Y-%m-%dT%H:%M} --to {row.last:%Y-%m-%dT%H:%M}"
            for row in suspects.itertuples()
        ]
        suspects = suspects.assign(name=site_names(suspects["site"], report.sites), options=options)
    return Health(monitors.sort_values(["state", "capture", "last_date"]), suspects)
