import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event

import fsspec
import pytest

from airspark.errors import AirsparkError, BusyError
from airspark.store import transaction
from airspark.store.transaction import Leases

HOLD_UNTIL_KILLED = """
import sys, time, fsspec
from airspark.store.transaction import Leases
with Leases(fsspec.filesystem("file"), sys.argv[1]).hold("work", "doomed"):
    print(flush=True)
    time.sleep(60)
"""


@pytest.fixture
def leases(tmp_path):
    return Leases(fsspec.filesystem("file"), str(tmp_path))


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def test_a_held_lease_refuses_a_rival_but_not_another_lease(leases, tmp_path):
    with leases.hold("work", "first"), leases.hold("publish", "second"):  # noqa: SIM117
        with pytest.raises(BusyError, match="run first"), leases.hold("work", "third"):
            pass
    assert not list(tmp_path.iterdir())


def test_of_runs_that_start_together_exactly_one_wins(leases):
    together, refused = Barrier(4), Barrier(3)
    all_refused = Event()

    def contend(run):
        together.wait()
        try:
            with leases.hold("work", run):
                return all_refused.wait(10)
        except BusyError:
            refused.wait(10)
            all_refused.set()
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(contend, "abcd")) == [False, False, False, True]


def test_a_killed_run_frees_its_lease_at_once(leases, tmp_path):
    with subprocess.Popen([sys.executable, "-c", HOLD_UNTIL_KILLED, tmp_path], stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        assert [holder.run for holder in leases.holders()] == ["doomed"]
        run.kill()
        with leases.hold("work", "next"):
            assert [holder.run for holder in leases.holders()] == ["next"]


def test_a_run_on_another_host_holds_until_its_heartbeat_stops(leases, tmp_path):
    file = tmp_path / "work.remote.far.example.org.1.lease"
    file.touch()
    assert [holder.host for holder in leases.holders()] == ["far.example.org"]
    age(file, transaction.EXPIRY_SECONDS + 1)
    assert leases.holders() == []


def test_the_heartbeat_keeps_a_long_run_alive(leases, tmp_path, monkeypatch):
    monkeypatch.setattr(transaction, "HEARTBEAT_SECONDS", 0.01)
    with leases.hold("work", "long") as holder:
        age(tmp_path / holder.file, 1000)
        time.sleep(0.3)
        assert leases.holders() == [holder]


def test_a_stalled_run_cannot_renew_a_lease_that_was_taken(leases, tmp_path):
    with leases.hold("work", "stalled") as stalled:
        age(tmp_path / stalled.file, 1000)
        with leases.hold("work", "next"), pytest.raises(AirsparkError, match="lost its hold"):
            leases.renew(stalled)
