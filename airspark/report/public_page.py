"""public.html: the bulletin as an agency can put it on its site."""

from datetime import timedelta

import pandas as pd

from airspark.report import bulletin
from airspark.report.data import ReportData, chips
from airspark.report.page import render

# From the issue time. The next issue is a day later, and its job may take the morning.
_CURRENT_FOR = timedelta(hours=36)


def public_page(report: ReportData) -> str:
    """Each area's days in the report's language, with the areas of the worst warnings first."""
    standard, run = report.standard, report.run
    issued = pd.Timestamp(report.issue_day, tz=run.standard_time) + timedelta(hours=report.issue_hour)
    rows = bulletin._with_hours(report.bulletin, report)
    rows = rows.assign(level=standard.levels_named(rows["warn_category"]), aqi=rows["aqi"].astype(float))
    worst_first = rows.sort_values(["level", "horizon", "area"], ascending=[False, True, True])["area"]
    areas: dict[str, list] = {area: [] for area in worst_first}
    for row in rows.itertuples():
        areas[row.area].append(row)
    return render(
        "public.html",
        report=report,
        language=report.language.complete(standard),
        chips=chips(standard),
        areas=areas,
        expires=issued + _CURRENT_FOR,
    )
