"""One partition's SVMs: single, bagged or boosted. The job, `airspark.ml` and the estimator call this."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from airspark.models._compiled import kernels, solver
from airspark.models._compiled.jit import dense
from airspark.models._compiled.simd import aligned_empty
from airspark.models.partitions import PartitionModel
from airspark.models.settings import Learner, SvmParams

CACHE_BYTES = 256 * 2**20
# libsvm's 1e-3 can leave the margins of an unbounded kernel over 0.01 from the exact ones.
_TOLERANCE = {"rbf": 1e-3, "linear": 1e-4, "poly": 1e-4}
_FOCUS_ROWS, _FOCUS_FROM = 256, 2000
_LARGEST_KERNEL = 1e18
_NO_TILES = np.empty((0, 0, 0), np.float32)

_MAX_CLASS_WEIGHT = 10.0
_SHARED_GRAM_ROWS = 2048


class Members(NamedTuple):
    """Member m's margin at x is `sum_i coef[i, m] K(x, row i) + intercept[m]`; from 0 up it votes risk."""

    coef: np.ndarray  # float32[rows, members]
    intercept: np.ndarray  # float32[members]
    weight: np.ndarray  # float32[members]: the say of each in the partition's vote
    unconverged: int  # solutions cut short by the step limit

    @property
    def support(self) -> np.ndarray:
        """The rows that any member uses."""
        return np.flatnonzero(self.coef.any(axis=1))


def fit_members(
    gram: np.ndarray, labels: np.ndarray, bounds: np.ndarray, params: SvmParams, seed: int | Sequence[int]
) -> Members:
    """Fit on a kernel matrix, which many fits may share.

    Row i's box bound is `params.c * bounds[i]`. Rows whose bound is 0 take no part, in the bootstrap either.
    One class gives constant voters with margin +-1. Boosting may return fewer members than rounds.
    """
    if gram.shape != (len(labels), len(labels)):
        raise ValueError("the Gram matrix needs a row and a column for each label")
    return next(_grow(dense(gram), (kernels.GIVEN, 0.0, 0), labels, bounds, params, seed, [params.rounds]))


def fit_points(
    x: np.ndarray, labels: np.ndarray, bounds: np.ndarray, params: SvmParams, seed: int | Sequence[int]
) -> Members:
    """As `fit_members`, computing only the kernel rows that are needed and keeping CACHE_BYTES of them."""
    return next(grow_points(x, labels, bounds, params, seed, [params.rounds]))


def grow_points(
    x: np.ndarray,
    labels: np.ndarray,
    bounds: np.ndarray,
    params: SvmParams,
    seed: int | Sequence[int],
    stages: Sequence[int],
) -> Iterator[Members]:
    """What `fit_points` gives for each number of rounds in the rising `stages`, solving each member once."""
    return _grow(dense(x), kernels.formula_of(params, x.shape[1]), labels, bounds, params, seed, stages)


def _grow(
    source: np.ndarray,
    formula: kernels.Formula,
    labels: np.ndarray,
    bounds: np.ndarray,
    params: SvmParams,
    seed: int | Sequence[int],
    stages: Sequence[int],
) -> Iterator[Members]:
    rows = np.flatnonzero(bounds > 0)
    if not len(source) == len(labels) == len(bounds) or not len(rows):
        raise ValueError("each row needs a label and a bound, and at least one bound must be above zero")
    signs = np.where(labels[rows], 1.0, -1.0)
    if abs(signs.sum()) == len(rows):  # most partitions of a clean network have no event
        for stage in stages:
            ones = np.ones(stage if params.learner == "bagged" else 1, np.float32)
            yield Members(np.zeros((len(source), len(ones)), np.float32), ones * int(signs[0]), ones, 0)
        return
    boosted = params.learner == "boosted"
    counts = _sample_counts(len(rows), params.learner, stages[-1], seed)
    boxes = counts * (params.c * bounds[rows].astype(np.float64))
    solved, intercept, error = np.empty_like(boxes), np.empty(len(boxes)), np.empty(len(boxes))
    problem = _problem(source, rows, formula, signs, _TOLERANCE[params.kernel])
    focus, count, unconverged = _focus(problem), 0, 0
    for stage in stages:
        if not (boosted and count and error[count - 1] in (0, 0.5)):  # or else boosting has ended
            wanted = count, min(stage, len(boxes))
            count, short = solver.fit(problem, focus, boxes, boosted, wanted, solved, intercept, error)
            unconverged += short
        kept, weight = _boosted_votes(error[:count]) if boosted else (slice(count), np.ones(count))
        coef = np.zeros((len(source), len(weight)), np.float32)
        coef[rows] = solved[kept].T
        yield Members(coef, dense(intercept[kept]), dense(weight), unconverged)


def _sample_counts(n: int, learner: Learner, members: int, seed: int | Sequence[int]) -> np.ndarray:
    """How often each member sees each row. A row drawn k times acts as one row with k times the bound."""
    if learner != "bagged":
        return np.ones((1 if learner == "single" else members, n))
    draws = np.random.default_rng(seed).integers(n, size=(members, n))
    draws += np.arange(0, draws.size, n)[:, None]
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)


def _boosted_votes(error: np.ndarray) -> tuple[slice, np.ndarray]:
    """Which rounds vote, and with what weight.

    A round without error would have infinite weight, so it votes alone. So does a first round that is no
    better than chance, where the pseudocode would leave nobody.
    """
    if error[-1] == 0 or error[0] >= 0.5:
        return slice(len(error) - 1, len(error)), np.ones(1)
    error = error[error < 0.5]
    return slice(len(error)), np.log((1 - error) / error)


def _problem(
    source: np.ndarray, rows: np.ndarray, formula: kernels.Formula, signs: np.ndarray, tolerance: float
) -> solver.Problem:
    n, size = len(rows), kernels.padded(len(rows))
    slots = min(n, max(2, CACHE_BYTES // (4 * size)))
    space = aligned_empty(solver.STATE_ROWS + slots, size)
    state, cache = space[: solver.STATE_ROWS], space[solver.STATE_ROWS :]
    state[:] = 0
    state[solver.CANNOT_RISE : solver.CANNOT_FALL + 1] = solver.BARRED
    diagonal = _diagonal(source, rows, formula)
    if not diagonal.max() < _LARGEST_KERNEL:
        raise ValueError("the kernel is not finite, or too large for float32; scale the features")
    state[solver.HALF_DIAGONAL, :n] = diagonal / 2
    tiles = _NO_TILES if formula[0] == kernels.GIVEN else kernels.as_tiles(source[rows])
    empty = np.full(n + slots + 1, -1, np.int64)
    return solver.Problem(source, rows, tiles, formula, signs, cache, empty, state, tolerance)


def _focus(problem: solver.Problem) -> solver.Focus | None:
    if len(problem.rows) < _FOCUS_FROM:
        return None
    chosen, (labels, bounds, coef) = np.arange(_FOCUS_ROWS, dtype=np.int64), np.ones((3, _FOCUS_ROWS))
    part = _problem(problem.source, problem.rows[chosen], problem.formula, labels, problem.tolerance)
    return solver.Focus(part, chosen, bounds, coef)


def _diagonal(source: np.ndarray, rows: np.ndarray, formula: kernels.Formula) -> np.ndarray:
    kind, gamma, degree = formula
    if kind == kernels.GIVEN:
        return source.diagonal()[rows]
    squares = np.einsum("ij,ij->i", source, source)[rows]
    if kind == kernels.RBF:
        return np.where(np.isfinite(squares), 1.0, np.nan)
    return squares if kind == kernels.LINEAR else (gamma * squares + 1) ** degree


def fit_partition(
    x: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    params: SvmParams,
    seed: Sequence[int],
    site: Hashable = None,
) -> list[PartitionModel]:
    """A model for each target that has a row of positive weight.

    `labels` (1 is risk) and `weights` are `[rows, targets]`. A row's weight multiplies C.
    """
    targets = np.flatnonzero((weights > 0).any(axis=0)).tolist()
    share_kernel = len(x) <= _SHARED_GRAM_ROWS and len(targets) > 1 and (labels == 1).any()
    fit, source = (fit_members, kernels.kernel_matrix(x, x, params)) if share_kernel else (fit_points, x)
    return [
        _keep_support(x, fit(source, labels[:, t] == 1, weights[:, t], params, (*seed, t)), site, t)
        for t in targets
    ]


def grow_partition(
    x: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    params: SvmParams,
    seed: Sequence[int],
    site: Hashable,
    stages: Sequence[int],
) -> Iterator[PartitionModel]:
    """What `fit_partition` gives for one target and each number of rounds, solving each member once."""
    for members in grow_points(x, labels, weights, params, (*seed, 0), stages):
        yield _keep_support(x, members, site)


def class_weights(counts: np.ndarray) -> np.ndarray:
    """From the two classes' `counts` over all rows, not a partition's, so a site with few events stays so."""
    return np.minimum(counts.sum(axis=0) / (2 * np.maximum(counts, 1)), _MAX_CLASS_WEIGHT)


def _keep_support(x: np.ndarray, members: Members, site: Hashable, target: int = 0) -> PartitionModel:
    used = members.support
    arrays = x[used], members.coef[used], members.intercept, members.weight
    return PartitionModel(*arrays, members.unconverged, site, target)
