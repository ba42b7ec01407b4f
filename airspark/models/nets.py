"""Committees of metaplasticity MLPs, with one hidden layer of logistic units and one output.

The job, `airspark.ml` and the estimator all train theirs by `fit_nets`.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from airspark.models._compiled import backprop
from airspark.models._compiled.backprop import GAIN, HEAD_WIDTH, PAPERS_RULE, PAPERS_SHAPE, UpdateRule
from airspark.models._compiled.jit import dense
from airspark.models._compiled.simd import aligned_empty, as_lanes
from airspark.models.settings import MlpSettings

Output = Literal["logistic", "linear"]

# The weights in training at one time must stay in a 32 KiB first-level cache, beside the patterns.
_CACHE_BYTES = 26 * 1024
_SILENT_BIAS = -1e4
_GAINS = GAIN**2, GAIN**2, GAIN, GAIN  # by which the kernel holds each array of `Nets`
HALF_LIFE_DAYS = 3 * 365
_INITIAL_WEIGHTS = 0.7
_CONTINUED_RATE = 300  # over the hidden units and the earlier rows
_OVERLAP = 0.7  # 1 if the `copies` of a day, with midnight moved, told nothing new


class Nets(NamedTuple):
    """float32 arrays whose last axis is the net."""

    hidden_weights: np.ndarray  # [inputs, hidden, nets]
    hidden_bias: np.ndarray  # [hidden, nets]
    output_weights: np.ndarray  # [hidden, nets]
    output_bias: np.ndarray  # [nets]


def initial_nets(inputs: int, hidden: int, count: int, scale: float, seed: int | Sequence[int]) -> Nets:
    """Nets whose weights and biases are uniform in [-scale, scale]."""
    random = np.random.default_rng(seed)
    shapes = (inputs, hidden, count), (hidden, count), (hidden, count), (count,)
    return Nets(*(dense(random.uniform(-scale, scale, shape)) for shape in shapes))


def join_nets(committees: Sequence[Nets]) -> Nets:
    return Nets(*(np.concatenate(arrays, axis=-1) for arrays in zip(*committees, strict=True)))


def shuffled_order(patterns: int, updates: int, seed: int | Sequence[int]) -> np.ndarray:
    """Row numbers for `updates` steps: epoch after epoch, each in a new order."""
    random, epochs = np.random.default_rng(seed), np.tile(np.arange(patterns), (updates // patterns, 1))
    random.permuted(epochs, axis=1, out=epochs)
    last = random.choice(patterns, updates % patterns, replace=False)
    return np.concatenate([epochs.ravel(), last], dtype=np.int32, casting="same_kind")


def scaled_columns(x: np.ndarray, columns: np.ndarray, gain: np.ndarray | np.float32) -> np.ndarray:
    """`x[:, columns] * gain` as float32. NumPy takes nearly as long over it as the nets do to train."""
    out = np.empty((len(x), len(columns)), np.float32)
    backprop.gather(dense(x), dense(columns, np.uint32), dense(np.broadcast_to(gain, len(columns))), out)
    return out


def train_nets(
    nets: Nets,
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    order: np.ndarray,
    rate: ArrayLike,
    output: Output = "linear",
    fading: bool = False,
    huber: float = np.inf,
    decay: float = 0.0,
) -> Nets:
    """The nets after one step of backpropagation for each row number in `order`; `nets` is not changed.

    A step is the gradient of half the squared error, with the error clipped at +-`huber`, times the pattern's
    `weight`, times the `rate`: a number, or one per net, which falls linearly to 0 if `fading`.
    Weights, but not biases, shrink by `rate * decay` a step, applied every 64 steps.
    """
    training = Lockstep(nets, output, rate)
    training.train(x, y, weight, order, UpdateRule(fading / max(len(order), 1), float(huber), float(decay)))
    return training.nets()


def predict_nets(nets: Nets, x: np.ndarray, output: Output = "linear") -> np.ndarray:
    """float32[rows, nets]. A row's result is the same, bit for bit, whatever rows come with it."""
    return Lockstep(nets, output).predict(x)


class Lockstep:
    """A copy of some nets in the kernel's layout, for training and predicting by turns."""

    def __init__(self, nets: Nets, output: Output, rate: ArrayLike = 0.0) -> None:
        self._inputs, self._hidden, self._count = nets.hidden_weights.shape
        self._group, width = _block_shape(nets)
        self._tiles, self._heads = _pack(nets, self._group, width)
        self._shape = backprop.Shape(self._inputs, self._tiles.shape[1], self._group, output == "logistic")
        rates = GAIN * np.broadcast_to(rate, self._count)
        self._heads[:, backprop.RATE] = _repeat_in_lanes(rates, self._group)

    def train(
        self,
        x: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray,
        order: np.ndarray,
        rule: UpdateRule = PAPERS_RULE,
    ) -> None:
        if not len(x) == len(y) == len(weight) or not len(order) or order.min() < 0 or order.max() >= len(x):
            raise ValueError("y and weight need a value for each row of x, and order must name rows of x")
        outcomes = dense(np.column_stack([y, weight]))
        data = backprop.TrainData(self._checked(x), outcomes, dense(order, np.int32))
        self._tiles[:, :, backprop.PENDING] = 0
        together = max(1, _CACHE_BYTES // (self._tiles[0].nbytes + self._heads[0].nbytes))
        for first in range(0, len(self._tiles), together):
            tiles, heads = self._blocks(slice(first, first + together))
            if (self._shape, rule) == (PAPERS_SHAPE, PAPERS_RULE):
                backprop.train_as_in_paper(tiles, heads, data)
            else:
                backprop.train(tiles, heads, self._shape, data, rule)

    def predict(self, x: np.ndarray) -> np.ndarray:
        out = np.empty((len(x), len(self._tiles) * self._group + HEAD_WIDTH), np.float32)
        backprop.predict(*self._blocks(slice(None)), self._shape, self._checked(x), out)
        return np.ascontiguousarray(out[:, : self._count])

    def nets(self) -> Nets:
        blocks, per_block, rows, _ = self._tiles.shape
        units = self._tiles.reshape(blocks, per_block, rows, -1, self._group).transpose(2, 1, 3, 0, 4)
        units = units.reshape(rows, -1, blocks * self._group)[:, : self._hidden, : self._count]
        output_bias = self._heads[:, backprop.OUTPUT_BIAS, : self._group].ravel()[: self._count]
        arrays = units[backprop.WEIGHTS :], units[backprop.BIAS], units[backprop.OUTPUT], output_bias
        return Nets(*(dense(array / gain) for array, gain in zip(arrays, _GAINS, strict=True)))

    def _blocks(self, blocks: slice) -> tuple[np.ndarray, np.ndarray]:
        return as_lanes(self._tiles[blocks]), as_lanes(self._heads[blocks])

    def _checked(self, x: np.ndarray) -> np.ndarray:
        if x.shape[1:] != (self._inputs,):
            raise ValueError(f"the nets take {self._inputs} inputs, but x has shape {x.shape}")
        return dense(x)


def _block_shape(nets: Nets) -> tuple[int, int]:
    """Nets to a block and lanes to a tile: what needs fewest lanes, then the largest that fits the cache."""
    inputs, hidden, count = nets.hidden_weights.shape
    if hidden == 3 and count > 8:  # A unit to a register. Each net's result is the same at any width.
        return PAPERS_SHAPE.group, 3 * PAPERS_SHAPE.group
    width = 24 if hidden == 3 else 16

    def cost(group: int) -> tuple[int, int]:
        tiles = -(-hidden * group // width)
        fits = tiles * (inputs + backprop.WEIGHTS) * width * 4 <= _CACHE_BYTES
        return tiles * -(-count // group), -group if fits else group

    return min((1, 2, 4, 8), key=cost), width


def _repeat_in_lanes(values: np.ndarray, group: int) -> np.ndarray:
    padded = np.zeros(-(-len(values) // group) * group)
    padded[: len(values)] = values
    return np.tile(padded.reshape(-1, group), max(HEAD_WIDTH // group, 1))


def _pack(nets: Nets, group: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The kernel's layout. Spare lanes hold units that never fire and nets that never learn."""
    inputs, hidden, count = nets.hidden_weights.shape
    nets = Nets(*(array * gain for array, gain in zip(nets, _GAINS, strict=True)))
    blocks, per_block, rows = -(-count // group), -(-hidden * group // width), inputs + backprop.WEIGHTS
    units = np.zeros((rows, per_block * width // group, blocks * group), np.float32)
    units[backprop.BIAS] = _SILENT_BIAS
    units[backprop.WEIGHTS :, :hidden, :count] = nets.hidden_weights
    units[backprop.BIAS, :hidden, :count] = nets.hidden_bias
    units[backprop.OUTPUT, :hidden, :count] = nets.output_weights
    tiles = aligned_empty(blocks, per_block, rows, width)
    tiles[:] = units.reshape(rows, per_block, -1, blocks, group).transpose(3, 1, 0, 2, 4).reshape(tiles.shape)
    heads = aligned_empty(blocks, backprop.HEAD_ROWS, max(HEAD_WIDTH, group))
    heads[:] = 0
    heads[:, backprop.OUTPUT_BIAS] = _repeat_in_lanes(nets.output_bias, group)
    return tiles, heads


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
        output_weights, output_bias = nets.output_weights * spread, nets.output_bias * spread + centre
        pairs.append(Nets(weights, nets.hidden_bias, output_weights, output_bias))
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
