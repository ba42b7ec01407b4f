"""A forecaster's day: refreshes, overrides, warnings, and what is exported and verified afterwards."""

import json
from datetime import UTC, datetime, time

import pandas as pd
import pytest

from airspark.cli import main
from airspark.ingest import clock
from airspark.operations.commands import nightly, run
from airspark.simulation.network import Network
from airspark.store import transaction

SITES = [f"simulated-000{number}" for number in range(1, 7)]


def airspark(agency, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main([*map(str, arguments), "--config", str(agency.config)])
    return stopped.value.code


def override(agency, area, day, *what):
    return airspark(agency, "override", area, day, *what, "--name", "Ana", "--note", "Why")


def published_warnings(agency):
    return json.loads((agency.store / "forecast.json").read_text())["warnings"]


def set_clock(monkeypatch, day, hour):
    monkeypatch.setattr(clock, "now", lambda: datetime.combine(day, time(hour, 20), UTC))


def list_sites(agency, **columns):
    pd.DataFrame(columns).to_csv(agency.folder / "sites.csv", index=False)
    agency.config.write_text(agency.config.read_text() + 'sites = "sites.csv"\n')


def test_a_refresh_in_the_evening_keeps_today_and_its_override(agency, monkeypatch):
    table, today = Network(3, 0.4, daily=False, pollutants=("pm25",)).table().to_pandas(), agency.day(1)
    agency.deliver("history.csv", table[table["time"] < str(today)])
    agency.night(0)
    set_clock(monkeypatch, today, 20)
    assert override(agency, "all", today, "--category", "Hazardous") == 0
    hours = table[table["time"].between(str(today), f"{today} 19:00")]
    assert airspark(agency, "ingest", agency.deliver("today.csv", hours)) == 0
    for as_of in ([], ["--as-of", today]):
        assert airspark(agency, "forecast", *as_of) == 0
        first = pd.read_csv(agency.store / "bulletin.csv").iloc[0]
        assert (first["date"], first["category"]) == (str(today), "Hazardous")
        assert set(agency.forecast["issued_at"]) == {f"{today}T20:00"}
        assert set(pd.read_csv(agency.store / "hourly.csv")["issued"]) == {f"{today}T20:00"}
    assert "has not come" in agency.warnings[0]
    assert "refreshed at 20:00, standard time" in (agency.store / "report.html").read_text()

    # With no time zone, a day's last hour shows that the network is ahead of this machine.
    agency.config.write_text('store = "store"')
    settings = agency.settings(store=str(agency.folder / "ahead"), mlp={"updates": 2000}, hourly=False)
    run([agency.deliver("all.csv", table[table["time"] < str(agency.day(2))])], settings)
    assert set(pd.read_csv(agency.folder / "ahead/forecast.csv")["issued"]) == {str(today)}


def test_an_override_that_the_model_overtakes_stands_with_status_3_until_it_is_made_again(established):
    day, rows = established.day(2), established.rows_of(1)
    assert override(established, "all", day, "--category", "Good") == 0
    established.deliver("smoke.csv", rows.assign(pm25=rows["pm25"] + 150))
    established.config.write_text(established.config.read_text() + 'without = ["checks"]\n')
    assert established.night(1)["status"] == 3
    assert pd.read_csv(established.store / "bulletin.csv")["category"][0] == "Good"
    assert any("stands, but the model now warns of" in text for text in published_warnings(established))
    assert override(established, "all", day, "--category", "Good") == 0
    assert not any("override" in text for text in published_warnings(established))


def test_the_override_of_a_renamed_area_is_named_until_it_is_cleared(established):
    day = established.day(2)
    assert override(established, "all", day, "--category", "Hazardous") == 0
    list_sites(established, site=SITES, area="Valley")
    assert airspark(established, "forecast") == 3
    assert f"'all' on {day} (Hazardous, by Ana) is not published" in established.warnings[0]
    assert override(established, "all", day, "--clear") == 0
    assert airspark(established, "forecast") == 0


def test_every_banner_and_warning_line_is_in_both_json_files(established, capsys):
    established.deliver("day.csv", established.rows_of(1).head(4))
    established.night(1, areas={"Hills": ["nowhere"]})
    assert airspark(established, "forecast") == 0
    banners = [line[2:] for line in capsys.readouterr().out.splitlines() if line.startswith("! ")]
    warnings = published_warnings(established)
    assert warnings == established.summary["warnings"] and set(banners) <= set(warnings)
    for start in ("Stale data", "Not a current forecast", "`areas` names sites that have no readings"):
        assert any(text.startswith(start) for text in warnings)


def test_a_night_that_was_made_up_is_not_exported_in_place_of_the_published_one(established):
    published = established.forecast
    established.deliver("day.csv", established.rows_of(1))
    established.night(1)
    assert nightly(established.settings(seed=1), str(established.day(0))) == 0
    assert airspark(established, "export", "forecasts", "--out", established.folder / "out") == 0
    rows = pd.read_parquet(established.folder / "out")
    assert rows.loc[rows["issued"] == established.day(0), "forecast"].tolist() == published.forecast.tolist()


def test_the_sites_table_is_followed_by_the_scores_and_the_areas_zones(established):
    rows = established.rows_of(1)
    established.deliver("day.csv", rows.assign(site=rows["site"].replace(rows["site"].iloc[0], "new-id")))
    zones = ["America/Denver"] * 3 + [""] * 3
    list_sites(established, site=SITES, area=["East"] * 3 + ["West"] * 3, timezone=zones, aliases="")
    established.night(1)
    lines = [line.split("|") for line in (established.store / "reportingarea.dat").read_text().splitlines()]
    assert {line[7]: line[3] for line in lines if line[7] != "all"} == {"East": "MST", "West": "UTC"}

    scored = pd.read_csv(established.store / "scores.csv")["n"].max()
    sites = pd.read_csv(established.folder / "sites.csv")
    sites["aliases"] = sites["site"].map({rows["site"].iloc[0]: "new-id"})
    sites.to_csv(established.folder / "sites.csv", index=False)
    assert airspark(established, "report") == 0
    assert pd.read_csv(established.store / "scores.csv")["n"].max() == scored + 1


def test_verify_writes_nothing_to_the_store(established, monkeypatch):
    assert airspark(established, "ingest", established.deliver("day.csv", established.rows_of(1))) == 0
    monkeypatch.setattr(transaction.Leases, "hold", lambda *_: pytest.fail("a lease was taken"))
    before, day, out = established.files(), established.day(1), established.folder / "out"
    assert airspark(established, "verify", "--from", day, "--to", day, "--out", out) == 0
    assert pd.read_csv(out / "scores.csv")["n"].max() == established.rows_of(1)["pm25"].count()
    assert established.files() == before and not [path for path in out.iterdir() if path.is_dir()]
