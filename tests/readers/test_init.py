"""`airspark init`, and the kinds of file that are easy to misread."""

import io
import os
import pty
import sys

import numpy as np
import pandas as pd
import pytest

from airspark.cli import main
from airspark.config import load_settings
from airspark.errors import InputError

DAY, NEXT, THIRD = "2024-03-20", "2024-03-21", "2024-03-22"
ZONE = "--timezone", "Europe/Vienna"


def table(header, row, count=24, start=DAY):
    """`row` takes an hour's number and its time."""
    times = pd.date_range(start, periods=count, freq="h")
    return [header, *(row(number, time) for number, time in enumerate(times))]


def by_site(daily):
    return dict(zip(daily["site"], daily["value"], strict=True))


def flagged(first, second, mark="x", good=""):
    def row(hour, time):
        return f"{time},{700 if hour < 3 else 14},{mark if hour < 3 else good},33,{good}"

    return table(f"stamp,{first},{first} k,{second},{second} k", row)


@pytest.fixture
def init(tmp_path, capsys, monkeypatch):
    """Runs the command with no terminal. Gives its settings, or None if it refused, and all it printed."""
    monkeypatch.setattr(sys, "stdin", io.StringIO())

    def run(*arguments):
        out = tmp_path / f"config-{len(list(tmp_path.iterdir()))}.toml"
        with pytest.raises(SystemExit) as stopped:
            main(["init", *arguments, "--out", str(out)])
        assert stopped.value.code == (0 if out.exists() else 2)
        return load_settings(str(out)) if out.exists() else None, "".join(capsys.readouterr())

    return run


@pytest.fixture
def drafted(init, daily):
    """The daily values under the config that `init` writes."""

    def run(path, *options, pollutant="pm25"):
        settings, shown = init(path, "--pollutant", pollutant, *(options or ZONE))
        assert settings, shown
        return daily(*settings.inputs, settings=settings)

    return run


@pytest.mark.parametrize("flags", [("x", ""), ("9", "0"), ("bad", "ok")])
def test_flags_are_never_sites(save, daily, drafted, flags):
    path = save(flagged("Mill", "Quay", *flags))
    with pytest.raises(InputError, match=r"'Mill k'.*`flag_columns`"):
        daily(path, formats=[{"time": "stamp", "column_per_site": "pm25"}])
    assert by_site(drafted(path)) == {"Mill": 14, "Quay": 33}


@pytest.mark.parametrize(("name", "step"), [("FID", 3), ("Counter", 1)])
def test_a_row_number_is_no_site(save, daily, drafted, name, step):
    path = save(table(f"stamp,Mill,{name},Quay", lambda hour, time: f"{time},14,{800 + step * hour},33"))
    mapped = daily(path, formats=[{"time": "stamp", "column_per_site": "pm25"}])
    assert by_site(mapped) == by_site(drafted(path)) == {"Mill": 14, "Quay": 33}


@pytest.mark.parametrize("title", ["PM2.5 rolling 24h", "PM2.5 (ug/m3)"])
def test_running_means_give_the_days_own_mean(save, drafted, title):
    hours = pd.Series(np.repeat([12.0, 12, 60, 12, 36, 12], 24))
    means = hours.rolling(24, min_periods=1).mean()
    path = save(table(f"site,time,{title}", lambda hour, time: f"A,{time},{means[hour]}", len(hours)))
    assert drafted(path)["value"].tolist() == pytest.approx([12, 12, 60, 12, 36, 12])


def test_a_pollutants_name_with_a_code_is_named(save, daily, drafted, capsys):
    path = save(table("Post,At,Kind,Result", lambda _, time: f"A,{time},PM10-81102,27"))
    daily(path, formats=[{"site": "Post", "time": "At", "variable": "Kind", "value": "Result"}])
    assert "'27 PM10-81102'): a name that only begins" in capsys.readouterr().err
    assert drafted(path, pollutant="pm10")["value"].tolist() == [27]


@pytest.mark.parametrize("zone", ["America/Denver", "UTC"])
def test_unmarked_utc_is_asked_about(save, init, drafted, zone):
    def row(hour, time):
        return f"5,39.7,-105,{time.isoformat()},{44 if 24 <= hour < 48 else 8}"

    path = save(table("device,lat,lon,stamp,PM2.5", row, 72, f"{DAY} 07:00"))
    settings, shown = init(path)
    assert settings is None and "--timezone" in shown
    assert drafted(path, "--timezone", zone)["value"].tolist() == [8, 44, 8]


def test_a_clock_that_skips_an_hour_has_summer_time(save, init):
    times = pd.date_range("2024-03-30", periods=72, freq="h", tz="Europe/Vienna").tz_localize(None)
    settings, _ = init(save(["stamp,PM10 ug/m3", *(f"{time},20" for time in times)]), *ZONE)
    assert settings.formats[0].timezone == "Europe/Vienna"


def test_index_numbers_become_concentrations(save, init, drafted):
    path = save(["date,pm25", f"{DAY},50", f"{NEXT},101", f"{THIRD},168"])
    settings, shown = init(path)
    assert settings is None and "--set units.pm25=" in shown
    found = drafted(path, "--set", "units.pm25=AQI")
    assert found["aqi"].tolist() == [50, 101, 168]
    assert found["value"].tolist() == pytest.approx([9, 35.5, 79.75], abs=0.3)  # by EPA's table


def test_a_time_format_in_the_header(save, drafted):
    path = save(["Date (DDMMYY);Time (HHMM);soot", "200324;0000;7,5", "210324;0000;8,5", "220324;0000;9,5"])
    assert drafted(path)[["date", "value"]].values.tolist() == [[DAY, 7.5], [NEXT, 8.5], [THIRD, 9.5]]


def test_an_odd_time_needs_its_format(save, daily, init, drafted):
    path = save(["site,time,pm25", *(f"A,<20/03/24 {hour:02}h>,6" for hour in range(1, 25))])
    with pytest.raises(InputError, match="`time_format`"):
        daily(path)
    assert "--set time_format=" in init(path)[1]
    found = drafted(path, "--set", "time_format=<%d/%m/%y %Hh>")
    assert found[["date", "value"]].values.tolist() == [[DAY, 6]]


@pytest.mark.parametrize(("title", "options"), [("ts", ()), ("t", ("--set", "time=t"))])
def test_unix_times_need_no_format(save, drafted, title, options):
    rows = table(f"site,{title},pm25", lambda _, time: f"A,{time.value // 10**6},6", start="2024-03-19 23:00")
    assert drafted(save(rows), *ZONE, *options)[["date", "value"]].values.tolist() == [[DAY, 6]]


def test_an_hour_written_as_a_range(save, init, drafted):
    path = save(table("site,date,hour,pm25", lambda n, _: f"A,20.03.2024,{n:02}:00 - {n + 1:02}:00,{n % 4}"))
    refusal = init(path, *ZONE)[1]
    assert "'20.03.2024 00:00 - 01:00'" in refusal and "such as /" not in refusal
    found = drafted(path, *ZONE, "--set", "time_format=%d.%m.%Y %H:%M - %f:00")
    assert found[["date", "value"]].values.tolist() == [[DAY, 1.5]]


def test_oddly_spelled_hours_are_not_sites(save, init, drafted):
    path = save(table("Stationscode;Datum;Uhrzeit;Messwert", lambda n, _: f"B1;20.03.2024;'{n + 1:02}:00';9"))
    assert "--set time_format=" in init(path, *ZONE, "--pollutant", "pm25")[1]
    assert by_site(drafted(path, *ZONE, "--set", "time_format=%d.%m.%Y '%H:%M'")) == {"B1": 9}


def test_a_sensors_number_is_not_a_column_of_readings(save, drafted):
    path = save(table("IdSensore,Data,Valore,idOperatore", lambda _, time: f"5504,{time},12,1"))
    assert by_site(drafted(path)) == {"5504": 12}


@pytest.mark.parametrize(
    "titles",
    ["Registros validados;Registros preliminares;Registros no validados", "validated;draft;unvalidated"],
)
def test_readings_that_start_blank_are_not_flags(save, drafted, titles):
    def row(number, time):
        cells = ["", "", ""]
        cells[number // 240] = str(10 + number % 24)
        return ";".join([str(time), *cells])

    assert drafted(save(table(f"fecha;{titles}", row, 720)))["value"].tolist() == [21.5] * 30


def test_flags_that_are_numbers_of_two_digits(save, drafted):
    def row(hour, time):
        return f"{time},{700 if hour < 3 else 14},{99 if hour < 3 else 10},33,10"

    assert by_site(drafted(save(table("stamp,Elm,Elm flag,Oak,Oak flag", row)))) == {"Elm": 14, "Oak": 33}


def test_columns_about_the_day_or_the_network_are_not_sites(save, drafted):
    header = "stamp,Day of year,Elm,Elm capture (%),Oak,Network average,Limit value"
    path = save(table(header, lambda _, time: f"{time},80,14,100,30,22,50"))
    assert by_site(drafted(path)) == {"Elm": 14, "Oak": 30}


def test_a_site_that_looks_like_flags_can_be_declared_none(save, init, drafted):
    path = save(
        table("stamp,Elm,Elm Park", lambda n, time: f"{time},14,{n % 24 + 10 if n >= 240 else ''}", 264)
    )
    assert "`flag_columns`" in init(path, *ZONE, "--pollutant", "pm25")[1]
    assert by_site(drafted(path, *ZONE, "--set", "flag_columns=[]")) == {"Elm": 14, "Elm Park": 21.5}


def test_the_first_filled_column_counts(save, values, drafted):
    path = save(["day,final,draft", f"{DAY},5,50", f"{NEXT},,6", f"{THIRD},7,"])
    found = values(path, formats=[{"time": "day", "columns": {"pm25": ["final", "draft"]}}])
    assert found == {DAY: 5, NEXT: 6, THIRD: 7}
    assert drafted(save(["day,final,draft", f"{DAY},5,", f"{NEXT},,6"]))["value"].tolist() == [5, 6]


def test_hours_by_a_twelve_hour_clock(save, init, read):
    clock = [12, *range(1, 12)] * 2
    rows = [["Day", *clock], ["", *["am"] * 12, *["pm"] * 12], [DAY, *range(24)]]
    path = save([",".join(map(str, row)) for row in rows], "Mill.csv")
    settings, _ = init(path, "--pollutant", "pm10", *ZONE)
    assert next(read(path, formats=settings.formats).load(["Mill"])).hourly["pm10"].tolist() == [[*range(24)]]


def test_local_times_and_starts_are_preferred(save, init):
    header = "Monitor,Date (UTC),To Date,From Date,PM2.5 (ug/m3)"
    settings, _ = init(save(table(header, lambda _, time: f"A,{time},{time},{time},9")), *ZONE)
    assert settings.formats[0].time == ("From Date",)


def test_it_shows_what_was_read_and_left_out(save, init):
    def row(hour, time):
        return f"Mill,{time:%d.%m.%Y %H:%M},{40 if hour == 7 else 10},3.3,25"

    path = save(["Logger 4", *table("Station,Zeit,Staub PM10,Battery,NO2", row, 48)], "log [1].csv")
    settings, shown = init(path, *ZONE)
    assert settings.inputs == (path,)
    assert f"Mill {DAY} {NEXT} 100% 10 40 2" in " ".join(shown.split())
    assert "Mean 10 10 15 10 10 10 10 10" in " ".join(shown.split())
    assert "Left out: column 'Battery', column 'NO2'." in shown
    assert "--set units.no2=" in init(path, "--pollutant", "no2", *ZONE)[1]


def test_a_mapping_that_is_tied_to_a_name_says_so(save, init, daily):
    lines = table("stamp,Mill,Quay", lambda _, time: f"{time},14,33")
    settings, shown = init(save(lines, "history.csv"), "--pollutant", "pm25", *ZONE)
    assert "The mapping for history.csv reads no file of another name" in shown
    with pytest.raises(InputError, match=r'columns fit .*`files = "history.csv"`, but its name does not'):
        daily(save(lines, "today.csv"), settings=settings)


@pytest.mark.parametrize("out", ["air.toml", "conf/air.toml"])
def test_a_folder_can_be_moved_with_its_config(save, tmp_path, monkeypatch, capsys, out):
    save(table("site,time,pm25", lambda _, time: f"Mill,{time},14"), "inbox/a.csv")
    monkeypatch.chdir(tmp_path / "in")
    with pytest.raises(SystemExit):
        main(["init", "inbox", *ZONE, "--set", "clock=standard", "--out", out])
    assert f"airspark run inbox --config {out}" in capsys.readouterr().out
    moved = (tmp_path / "in").rename(tmp_path / "moved")
    monkeypatch.chdir(tmp_path)
    assert load_settings(str(moved / out)).inputs == (str(moved / "inbox"),)


def test_it_asks_at_a_terminal(save, init, monkeypatch):
    path = save(table("Station,Zeit,NO2", lambda _, time: f"Mill,{time},25"))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"Asia/Tokyo\nUTC\nppb\n")
    with open(terminal) as stdin, open(keyboard):
        monkeypatch.setattr(sys, "stdin", stdin)
        settings, _ = init(path)
    [mapping] = settings.formats
    assert (settings.timezone, mapping.timezone, mapping.units) == ("Asia/Tokyo", "UTC", {"no2": "ppb"})


@pytest.mark.parametrize(
    "option", ["site=Nowhere", "time=Never", "colour=red", "a b=1", "clock=Mars", "units=3", "timezone=x"]
)
def test_a_bad_answer_writes_nothing(save, init, option):
    path = save(table("Station,Zeit,PM10", lambda _, time: f"Mill,{time},25"))
    assert init(path, *(() if "zone" in option else ZONE), "--set", option)[0] is None


def test_it_overwrites_nothing(save):
    path = save(["site,date,pm10", f"A,{DAY},5"])
    with pytest.raises(SystemExit) as stopped:
        main(["init", path, "--out", path])
    assert stopped.value.code == 2
    assert pd.read_csv(path)["pm10"].tolist() == [5]


def test_flags_stay_with_sites_that_share_a_number(save, daily):
    mapping = {"time": "stamp", "column_per_site": "pm25", "flag_columns": "* k", "valid": [""]}
    assert by_site(daily(save(flagged("N7", "WEST7")), formats=[mapping])) == {"N7": 14, "WEST7": 33}


def test_running_means_in_utc_end_with_the_local_day(save, values):
    path = save(table("t,PM10 moving mean", lambda hour, time: f"{time},{hour + 1}", 48))
    mapping = {"time": "t", "timezone": "UTC", "columns": {"pm10": "PM10 moving mean"}}
    with pytest.raises(InputError, match="`averaging_hours`"):
        values(path, formats=[mapping])
    found = values(path, formats=[mapping | {"averaging_hours": 24}], timezone="Asia/Tokyo")
    assert found == {DAY: 15, NEXT: 39}


def test_the_highest_running_8_hours_count_on_a_complete_day(save, values):
    path = save(table("t,v", lambda hour, time: f"{time},{2 + (hour == 17)}", 30))
    mapping = {"time": "t", "columns": {"co": "v"}, "units": {"co": "ppm"}, "averaging_hours": 8}
    assert values(path, formats=[mapping]) == {DAY: 3}


@pytest.mark.parametrize("end", ["2021-12-31", "2021-01-31", "2021-01-07"])
def test_means_of_longer_periods_are_no_daily_values(save, daily, end):
    path = save(["id,from,to,v", f"A,2021-01-01,{end},17", f"B,2021-01-01,{end},19"])
    with pytest.raises(InputError, match="'to' each row covers several days"):
        daily(path, formats=[{"site": "id", "time": "from", "period": "day", "columns": {"pm10": "v"}}])


def test_a_sensor_at_its_ceiling_gives_no_day(save, daily):
    def row(hour, time):
        return f"A,{time},{'1999.9,999.9' if 30 <= hour < 41 else f'{20 + hour % 3},{9 + hour % 3}'}"

    assert set(daily(save(table("site,time,pm10,pm25", row, 72)))["date"]) == {DAY, THIRD}


@pytest.mark.parametrize(("column", "value"), [("co_ppb", 0.4), ("o3_ppb", 0.03), ("pm10", 0.02)])
def test_values_a_thousand_times_too_low_are_refused(save, daily, column, value):
    with pytest.raises(InputError, match=r"no outdoor air.*unit"):
        daily(save(table(f"site,time,{column}", lambda _, time: f"A,{time},{value}")))


def test_a_unit_inside_a_long_header(save, read):
    path = save(table("site,time,Nitrogen dioxide (NO₂) hourly average in ppm", lambda _, t: f"A,{t},0.02"))
    assert next(read(path).load(["A"])).hourly["no2"].tolist() == [[20] * 24]


def test_two_columns_of_one_variable_are_named(save, daily):
    with pytest.raises(InputError, match=r"'PM2\.5' and 'pm25'"):
        daily(save(["site,date,PM2.5,pm25", f"A,{DAY},1,2"]))


def test_a_mapped_name_wins(save, values):
    rows = table("t,what,v", lambda _, time: f"{time},PM2.5,90\n{time},fine,12")
    mapping = {"time": "t", "variable": "what", "value": "v", "names": {"fine": "pm25"}}
    assert values(save(rows), formats=[mapping]) == {DAY: 12}
