"""Any logger's export, by a mapping in the config."""

import pandas as pd
import pytest
from pydantic import ValidationError

from airspark.errors import InputError
from airspark.readers.settings import Mapping

DAY = "2024-03-20"


def test_a_long_table_with_its_own_names_flags_and_codes(save, daily):
    cells = ["20;1"] * 18 + ["0;9"] * 3 + ["985;1"] * 2 + ["Calib;1"]
    rows = [
        f"Süd;20.03.2024;{hour};{name};{cell}"
        for name in ("Feinstaub", "Benzol")
        for hour, cell in enumerate(cells, 1)
    ]
    mapping = {"site": "Ort", "time": ["Tag", "Stunde"], "stamp": "end", "variable": "Stoff", "value": "Wert"}
    mapping |= {
        "names": {"Feinstaub": "pm10"},
        "flag": "Q",
        "valid": [1],
        "missing": [985, "Calib"],
        "encoding": "cp1252",
    }
    path = save("\n".join(["Ort;Tag;Stunde;Stoff;Wert;Q", *rows]).encode("cp1252"))
    assert daily(path, formats=[mapping])[["site", "date", "pollutant", "value"]].values.tolist() == [
        ["Süd", DAY, "pm10", 20]
    ]


def test_a_column_per_site(save, daily):
    mapping = {"time": "When", "column_per_site": "no2", "units": {"no2": "ppm"}}
    table = daily(save(["When,007,Harbour", f"{DAY},0.011,0.022"]), formats=[mapping])
    assert table[["site", "value"]].values.tolist() == [["007", 11], ["Harbour", 22]]


def test_quarter_hours_stamped_by_their_end_in_utc(save, values):
    ends = pd.date_range(f"{DAY} 05:15", periods=96, freq="15min")
    rows = [f"{end},{106 if end == ends[-1] else 10},ok" for end in ends]
    mapping = {
        "time": "ts",
        "stamp": "end",
        "timezone": "UTC",
        "columns": {"pm25": "fine"},
        "flags": {"pm25": "q"},
        "invalid": "bad",
    }
    assert values(save(["ts,fine,q", *rows]), formats=[mapping], timezone="America/New_York") == {DAY: 11}


def test_a_mapping_applies_only_to_its_files(save, daily):
    mappings = [
        {"files": f"{name}*", "site_id": name, "time": "d", "columns": {"pm10": "v"}} for name in "ab"
    ]
    table = daily(save(["d,v", f"{DAY},1"], "a1.csv"), save(["d,v", f"{DAY},2"], "B1.csv"), formats=mappings)
    assert table[["site", "value"]].values.tolist() == [["a", 1], ["b", 2]]


def test_a_single_midnight_needs_its_period(save, values):
    path, mapping = save(["d,v", f"{DAY} 00:00,1"]), {"time": "d", "columns": {"pm10": "v"}}
    with pytest.raises(InputError, match="period"):
        values(path, formats=[mapping])
    assert values(path, formats=[mapping | {"period": "day"}]) == {DAY: 1}


def test_a_given_date_order_is_not_overruled(save, daily):
    mapping = {"time": "d", "date_order": "mdy", "columns": {"pm10": "v"}}
    with pytest.raises(InputError, match=r"line 2.*another order"):
        daily(save(["d,v", "20/03/2024,1"]), formats=[mapping])


def test_an_unknown_file_is_refused_with_its_columns_and_the_way_forward(save, values):
    path = save(["Logger export", "Monitor,Sample Date,PM10 conc,Battery", f"7,{DAY},12,3.3"])
    with pytest.raises(InputError, match=r"Monitor, Sample Date, PM10 conc, Battery(.|\n)*airspark init"):
        values(path)


def test_a_mapping_that_does_not_fit_names_the_missing_column(save, daily):
    with pytest.raises(InputError, match="needs: dust"):
        daily(save(["d,v", f"{DAY},1"]), formats=[{"time": "d", "columns": {"pm10": "dust"}}])


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({}, "exactly one of"),
        ({"columns": {"radon": "x"}}, "'radon' is not one of"),
        ({"columns": {"co": "x"}, "units": {"co": "m/s"}}, "not a unit of co"),
        ({"columns": {"pm10": "x"}, "flag": "q"}, "`valid` or `invalid`"),
        ({"columns": {"pm10": "x"}, "timezone": "Mars/Olympus"}, "not a time zone"),
    ],
)
def test_a_faulty_mapping_is_explained(entry, message):
    with pytest.raises(ValidationError, match=message):
        Mapping(time="t", **entry)
