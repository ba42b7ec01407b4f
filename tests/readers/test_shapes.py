"""Wide tables, by a mapping."""

import pytest

from airspark.errors import InputError

DAY = "2024-03-20"


def rows_of(table):
    assert set(table["date"]) == {DAY}
    return table[["site", "pollutant", "value"]].values.tolist()


@pytest.mark.parametrize(
    ("spelling", "first"), [("{:02}", 0), ("{:02}h", 1), ("H{0:02}//H{0:02}", 1), ("{}:00", 1)]
)
def test_a_column_per_hour(save, read, spelling, first):
    header = ",".join(spelling.format(hour + first) for hour in range(24))
    path = save([f"Station,Date,{header},Mean", f"901,{DAY},{','.join(map(str, range(24)))},11.5"])
    [series] = read(path, formats=[{"site": "Station", "time": "Date", "column_per_hour": "pm25"}]).load(
        ["901"]
    )
    assert series.hourly["pm25"].tolist() == [list(range(24))]


def test_a_column_per_hour_with_flags_and_a_row_per_variable(save, daily, capsys):
    header = "id;what;y;m;d;" + ";".join(f"H{hour:02};V{hour:02}" for hour in range(1, 25))
    cells = ";".join(["00030;V"] * 19 + ["x;V"] + ["00000;N"] * 4)
    mapping = {"site": "id", "time": ["y", "m", "d"], "column_per_hour": True, "variable": "what"}
    mapping |= {"names": {"10": "pm10"}, "flag_columns": "V??", "valid": "V"}
    path = save([header, f"901;12;2024;03;20;{cells}", "", header, f"901;10;2024;03;20;{cells}"])
    assert rows_of(daily(path, formats=[mapping])) == [["901", "pm10", 30]]
    assert "line 5 ('x 10 V'): unreadable number" in capsys.readouterr().err
    with pytest.raises(InputError, match="24 columns numbered by hour"):
        daily(path, formats=[mapping | {"flag_columns": (), "valid": ()}])


def test_a_row_per_variable_with_a_column_per_site(save, daily):
    kinds = {"AQI": "80,81", "PM2.5": "30,", "PM2.5_24h": "33,34", "PM10": "70,71"}
    rows = [f"20240320,{hour},{kind},{cells}" for hour in range(24) for kind, cells in kinds.items()]
    mapping = {"time": ["date", "hour"], "column_per_site": True, "variable": "type"}
    assert rows_of(daily(save(["date,hour,type,1A,2A", *rows]), formats=[mapping])) == [
        ["1A", "pm10", 70],
        ["1A", "pm25", 30],
        ["2A", "pm10", 71],
    ]


@pytest.mark.parametrize(
    ("header", "cells"),
    [("A,A flag,B,B flag", "{},{},40,"), ("B flag,A flag,A,B", ",{1},{0},40"), ("A,qc,B,qc", "{},{},40,")],
)
def test_a_flag_beside_each_site_and_columns_to_leave_out(save, daily, header, cells):
    rows = [
        f"PM10,{DAY} {hour:02}:00,{cells.format(*((900, 'c') if hour > 19 else (20, '')))},11"
        for hour in range(24)
    ]
    mapping = {"time": "when", "column_per_site": "pm10", "ignore": ["kind", "TEMP"]}
    mapping |= {"flag_columns": ["* flag", "qc"], "invalid": "c"}
    table = daily(save([f"kind,when,{header},TEMP", *rows]), formats=[mapping])
    assert rows_of(table) == [["A", "pm10", 20], ["B", "pm10", 40]]


@pytest.mark.parametrize("corner", ["0", "", "Unnamed: 0", "#"])
def test_row_numbers_are_no_site(save, daily, corner):
    rows = [f"{hour + 1},{DAY} {hour:02}:00,10" for hour in range(24)]
    table = daily(
        save([f"{corner},Station,A", *rows]), formats=[{"time": "Station", "column_per_site": "pm25"}]
    )
    assert rows_of(table) == [["A", "pm25", 10]]


def test_names_above_units(save, daily):
    path, mapping = (
        save([",Site:,A", ",PM10_X,PM25_X", "Day,MG/M3,MG/M3", f"{DAY},0.05,0.02"]),
        {"time": "Day"},
    )
    with pytest.raises(InputError, match=r"two columns are called 'MG/M3'.*header_rows"):
        daily(path, formats=[mapping | {"columns": {"pm25": "MG/M3"}}])
    mapping |= {"site_id": "A", "header_rows": 2, "columns": {"pm25": "PM25_X MG/M3"}}
    assert rows_of(daily(path, formats=[mapping])) == [["A", "pm25", 20]]


def test_sites_above_their_variables(save, daily):
    path = save(["Day,A,,,B", ",PM10,NO2 (ppm),Benzene,PM10", f"{DAY},1,0.002,3,4"])
    table = daily(path, formats=[{"time": "Day", "header_rows": 2, "column_per_site": True}])
    assert rows_of(table) == [["A", "no2", 2], ["A", "pm10", 1], ["B", "pm10", 4]]
