"""What a real inbox holds beside whole files."""

import os

import pytest

from airspark.cluster.mapper import LocalExecutor
from airspark.errors import InputError
from airspark.operations.ingest import add_changed, commit_deliveries, find_inputs, ingest
from airspark.operations.job import start

WHOLE = "site,date,pm25\nA,2024-01-01,10\n"
CUT = "site,date,pm25\nA,2024-01-02,20\nA,2024-01-03,1"


def take_in(agency, **changes):
    """The nightly job's first step. Returns the files that failed, and the store's values."""
    settings = agency.settings(**changes)
    with start("nightly", settings) as job:
        job.workers.cluster = LocalExecutor()
        failures = add_changed(job, find_inputs(settings.inputs, settings))
        commit_deliveries(job)
    return [os.path.basename(failure.path) for failure in failures], list(agency.readings().values())


@pytest.mark.parametrize("pattern", ["", "/*.csv"])
@pytest.mark.parametrize("target", ["gone.csv", "link.csv"])
def test_a_broken_link_fails_alone(agency, pattern, target):
    agency.deliver("a.csv", WHOLE)
    (agency.inbox / "link.csv").symlink_to(agency.inbox / target)
    assert take_in(agency, inputs=[f"{agency.inbox}{pattern}"]) == (["link.csv"], [10])


def test_the_last_line_of_a_file_that_is_being_written_waits(agency, capsys):
    (agency.inbox / "a.csv").write_text(CUT)
    assert take_in(agency) == take_in(agency) == ([], [20])
    assert "a.csv may still be being written" in capsys.readouterr().err
    (agency.inbox / "a.csv").write_text(CUT + "35\n")
    assert take_in(agency) == ([], [20, 135])


def test_an_older_file_that_ends_unlike_the_others_waits_one_run(agency):
    agency.deliver("a.csv", WHOLE)
    agency.deliver("b.csv", CUT)
    assert take_in(agency) == ([], [10, 20])
    assert take_in(agency) == ([], [10, 20, 1])


def test_a_feed_that_never_ends_its_last_line_is_read_whole(agency):
    agency.deliver("a.csv", WHOLE.strip())
    agency.deliver("b.csv", CUT)
    assert take_in(agency) == ([], [10, 20, 1])


def test_a_small_file_is_read_as_the_stores_history_was(agency):
    agency.deliver("a.csv", "site,date,pm25\nA,13/01/2024,10\n")
    take_in(agency)
    agency.deliver("b.csv", "site,date,pm25\nA,01/02/2024,20\n")
    assert take_in(agency) == ([], [10, 20])
    assert [str(day) for _, day in agency.readings()] == ["2024-01-13", "2024-02-01"]


def test_a_file_that_moves_a_stored_site_far_away_fails_alone(agency):
    agency.deliver("a.csv", "site,latitude,longitude,date,pm25\nA,24,121,2024-01-01,10\n")
    take_in(agency)
    agency.deliver("b.csv", "site,latitude,longitude,date,pm25\nA,-33,-71,2024-01-01,60\n")
    assert take_in(agency) == (["b.csv"], [10])


def test_ingesting_nothing_usable_is_bad_input(agency, cluster):
    path = agency.deliver(
        "a.csv", "location_id,datetime,parameter,units,value\n9,2024-01-13T01:00Z,bc,ppm,1\n"
    )
    with pytest.raises(InputError, match=r"(?s)nothing that can be used.*another variable"):
        ingest([path], agency.settings())
