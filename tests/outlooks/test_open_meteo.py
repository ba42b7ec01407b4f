import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from airspark.air.calendar import day_number
from airspark.cluster.mapper import LocalExecutor
from airspark.config import WeatherSettings, load_settings
from airspark.errors import InputError
from airspark.ingest import open_meteo
from airspark.ingest.open_meteo import CHEMISTRY, PAST_RUNS, Request
from airspark.ingest.outlooks import read_outlooks
from airspark.ingest.parse import read_files
from airspark.ingest.weather import fetch_weather

DAY = pd.Timedelta(days=1)


class Fetcher:
    """A network in Berlin's zone that issues at 14:00, which is 13:00 in UTC."""

    def __init__(self, desk, service):
        self.desk, self.service, self.first = desk, service, "2024-05-10"

    def prepare(self, **weather):
        folder = self.desk.folder
        self.settings = load_settings(
            store=str(folder / "store"),
            timezone="Europe/Berlin",
            issue_hour=14,
            weather=self.service.settings | weather,
        )
        rows = [f"{site},{self.first},5,{north},{east}\n" for site, (north, east) in self.desk.sites.items()]
        path = self.desk.write("site,date,pm25,latitude,longitude\n" + "".join(rows), "readings.csv")
        self.readings = read_files(LocalExecutor(), [path], str(folder / "scratch"), self.settings)

    def fetch(self, day=None, **weather):
        """The warnings of a night's fetch; `service.asked` has only its requests."""
        self.prepare(**weather)
        self.service.asked.clear()
        return fetch_weather(self.readings, self.settings, day_number(pd.Timestamp(day or self.service.now)))

    def rows(self, site="north"):
        outlooks = read_outlooks(
            LocalExecutor(), self.readings.network, str(self.desk.folder / "o"), self.settings
        )
        assert outlooks.failed == {}
        rows = outlooks.load([site])[site]
        return rows.assign(**{name: pd.to_datetime(rows[name], unit="s") for name in ("issued", "time")})

    def history(self):
        """The days of reanalysis that were asked for."""
        return [
            (each["start_date"], each["end_date"])
            for each in self.service.asked
            if each["path"] == "/v1/archive"
        ]


@pytest.fixture
def fetcher(desk, service):
    return Fetcher(desk, service)


def cost(asked):
    days = (pd.Timestamp(asked["end_date"]) - pd.Timestamp(asked["start_date"])).days + 1
    share = len(asked["hourly"].split(",")) / 10
    return len(asked["latitude"].split(",")) * max(1, share, share * days / 14)


def test_nothing_is_fetched_unless_it_is_configured(fetcher, service):
    fetcher.prepare()
    assert fetch_weather(fetcher.readings, fetcher.settings.model_copy(update={"weather": None})) == []
    assert service.asked == []


def test_the_latest_forecast_counts_from_its_fetch_and_is_in_the_readings_units(fetcher, service):
    service.weather = lambda variable, times, latitude, lead: (
        times.hour.to_numpy() if variable in ("precipitation", "temperature_2m") else 18.0
    )
    assert fetcher.fetch() == []
    row = fetcher.rows().set_index(["issued", "time"]).loc[("2024-06-01 14:20", "2024-06-04 10:00")]
    # The hour from 10:00 in Berlin ends at 10:00 in UTC. 18 km/h is 5 m/s, and 18 ug/m3 of CO is 0.0157 ppm.
    expected = {
        "precipitation": 10,
        "temperature": 9,
        "wind_speed": 5,
        "mixing_height": 18,
        "pm25": 18,
        "co": 0.01572,
    }
    assert row[list(expected)].to_dict() == approx(expected, rel=1e-3)


def test_a_fetch_long_after_the_issue_time_counts_from_when_it_was_made(fetcher, service):
    service.now = pd.Timestamp("2024-06-01 19:00")
    fetcher.fetch()
    rows = fetcher.rows()
    assert set(rows.dropna(subset="pm25")["issued"]) == {pd.Timestamp("2024-06-01 20:00")}
    in_time = rows.query("issued <= '2024-06-01 14:00'")["time"]
    assert set(pd.date_range("2024-06-01", "2024-06-04 23:00", freq="h")) <= set(in_time)


def test_no_value_counts_before_it_could_have_been_had(fetcher, service):
    service.now = pd.Timestamp("2024-08-01")
    fetcher.fetch("2024-06-01")
    assert not any(each["path"] == "/v1/air-quality" for each in service.asked)
    rows = fetcher.rows().dropna(subset="temperature")
    lead, wait = rows["temperature"] - 18, rows["issued"] - rows["time"]
    assert set(lead) == {0, 1, 2, 3, 4}
    assert (wait[lead == 0] == 7 * DAY).all()
    assert (wait + lead * DAY >= pd.Timedelta(hours=8))[lead > 0].all()


def test_a_past_run_that_is_yet_to_be_made_is_not_kept(fetcher, service):
    service.now = pd.Timestamp("2024-06-01 19:20")
    fetcher.fetch()
    assert fetcher.rows().query("temperature > 18")["issued"].max() == pd.Timestamp("2024-06-01 20:00")


def test_only_what_is_lacking_is_asked_for_and_near_sites_share_it(fetcher, service, desk):
    desk.sites["next door"] = (48.21, 11.63)
    fetcher.fetch()
    assert {(each["latitude"], each["longitude"]) for each in service.asked} == {("47.1,48.2", "11.4,11.6")}
    assert fetcher.rows("next door").equals(fetcher.rows("north"))
    fetcher.fetch()
    assert service.asked == []
    service.now += DAY
    fetcher.fetch()
    assert fetcher.history() == [("2024-05-26", "2024-05-26")]
    assert sorted(each["start_date"] for each in service.asked)[1] == "2024-06-01"
    desk.sites["new"] = (50, 8)
    fetcher.fetch()
    assert {each["latitude"] for each in service.asked} == {"50.0"}


def test_a_long_history_keeps_within_the_limits_and_resumes(fetcher, service, monkeypatch):
    monkeypatch.setattr(open_meteo, "FREE_CALLS", {60: 60, 3600: 140, 86_400: 400})
    fetcher.first = "2023-06-01"
    [warning] = fetcher.fetch(free_limits=True)
    assert "no older weather (the hour's free calls are spent)" in warning
    calls = pd.Series(map(cost, service.asked), [each["at"] for each in service.asked])
    assert 70 < calls.sum() <= 140
    assert calls.rolling("60s").sum().max() <= 60
    first = fetcher.history()
    service.now += pd.Timedelta(hours=2)
    assert fetcher.fetch(free_limits=True) == []
    days = [day for span in first + fetcher.history() for day in pd.date_range(*span)]
    assert sorted(days) == list(pd.date_range("2023-05-31", "2024-05-25"))


@pytest.mark.parametrize(
    ("fault", "seconds"),
    [
        ((429, {"error": True, "reason": "Minutely API request limit exceeded."}), 60),
        ((429, b"", [("Retry-After", "17")]), 17),
        ((502, b"<html>"), 1),
        ((200, b'{"hourly": {"ti'), 1),
    ],
)
def test_a_passing_fault_is_waited_out(fetcher, service, fault, seconds):
    service.fault = lambda asked: fault if len(service.asked) == 1 else None
    assert fetcher.fetch() == []
    assert (service.asked[1]["at"] - service.asked[0]["at"]).seconds == seconds


@pytest.mark.parametrize(
    ("fault", "said", "requests"),
    [
        ((429, {"error": True, "reason": "Daily API request limit exceeded."}), "Daily API request limit", 1),
        ((400, {"error": True, "reason": "Cannot initialize"}), "status 400, Cannot initialize", 4),
        ((503, b""), "status 503", 6),
        ((200, {"hourly": {}}), "not what was asked for", 4),
        ((200, [7, 7]), "not what was asked for", 4),
    ],
)
def test_a_lasting_fault_is_one_warning_and_the_next_run_makes_up_for_it(
    fetcher, service, fault, said, requests
):
    service.fault = lambda asked: fault
    [warning] = fetcher.fetch()
    assert (said in warning, len(service.asked)) == (True, requests)
    service.fault = lambda asked: None
    assert fetcher.fetch() == []
    assert fetcher.history() == [("2024-05-09", "2024-05-25")]


def test_a_server_that_is_down_is_a_warning(fetcher, service):
    service.shutdown()
    service.server_close()
    [warning] = fetcher.fetch()
    assert "refused" in warning


def test_nulls_are_no_values_and_recent_ones_are_asked_for_again(fetcher, service):
    def patchy(variable, times, latitude, lead):
        lacking = "2m" not in variable or latitude > 48
        return np.where(lacking | (times.normalize() == "2024-05-24"), np.nan, 18.0)

    whole, service.weather = service.weather, patchy
    [warning] = fetcher.fetch()
    assert "no chemistry (it has only nulls)" in warning
    assert set(fetcher.rows("south").columns[3:]) == {"temperature", "dew_point", "humidity"}
    service.weather = whole
    assert fetcher.fetch() == []
    assert sorted(fetcher.history()) == [("2024-05-18", "2024-05-25"), ("2024-05-24", "2024-05-24")]


def test_sites_with_no_position_are_named(fetcher, desk):
    desk.sites["north"] = ("", "")
    assert fetcher.fetch() == ["No weather is fetched for sites with no position: north."]
    desk.sites["south"] = ("", "")
    with pytest.raises(InputError, match="needs the sites' `latitude`"):
        fetcher.fetch()


def test_a_key_goes_to_the_customers_host_and_to_no_other(monkeypatch):
    monkeypatch.setenv("OPEN_METEO_API_KEY", "secret")
    request = Request(PAST_RUNS, ("@1.0,2.0",), range(1), (1,))
    paying, own = (
        open_meteo.Client(WeatherSettings(source="open-meteo", url=url), [])
        for url in (None, "http://127.0.0.1")
    )
    assert paying.address(request).startswith(
        "https://customer-previous-runs-api.open-meteo.com/v1/forecast?"
    )
    assert ("apikey=secret" in paying.address(request), "secret" in own.address(request)) == (True, False)


@pytest.mark.parametrize(
    ("name", "asked", "column", "first"),
    [
        (
            "retyped_previous_runs",
            Request(PAST_RUNS, ("@",), range(1), (2,)),
            "temperature (°C)",
            "2026-10-02 00:00",
        ),
        ("air-quality-28475d", Request(CHEMISTRY, ("@",), range(1)), "co (μg/m³)", "2022-12-31 16:00"),
    ],
)
def test_real_replies_are_understood(data_dir, name, asked, column, first):
    reply = json.loads(Path(data_dir, "formats/open-meteo", f"{name}.json").read_text())
    theirs = reply["hourly"].get("temperature_2m_previous_day2") or reply["hourly"]["carbon_monoxide"]
    rows = asked.rows(reply, now=2**40).dropna(subset=column)
    assert rows[column].tolist() == [value for value in theirs if value is not None]
    start = pd.Timestamp(first) + pd.Timedelta(hours=[value is not None for value in theirs].index(True))
    assert pd.Timestamp(rows["time"].iloc[0], unit="s") == start


def test_a_plan_without_the_archives_still_gets_its_forecast_and_no_banner(
    fetcher, service, monkeypatch, capsys
):
    monkeypatch.setattr(
        open_meteo.Client, "key", property(lambda _: "standard", lambda *_: None), raising=False
    )
    refusal = 403, {"error": True, "reason": "Forbidden"}
    service.fault = lambda asked: refusal if "archive" in asked["path"] or "_day" in asked["hourly"] else None
    assert fetcher.fetch() == []
    assert "plan has no past runs" in capsys.readouterr().err
    assert (len(service.asked), fetcher.rows()["temperature"].max()) == (4, 18)


def test_a_reply_that_trickles_is_a_warning(fetcher, service, monkeypatch):
    def trickle(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        for _ in range(10):
            time.sleep(0.02)
            handler.wfile.write(b" ")

    monkeypatch.setattr(service.RequestHandlerClass, "do_GET", trickle)
    monkeypatch.setattr(open_meteo, "TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(service, "handle_error", lambda *_: None)
    assert "timed out" in " ".join(fetcher.fetch())
