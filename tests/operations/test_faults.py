import pandas as pd
import pytest

from airspark.cli import main
from airspark.errors import InputError
from airspark.ingest import update


def airspark(agency, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main([*arguments, "--config", str(agency.config)])
    return stopped.value.code


def test_a_spike_raises_no_alert_and_is_named_until_an_operator_confirms_it(established):
    rows = established.rows_of(1).copy()
    site, day = rows["site"].iloc[0], str(established.day(1))
    rows.loc[rows["site"] == site, "pm25"] = 999
    established.deliver("spike.csv", rows)
    summary = established.night(1)
    assert summary["status"] == 0
    assert not established.forecast.query("site == @site")["alert"].any()
    warning = summary["warnings"][0]
    assert f"{site} (spike at {day}" in warning
    assert f"{site} (spike at {day}" in (established.store / "report.html").read_text()
    assert pd.read_csv(established.store / "suspects.csv")["highest"].tolist() == [999]
    assert established.readings()[site, established.day(1)] == 999
    assert established.forecast["persistence"].max() < 100

    assert airspark(established, "readings", "confirm", site, "--from", day) == 0
    assert airspark(established, "forecast") == 0
    assert warning not in established.warnings
    assert established.forecast["persistence"].max() == 999


def test_a_feed_that_turns_to_milligrams_gives_exit_status_3(established):
    rows = established.rows_of(1)
    established.deliver("mg.csv", rows.assign(pm25=rows["pm25"] / 1000))
    summary = established.night(1)
    assert summary["status"] == 3
    assert "feed is in doubt at 5 of 6 sites, perhaps because its unit changed" in summary["warnings"][0]
    assert established.forecast["persistence"].min() > 1


def test_a_slip_in_an_established_unit_is_left_to_the_checks_but_a_first_file_is_refused(feed):
    low = dict.fromkeys(range(15, 30), 0.02)
    with pytest.raises(InputError, match="no outdoor air"):
        feed.send("first.csv", low)
    feed.send("sound.csv", dict.fromkeys(range(1, 15), 20))
    feed.send("slipped.csv", low)
    assert len(feed.values()) == 29


def test_a_feed_ten_times_too_high_is_published_with_exit_status_3(established):
    rows = established.rows_of(1)
    established.deliver("tenfold.csv", rows.assign(pm25=rows["pm25"] * 10))
    summary = established.night(1)
    assert summary["status"] == 3
    assert "most sites jumped together" in summary["warnings"][0]
    assert established.forecast["persistence"].max() == pytest.approx(10 * rows["pm25"].max())


def test_a_frozen_feed_is_published_with_exit_status_3(established):
    last = established.rows_of(1).set_index("site")["pm25"]
    for night in (1, 2, 3):
        rows = established.rows_of(night)
        established.deliver(f"frozen-{night}.csv", rows.assign(pm25=rows["site"].map(last)))
    summary = established.night(3)
    assert summary["status"] == 3
    assert "most sites began to repeat their last readings" in summary["warnings"][0]


@pytest.mark.parametrize(
    "arguments",
    [
        ["nowhere", "--from", "2024-11-01"],
        ["*", "--from", "yesterday"],
        ["*", "--from", "2024-11-01T10:00+01:00"],
        ["*", "--from", "2024-11-02", "--to", "2024-11-01"],
    ],
)
def test_a_mistaken_review_is_refused(established, arguments):
    assert airspark(established, "readings", "reject", *arguments) == 2
    assert established.manifest.reviews == ()


def test_report_with_nothing_new_starts_no_spark_and_rewrites_no_tile(established, monkeypatch):
    tiles = set(established.store.glob("daily/*"))
    monkeypatch.setattr(update, "_ROW_COST", 1e12)
    monkeypatch.setattr("airspark.cluster.session.connect", None)
    assert airspark(established, "report") == 0
    assert set(established.store.glob("daily/*")) == tiles


@pytest.mark.parametrize("damage", ["flip", "cut", "index"])
def test_a_damaged_daily_table_is_built_again(established, damage, capsys):
    before = (established.store / "monitors.csv").read_bytes()
    [*_, path] = sorted(established.store.glob("daily/index*" if damage == "index" else "daily/*-grid-*"))
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 4
    path.write_bytes(content[:100] if damage == "cut" else content)
    assert airspark(established, "report") == 0
    assert "the daily table is built again" in capsys.readouterr().err
    assert (established.store / "monitors.csv").read_bytes() == before
    established.assert_tidy()
