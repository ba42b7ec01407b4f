import pandas as pd
import pytest

from airspark.operations.ingest import ingest

DEAD_SITE, LATE_SITE = "simulated-0006", "simulated-0002"
POISONED, WITHDRAWN = 12, 20


def deliveries_of(agency, night):
    """(name, rows) for the files that arrive that night."""
    today = agency.rows_of(night)
    today = today[(today.site != DEAD_SITE) | (night < 5)]
    yield f"day-{night}.csv", today[(today.site != LATE_SITE) | (night % 4 != 0)]
    if night > 4 and night % 4 == 2:
        yield f"late-{night}.csv", agency.rows_of(night - 2).query("site == @LATE_SITE")
    if night % 7 == 0:
        revised = agency.rows_of(night - 3).query("site != @DEAD_SITE")
        yield f"day-{night - 3}.csv", revised.assign(pm25=(revised.pm25 * 1.1).round(1))


@pytest.mark.slow
def test_thirty_bad_nights_each_give_a_forecast_and_end_as_a_replay_would(established, tmp_path):
    agency, delivered, outcomes = established, [established.history()], {}
    for night in range(1, 31):
        for name, rows in deliveries_of(agency, night):
            agency.deliver(name, rows)
            delivered.append(rows)
        if night == 9:
            corrupt = agency.deliver("corrupt.csv", "\0\1\2 half a download")
        if night == POISONED:
            poison = agency.poison("poison.csv")
        if night == WITHDRAWN:
            ingest([], agency.settings(), withdraw=[poison])

        summary = agency.night(night)
        decision = summary["decisions"]["pm25"]
        outcomes[night] = decision["outcome"], summary["status"]
        print(f"night {night}: status {summary['status']}, {decision['outcome']}: {decision['reason']}")
        tomorrow = agency.forecast.query("horizon == 1")
        assert tomorrow.date.tolist() == [str(agency.day(night + 1))] * 6
        assert tomorrow.forecast.notna().all()
        assert list(summary["set_aside"]) == ([corrupt] if night >= 9 else [])
        assert summary["status"] == 0 or poison in " ".join(summary["warnings"])

    assert outcomes == {
        night: ("refused", 3 if night >= POISONED + 6 else 0)
        if POISONED <= night < WITHDRAWN
        else ("accepted", 0)
        for night in range(1, 31)
    }
    replayed = pd.concat(delivered).dropna(subset="pm25").groupby(["site", "date"]).pm25.last()
    assert agency.readings() == replayed.to_dict()
    assert len(agency.manifest.issues) == 31
    agency.assert_tidy()

    replay = type(agency)(tmp_path / "replay")
    for number, rows in enumerate(delivered):
        replay.deliver(f"{number}.csv", rows)
    replay.night(30)
    assert replay.readings() == agency.readings()
    pd.testing.assert_frame_equal(replay.forecast, agency.forecast, check_exact=True)
