import os

import pandas as pd
import pytest

from airspark.errors import InputError
from airspark.operations.ingest import ingest

HEADER = "site,date,pm25\n"


def test_a_later_ingest_wins_and_within_one_the_later_file(feed):
    oldest = feed.deliver("c.csv", HEADER + "a,2024-01-01,3\n")
    older = feed.deliver("b.csv", HEADER + "a,2024-01-01,1\na,2024-01-02,1\n")
    newer = feed.deliver("a.csv", HEADER + "a,2024-01-01,2\na,2024-01-02,2\n")
    ingest([newer, older], feed.settings())
    ingest([oldest], feed.settings())
    assert feed.values() == {1: 3, 2: 2}


def test_a_withdrawn_file_stays_out_until_it_is_named_again(feed):
    feed.deliver("good.csv", HEADER + "a,2024-01-01,10\n")
    bad = feed.deliver("bad.csv", HEADER + "a,2024-01-01,99\n")
    ingest([str(feed.inbox)], feed.settings())
    ingest([], feed.settings(), withdraw=[bad])
    ingest([str(feed.inbox)], feed.settings())
    assert feed.values() == {1: 10}
    ingest([bad], feed.settings())
    assert feed.values() == {1: 99}


def test_a_delivery_can_be_withdrawn_by_hash_or_after_its_file_is_gone(feed):
    paths = [feed.deliver(f"{n}.csv", HEADER + f"a,2024-01-01,{n}\n") for n in (1, 2, 3)]
    ingest(paths, feed.settings())
    os.remove(paths[2])
    ingest([], feed.settings(), withdraw=[paths[2], feed.manifest.deliveries[1].hash[:12]])
    assert feed.values() == {1: 1}
    with pytest.raises(InputError, match=r"no delivery other\.csv"):
        ingest([], feed.settings(), withdraw=["other.csv"])
    ingest([], feed.settings(), withdraw=paths[:1])
    assert feed.manifest.deliveries == []


def test_merged_deliveries_can_still_be_withdrawn_and_read_again_under_new_settings(feed, monkeypatch):
    monkeypatch.setattr("airspark.store.parts.LOOSE_PARTS", 3)
    feed.deliver("1.csv", HEADER + "a,2024-01-13,1\n")
    swapped = feed.deliver("2.csv", HEADER + "a,02/01/2024,2\n")
    revision = feed.deliver("3.csv", HEADER + "a,2024-01-13,3\n")
    ingest([str(feed.inbox)], feed.settings(date_order="mdy"))
    assert len({part for delivery in feed.manifest.deliveries for part in delivery.parts}) == 1
    assert feed.values() == {13: 3, 1: 2}
    ingest([swapped], feed.settings(date_order="dmy"), withdraw=[revision])
    assert feed.values() == {13: 1, 2: 2}


def test_one_bad_file_refuses_the_whole_ingest_and_leaves_the_store_as_it_was(feed):
    good = feed.deliver("good.csv", HEADER + "a,2024-01-01,10\n")
    bad = feed.deliver("bad.csv", "not,readings\n1,2\n")
    with pytest.raises(InputError, match=r"bad\.csv"):
        ingest([good, bad], feed.settings(store=str(feed.folder / "new" / "store")))
    assert not (feed.folder / "new").exists()
    ingest([good], feed.settings())
    before = feed.files()
    with pytest.raises(InputError, match=r"bad\.csv"):
        ingest([feed.deliver("more.csv", HEADER + "a,2024-01-02,10\n"), bad], feed.settings(), [good])
    assert feed.files() == before


def test_a_store_among_the_users_files_neither_reads_its_own_nor_deletes_theirs(feed):
    feed.deliver("feed.csv", HEADER + "a,2024-01-01,10\na,2024-01-02,-999\n")
    notes = feed.inbox / "models" / "notes.md"
    notes.parent.mkdir()
    notes.write_text("mine")
    feed.store = feed.inbox
    for _ in range(2):
        ingest([str(feed.inbox)], feed.settings(store=str(feed.inbox)))
    assert [os.path.basename(delivery.path) for delivery in feed.manifest.deliveries] == ["feed.csv"]
    assert notes.read_text() == "mine"
    assert "feed.csv" in (feed.store / "rejected.csv").read_text()


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ('{"format": 99, "log": 7}', "upgrade airspark"),
        ('{"name": "a web app"}', "not airspark's"),
        ("{", "damaged"),
    ],
)
def test_a_newer_or_foreign_store_is_refused_untouched(feed, manifest, message):
    feed.store.mkdir()
    (feed.store / "manifest.json").write_text(manifest)
    before = feed.files()
    with pytest.raises(InputError, match=message):
        ingest([feed.deliver("feed.csv", HEADER + "a,2024-01-01,10\n")], feed.settings())
    assert feed.files() == before


def test_a_store_that_lost_its_manifest_is_not_swept_away(feed):
    path = feed.deliver("feed.csv", HEADER + "a,2024-01-01,10\n")
    ingest([path], feed.settings())
    (feed.store / "manifest.json").unlink()
    before = feed.files()
    with pytest.raises(InputError, match="is missing"):
        ingest([path], feed.settings())
    assert feed.files() == before


def test_the_manifest_does_not_grow_with_the_files(feed):
    sizes = []
    for batch in range(3):
        for number in range(9):
            feed.deliver(f"{batch}-{number}.csv", HEADER + f"a,2024-0{batch + 1}-0{number + 1},5\n")
        ingest([str(feed.inbox)], feed.settings())
        sizes.append((feed.store / "manifest.json").stat().st_size)
    assert sizes[1] == sizes[2] < 1000
    table = pd.read_parquet(feed.store / feed.manifest.tables["log"])
    assert table.path.tolist() == sorted(map(str, feed.inbox.iterdir()))


def test_compaction_leaves_the_history_alone(feed, monkeypatch):
    monkeypatch.setattr("airspark.store.parts.LOOSE_PARTS", 4)
    ingest([feed.deliver("history.csv", feed.history())], feed.settings())
    history = feed.manifest.deliveries[0].parts
    for night in range(1, 13):
        ingest([feed.deliver(f"{night}.csv", feed.rows_of(night))], feed.settings())
        assert len({part for each in feed.manifest.deliveries for part in each.parts}) <= 4
    assert feed.manifest.deliveries[0].parts == history
    assert feed.readings() == feed.history(12).dropna().set_index(["site", "date"]).pm25.to_dict()
    on_disk = {path.relative_to(feed.store).as_posix() for path in feed.store.glob("readings/*/*")}
    assert on_disk == {path for path in feed.manifest.paths() if path.startswith("readings")}


def test_raw_purpleair_readings_are_named_until_they_are_read_again(feed):
    def deliver(day):
        hours = pd.date_range(f"2024-01-0{day}", periods=24, freq="h")
        rows = "".join(f"{at:%FT%TZ},77,50,100\n" for at in hours)
        return feed.deliver(f"day{day}.csv", "time_stamp,sensor_index,humidity,pm2.5_atm\n" + rows)

    ingest([raw := deliver(1)], feed.settings(purpleair_correction=False))
    assert feed.summary["warnings"] == []
    ingest([deliver(2)], feed.settings())
    [warning] = feed.summary["warnings"]
    assert "day1.csv were stored without EPA's correction" in warning
    ingest([raw], feed.settings())
    assert feed.summary["warnings"] == []
