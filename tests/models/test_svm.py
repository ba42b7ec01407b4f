import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

from airspark.models import svm as members_module
from airspark.models._compiled.kernels import kernel_matrix
from airspark.models.partitions import MAX_ROWS, PartitionModel, partition_rows, window_numbers
from airspark.models.settings import SvmParams
from airspark.models.svm import fit_members, fit_points, grow_points
from airspark.models.voting import Queries, is_majority, predict_votes

KERNELS = ["rbf", "linear", "poly"]
LEARNERS = ["single", "bagged", "boosted"]


def sample(rows, features=8, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, features)).astype(np.float32)
    labels = x[:, 0] + 0.5 * x[:, 1] ** 2 + 0.6 * random.normal(size=rows) > 1
    labels[:2] = True, False
    return x, labels


def margins(at, support, coef, intercept, params):
    return kernel_matrix(at, support, params).astype(float) @ coef + intercept


def margins_of(members, x, params, at=None):
    return margins(x if at is None else at, x, members.coef, members.intercept, params)


def svc(params, features):
    gamma = params.gamma_for(features)
    return SVC(C=params.c, kernel=params.kernel, gamma=gamma, degree=params.degree, coef0=1, tol=1e-6)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    rows=st.integers(10, 400),
    features=st.integers(2, 30),
    kernel=st.sampled_from(KERNELS),
    c=st.sampled_from([0.1, 1, 5]),
    weighted=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_margins_are_within_a_hundredth_of_svc(rows, features, kernel, c, weighted, seed):
    x, labels = sample(rows, features, seed)
    bounds = np.random.default_rng(seed).uniform(0.1, 4, rows) if weighted else np.ones(rows)
    params = SvmParams(learner="single", kernel=kernel, c=c)
    expected = svc(params, features).fit(x, labels, bounds).decision_function(x)
    members = fit_points(x, labels, bounds, params, 0)
    np.testing.assert_allclose(margins_of(members, x, params)[:, 0], expected, atol=0.01)


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernels_match_scikit_learn(kernel):
    a, b = sample(45)[0], sample(70, seed=1)[0]
    expected = pairwise_kernels(a, b, kernel, filter_params=True, gamma=0.1, degree=3, coef0=1)
    found = kernel_matrix(a, b, SvmParams(kernel=kernel, gamma=0.1, degree=3))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def test_a_bag_is_an_svm_on_a_bootstrap_sample():
    x, labels = sample(120)
    params = SvmParams(rounds=3)
    found = margins_of(fit_points(x, labels, np.ones(120), params, 5), x, params)
    for bag, drawn in enumerate(np.random.default_rng(5).integers(120, size=(3, 120))):
        expected = svc(params, 8).fit(x[drawn], labels[drawn]).decision_function(x)
        np.testing.assert_allclose(found[:, bag], expected, atol=0.01)


def test_boosting_weights_match_a_hand_worked_example():
    """Eight rows at two points, where each member can only follow the heavier class at each point.

    x = -1 holds 3 safe rows and 1 risky; x = 1 holds 4 risky. Round 1 misses the lone risky row: error 1/8,
    vote log 7. That row then weighs 1/2 and the others 1/14, so round 2 says risk everywhere and misses
    3/14: vote log 11/3. Now the safe rows weigh 1/6 each and the lone one 7/22, so round 3 is round 1
    again, with error 7/22: vote log 15/7.
    """
    x = np.array([[-1.0]] * 4 + [[1.0]] * 4)
    params = SvmParams(learner="boosted", rounds=3, kernel="linear", c=10)
    members = fit_points(x, np.arange(8) >= 3, np.ones(8), params, 0)
    np.testing.assert_allclose(members.weight, np.log([7, 11 / 3, 15 / 7]), rtol=1e-6)
    votes = margins_of(members, x, params)[[0, -1]] >= 0
    assert votes.tolist() == [[False, True, False], [True, True, True]]


def test_boosting_follows_the_pseudocode_run_with_svc():
    x, labels = sample(150)
    params = SvmParams(learner="boosted", rounds=5)
    distribution, expected = np.full(150, 1 / 150), []
    for _ in range(5):
        wrong = svc(params, 8).fit(x, labels, 150 * distribution).predict(x) != labels
        error = distribution[wrong].sum()
        expected.append(np.log((1 - error) / error))
        distribution = distribution / np.where(wrong, 2 * error, 2 * (1 - error))
    np.testing.assert_allclose(fit_points(x, labels, np.ones(150), params, 0).weight, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("x", "labels", "weight"),
    [
        pytest.param([0, 0, 0, 0], [0, 0, 0, 1], [np.log(3)], id="the second round is at chance"),
        pytest.param([0, 0, 0, 0], [0, 0, 1, 1], [1], id="the first round is at chance"),
        pytest.param([-2, -1, 1, 2], [0, 0, 1, 1], [1], id="the first round is perfect"),
    ],
)
def test_boosting_stops_early(x, labels, weight):
    params = SvmParams(learner="boosted", kernel="linear")
    members = fit_points(np.array(x)[:, None], np.array(labels, bool), np.ones(4), params, 0)
    np.testing.assert_allclose(members.weight, weight, rtol=1e-6)


def test_a_later_perfect_round_decides_alone():
    x, labels = np.array([[0.0]] * 9 + [[1.0]]), np.arange(10) == 9
    params = SvmParams(learner="boosted", kernel="linear", c=0.5)
    single = fit_points(x, labels, np.ones(10), params.model_copy(update={"learner": "single"}), 0)
    assert (margins_of(single, x, params) < 0).all()
    members = fit_points(x, labels, np.ones(10), params, 0)
    np.testing.assert_array_equal(margins_of(members, x, params) >= 0, labels[:, None])


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("label", [False, True])
def test_one_class_gives_constant_voters(learner, rows, label):
    x, params = sample(40)[0][:rows], SvmParams(learner=learner)
    members = fit_points(x, np.full(rows, label), np.ones(rows), params, 0)
    assert len(members.support) == 0
    assert (margins_of(members, x, params) == (1 if label else -1)).all()


@pytest.mark.parametrize("learner", LEARNERS)
def test_rows_with_no_bound_take_no_part_in_a_shared_gram_matrix(learner):
    (x, labels), params = sample(100), SvmParams(learner=learner)
    used = np.arange(100) % 3 != 2
    shared = fit_members(kernel_matrix(x, x, params), labels, used * 2.0, params, 7)
    alone = fit_points(x[used], labels[used], np.full(used.sum(), 2.0), params, 7)
    assert not shared.coef[~used].any()
    np.testing.assert_equal(shared._replace(coef=shared.coef[used]), alone)


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_a_large_slow_problem_matches_svc(kernel):
    (x, labels), params = sample(3000, features=5), SvmParams(learner="single", kernel=kernel, c=5)
    bounds = np.arange(3000) % 5 / 2
    expected = svc(params, 5).fit(x, labels, bounds).decision_function(x)
    members = fit_points(x, labels, bounds, params, 0)
    np.testing.assert_allclose(margins_of(members, x, params)[:, 0], expected, atol=0.01)
    shared = fit_members(kernel_matrix(x, x, params), labels, bounds, params, 0)
    np.testing.assert_allclose(margins_of(shared, x, params)[:, 0], expected, atol=0.01)


def test_a_tiny_cache_changes_nothing(monkeypatch):
    x, labels = sample(200)
    roomy = fit_points(x, labels, np.ones(200), SvmParams(), 1)
    monkeypatch.setattr(members_module, "CACHE_BYTES", 1)
    np.testing.assert_equal(fit_points(x, labels, np.ones(200), SvmParams(), 1), roomy)


def test_a_hopeless_problem_is_cut_short_and_reported():
    x, labels = sample(200)
    members = fit_points(x, labels, np.ones(200), SvmParams(learner="single", kernel="linear", c=1e7), 0)
    assert members.unconverged == 1


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_points_so_large_that_the_kernel_overflows_are_refused(kernel):
    x, labels = sample(50)
    with pytest.raises(ValueError, match="scale the features"):
        fit_points(1e25 * x, labels, np.ones(50), SvmParams(kernel=kernel), 0)


def test_a_missing_feature_is_not_mistaken_for_a_number():
    x, labels = sample(50)
    members = fit_points(x, labels, np.ones(50), SvmParams(), 0)
    assert np.isnan(margins_of(members, x, SvmParams(), at=x * np.nan)).all()
    with pytest.raises(ValueError, match="finite"):
        fit_points(x * np.nan, labels, np.ones(50), SvmParams(), 0)


def votes_of(model, x, params):
    return predict_votes([model], Queries.of(x, np.zeros(len(x)), (), "everyone"), params)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_a_partitions_margin_is_its_members_weighted_mean(kernel):
    (x, labels), params = sample(300), SvmParams(learner="boosted", kernel=kernel)
    members = fit_points(x, labels, np.ones(300), params, 0)
    found = votes_of(PartitionModel(x, members.coef, members.intercept, members.weight), x, params)
    expected = np.average(margins_of(members, x, params, x), axis=1, weights=members.weight).clip(-3, 3)
    np.testing.assert_allclose(found.mean_margin().ravel(), expected, atol=1e-3)


def test_a_margin_does_not_depend_on_the_rows_beside_it():
    (x, labels), params = sample(300), SvmParams(learner="boosted", rounds=20)
    members = fit_points(x, labels, np.ones(300), params, 0)

    model = PartitionModel(x, members.coef, members.intercept, members.weight)

    def margin(at):
        return votes_of(model, at, params).margin

    np.testing.assert_array_equal(margin(x[:70]), np.concatenate([margin(row[None]) for row in x[:70]]))


def test_votes_are_weighted_and_a_tie_is_risk():
    margins = np.array([[1.0, -1, -1], [-1, 1, -1], [-1, 0, 5]])
    model = PartitionModel(np.eye(3), margins, np.zeros(3), np.array([2.0, 1, 1]))
    votes = votes_of(model, np.eye(3), SvmParams(kernel="linear"))
    assert votes.risk.ravel().tolist() == [1, 0, 1]
    assert votes.mean_margin().ravel().tolist() == [0, -0.5, 0.75]
    assert is_majority([1, 2, 3], 4).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("days", "sizes"), [(100, [100]), (547, [547]), (548, [365, 183]), (800, [365, 435])]
)
def test_a_short_stub_joins_the_oldest_window(days, sizes):
    assert np.bincount(window_numbers(np.arange(days), 0, days - 1)).tolist() == sizes


@pytest.mark.parametrize(
    ("partition", "expected"),
    [("none", [[0, 1, 2]]), ("site", [[1, 2], [0]]), ("window", [[0, 2], [1]]), ("both", [[2], [1], [0]])],
)
def test_rows_are_partitioned_by_site_window_or_both(partition, expected):
    found = partition_rows(np.array([1, 0, 0]), np.array([0, 1, 0]), partition)
    assert [rows.tolist() for rows in found] == expected


def test_a_huge_partition_is_split_and_loses_no_row():
    zeros = np.zeros(2 * MAX_ROWS + 1, int)
    found = partition_rows(zeros, zeros, "none")
    assert max(map(len, found)) <= MAX_ROWS
    np.testing.assert_array_equal(np.sort(np.concatenate(found)), np.arange(len(zeros)))


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])  # linear boosting ends early
@pytest.mark.parametrize("classes", [1, 2])
def test_an_ensemble_grown_in_stages_is_the_one_fitted_at_once(learner, kernel, classes):
    x, labels = sample(201)
    training, stages = (x, labels & (classes == 2), np.ones(201)), [1, 4, 5, 40]
    grown = grow_points(*training, SvmParams(learner=learner, kernel=kernel), 7, stages)
    for rounds, members in zip(stages, grown, strict=True):
        at_once = fit_points(*training, SvmParams(learner=learner, kernel=kernel, rounds=rounds), 7)
        np.testing.assert_equal(members, at_once)
