import numpy as np
import pytest
from scipy import stats

from airspark.models.calibration import ResidualModel, correlation_ratio
from airspark.models.cuts import USUAL_CUT, alert_cut, cuts, episode_level, later_cuts
from airspark.models.distribution import LOGITS, Distribution, logistic
from airspark.publish.bulletin import chance_of_any

SHARES = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)


@pytest.fixture
def bent():
    random = np.random.default_rng(0)
    scale, level, below, above = random.uniform((5, 1, 0.02, 0.02), (50, 2, 0.1, 0.3), (500, 4)).T
    plain = Distribution(scale, level, below, above, LOGITS)
    wanted = plain.log_odds_above(40) + random.normal(size=500)
    return plain.with_log_odds(40, wanted), wanted


def test_a_bent_distribution_has_the_wanted_odds_at_the_threshold(bent):
    distribution, wanted = bent
    np.testing.assert_allclose(distribution.log_odds_above(40), wanted, atol=1e-9)


@pytest.mark.parametrize("share", SHARES)
def test_quantiles_and_chances_are_each_others_inverse(bent, share):
    distribution, _ = bent
    np.testing.assert_allclose(logistic(distribution.log_odds_above(distribution.quantile(share))), 1 - share)


def test_the_mean_is_that_of_the_quantiles(bent):
    distribution, _ = bent
    quantiles = np.array([distribution.quantile(share) for share in (np.arange(2000) + 0.5) / 2000])
    assert (np.diff(quantiles, axis=0) >= 0).all()
    np.testing.assert_allclose(distribution.mean(), quantiles.mean(axis=0), rtol=0.005)


def test_nothing_lies_below_what_the_day_has_already_reached(bent):
    distribution = bent[0]._replace(floor=60.0)
    assert distribution.quantile(0.1).min() == 60
    assert distribution.chance_above(55).min() > 0.9999


def test_residuals_recover_a_known_spread_and_skew():
    random = np.random.default_rng(0)
    level, covariates = random.uniform(1, 2, 40_000), random.normal(size=(40_000, 1))
    spread = 0.1 * (level + 0.1)
    draws = random.normal(size=40_000)
    upward = np.exp(0.3 * covariates[:, 0])
    model = ResidualModel.fit(level, covariates, level + spread * draws * np.where(draws > 0, upward, 1))
    distribution = model.distribution(np.ones(40_000), level, covariates)
    for share in (0.1, 0.9):
        expected = stats.norm.ppf(share) * spread * (upward if share > 0.5 else 1)
        np.testing.assert_allclose(
            np.quantile((np.sqrt(distribution.quantile(share)) - level) / expected, (0.05, 0.95)),
            1,
            atol=0.06,
        )


def test_the_commonest_category_sets_the_cut_and_a_short_record_does_not_lower_it():
    random = np.random.default_rng(0)
    chances = random.beta(2, 3, (100_000, 1)) ** np.array([1, 1, 4])
    events, days = random.random((100_000, 1)) < chances, np.arange(100_000)
    event, milder, worse = cuts(chances, events, days, is_category=True)
    assert event == milder == worse
    assert (chances[:, 1] >= milder).sum() / events[:, 1].sum() == pytest.approx(1.2, abs=0.03)
    rare = chances[:, [2, 2]], events[:, [2, 2]]
    assert cuts(*rare, days, is_category=True) == [0.3, 0.3]
    assert cuts(*rare, days % 60, is_category=True) == [USUAL_CUT, USUAL_CUT]


def test_a_rare_event_gets_a_lower_cut_from_a_long_record_and_the_cuts_stay_in_order():
    random = np.random.default_rng(0)
    mild = random.beta(2, 3, (100_000, 1))
    rare = 0.4 * mild**4
    chances = np.hstack([rare, mild**2, rare, rare / 10])
    events, days = random.random((100_000, 1)) < chances, np.arange(100_000)
    event, milder, same, worse = cuts(chances, events, days, is_category=True)
    assert milder == event == same < 0.3 <= worse
    assert (chances[:, 1] >= milder).sum() / events[:, 1].sum() < 1.5
    assert cuts(chances, events, days % 200, is_category=True)[0] > 0.3


def test_cuts_rise_after_the_next_day_and_stay_in_order():
    found = later_cuts(np.array([0.25, 0.25, 0.4]), np.array([0, 1, 2, 7]))
    assert found.tolist() == [[0.25, 0.25, 0.4], [0.25, 0.25, 0.4], [0.29, 0.29, 0.44], [0.45, 0.45, 0.45]]


@pytest.mark.parametrize("unhealthy_days, start", [(5, 35.5), (15, 55.5)])
def test_an_episode_starts_at_the_first_rare_level_from_the_events_upwards(unhealthy_days, start):
    levels = np.array([35.5, 9.1, 35.5, 55.5])
    days = np.where(np.arange(100) < unhealthy_days, 40.0, 5.0)
    assert episode_level(levels, days[:, None] >= levels) == start


def test_alerts_number_a_little_more_than_events():
    random = np.random.default_rng(0)
    probability = random.beta(0.4, 2, 100_000)
    events = random.random(100_000) < probability
    cut = alert_cut(probability, events, np.arange(100_000))
    assert (probability >= cut).sum() / events.sum() == pytest.approx(1.1, abs=0.05)
    assert alert_cut(probability, events & False, np.arange(100_000)) == USUAL_CUT


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_the_chance_of_any_event_is_the_multivariate_normals(correlation):
    probability = np.array([0.1, 0.3, 0.02, 0.2])
    covariance = correlation + (1 - correlation) * np.eye(3)
    none = stats.multivariate_normal(cov=covariance).cdf(stats.norm.isf(probability[:3]))
    found = chance_of_any(probability, np.full(4, correlation), np.array([0, 0, 0, 1]))
    np.testing.assert_allclose(found, [1 - none, 0.2], atol=1e-3)


def test_the_errors_correlation_is_found_from_scattered_rows():
    random = np.random.default_rng(0)
    scores = np.sqrt(0.4) * random.normal(size=3000) + np.sqrt(0.6) * random.normal(size=(10, 3000))
    site, day = np.nonzero(random.random(scores.shape) < 0.5)
    assert correlation_ratio(scores[site, day], site, day, 0.8 * (1 - np.eye(10))) == pytest.approx(
        0.5, abs=0.04
    )
