"""A manifest that is old, lost or torn costs no reading."""

import shutil
from pathlib import Path
from zipfile import ZipFile

import fsspec
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow.fs import LocalFileSystem

from airspark.errors import InputError
from airspark.operations.commands import repair
from airspark.operations.ingest import ingest
from airspark.store.layout import Store, first_run
from airspark.store.transaction import Leases, begin

ALL = {1: 11, 2: 20, 3: 30, 4: 40}


@pytest.fixture(params=["loose", "merged"])
def yesterday(request, feed, monkeypatch):
    """The manifest of a store that has since had a revision, new days and a withdrawal."""
    monkeypatch.setattr("airspark.store.parts.LOOSE_PARTS", 3 if request.param == "merged" else 30)
    feed.send("1.csv", {1: 10})
    content = (feed.store / "manifest.json").read_bytes()
    for name, values in (
        ("2.csv", {2: 20}),
        ("3.csv", {1: 11, 3: 30}),
        ("4.csv", {4: 40}),
        ("bad.csv", {4: 999}),
    ):
        feed.send(name, values)
    ingest([], feed.settings(), withdraw=[str(feed.inbox / "bad.csv")])
    shutil.rmtree(feed.inbox)
    feed.inbox.mkdir()
    return content


@pytest.mark.parametrize("fault", ["old", "torn", "empty"])
def test_the_next_command_works_from_the_newest_commit(feed, yesterday, fault, capsys):
    path = feed.store / "manifest.json"
    path.write_bytes({"old": yesterday, "torn": path.read_bytes()[:70], "empty": b""}[fault])
    assert feed.send("5.csv", {5: 50}) == 0
    assert feed.values() == ALL | {5: 50}
    assert "manifest.json was old or damaged" in capsys.readouterr().err
    assert path.read_bytes() == max(feed.store.glob("commits/*")).read_bytes()


def test_repair_gives_a_lost_manifest_back_as_it_was(feed, yesterday):
    before = feed.manifest.log
    (feed.store / "manifest.json").unlink()
    with pytest.raises(InputError, match="airspark repair"):
        feed.send("5.csv", {5: 50})
    assert repair(feed.settings()) == 0
    assert feed.manifest.log == before


@pytest.mark.parametrize("lost", [["commits"], ["deliveries", "spares"], ["commits", "deliveries", "spares"]])
def test_repair_pieces_the_log_together_from_the_readings(feed, yesterday, lost):
    for folder in lost:
        shutil.rmtree(feed.store / folder)
    (feed.store / "manifest.json").write_bytes(yesterday)
    for _ in range(2):
        assert repair(feed.settings()) == 0
        assert feed.values() == ALL


def test_a_commit_that_was_cut_short_does_not_count(feed):
    feed.send("1.csv", {1: 10})
    newest = max(feed.store.glob("commits/*"))
    newest.with_name("00000002-0123456789abcdef.json").write_bytes(newest.read_bytes()[:50])
    feed.send("2.csv", {2: 20})
    assert (feed.values(), feed.manifest.commit) == ({1: 10, 2: 20}, 3)


def test_files_that_no_commit_retired_stay_unless_their_run_is_known_to_have_died(feed):
    feed.send("1.csv", {1: 10})
    unknown, died = (feed.store / "readings" / f"20240101T000000Z-0000000{n}" for n in (1, 2))
    for folder in (unknown, died, feed.store / "scratch" / died.name):
        folder.mkdir(parents=True)
    feed.send("2.csv", {2: 20})
    assert (unknown.exists(), died.exists()) == (True, False)


def test_what_a_killed_runs_executor_writes_during_the_next_run_is_deleted(feed):
    feed.send("1.csv", {1: 10})
    killed = "20240101T000000Z-0123abcd"
    (feed.store / "scratch" / killed).mkdir(parents=True)
    with begin(Store(str(feed.store)), "work"):
        assert not (feed.store / "scratch" / killed).exists()
        (late := feed.store / "models" / killed).mkdir(parents=True)
    assert not late.exists()


def test_a_store_of_format_1_is_rebuilt_without_its_manifest(feed, cluster):
    with ZipFile(Path(__file__).with_name("store-format-1.zip")) as archive:
        archive.extractall(feed.folder)
    before = feed.manifest
    (feed.store / "manifest.json").unlink()
    assert repair(feed.settings()) == 0
    after = feed.manifest
    assert (after.serving, after.published) == (before.serving, before.published)
    as_made = [each.model_copy(update={"run": first_run(each.run), "digest": ""}) for each in after.versions]
    assert tuple(as_made) == before.versions
    assert [(each.run, each.day, each.last_day) for each in after.issues] == [
        (each.run, each.day, each.last_day) for each in before.issues
    ]
    assert [(e.status, e.delivery.parts) for e in after.log] == [
        (e.status, e.delivery.parts) for e in before.log
    ]


def test_an_old_manifest_with_no_commits_to_overrule_it_stops_every_command(feed):
    feed.send("1.csv", {1: 10})
    backup = shutil.copytree(feed.store, feed.folder / "backup")
    feed.send("2.csv", {2: 20})
    shutil.copytree(backup, feed.store, dirs_exist_ok=True)
    shutil.rmtree(feed.store / "commits")
    with pytest.raises(InputError, match="older than the store's readings"):
        feed.send("3.csv", {3: 30})
    repair(feed.settings())
    assert feed.values() == {1: 10, 2: 20}


class InPlace(ArrowFSWrapper):
    """Arrow's filesystem, as fsspec's HDFS is: `put_file` truncates its target and then writes."""

    protocol = "inplace"
    failing = ""

    def __init__(self, **options):
        super().__init__(LocalFileSystem(), **options)

    def put_file(self, source, target, **options):
        super().put_file(source, target, **options)
        if self.failing and self.failing in target:
            Path(target).write_bytes(Path(target).read_bytes()[:40])
            raise OSError("the connection was lost")


@pytest.mark.parametrize(("failing", "values"), [("/commits/", {1: 10}), ("/manifest.json", {1: 10, 2: 20})])
def test_a_write_that_is_cut_short_tears_nothing_where_files_are_written_in_place(
    feed, monkeypatch, failing, values
):
    fsspec.register_implementation("inplace", InPlace, clobber=True)
    url = f"inplace://{feed.store}"
    feed.store.mkdir()
    feed.send("1.csv", {1: 10}, store=url)
    before = (feed.store / "manifest.json").read_bytes()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="connection"):
        patch.setattr(InPlace, "failing", failing)
        feed.send("2.csv", {2: 20}, store=url)
    assert (feed.store / "manifest.json").read_bytes() == before
    assert len(Store(url).require().log) == len(values)
    feed.send("3.csv", {3: 30}, store=url)
    assert feed.values() == values | {3: 30}


def test_a_rivals_lease_may_vanish_between_the_listing_and_the_look_at_its_age(tmp_path, monkeypatch):
    filesystem = InPlace(skip_instance_cache=True)
    monkeypatch.setattr(filesystem, "ls", lambda *_, **__: [f"{tmp_path}/work.gone.elsewhere.1.lease"])
    assert Leases(filesystem, str(tmp_path)).holders() == []
