import random

import pytest

from airspark.errors import InputError
from airspark.operations.commands import repair
from airspark.operations.ingest import ingest

GOOD, BAD = {1: 10, 2: 20}, {1: 10, 2: 246}


@pytest.fixture(params=["loose", "merged"], autouse=True)
def parts(request, monkeypatch):
    monkeypatch.setattr("airspark.store.parts.LOOSE_PARTS", 2 if request.param == "merged" else 30)


def test_a_file_counts_as_it_last_stood_however_often_it_is_revised_back(feed):
    for content in (GOOD, BAD, GOOD, GOOD, BAD, GOOD):
        feed.send("feed.csv", content)
        assert feed.values() == content


def test_withdrawing_a_file_that_was_revised_back_does_not_revive_the_retracted_values(feed):
    feed.send("earlier.csv", {2: 19})
    for content in (GOOD, BAD, GOOD):
        feed.send("feed.csv", content)
    ingest([], feed.settings(), withdraw=[str(feed.inbox / "feed.csv")])
    assert feed.values() == {2: 19}


@pytest.mark.parametrize("contents", [(BAD, GOOD), (GOOD, BAD, GOOD)])
def test_an_old_content_under_another_name_changes_nothing(feed, contents):
    for content in contents:
        feed.send("feed.csv", content)
    for _ in range(2):
        feed.send("again.csv", BAD)
        assert (feed.values(), feed.summary["parsed"], feed.summary["repeats"]) == (GOOD, [], 1)


def test_an_old_content_under_a_name_used_for_other_days_changes_nothing(feed):
    for name, content in (("feed.csv", BAD), ("feed.csv", GOOD), ("extra.csv", {3: 30}), ("extra.csv", BAD)):
        feed.send(name, content)
    assert feed.values() == GOOD | {3: 30}


def test_a_feed_that_reuses_one_name_loses_no_day_when_an_old_one_reappears(feed):
    for content in ({1: 10}, {2: 20}, {1: 11, 3: 30}, {1: 10}):
        feed.send("today.csv", content)
    assert feed.values() == {1: 10, 2: 20, 3: 30}


def test_a_growing_file_is_kept_once_and_touches_only_its_new_days(feed):
    for last in range(20, 28):
        feed.send("history.csv", {day: day for day in range(1, last + 1)})
    deliveries = feed.manifest.deliveries
    assert sum(part.rows for part in {part for each in deliveries for part in each.parts}) == 27
    assert [sum(map(len, each.changed_days)) for each in deliveries] == [20, *[1] * 7]


def test_one_revised_value_costs_its_own_day_and_the_last(feed):
    history = {day: day for day in range(1, 21)}
    feed.send("history.csv", history)
    feed.send("history.csv", history | {5: 50})
    deliveries = feed.manifest.deliveries
    assert sum(part.rows for part in {part for each in deliveries for part in each.parts}) == 22
    assert [len(days) for days in deliveries[1].changed_days] == [1]
    assert feed.values() == history | {5: 50}


@pytest.mark.parametrize("seed", range(3))
def test_rewritten_files_count_as_if_each_were_kept_whole(feed, seed):
    chance, content, sent = random.Random(seed), dict.fromkeys(range(1, 8), 5), []
    for step in range(8):
        content = content | {chance.randint(1, 9): 10 + step}
        name, values = ("fix.csv", {2: 50 + step}) if step % 3 == 2 else ("history.csv", content)
        feed.send(name, values)
        sent.append((feed.summary["hashes"][0], values))
    chance.shuffle(order := list(sent))
    for gone in order[:-1]:
        assert feed.values() == {day: value for _, values in sent for day, value in values.items()}
        ingest([], feed.settings(), withdraw=[gone[0]])
        sent.remove(gone)


def test_a_file_with_too_many_sites_is_refused(feed):
    rows = "".join(f"s{site},2024-01-01,5\n" for site in range(100_001))
    with pytest.raises(InputError, match="limit of 100,000 sites"):
        ingest([feed.deliver("many.csv", "site,date,pm25\n" + rows)], feed.settings())


def test_a_value_that_a_rewritten_file_blanks_is_erased(feed):
    for second in ("20", ""):
        text = f"site,date,pm25,pm10\na,2024-01-01,10,30\na,2024-01-02,{second},40\n"
        ingest([feed.deliver("history.csv", text)], feed.settings())
    assert feed.values() == {1: 10}


def test_a_rewritten_history_heals_the_loss_of_its_base(feed):
    for content in (GOOD, GOOD | {3: 30}):
        feed.send("history.csv", content)
    (feed.store / "readings" / feed.manifest.deliveries[0].parts[0].path).unlink()
    assert repair(feed.settings(), accept_loss=True) == 0
    assert feed.values() == GOOD | {3: 30}
