"""Training a committee of metaplasticity MLPs. The job, `airspark.ml` and the estimator all call this."""

from collections.abc import Sequence

import numpy as np

from airspark.models.nets import Nets, initial_nets, join_nets, scaled_columns, shuffled_order, train_nets
from airspark.models.settings import MlpSettings

HALF_LIFE_DAYS = 3 * 365
_INITIAL_WEIGHTS = 0.7
_CONTINUED_RATE = 300  # over the hidden units and the earlier rows
_OVERLAP = 0.7  # 1 if the `copies` of a day, with midnight moved, told nothing new


def step_sizes(x: np.ndarray, settings: MlpSettings, weight: np.ndarray | float = 1.0) -> np.ndarray:
    """Longer steps for rare rows of standardised `x` (metaplasticity), times each row's `weight`."""
    steps = capped_weights(x, b=settings.metaplasticity) * weight
    return (steps / steps.mean()).astype(np.float32)


def recency(days: np.ndarray) -> np.ndarray:
    """Weights that halve with age, since emissions change."""
    return 0.5 ** ((days.max() - days) / HALF_LIFE_DAYS)


def fit_nets(
    x: np.ndarray,
    y: np.ndarray,
    steps: np.ndarray,
    rows: np.ndarray,
    copies: float,
    settings: MlpSettings,
    seed: Sequence[int],
) -> Nets:
    """Nets that map standardised `x` to `y` on `rows`, with all scaling folded into their weights.

    Nets that see different inputs make different errors, which the committee averages away. So each pair
    gets a random share of the inputs.
    """
    random = np.random.default_rng(seed)
    centre, spread = y[rows].mean(), max(y[rows].std(), 1e-12)
    target, pairs = (y - centre) / spread, []
    for pair in range(-(-settings.nets // 2)):
        columns = np.sort(random.permutation(x.shape[1])[: int(np.ceil(settings.max_features * x.shape[1]))])
        # The gain keeps the hidden units' first sums near 1, however many inputs there are.
        gain = np.float32(np.clip(0.4, 2 / np.sqrt(len(columns)), 4 / np.sqrt(len(columns))))
        count = min(2, settings.nets - 2 * pair)
        nets = train_nets(
            initial_nets(len(columns), settings.hidden, count, _INITIAL_WEIGHTS, (*seed, pair)),
            scaled_columns(x, columns, gain),
            target,
            steps,
            rows[shuffled_order(len(rows), settings.updates, (*seed, pair))],
            rate=settings.learning_rate,
            fading=True,
            huber=settings.huber,
            decay=settings.alpha * copies**_OVERLAP / len(rows),
        )
        weights = np.zeros((x.shape[1], settings.hidden, count), np.float32)
        weights[columns] = nets.hidden_weights * gain
        pairs.append(
            Nets(weights, nets.hidden_bias, nets.output_weights * spread, nets.output_bias * spread + centre)
        )
    return join_nets(pairs)


def continue_nets(
    nets: Nets,
    x: np.ndarray,
    y: np.ndarray,
    steps: np.ndarray,
    earlier_rows: int,
    settings: MlpSettings,
    seed: Sequence[int],
) -> Nets:
    """A trained committee after one pass over some new rows, which count little beside many earlier ones.

    It is trained as one wide net, so that its mean learns and its members stay as different as they were.
    """
    inputs, hidden, count = nets.hidden_weights.shape
    wide = Nets(
        nets.hidden_weights.reshape(inputs, -1, 1),
        nets.hidden_bias.reshape(-1, 1),
        nets.output_weights.reshape(-1, 1) / count,
        nets.output_bias.mean(keepdims=True),
    )
    order = shuffled_order(len(x), len(x), seed)
    rate, huber = _CONTINUED_RATE / (hidden * count * earlier_rows), settings.huber * y.std()
    wide = train_nets(wide, x, y, steps, order, rate=rate, huber=huber)
    return Nets(
        wide.hidden_weights.reshape(inputs, hidden, count),
        wide.hidden_bias.reshape(hidden, count),
        wide.output_weights.reshape(hidden, count) * count,
        wide.output_bias.repeat(count),
    )


def paper_weights(x: np.ndarray, a: float = 10.0, b: float = 0.55) -> np.ndarray:
    """1 / f*(x) with f*(x) = A / ((2 pi)^(N/2) exp(B sum x_i^2)), for inputs scaled to [0, 1].

    A reconstruction of equation 4 of Fombellida et al.; see docs/papers.md.
    """
    squares = np.einsum("ij,ij->i", x, x, dtype=np.float64)
    return (2 * np.pi) ** (x.shape[1] / 2) * np.exp(b * squares) / a


def capped_weights(z: np.ndarray, b: float = 0.5, cap: float = 6.0) -> np.ndarray:
    """The forecaster's form, for standardised inputs: min(cap, exp(B mean(z^2))), rescaled to mean 1."""
    exponent = np.einsum("ij,ij->i", z, z) * (b / z.shape[1])
    weights = np.exp(np.minimum(exponent, np.log(cap)))
    return (weights / weights.mean()).astype(np.float32)
