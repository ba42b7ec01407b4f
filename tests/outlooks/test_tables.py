import pandas as pd
import pytest
from pytest import approx

from airspark.errors import InputError
from airspark.store.parts import LOOSE_PARTS


def run(hours, issued="2024-06-01 09:00", **columns):
    times = pd.Timestamp("2024-06-02") + pd.to_timedelta(hours, "h")
    return pd.DataFrame({"site": "north", "issued": issued, "time": times, **(columns or {"pm25": 1})})


def test_a_date_stands_for_24_hours_and_an_issue_date_counts_from_its_end(desk):
    rows = desk.north("site,issued,date,wind_speed,wind_direction,fog\nnorth,2024-06-01,2024-06-02,3,W,7\n")
    assert rows.to_dict("records") == [
        {"issued": "2024-06-02 00:00", "time": "2024-06-02 00:00", "hours": 24, "fog": 7}
        | {"wind_speed": 3, "west_wind": approx(3), "south_wind": approx(0, abs=1e-5)}
    ]


@pytest.mark.parametrize(
    ("times", "hours"),
    [
        ([0, 1, 2, 3, 6, 9, 12, 18, 24], [1, 1, 1, 3, 3, 3, 6, 6, 6]),
        ([0, 1, 2, 9, 10, 11], [1] * 6),
        ([0, 3, 6, 12, 15], [3] * 5),
        ([0, 24, 48], [24] * 3),
        ([5], [1]),
    ],
)
def test_a_row_lasts_for_its_runs_step_and_does_not_stretch_over_a_gap(desk, times, hours):
    assert desk.north(run(times))["hours"].tolist() == hours


def test_a_file_per_step_and_models_with_different_steps_make_one_outlook(desk):
    weather = [run([hour], temperature=hour) for hour in (0, 3, 6)]
    rows = desk.north(*weather, run(range(9), pm25=4))
    assert rows.dropna(subset="temperature")[["hours", "temperature"]].values.tolist() == [
        [3, 0],
        [3, 3],
        [3, 6],
    ]
    assert rows.dropna(subset="pm25")["hours"].tolist() == [1] * 9


def test_quarter_hours_are_averaged_and_their_rain_is_summed(desk):
    rows = desk.north(run([0, 0.25, 0.5, 0.75], temperature=[1, 2, 3, 6], precipitation=0.5))
    assert rows[["hours", "temperature", "precipitation"]].values.tolist() == [[1, 3, 2]]


def test_units_are_converted_and_missing_codes_are_not_values(desk):
    columns = {"temperature (K)": [283.15, -999], "mixing_height_km": 1.2, "o3_ugm3": 100}
    rows = desk.north(run([0, 1], **columns))
    assert rows["temperature"].tolist() == approx([10, float("nan")], nan_ok=True)
    assert (rows["mixing_height"][0], rows["o3"][0]) == approx((1200, 0.05097), rel=1e-3)


def test_times_in_utc_become_standard_time_and_need_a_time_zone(desk):
    text = "issued,time,pm25\n2024-06-01T00:00Z,2024-06-02T12:00Z,3\n"
    assert desk.north(text, timezone="Europe/Berlin").values.tolist() == [
        ["2024-06-01 01:00", "2024-06-02 13:00", 1, 3]
    ]
    with pytest.raises(InputError, match="set `timezone`"):
        desk.north(text)


def test_a_run_counts_from_the_end_of_its_delay(desk):
    paths = desk.write(run([0], temperature=1), "gfs.csv"), desk.write(run([0]), "cams.csv")
    assert set(desk.load(*paths, outlook_delay=4.5)["north"]["issued"]) == {"2024-06-01 13:30"}
    rows = desk.load(*paths, outlook_delay={"cams*": 10})["north"]
    assert rows["issued"].tolist() == ["2024-06-01 09:00", "2024-06-01 19:00"]
    assert rows["pm25"].notna().tolist() == [False, True]


def test_rows_with_no_site_serve_every_site_and_yield_to_its_own(desk):
    loaded = desk.load(
        desk.write(run([0], pm25=9)), desk.write(run([0], pm25=1, humidity=50).drop(columns="site"))
    )
    assert loaded["north"][["pm25", "humidity"]].values.tolist() == [[9, 50]]
    assert loaded["south"][["pm25", "humidity"]].values.tolist() == [[1, 50]]


def test_a_site_takes_the_rows_of_its_weather_station(desk):
    sites = desk.write("site,weather_station\nsouth,airport\n", "sites.csv")
    assert list(desk.load(desk.write(run([0]).assign(site="airport")), sites=sites)) == ["south"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            run([0]).assign(site="North"),
            r"none of its sites \(North\) is among the readings' \(north, south\)",
        ),
        (run([0]).drop(columns="issued"), "an outlook needs the columns `issued`"),
        (run([0]).drop(columns="pm25"), "no column of values"),
        (run([0, 1], pm25=["1", "high"]), r"line 3 \('high'\): unreadable number"),
        (run([0], issued="9999-12-31 00:00"), "line 2.*not between 1950 and 2100"),
        (run([0], no2=1), "name the unit of 'no2'"),
        (run([0, 1]).assign(site=["north", ""]), "line 3.*no site"),
    ],
)
def test_a_file_that_cannot_serve_is_named_with_its_fault(desk, text, message):
    with pytest.raises(InputError, match=rf"outlook-000\.csv.*{message}"):
        desk.north(text)


def test_a_mapping_reads_a_long_table_in_summer_time_whose_stamps_end_their_steps(desk):
    text = "Lauf;Zeit;Ort;Was;Wert\n" + "".join(
        f"01.06.2024 08:00;02.06.2024 {hour}:00;north;{name};{value}\n"
        for hour, name, value in [(10, "FF", "7,2"), (10, "DD", 180), (13, "FF", 0), (13, "HMIX", 900),
                                  (10, "HMIX", 400), (16, "HMIX", -1), (13, "DD", 0), (16, "FF", "k.A.")]
    )  # fmt: skip
    mapping = {"issued": "Lauf", "time": "Zeit", "site": "Ort", "variable": "Was", "value": "Wert"}
    mapping |= {"names": {"FF": "wind_speed", "DD": "wind_direction", "HMIX": "mixing_height"}}
    mapping |= {"units": {"wind_speed": "km/h"}, "missing": ["k.A.", -1], "decimal": ",", "date_order": "dmy"}
    mapping |= {"timezone": "Europe/Berlin", "stamp": "end"}
    rows = desk.north(text, formats=[mapping], timezone="Europe/Berlin")
    assert rows[["issued", "time", "hours", "mixing_height"]].values.tolist() == [
        ["2024-06-01 07:00", "2024-06-02 06:00", 3, 400],
        ["2024-06-01 07:00", "2024-06-02 09:00", 3, 900],
    ]
    assert rows["south_wind"][0] == approx(2)


def test_a_mapping_reads_a_column_per_site(desk):
    mapping = {"issued": "made", "time": "day", "column_per_site": "pm10"}
    loaded = desk.load(
        desk.write("made,day,north,south\n2024-06-01 09:00,2024-06-02,5,6\n"), formats=[mapping]
    )
    assert {site: rows[["hours", "pm10"]].values.tolist() for site, rows in loaded.items()} == {
        "north": [[24, 5]],
        "south": [[24, 6]],
    }


def test_many_files_are_merged_and_the_later_still_wins(desk):
    paths = [desk.write(run([0, number + 1], pm25=number)) for number in range(LOOSE_PARTS)]
    outlooks = desk.outlooks(*paths)
    assert len(outlooks.reader.parts) == 1
    assert outlooks.load(["north"])["north"]["pm25"].tolist() == [LOOSE_PARTS - 1, *range(LOOSE_PARTS)]


def test_some_days_can_be_loaded_alone(desk):
    outlooks = desk.outlooks(desk.write(run(range(96), pm25=range(96))))
    day = (pd.Timestamp("2024-06-03") - pd.Timestamp(0)).days
    assert outlooks.load(["north"], range(day, day + 1))["north"]["pm25"].tolist() == list(range(24, 48))
    assert outlooks.load(["north"], range(1)) == {}


@pytest.mark.parametrize("archive", ["wrf-cmaq", "friuli"])
def test_a_real_archive_comes_back_as_pandas_reads_it(desk, data_dir, archive):
    path = data_dir / archive / "forecasts.csv.gz"
    table = pd.read_csv(path)
    site = table["site"][0]
    desk.sites = {site: (45, 13)}
    rows, expected = desk.load(path, standard="eu")[site], table[table["site"] == site]
    expected = expected.dropna(subset=table.columns[3:], how="all").sort_values(["issued", "time"])
    assert (rows["time"] + ":00").tolist() == expected["time"].tolist()
    assert set(rows["hours"]) == {1}
    assert rows["no2"].tolist() == approx(expected["no2_ugm3"].tolist(), nan_ok=True)


def test_an_outlook_of_too_many_columns_is_refused(desk):
    names = ",".join(f"member{number}" for number in range(10_000))
    with pytest.raises(InputError, match="it has 10,002 columns, and an outlook may have 200"):
        desk.north(f"issued,time,{names}\n2024-01-01 06:00,2024-01-02 00:00{',1' * 10_000}\n")
