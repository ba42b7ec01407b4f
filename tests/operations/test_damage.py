"""A damaged file is named, worked round, and mended where there is something to mend it from."""

import os
import shutil

import pandas as pd
import pytest

from airspark.operations import ingest as ingesting
from airspark.operations.commands import add_outlooks, forecast_step, repair
from airspark.operations.ingest import ingest
from airspark.operations.job import start

FAULTS = ["truncated", "emptied", "flipped", "deleted"]


def damage(path, fault="flipped"):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 4
    if fault == "deleted":
        path.unlink()
    else:
        path.write_bytes({"truncated": content[:100], "emptied": b"", "flipped": content}[fault])
    return str(path)


def first_part(agency, file=0):
    return agency.store / "readings" / agency.manifest.deliveries[0].parts[0].files[file]


def warned(agency):
    return " ".join(agency.summary["warnings"])


@pytest.mark.parametrize("file", [0, 1], ids=["readings", "sites"])
@pytest.mark.parametrize("fault", FAULTS)
def test_damaged_readings_are_read_again_and_keep_their_place(feed, fault, file):
    feed.send("1.csv", {1: 10, 2: 20})
    feed.send("2.csv", {2: 21})
    path = damage(first_part(feed, file), fault)
    feed.deliver("3.csv", "site,date,pm25\na,2024-01-03,30\n")
    assert ingest([str(feed.inbox)], feed.settings()) == 0
    assert path in warned(feed)
    assert (feed.values(), os.path.exists(path)) == ({1: 10, 2: 21, 3: 30}, False)


def test_a_command_leaves_alone_the_readings_that_it_does_not_need(feed):
    feed.send("1.csv", {1: 10})
    path = damage(first_part(feed))
    assert feed.send("2.csv", {2: 20}) == 0 and path not in warned(feed)
    assert repair(feed.settings()) == 0 and path in warned(feed)


def test_a_damaged_outlook_is_found_and_read_again_only_when_it_is_needed(feed, monkeypatch):
    monkeypatch.setattr("airspark.operations.commands.share_in_turn", lambda *_: [])
    feed.send("1.csv", {1: 10, 2: 20})
    outlook = feed.folder / "outlook.csv"
    outlook.write_text("issued,date,temperature\n2024-01-01 09:00,2024-01-02,5\n")

    def warnings():
        with start("train", feed.settings(outlook=[str(outlook)])) as job:
            add_outlooks(job, None)
            assert not job.days(None).failed
            job.transaction.commit()
        return warned(feed)

    warnings()
    path = damage(feed.store / "outlooks" / feed.manifest.outlooks[0].delivery.parts[0].path)
    assert path not in warnings()
    shutil.rmtree(feed.store / "daily")
    assert f"{path} was damaged, and {outlook} has been read again" in warnings()
    assert not os.path.exists(path)


def test_a_failed_write_names_its_path(feed, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"cannot write .*store/readings/.*: No space left"):
        feed.send("1.csv", {1: 10})


def test_readings_whose_source_is_gone_are_left_out_until_it_returns_under_any_name(feed, monkeypatch):
    monkeypatch.setattr("airspark.store.parts.LOOSE_PARTS", 3)
    for day in (1, 2, 3):
        feed.send(f"{day}.csv", {day: day * 10})
    path = damage(first_part(feed))
    feed.deliver("2.csv", "site,date,pm25\na,2024-01-09,99\n")
    assert repair(feed.settings()) == 3
    assert path in warned(feed) and "2.csv: ingest that again" in warned(feed)
    assert feed.send("found.csv", {2: 20}) == 0
    assert feed.values() == {1: 10, 2: 20, 3: 30}


def test_a_loss_can_be_accepted_and_still_be_made_good(feed):
    feed.send("1.csv", {1: 10, 2: 20})
    feed.send("2.csv", {2: 21})
    damage(first_part(feed))
    (feed.inbox / "1.csv").unlink()
    assert repair(feed.settings(), accept_loss=True) == 0
    assert (feed.send("3.csv", {3: 30}), feed.values()) == (0, {2: 21, 3: 30})
    feed.send("1.csv", {1: 10, 2: 20})
    assert feed.values() == {1: 10, 2: 21, 3: 30}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_damaged_log_is_restored_from_its_spare(feed, fault):
    feed.send("1.csv", {1: 10})
    table = feed.store / feed.manifest.tables["log"]
    before = table.read_bytes()
    damage(table, fault)
    assert ingest([str(feed.inbox)], feed.settings()) == 0
    assert str(table) in warned(feed) and table.read_bytes() == before


def test_a_night_survives_damage_to_its_readings_its_model_and_its_issued_forecast(established):
    agency, issued = established, established.forecast
    model = agency.store / "models" / agency.manifest.versions[0].run
    paths = [first_part(agency), max(model.rglob("*.parquet")), agency.store / agency.manifest.issues[0].path]
    named = [damage(path) for path in paths]
    agency.deliver("day-1.csv", agency.rows_of(1))
    summary = agency.night(1)
    assert (summary["status"], summary["serving"]) == (0, {"pm25": 2})
    assert [path for path in named if path not in warned(agency)] == []
    assert agency.readings() == agency.history(1).dropna().set_index(["site", "date"]).pm25.to_dict()
    assert pd.read_parquet(paths[2]).forecast.tolist() == issued.forecast.tolist()


def test_a_night_mends_readings_outside_its_share_when_it_needs_them(established, monkeypatch):
    monkeypatch.setattr(ingesting, "share_in_turn", lambda *_: [])
    path = damage(first_part(established))
    established.deliver("day-1.csv", established.rows_of(1))
    shutil.rmtree(established.store / "daily")
    assert established.night(1)["status"] == 0 and path in warned(established)
    assert "Training failed" not in warned(established)


@pytest.mark.parametrize(("command", "file"), [(forecast_step, "*.parquet"), (repair, "version.json")])
def test_a_damaged_model_is_rebuilt_as_it_was(established, command, file):
    agency, issued = established, established.forecast
    path = damage(min((agency.store / "models").rglob(file)), "truncated")
    assert command(agency.settings()) == 0 and path in warned(agency)
    assert forecast_step(agency.settings()) == 0 and path not in warned(agency)
    pd.testing.assert_frame_equal(agency.forecast[["forecast", "model"]], issued[["forecast", "model"]])
    agency.assert_tidy()


@pytest.fixture(scope="module")
def two_nights(first_night, tmp_path_factory):
    """A store after two nights, and a copy of it after an undisturbed third."""
    agency = first_night.copy_to(tmp_path_factory.mktemp("two-nights"))
    agency.deliver("day-1.csv", agency.rows_of(1))
    agency.night(1)
    agency.deliver("day-2.csv", agency.rows_of(2))
    undisturbed = agency.copy_to(tmp_path_factory.mktemp("third-night"))
    undisturbed.night(2)
    return agency, undisturbed


def assert_nothing_was_lost(agency, undisturbed):
    assert agency.readings() == undisturbed.readings()
    for name in ("forecast.csv", "scores.csv"):
        assert (agency.store / name).read_bytes() == (undisturbed.store / name).read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["truncated", "flipped", "deleted"])
@pytest.mark.parametrize(
    "pattern",
    [
        "readings/*/*[!s].parquet",
        "readings/*/*.sites.parquet",
        "models/*/**/*.parquet",
        "models/*/version.json",
        "issued/*",
        "scored/*",
        "spares/*",
        "deliveries/*",
        "commits/*",
        "daily/*",
        "published/*/*",
    ],
)
def test_every_file_of_a_kind_is_damaged_and_the_night_loses_nothing(two_nights, tmp_path, pattern, fault):
    agency = two_nights[0].copy_to(tmp_path)
    paths = [damage(path, fault) for path in list(agency.store.glob(pattern)) if path.is_file()]
    assert paths and agency.night(2)["status"] == 0
    assert pattern.startswith(("commits", "daily", "published")) or any(
        path in warned(agency) for path in paths
    )
    assert_nothing_was_lost(agency, two_nights[1])


@pytest.mark.slow
@pytest.mark.parametrize("merged", [False, True])
def test_yesterdays_manifest_is_restored_and_the_night_loses_nothing(
    two_nights, established, monkeypatch, merged
):
    monkeypatch.setattr("airspark.store.parts.LOOSE_PARTS", 2 if merged else 30)
    agency, yesterday = established, (established.store / "manifest.json").read_bytes()
    agency.deliver("day-1.csv", agency.rows_of(1))
    agency.night(1)
    for path in agency.inbox.iterdir():
        path.unlink()
    (agency.store / "manifest.json").write_bytes(yesterday)
    agency.deliver("day-2.csv", agency.rows_of(2))
    assert agency.night(2)["status"] == 0
    assert_nothing_was_lost(agency, two_nights[1])


@pytest.mark.slow
def test_a_file_is_revised_and_revised_back_and_the_night_ends_as_if_it_had_not_been(two_nights, tmp_path):
    agency, good = two_nights[0].copy_to(tmp_path), two_nights[0].rows_of(2)
    forecasts = []
    for rows in (good, good.assign(pm25=good.pm25 * 2), good):
        agency.deliver("day-2.csv", rows)
        agency.night(2)
        forecasts.append(agency.forecast.forecast.tolist())
    assert forecasts[0] != forecasts[1]
    assert_nothing_was_lost(agency, two_nights[1])
