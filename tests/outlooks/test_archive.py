import os
from itertools import count

import pytest

from airspark.cluster.mapper import LocalExecutor
from airspark.config import load_settings
from airspark.ingest.log import DeliveryLog
from airspark.ingest.outlooks import stored_outlooks, update_outlooks
from airspark.store.layout import Store
from airspark.store.manifest import OUTLOOKS, parts_of
from airspark.store.parts import LOOSE_PARTS
from airspark.store.transaction import begin


class Archive(LocalExecutor):
    """A store that a feed delivers outlooks to. `opened` names the files that the last night opened."""

    def __init__(self, desk):
        self.desk, self.ticks, self.root = desk, count(1_700_000_000), desk.folder / "store"
        (desk.folder / "feed").mkdir()

    def map(self, function, items, costs=None, label=""):
        self.opened += [each[0].name for each in items if isinstance(each, tuple)]
        return super().map(function, items)

    def deliver(self, name, day, value):
        path = self.desk.write(
            f"issued,date,temperature\n2024-06-01 09:00,2024-07-{day:02},{value}\n", f"feed/{name}"
        )
        os.utime(path, (next(self.ticks),) * 2)
        return path

    def night(self, withdraw=None, **changes):
        """The temperatures that the store then holds, by date."""
        settings = load_settings(outlook=[str(self.desk.folder / "feed")], **changes)
        network, self.opened = self.desk.network(settings), []
        with begin(Store(str(self.root)), "work") as transaction:
            log = DeliveryLog(transaction, OUTLOOKS, lambda cost: self)
            log.check(parts_of(log.held))
            self.warnings = list(log.by_damaged_file(log.broken()))
            if withdraw:
                assert log.withdraw(log.find(withdraw))
            self.failed = update_outlooks(log, network, settings)
            transaction.commit()
            loaded = stored_outlooks(log, network, settings, {}).load(["north"])
        return loaded["north"]["temperature"].tolist() if loaded else []

    def parts(self):
        return [path for path in self.root.glob("outlooks/*/*.parquet") if ".sites" not in path.name]


@pytest.fixture
def archive(desk):
    return Archive(desk)


def test_an_overwritten_or_deleted_file_loses_nothing_and_none_is_opened_twice(archive):
    archive.deliver("latest.csv", 1, 11)
    assert archive.night() == [11]
    path = archive.deliver("latest.csv", 2, 12)
    assert (archive.night(), archive.opened) == ([11, 12], ["latest.csv"])
    assert (archive.night(), archive.opened) == ([11, 12], [])
    os.remove(path)
    assert archive.night() == [11, 12]


def test_a_revision_wins_and_so_does_a_file_that_is_revised_back(archive):
    for value in (11, 15, 11):
        archive.deliver("latest.csv", 1, value)
        assert archive.night() == [value]
    assert len(archive.parts()) == 2


def test_withdrawing_a_file_that_was_revised_back_does_not_revive_the_retracted_values(archive):
    for value in (11, 15, 11):
        path = archive.deliver("latest.csv", 1, value)
        archive.night()
    assert archive.night(withdraw=path) == []


def test_an_old_file_that_reappears_loses_no_later_run(archive):
    for day in (1, 2, 1):
        archive.deliver("latest.csv", day, 10 + day)
        stored = archive.night()
    assert stored == [11, 12]


def test_an_outlook_logged_in_format_2_is_known_by_its_content(archive):
    archive.deliver("latest.csv", 1, 11)
    archive.night()
    with begin(Store(str(archive.root)), "work") as transaction:
        [entry] = transaction.manifest.outlooks
        old = entry.delivery.model_copy(update={"hash": f"{entry.delivery.hash}-{entry.read_with}"})
        transaction.change(outlooks=(entry.model_copy(update={"delivery": old}),))
        transaction.commit()
    path = archive.deliver("latest.csv", 1, 11)
    assert (archive.night(), len(archive.parts())) == ([11], 1)
    assert archive.night(withdraw=path) == []


def test_a_bad_file_is_set_aside_and_tried_again(archive):
    archive.deliver("a.csv", 1, 11)
    path = archive.deliver("b.csv", 2, "warm")
    assert (archive.night(), list(archive.failed)) == ([11], [path])
    assert (archive.night(), archive.opened) == ([11], ["b.csv"])


def test_merged_files_can_still_be_withdrawn_or_read_in_other_units(archive):
    paths = [archive.deliver(f"{day}.csv", day, 50) for day in range(1, LOOSE_PARTS + 1)]
    assert (archive.night(), len(archive.parts())) == ([50] * LOOSE_PARTS, 1)
    assert archive.night(withdraw=paths[0]) == [50] * (LOOSE_PARTS - 1)
    os.remove(paths[1])
    assert archive.night(units={"temperature": "F"}) == [50] + [10] * (LOOSE_PARTS - 2)


def test_a_damaged_part_is_read_again_from_its_file_or_else_left_out(archive):
    archive.deliver("kept.csv", 1, 11)
    gone = archive.deliver("gone.csv", 2, 12)
    archive.night()
    os.remove(gone)
    for part in archive.parts():
        part.write_bytes(part.read_bytes()[:-9])
    assert (archive.night(), len(archive.warnings)) == ([11], 2)
    assert (archive.night(withdraw=gone), archive.night(), archive.warnings) == ([11], [11], [])
