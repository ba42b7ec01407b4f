from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from airspark.operations.gate import INPUT_DAYS, _sampled_regions, judge, untouched_days


def model(skill=0.2):
    return SimpleNamespace(mae=1.0, skill=skill)


def sample(error, rows=100):
    values = {
        "observed": 20,
        "serving": 30,
        "forecast": 20 - error,
        "lower": 0,
        "upper": 50,
        "probability": 0.1,
    }
    return pd.DataFrame(values, index=range(rows), dtype=float)


@pytest.mark.parametrize(("error", "outcome"), [(5, "accepted"), (10.9, "accepted"), (11.1, "refused")])
def test_a_model_over_ten_percent_worse_is_refused(error, outcome):
    decision = judge(model(), model(), sample(error), 0.1)
    assert (decision.outcome, decision.serving_mae, decision.sample) == (outcome, 10, 100)
    assert decision.mae == pytest.approx(error)


@pytest.mark.parametrize("column", ["forecast", "upper", "probability"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_one_value_that_is_not_finite_refuses_a_model(column, value):
    rows = sample(5)
    rows.loc[3, column] = value
    assert judge(model(), model(), rows, 0.1).reason == "its output is not finite"


@pytest.mark.parametrize(("before", "outcome"), [(0.1, "refused"), (-0.1, "accepted")])
def test_skill_that_turns_negative_is_refused(before, outcome):
    assert judge(model(-0.05), model(before), sample(10), 0.1).outcome == outcome


def test_a_handful_of_forecasts_decides_nothing():
    assert judge(model(), model(), sample(15, rows=5), 0.1).outcome == "accepted"


def test_the_sample_avoids_days_whose_inputs_or_outcomes_were_delivered_again():
    days = untouched_days(0, 100, [SimpleNamespace(changed_days=[range(40, 51)])], horizons=3)
    assert days.tolist() == [*range(37), *range(51 + INPUT_DAYS, 101)]


def chances(new, days_with_events):
    """100 days at 5 sites. The serving model gives 0.7 to each event and 0.02 otherwise."""
    rows = sample(10, rows=500).assign(date=np.arange(500) // 5)
    event = rows.date < days_with_events
    serving = np.where(event, 0.7, 0.02)
    return rows.assign(
        threshold=np.where(event, 15, 35), serving_probability=serving, probability=new(serving, event)
    )


@pytest.mark.parametrize(
    ("new", "days_with_events", "outcome"),
    [
        (lambda old, event: old, 20, "accepted"),
        (lambda old, event: 0.2, 20, "refused"),
        (lambda old, event: 0.5, 0, "refused"),
        (lambda old, event: old * 1.5, 0, "accepted"),
        (lambda old, event: np.where(event, 0.4, old), 1, "accepted"),
    ],
    ids=["the same", "no skill", "false alarms", "a trifle with no events", "one episode"],
)
def test_a_model_with_the_same_errors_is_judged_on_its_probabilities(new, days_with_events, outcome):
    rows = chances(new, days_with_events)
    decision = judge(model(), model(), rows, 0.1)
    assert decision.outcome == outcome
    assert decision.brier == pytest.approx(np.mean((rows.probability - (rows.date < days_with_events)) ** 2))


def test_the_sample_takes_regions_in_turn_but_first_one_whose_history_was_sent_again():
    regions = [SimpleNamespace(sites=[name]) for name in "abcdef"]
    resent = SimpleNamespace(changed_days=[range(9)], parts=[SimpleNamespace(first_site="e", last_site="e")])

    def sampled(night, new):
        serving = SimpleNamespace(regions=regions, trained_through=night - 1)
        return {each.sites[0] for each in _sampled_regions(serving, night, new)}

    assert set().union(*(sampled(night, []) for night in (100, 101, 102))) == set("abcdef")
    assert all("e" in sampled(night, [resent]) for night in (100, 101, 102))
