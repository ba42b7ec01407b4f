import numpy as np
import pytest
from scipy.special import expit

from airspark.models.nets import (
    Lockstep,
    capped_weights,
    initial_nets,
    join_nets,
    paper_weights,
    predict_nets,
    shuffled_order,
    train_nets,
)


def patterns(rows, inputs):
    random = np.random.default_rng(inputs)
    x = random.uniform(-1, 1, (rows, inputs))
    return x, expit(x[:, 0] - x[:, -1]), random.uniform(0.5, 2, rows)


def backprop(nets, net, x, y, weight, order, rates, output, huber, decay):
    """One net, one pattern at a time, in float64."""
    w, b, v, c = (array[..., net].astype(float) for array in nets)
    squash = expit if output == "logistic" else lambda total: total
    for step, (row, rate) in enumerate(zip(order, rates, strict=True), start=1):
        hidden = expit(x[row] @ w + b)
        out = squash(hidden @ v + c)
        slope = out * (1 - out) if output == "logistic" else 1
        error = rate * weight[row] * np.clip(y[row] - out, -huber, huber) * slope
        delta = error * v * hidden * (1 - hidden)
        kept = np.exp(-decay * rates[step - 64 : step].sum()) if step % 64 == 0 else 1
        w, b, v, c = kept * w + np.outer(x[row], delta), b + delta, kept * v + error * hidden, c + error
    return (w, b, v, c), squash(expit(x @ w + b) @ v + c)


@pytest.mark.parametrize(
    ("inputs", "hidden", "count", "output", "huber", "decay", "tolerance"),
    [
        (6, 3, 50, "logistic", np.inf, 0, 2e-5),
        (6, 3, 450, "logistic", np.inf, 0, 2e-5),
        (60, 16, 4, "linear", 0.1, 0, 2e-5),
        (130, 32, 8, "linear", 0.1, 0, 2e-5),
        (300, 40, 3, "logistic", np.inf, 0, 2e-5),
        (14, 3, 2, "linear", 0.1, 2e-3, 1e-3),
        (1, 1, 1, "linear", np.inf, 0, 2e-5),
        (9, 5, 7, "linear", np.inf, 0, 2e-5),
        (20, 16, 4, "linear", np.inf, 2e-3, 1e-3),
    ],
)
@pytest.mark.parametrize("fading", [False, True])
def test_the_kernel_follows_plain_backprop(inputs, hidden, count, output, huber, decay, tolerance, fading):
    x, y, weight = patterns(80, inputs)
    nets, order = (
        initial_nets(inputs, hidden, count, 0.8, seed=1),
        shuffled_order(80, 640 + count % 2, seed=2),
    )
    start = np.linspace(0.05, 0.1, count)
    trained = train_nets(nets, x, y, weight, order, start, output, fading, huber, decay)
    for net in {0, count // 2, count - 1}:
        rates = np.linspace(start[net], 0 if fading else start[net], len(order), endpoint=False)
        arrays, predictions = backprop(nets, net, x, y, weight, order, rates, output, huber, decay)
        for ours, expected in zip(trained, arrays, strict=True):
            np.testing.assert_allclose(ours[..., net], expected, atol=tolerance)
        np.testing.assert_allclose(predict_nets(trained, x, output)[:, net], predictions, atol=tolerance)


def test_training_is_repeatable_and_leaves_the_initial_nets_alone():
    x, y, weight = patterns(50, 10)
    nets = initial_nets(10, 16, 4, 0.5, seed=3)
    runs = [train_nets(nets, x, y, weight, shuffled_order(50, 500, seed=4), 0.1) for _ in range(2)]
    np.testing.assert_equal(*runs)
    np.testing.assert_equal(nets, initial_nets(10, 16, 4, 0.5, seed=3))


def test_training_by_turns_is_the_same_as_training_at_once():
    x, y, weight = patterns(51, 6)
    nets, order = initial_nets(6, 3, 20, 0.8, seed=3), shuffled_order(51, 153, seed=4)
    by_turns = Lockstep(nets, "logistic", 1)
    for epoch in order.reshape(3, 51):
        assert sorted(epoch) == list(range(51))
        by_turns.train(x, y, weight, epoch)
    at_once = train_nets(nets, x, y, weight, order, 1, "logistic")
    np.testing.assert_allclose(by_turns.predict(x), predict_nets(at_once, x, "logistic"), atol=1e-6)


def test_a_prediction_does_not_depend_on_the_rows_beside_it():
    x = patterns(37, 45)[0]
    nets = join_nets([initial_nets(45, 16, 4, 0.5, seed) for seed in range(3)])
    alone = np.vstack([predict_nets(nets, row[None]) for row in x])
    np.testing.assert_array_equal(predict_nets(nets, x), alone)
    assert predict_nets(nets, x[:0]).shape == (0, 12)


def test_saturated_units_give_finite_results():
    nets = initial_nets(2, 3, 2, 0.8, seed=0)
    assert np.isfinite(predict_nets(nets, np.array([[1e30, 0], [-1e30, 0]]))).all()


def test_a_missing_input_is_not_mistaken_for_a_number():
    assert np.isnan(predict_nets(initial_nets(2, 3, 2, 0.8, seed=0), np.array([[np.nan, 0]]))).all()


@pytest.mark.parametrize(("inputs", "order"), [(4, [0]), (3, [5]), (3, [-1]), (3, [])])
def test_arrays_that_do_not_fit_are_refused(inputs, order):
    with pytest.raises(ValueError, match="x"):
        train_nets(initial_nets(3, 2, 1, 0.5, 0), *patterns(5, inputs), np.array(order), 1)


def test_the_papers_weight_is_the_reciprocal_of_its_density():
    x = np.array([[0.0] * 6, [1.0] * 6])
    np.testing.assert_allclose(paper_weights(x), [24.805, 672.53], rtol=1e-4)


def test_capped_weights_favour_rare_patterns_and_average_one():
    weights = capped_weights(np.array([[0.0, 0], [1, 1], [50, 50]]))
    np.testing.assert_allclose(weights / weights[0], [1, np.exp(0.5), 6], rtol=1e-6)
    assert weights.mean() == pytest.approx(1)
