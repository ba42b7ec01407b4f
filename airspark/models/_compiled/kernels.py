"""Kernel values, WIDTH at a time. Each depends on its two points alone, never on the rows beside them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from airspark.models._compiled.jit import dense, inlined, kernel
from airspark.models._compiled.simd import LOG2_E, aligned_empty, exp2_neg, item, load, store, zeros
from airspark.models.settings import SvmParams

WIDTH = 32
RBF, LINEAR, POLY, GIVEN = range(4)
_KINDS = {"rbf": RBF, "linear": LINEAR, "poly": POLY}
_SUPPORT_BLOCK = 128
FIXED_POINT = 2**24  # margins are summed as integers, which have the same sum in any order
LARGEST_MARGIN = 3.0

Formula = tuple[int, float, int]  # kind, gamma, degree


def formula_of(params: SvmParams, features: int) -> Formula:
    return _KINDS[params.kernel], params.gamma_for(features), params.degree


def padded(rows: int) -> int:
    return -(-rows // WIDTH) * WIDTH


def as_tiles(points: np.ndarray) -> np.ndarray:
    """Points as [tile, feature, lane], padded with zeros."""
    rows, features = points.shape
    tiles = aligned_empty(padded(rows) // WIDTH, features, WIDTH)
    _fill_tiles(dense(points), tiles)
    return tiles


def kernel_matrix(a: np.ndarray, b: np.ndarray, params: SvmParams) -> np.ndarray:
    """float32[len(a), len(b)]."""
    _check_features(a, b)
    # A row's last tile runs over into the next row, which is written later, and finally into the spare end.
    out = np.empty(len(a) * len(b) + WIDTH, np.float32)
    _fill_matrix(dense(a), as_tiles(b), formula_of(params, a.shape[1]), len(b), out)
    return out[:-WIDTH].reshape(len(a), len(b))


def _check_features(a: np.ndarray, b: np.ndarray) -> None:
    if a.shape[1:] != b.shape[1:]:
        raise ValueError(f"points of shapes {a.shape} and {b.shape} have different features")


@inlined
def kernel_values(points: Any, row: int, tiles: Any, tile: int, formula: Formula) -> Any:
    """The kernel between one point and each point of a tile."""
    kind, gamma, degree = formula
    features = points.shape[1]
    total = zeros(WIDTH)
    if kind == RBF:
        # Differences, unlike |a|^2 + |b|^2 - 2ab, lose nothing in float32 when points lie far from zero.
        for f in range(features):
            difference = load(tiles, (tile * features + f) * WIDTH, WIDTH) - item(points, row * features + f)
            total = total + difference * difference
        return exp2_neg(min(60, total * (LOG2_E * gamma)))
    for f in range(features):
        total = total + load(tiles, (tile * features + f) * WIDTH, WIDTH) * item(points, row * features + f)
    if kind == POLY:
        total = base = total * gamma + 1
        for _ in range(degree - 1):
            total = total * base
    return total


@kernel
def _fill_tiles(points: np.ndarray, tiles: np.ndarray) -> None:
    rows, features = points.shape
    for at in range(tiles.size - features * WIDTH if rows else 0, tiles.size, WIDTH):
        store(tiles, at, zeros(WIDTH))
    for row in range(rows):
        for f in range(features):
            tiles[row // WIDTH, f, row % WIDTH] = points[row, f]


@kernel
def _fill_matrix(
    points: np.ndarray, tiles: np.ndarray, formula: Formula, columns: int, out: np.ndarray
) -> None:
    for row in range(len(points)):
        for tile in range(len(tiles)):
            store(out, row * columns + tile * WIDTH, kernel_values(points, row, tiles, tile, formula))


@inlined
def _add_margins(
    tiles: Any, tile: int, support: Any, coef: Any, formula: Formula, block: Any, out: Any
) -> None:
    """Add each member's sum over the support vectors to its row of `out`."""
    members = len(out)
    for first in range(0, len(support), len(block)):
        count = min(len(block), len(support) - first)
        for s in range(count):
            store(block, s * WIDTH, kernel_values(support, first + s, tiles, tile, formula))
        for member in range(members):
            total = load(out, member * WIDTH, WIDTH)
            for s in range(count):
                total = total + load(block, s * WIDTH, WIDTH) * item(coef, (first + s) * members + member)
            store(out, member * WIDTH, total)


class VoteCounter:
    """Adds up the votes of many models on the same rows, which are laid out for the kernel only once."""

    def __init__(self, x: np.ndarray, params: SvmParams, targets: int) -> None:
        self.sums = np.zeros((targets, 3, len(x)), np.int64)  # risk votes, voters, margins in fixed point
        self._x, self._tiles, self._formula = x, as_tiles(x), formula_of(params, x.shape[1])
        self._block, self._all = aligned_empty(_SUPPORT_BLOCK, WIDTH), np.ones(len(x), bool)

    def add(self, arrays: Sequence[np.ndarray], target: int, voting: np.ndarray | None = None) -> None:
        """`arrays` are a model's support, coef, intercept and weight. It votes on the `voting` rows."""
        support, coef, intercept, weight = map(dense, arrays)
        _check_features(self._x, support)
        if coef.shape != (len(support), len(intercept)) or intercept.shape != weight.shape:
            raise ValueError("a model needs a coef for each support vector and member")
        each, voting = np.empty((len(weight), WIDTH), np.float32), self._all if voting is None else voting
        model = support, coef, intercept, weight
        _add_votes(self._tiles, model, self._formula, voting, self._block, each, self.sums[target])


@kernel
def _add_votes(
    tiles: np.ndarray,
    model: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    formula: Formula,
    voting: np.ndarray,
    block: np.ndarray,
    each: np.ndarray,
    sums: np.ndarray,
) -> None:
    """A partition votes as its members' weighted majority, and its margin is their weighted mean."""
    support, coef, intercept, weight = model
    for tile in range(len(tiles)):
        rows, wanted = range(tile * WIDTH, min((tile + 1) * WIDTH, len(voting))), False
        for row in rows:
            wanted |= voting[row]
        if not wanted:
            continue
        for member in range(len(weight)):
            store(each, member * WIDTH, zeros(WIDTH) + intercept[member])
        _add_margins(tiles, tile, support, coef, formula, block, each)
        for row in rows:
            if voting[row]:
                risk = margin = total = 0.0
                for member in range(len(weight)):
                    value, say = np.float64(each[member, row % WIDTH]), np.float64(weight[member])
                    risk, margin, total = risk + say * (value >= 0), margin + say * value, total + say
                sums[0, row] += 2 * risk >= total
                sums[1, row] += 1
                sums[2, row] += round(min(max(margin / total, -LARGEST_MARGIN), LARGEST_MARGIN) * FIXED_POINT)
