"""Agencies' own files, against EPA's values or a calculation in pandas."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from airspark.air.plausibility import stuck_hours
from airspark.config import load_settings

CONF = Path(__file__).parents[2] / "conf"
KEY = ["site", "pollutant", "date"]
HOUR = pd.Timedelta(hours=1)
PER_UGM3 = {
    "so2": 24.4654 / 64.066,
    "no2": 24.4654 / 46.0055,
    "o3": 0.0244654037 / 47.9982,
    "co": 0.0244654 / 28.0101,
}
EVENT = {"pm10": 155, "pm25": 35.5, "so2": 76, "no2": 101, "o3": 0.071, "co": 9.5}


def us_days(hourly, pollutant):
    """One site's daily values, from a series indexed by the hours' starts."""
    hourly = hourly.reindex(
        pd.date_range(hourly.index.min().floor("D"), hourly.index.max().floor("D") + 31 * HOUR, freq="h")
    )
    if pollutant in ("pm10", "pm25"):
        days = hourly.resample("D")
        return days.mean()[(days.count() >= 18) | (days.sum() / 24 >= EVENT[pollutant])]
    length, needed = (1, 18) if pollutant in ("so2", "no2") else (8, 18)
    if pollutant == "o3":
        hourly = np.trunc(hourly * 1000 + 1e-6) / 1000
    windows = hourly.rolling(length, min_periods=1)
    table = pd.DataFrame(
        {"mean": windows.mean().where(windows.count() >= 0.75 * length), "least": windows.sum() / length}
    )
    if pollutant == "o3":
        table, needed = table.shift(-7, "h").between_time("07:00", "23:00"), 13
    days = table.resample("D")
    complete, highest = days["mean"].count() >= needed, days.max()
    exceeds = (highest["least"] >= EVENT[pollutant]) & (
        hourly.resample("D").count().reindex(highest.index) > 0
    )
    return highest["mean"].where(complete, highest.max(axis=1).where(exceeds)).dropna()


def from_hours(long):
    """`long` has site, pollutant, time and value, the last in the standard's units."""
    groups = long.dropna().groupby(["site", "pollutant"])
    days = {key: us_days(rows.groupby("time")["value"].mean(), key[1]) for key, rows in groups}
    return pd.concat(days, names=KEY).rename("value").reset_index()


def from_ugm3(long):
    return long.assign(value=long["value"] * long["pollutant"].map(PER_UGM3).fillna(1))


def melted(wide, names):
    return wide.rename(columns=names).melt(["site", "time"], list(names.values()), "pollutant")


def assert_same(table, expected, column="value"):
    expected = expected.assign(date=pd.to_datetime(expected["date"]).dt.strftime("%F")).sort_values(KEY)
    assert len(table) and table[KEY].values.tolist() == expected[KEY].values.tolist()
    np.testing.assert_allclose(table[column], expected[column], rtol=1e-5, atol=1e-9)


def epa_download(paths):
    table = pd.concat(
        pd.read_csv(path, dtype=str).rename(columns=lambda name: name.lower().replace("_", " "))
        for path in paths
    )
    [value] = [name for name in table if "concentration" in name]
    own = pd.DataFrame(
        {
            "site": table.filter(like="site id").iloc[:, 0].str.replace("-", "").str.zfill(9),
            "pollutant": value.split()[-2].replace(".", "").replace("ozone", "o3"),
            "date": pd.to_datetime(table["date"], format="%m/%d/%Y"),
            "poc": table["poc"].astype(int),
            "value": table[value].astype(float),
            "aqi": pd.to_numeric(table["daily aqi value"], errors="coerce"),
        }
    )
    return own.sort_values("poc").drop_duplicates(KEY)


def test_epas_own_index_is_reproduced_on_every_site_day(data_dir, daily):
    michigan = sorted(data_dir.glob("formats/epa-download/michigan-*"))
    assert len(michigan) == 6
    for paths in [sorted(data_dir.glob("hawaii-so2/*")), *([path] for path in michigan)]:
        assert_same(daily(*paths), epa_download(paths), "aqi")


def test_epa_downloads_keep_epas_values(data_dir, daily):
    for path in data_dir.glob("formats/epa-download/*"):
        assert_same(daily(path), epa_download([path]))
    assert_same(daily(data_dir / "us-pm25"), epa_download(data_dir.glob("us-pm25/*")))


@pytest.mark.parametrize(
    ("name", "site", "pollutant", "column"),
    [
        ("epa-pregenerated/daily_ozone_17_023_0001_2021.csv", "170230001", "o3", "1st Max Value"),
        ("epa-monitor/daily_so2_17_031_0076_2021.csv", "170310076", "so2", "First Maximum Value"),
        ("epa-monitor/daily_pm25_17_031_6005_2021.csv", "170316005", "pm25", "Arithmetic Mean"),
    ],
)
def test_epa_summaries_keep_the_values_that_epa_indexed(data_dir, daily, name, site, pollutant, column):
    table = pd.read_csv(data_dir / "formats" / name).query("AQI != '.'").sort_values("POC")
    dates = table.filter(regex=r"Date .?Local").iloc[:, 0]
    expected = pd.DataFrame({"site": site, "pollutant": pollutant, "date": dates, "value": table[column]})
    assert_same(daily(data_dir / "formats" / name), expected.drop_duplicates("date"))


def test_epa_weather_is_converted(data_dir, read):
    path = data_dir / "formats/epa-pregenerated/daily_temp_17_023_0001_2021.csv"
    [series] = read(str(path.parent)).load(["170230001"])
    np.testing.assert_allclose(
        series.published["temperature"], (pd.read_csv(path)["Arithmetic Mean"] - 32) / 1.8, atol=1e-9
    )
    assert set(series.published) == {"o3", "temperature", "pressure"}


def test_beijing(data_dir, daily):
    wide = pd.concat(map(pd.read_csv, data_dir.glob("beijing/*"))).rename(columns={"station": "site"})
    wide["time"] = pd.to_datetime(wide[["year", "month", "day", "hour"]])
    names = {name: name.lower().replace(".", "") for name in ("PM2.5", "PM10", "SO2", "NO2", "CO", "O3")}
    assert_same(daily(data_dir / "beijing"), from_hours(from_ugm3(melted(wide, names))))


def test_madrid_and_its_stuck_instruments(data_dir, daily, read):
    wide = pd.concat(
        pd.read_csv(path, dtype={"site": str}, parse_dates=["time"]) for path in data_dir.glob("madrid/*")
    )
    names = {name: name.removesuffix("_ugm3") for name in wide.columns[2:]}
    assert_same(daily(data_dir / "madrid"), from_hours(from_ugm3(melted(wide, names))))
    readings = read(str(data_dir / "madrid"))
    so2 = [series.hourly["so2"] for series in readings.load(readings.sites["site"]) if series.has("so2")]
    assert sum(stuck_hours(grid).sum() for grid in so2) / wide["so2_ugm3"].count() == pytest.approx(
        0.16, abs=0.015
    )


def test_uk_air(data_dir, daily):
    tables = []
    for path in data_dir.glob("formats/uk-air/*"):
        is_site_file = path.name.startswith("POAR")
        wide = (
            pd.read_csv(path, skiprows=4 if is_site_file else 10, na_values="No data")
            .rename(columns={"Time": "time"})
            .dropna(subset="time")
        )
        wide["time"] = (
            pd.to_datetime(wide["Date"], dayfirst=is_site_file)
            + (wide["time"].str[:2].astype(int) - 1) * HOUR
        )
        wide["site"] = "Portsmouth Anglesea Road" if is_site_file else "Dundee Mains Loan"
        tables.append(
            melted(wide, {"Nitrogen dioxide": "no2"} | ({wide.columns[2]: "pm10"} if is_site_file else {}))
        )
    assert_same(daily(data_dir / "formats/uk-air"), from_hours(from_ugm3(pd.concat(tables))))


def test_openaq_explorer(data_dir, daily):
    paths = list(data_dir.glob("formats/openaq/openaq_location*"))
    long = pd.concat(pd.read_csv(path, dtype={"location_id": str}) for path in paths).query(
        "parameter in @EVENT"
    )
    time = pd.to_datetime(long["datetimeUtc"]).dt.tz_localize(None) - 6 * HOUR  # UTC-5, and the hour's start
    value = long["value"] * np.where(long["parameter"].isin(["so2", "no2"]), 1000, 1)
    expected = pd.DataFrame(
        {"site": long["location_id"], "pollutant": long["parameter"], "time": time, "value": value}
    )
    assert_same(daily(*paths), from_hours(expected))


def test_openaq_quarter_hours(data_dir, daily):
    path = data_dir / "formats/openaq/legacy-bengaluru.csv"
    long = pd.read_csv(path).rename(columns={"location": "site", "parameter": "pollutant"})
    long["time"] = pd.to_datetime(long["local"].str[:19]).dt.ceil("h") - HOUR
    assert_same(daily(path), from_hours(from_ugm3(long[["site", "pollutant", "time", "value"]])))


def test_eea(data_dir, daily):
    long = pd.read_csv(path := data_dir / "formats/eea/BETR740-pm10-2013.csv.gz")
    time = pd.to_datetime(long["DatetimeBegin"].str[:19])
    assert_same(
        daily(path),
        from_hours(
            pd.DataFrame(
                {"site": "BETR740", "pollutant": "pm10", "time": time, "value": long["Concentration"]}
            )
        ),
    )


def test_the_example_mapping_for_a_wide_table(data_dir, daily):
    path = data_dir / "formats/plain/AirQualityUCI.csv"
    wide = pd.read_csv(path, sep=";", decimal=",").dropna(subset="Date").replace(-200, np.nan)
    wide = wide.assign(
        site="uci",
        time=pd.to_datetime(wide["Date"] + wide["Time"], format="%d/%m/%Y%H.%M.%S"),
        CO=wide["CO(GT)"] * 1000,
    )
    expected = from_hours(from_ugm3(melted(wide, {"CO": "co", "NO2(GT)": "no2"})))
    assert_same(daily(path, settings=load_settings(str(CONF / "uci-air-quality.toml"))), expected)


def test_the_example_mapping_for_a_long_table(data_dir, daily):
    long = pd.read_csv(path := data_dir / "formats/plain/london-bl0-daily.csv").dropna(subset="Value")
    value = long["Value"] * np.where(long["Species"] == "CO", 1000, 1)
    date = pd.to_datetime(long["ReadingDateTime"], dayfirst=True)
    expected = pd.DataFrame(
        {"site": "BL0", "pollutant": long["Species"].str.lower(), "date": date, "value": value}
    )
    table = daily(path, settings=load_settings(str(CONF / "london-air.toml")))
    assert_same(table, expected.query("pollutant in ('pm10', 'pm25')"))
    table = daily(path, settings=load_settings(str(CONF / "london-air.toml"), standard="who"))
    assert_same(table.query("pollutant == 'no2'"), expected.query("pollutant == 'no2'"))


def test_a_column_per_hour_from_madrid(data_dir, read):
    wide = pd.read_csv(path := data_dir / "formats/wide/madrid-horario.csv", sep=";")
    names = {1: "so2", 6: "co", 8: "no2", 9: "pm25", 10: "pm10", 14: "o3"}
    long = pd.wide_to_long(wide, ["H", "V"], "PUNTO_MUESTREO", "hour").reset_index().query("V == 'V'")
    days = pd.to_datetime({"year": long["ANO"], "month": long["MES"], "day": long["DIA"]})
    hours = pd.DataFrame(
        {
            "site": long["ESTACION"].astype(str),
            "pollutant": long["MAGNITUD"].map(names),
            "time": days + (long["hour"] - 1) * HOUR,
            "value": long["H"] * np.where(long["MAGNITUD"] == 6, 1000, 1),
        }
    ).dropna()
    readings = read(str(path), formats=load_settings(str(CONF / "madrid-hourly.toml")).formats)
    found = {
        (series.site, name, hour): value
        for series in readings.load(readings.sites["site"])
        for name, grid in series.hourly.items()
        for hour, value in enumerate(grid[0])
        if not np.isnan(value)
    }
    rows = from_ugm3(hours).itertuples()
    assert found == pytest.approx(
        {(row.site, row.pollutant, row.time.hour): row.value for row in rows}, rel=1e-5
    )


def test_a_column_per_site_from_china(data_dir, daily):
    wide = pd.read_csv(path := data_dir / "formats/wide/china_sites_20170101.csv")
    long = wide.melt(["date", "hour", "type"], var_name="site")
    long["pollutant"] = long["type"].str.lower().str.replace(".", "")
    long["time"] = pd.to_datetime(long["date"].astype(str)) + long["hour"] * HOUR
    long["value"] *= np.where(long["pollutant"] == "co", 1000, 1)
    expected = from_hours(
        from_ugm3(long.query("pollutant in @EVENT")[["site", "pollutant", "time", "value"]])
    )
    assert_same(daily(path, settings=load_settings(str(CONF / "china-sites.toml"))), expected)


def test_eea_parquet_files_make_one_czech_station(data_dir, daily):
    paths = list(data_dir.glob("formats/eea/*.parquet"))
    long = pd.concat(map(pd.read_parquet, paths)).query("Validity > 0")
    names = long["Pollutant"].map({5: "pm10", 8: "no2"})
    hours = {
        "site": "CZ_ALIBA",
        "pollutant": names,
        "time": long["Start"],
        "value": long["Value"].astype(float),
    }
    assert_same(daily(*paths), from_hours(from_ugm3(pd.DataFrame(hours))))


def test_openairs_example_table(data_dir, daily):
    wide = pd.read_csv(path := data_dir / "formats/openair/mydata-1998.csv.gz", parse_dates=["date"])
    wide = wide.assign(site="mydata-1998", time=wide["date"], o3=wide["o3"] / 1000)
    units = {"so2": "ppb", "no2": "ppb", "o3": "ppb", "co": "ppm"}
    assert_same(daily(path, units=units), from_hours(melted(wide, {name: name for name in EVENT})))


def test_airnows_hourly_rows(data_dir, read):
    rows = pd.read_csv(
        path := next(data_dir.glob("formats/airnow/Hourly*")), sep="|", header=None, dtype={2: str}
    )
    readings = read(str(path))
    ozone = {series.site: series.hourly["o3"][0] for series in readings.load(readings.sites["site"])}
    expected = rows[rows[5] == "OZONE"]
    assert len(expected) and [ozone[row[2]][24 + row[4]] for _, row in expected.iterrows()] == list(
        expected[7] / 1000
    )
