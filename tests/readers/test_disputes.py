"""Files that give one site's hours different values: a revision, or two places under one id."""

import pytest

from airspark.errors import InputError

HEADER = "site,time,pm25"
LEVELS = [10 + hour % 7 for hour in range(72)]


def test_two_places_under_one_id_are_refused(save, daily, hours):
    north = save([HEADER, *hours(LEVELS, site="Post")], "north.csv")
    south = save([HEADER, *hours([50 - level for level in LEVELS], site="Post")], "south.csv")
    with pytest.raises(InputError, match=r"north.csv and .*south.csv give site Post different values"):
        daily(north, south)


@pytest.mark.parametrize(
    "revised",
    [[level * 1.05 for level in LEVELS], [40] * 24 + LEVELS[24:]],
    ids=["rescaled a little", "one day changed"],
)
def test_a_revision_still_wins(save, values, hours, revised):
    found = values(save([HEADER, *hours(LEVELS)]), save([HEADER, *hours(revised)]))
    assert found["2024-03-20"] == pytest.approx(sum(revised[:24]) / 24)
