"""The calendar, and what a forecast makes of a festival."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from airspark.air.calendar import day_number
from airspark.config import load_settings
from airspark.errors import InputError
from airspark.features.holidays import Calendar, HolidayCorrection
from airspark.models.examples import Cases, Rows


def calendar_on(when, **settings):
    day = day_number(date.fromisoformat(when))
    return Calendar.of(load_settings(**settings), range(day, day)), day


@pytest.mark.parametrize(
    ("settings", "when", "name", "fireworks"),
    [
        (dict(timezone="America/Phoenix"), "2021-07-04", "Independence Day", True),
        (dict(timezone="US/Pacific"), "2021-07-05", "the day after Independence Day", False),
        (dict(timezone="Asia/Calcutta"), "2023-11-12", "Diwali", True),
        (dict(timezone="Europe/Madrid"), "2017-01-01", "New Year's Day", True),  # a Sunday
        (dict(timezone="UTC", country="cn"), "2017-01-29", "day 2 of Chinese New Year", False),
        (dict(country="ES-MD"), "2019-05-02", "Madrid Day", False),
        (dict(holidays={"Fallas": ["2024-03-19"]}), "2024-03-18", "the eve of Fallas", False),
        (dict(timezone="UTC"), "2024-01-01", None, False),
        (dict(timezone="Europe/Madrid", country=""), "2024-01-01", None, False),
    ],
)
def test_days_are_named_by_the_country_or_the_user(settings, when, name, fireworks):
    calendar, day = calendar_on(when, **settings)
    assert (calendar.names.get(day), day in calendar.fireworks) == (name, fireworks)


def test_an_unknown_country_is_refused():
    with pytest.raises(InputError, match="`country` is 'Narnia'"):
        calendar_on("2024-01-01", country="Narnia")


def test_a_jump_on_a_festival_is_taken_back_and_a_days_own_year_teaches_nothing():
    calendar, day = calendar_on("2020-01-01", country="US")
    correction = HolidayCorrection(calendar=calendar, horizon=1)
    own_year = dict(day=[day - 1], error=[2.0], kind=[1], occasion=["New Year's Day"])
    days, jump, ones = day + np.array([0, 0, -1, 9]), np.array([[5], [0], [5], [5]]), np.ones(4)
    rows = Rows(jump, np.array(["jump"]), Cases(ones, days, ones, ones, 3 * ones, ones, ones, ones))
    fitted = {name: np.array(values) for name, values in own_year.items()}
    assert correction.predict(fitted, rows).tolist() == [-1, 0, 0, 0]


def test_a_users_festival_is_foreseen_and_named_and_the_day_after_does_not_inherit_it(lab):
    dates = ["2021-11-04", "2022-10-24", "2023-11-12", "2024-10-31"]
    table = lab.network(4, 4)
    usual = table["pm25"].mean()
    table.loc[table["date"].isin(pd.to_datetime(dates)), "pm25"] += 10 * usual
    days, errors = lab.days(table), []
    for holidays in ({}, {"Lights": dates}):
        models = lab.train(days, "2024-10-29", horizons=1, holidays=holidays)
        rows = lab.forecast(days, models, "2024-10-30", "2024-10-31", horizons=1, holidays=holidays)
        errors.append((rows["forecast"] - rows["observed"]).abs().groupby(rows["date"]).mean())
    assert (errors[1] < 0.4 * errors[0]).all(), errors
    reasons = rows.dropna(subset="observed").set_index("date")["reasons"]
    assert reasons["2024-10-31"].str.startswith("Lights (up)").all()
    assert reasons["2024-11-01"].str.contains("the day after Lights (down)", regex=False).all()
