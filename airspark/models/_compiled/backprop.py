"""Per-pattern backpropagation for many nets in lockstep.

A *block* holds `group` nets: 1, 2, 4, 8 or 16. Its hidden units lie side by side, unit by unit and net by
net, and are cut into *tiles* of 16, 24 or 48 lanes, so lane `i` of every tile belongs to net `i % group`.

    tiles[block, tile, row]   rows: as named below, then a weight per input
    heads[block, row]         rows: as named below, of HEAD_WIDTH lanes or more, in which each net recurs

Reading and writing the input weights is the cost, so one sweep over them serves two patterns: it applies the
last pair's updates and sums the inputs of the next pair. The second sum then lacks the first pattern's
update, which is exactly `delta * (first . second + 1)`, and is added when that delta is known.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from airspark.models._compiled import simd
from airspark.models._compiled.jit import inlined, inlined_sum, kernel

BIAS, OUTPUT, ACTIVATION, PENDING, WEIGHTS = range(5)
OUTPUT_BIAS, RATE, TOTAL, ERROR = range(4)
HEAD_ROWS, HEAD_WIDTH = 4, 8
# The output layer and the rates are held times GAIN. The hidden layer's steps then come out times GAIN^2,
# and it is held so: its sums are powers of 2, not of e, at no cost.
GAIN = math.sqrt(simd.LOG2_E)
DECAY_EVERY = 64
_LOOK_AHEAD = 4

Starts = tuple[int, int, int, int]  # where the last two patterns and the next two begin in x


class Shape(NamedTuple):
    inputs: int
    tiles: int  # to a block
    group: int
    logistic: bool  # or else the output is linear


class TrainData(NamedTuple):
    x: np.ndarray
    targets: np.ndarray  # [rows, 2]: the target, and the step's multiplier
    order: np.ndarray


class UpdateRule(NamedTuple):
    """By default, plain backpropagation."""

    fading: float = 0.0  # the share of the first rate that each update takes off
    huber: float = np.inf
    decay: float = 0.0


PAPERS_SHAPE = Shape(inputs=6, tiles=1, group=simd.REGISTER_LANES, logistic=True)
PAPERS_RULE = UpdateRule()


@inlined
def _start(shape: Shape, block: int, number: int) -> int:
    """Where a block's tile begins."""
    return (block * shape.tiles + number) * (WEIGHTS + shape.inputs)


@inlined
def _logistic(z: Any) -> Any:
    """1 / (1 + 2^-z). The clamp keeps products of saturated units clear of slow, denormal numbers."""
    above, below = simd.exp2_neg_fraction(min(40, max(-40, z)))
    return below / (above + below)


@inlined
def _output(total: Any, bias: Any, shape: Shape) -> Any:
    """Each net's output in all of its lanes, from its lanes' shares of the sum."""
    if shape.group <= 4:
        total = total + simd.swap(total, 4)
        if shape.group <= 2:
            total = total + simd.swap(total, 2)
        if shape.group <= 1:
            total = total + simd.swap(total, 1)
    return _logistic((total + bias) * GAIN) if shape.logistic else (total + bias) * (1 / GAIN)


@inlined
def _backward(tiles: Any, tile: int, error: Any) -> Any:
    """Update a tile's output weights for the latest pattern; returns its hidden units' deltas."""
    activation, output = simd.get(tiles, tile + ACTIVATION), simd.get(tiles, tile + OUTPUT)
    change = error * activation
    simd.put(tiles, tile + OUTPUT, output + change)
    return change * (output - output * activation)


@inlined
def _one_input(tiles: Any, tile: int, deltas: Any, x: Any, starts: Starts, i: int, sums: Any) -> Any:
    change = deltas[0] * simd.item(x, starts[0] + i) + deltas[1] * simd.item(x, starts[1] + i)
    weights = simd.add_apart(
        simd.get(tiles, tile + WEIGHTS + i), change
    )  # On Zen, stores compete with fused sums.
    simd.put(tiles, tile + WEIGHTS + i, weights)
    return sums[0] + weights * simd.item(x, starts[2] + i), sums[1] + weights * simd.item(x, starts[3] + i)


@inlined
def _sweep(tiles: Any, tile: int, delta: Any, x: Any, starts: Starts, inputs: int) -> Any:
    """Learn two patterns and sum the next two. Returns one sum; the other is PENDING."""
    deltas = simd.get(tiles, tile + PENDING), delta
    bias = simd.get(tiles, tile + BIAS) + deltas[0] + delta
    simd.put(tiles, tile + BIAS, bias)
    sums, i = (bias, bias), 0
    while i + 6 <= inputs:  # By hand, since LLVM will not unroll it for the paper's net.
        sums = _one_input(tiles, tile, deltas, x, starts, i, sums)
        sums = _one_input(tiles, tile, deltas, x, starts, i + 1, sums)
        sums = _one_input(tiles, tile, deltas, x, starts, i + 2, sums)
        sums = _one_input(tiles, tile, deltas, x, starts, i + 3, sums)
        sums = _one_input(tiles, tile, deltas, x, starts, i + 4, sums)
        sums = _one_input(tiles, tile, deltas, x, starts, i + 5, sums)
        i += 6
    while i < inputs:
        sums = _one_input(tiles, tile, deltas, x, starts, i, sums)
        i += 1
    simd.put(tiles, tile + PENDING, sums[1])
    return sums[0]


@inlined_sum
def _overlap(x: Any, first: int, second: int, inputs: int) -> float:
    total = np.float32(1)
    for i in range(inputs):
        total += simd.item(x, first + i) * simd.item(x, second + i)
    return float(total)


@inlined
def _decay(tiles: Any, heads: Any, amount: float) -> None:
    blocks, count, rows = tiles.shape
    for number in range(blocks * count):
        rate = simd.get(heads, number // count * HEAD_ROWS + RATE)
        kept = simd.repeated(simd.exp2_neg(min(rate * (GAIN * amount), 40)), tiles)
        simd.put(tiles, number * rows + OUTPUT, simd.get(tiles, number * rows + OUTPUT) * kept)
        for row in range(number * rows + WEIGHTS, (number + 1) * rows):
            simd.put(tiles, row, simd.get(tiles, row) * kept)


@inlined
def _sum_inputs(tiles: Any, heads: Any, shape: Shape, x: Any, starts: Starts, sweep: bool) -> None:
    """Learn from the latest error, and leave the next pattern's sums in ACTIVATION."""
    overlap = 0.0 if sweep else _overlap(x, starts[2], starts[3], shape.inputs)
    for block in range(len(tiles)):
        error = simd.repeated(simd.get(heads, block * HEAD_ROWS + ERROR), tiles)
        for number in range(shape.tiles):
            tile = _start(shape, block, number)
            delta = _backward(tiles, tile, error)
            if sweep:
                z = _sweep(tiles, tile, delta, x, starts, shape.inputs)
            else:
                z = simd.get(tiles, tile + PENDING) + delta * overlap
                simd.put(tiles, tile + PENDING, delta)
            simd.put(tiles, tile + ACTIVATION, z)


@inlined
def _share(tiles: Any, heads: Any, tile: int, activation: Any) -> Any:
    """A tile's part of the output's sum."""
    return simd.folded(activation * simd.get(tiles, tile + OUTPUT), heads)


@inlined
def _activate(tiles: Any, heads: Any, shape: Shape) -> None:
    for block in range(len(tiles)):
        total = simd.get(heads, block * HEAD_ROWS + TOTAL)
        for number in range(shape.tiles):
            tile = _start(shape, block, number)
            activation = _logistic(simd.get(tiles, tile + ACTIVATION))
            simd.put(tiles, tile + ACTIVATION, activation)
            share = _share(tiles, heads, tile, activation)
            total = total + share if number else share
        simd.put(heads, block * HEAD_ROWS + TOTAL, total)


@inlined
def _train(tiles: Any, heads: Any, shape: Shape, data: TrainData, rule: UpdateRule) -> None:
    """Each stage loops over all blocks, so that the CPU can overlap their long chains of dependent steps."""
    (x, targets, order), (fading, huber, decay) = data, rule
    inputs, last, starts = shape.inputs, len(order) - 1, (0, 0, 0, 0)
    if not len(heads) == len(tiles) > 0:  # Knowing that its loops run, LLVM keeps constants in registers.
        return
    for update in range(last // 2 * 2 + 3):  # past the end, to a sweep that applies the last updates
        row, ahead = simd.item(order, min(update, last)), simd.item(order, min(update + _LOOK_AHEAD, last))
        simd.prefetch(targets, 2 * ahead)
        for offset in range(0, inputs + 15, 16):
            simd.prefetch(x, ahead * inputs + offset)
        if update % 2 == 0:
            starts = starts[2], starts[3], row * inputs, simd.item(order, min(update + 1, last)) * inputs
            _sum_inputs(tiles, heads, shape, x, starts, True)
        else:
            _sum_inputs(tiles, heads, shape, x, starts, False)
        _activate(tiles, heads, shape)
        target, weight = simd.item(targets, 2 * row), simd.item(targets, 2 * row + 1) * (update <= last)
        if fading:
            weight *= np.float32(1 - fading * update)
        for block in range(len(heads)):
            head = block * HEAD_ROWS
            bias = simd.get(heads, head + OUTPUT_BIAS)
            output = _output(simd.get(heads, head + TOTAL), bias, shape)
            step = simd.get(heads, head + RATE) * weight
            if shape.logistic:
                step = step * (output - output * output)
            error = min(huber, max(-huber, target - output)) * step
            simd.put(heads, head + ERROR, error)
            simd.put(heads, head + OUTPUT_BIAS, bias + error)
        if decay > 0 and update % DECAY_EVERY == DECAY_EVERY - 1 and update <= last:
            _decay(tiles, heads, DECAY_EVERY * decay * (1 - fading * (update - (DECAY_EVERY - 1) / 2)))


@kernel
def train(tiles: np.ndarray, heads: np.ndarray, shape: Shape, data: TrainData, rule: UpdateRule) -> None:
    """Train in place."""
    _train(tiles, heads, shape, data, rule)


@kernel
def train_as_in_paper(tiles: np.ndarray, heads: np.ndarray, data: TrainData) -> None:
    """The same with constant sizes: loops over so few inputs and tiles would cost as much as their work."""
    _train(tiles, heads, PAPERS_SHAPE, data, PAPERS_RULE)


@kernel
def predict(tiles: np.ndarray, heads: np.ndarray, shape: Shape, x: np.ndarray, out: np.ndarray) -> None:
    """Fill `out[row, net]`, which has HEAD_WIDTH spare columns for the last repeats; three rows a pass."""
    patterns, inputs = x.shape
    for block in range(len(tiles)):
        bias = simd.get(heads, block * HEAD_ROWS + OUTPUT_BIAS)
        for first in range(0, patterns, 3):
            second, third = min(first + 1, patterns - 1), min(first + 2, patterns - 1)
            total_a = total_b = total_c = bias * 0
            for number in range(shape.tiles):
                tile = _start(shape, block, number)
                a = b = c = simd.get(tiles, tile + BIAS)
                for i in range(inputs):
                    weights = simd.get(tiles, tile + WEIGHTS + i)
                    a = a + weights * simd.item(x, first * inputs + i)
                    b = b + weights * simd.item(x, second * inputs + i)
                    c = c + weights * simd.item(x, third * inputs + i)
                total_a = total_a + _share(tiles, heads, tile, _logistic(a))
                total_b = total_b + _share(tiles, heads, tile, _logistic(b))
                total_c = total_c + _share(tiles, heads, tile, _logistic(c))
            for row, total in (first, total_a), (second, total_b), (third, total_c):
                simd.store(out, row * out.shape[1] + block * shape.group, _output(total, bias, shape))


@kernel
def gather(x: np.ndarray, columns: np.ndarray, gains: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(x)):
        for at in range(len(columns)):
            out[row, at] = x[row, columns[at]] * gains[at]
