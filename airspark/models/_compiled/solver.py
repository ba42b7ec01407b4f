"""Sequential minimal optimisation with second-order pair selection.

The unknowns are `coef = label * alpha`, each between 0 and `label * bound`, with sum 0. A row's *residual* is
its label minus its margin before the intercept. A step raises the coefficient with the highest residual and
lowers the partner that gains most; the solution is reached when no pair's residuals differ by the tolerance.
"""

from typing import Any, NamedTuple

import numpy as np

from airspark.models._compiled.jit import inlined, kernel
from airspark.models._compiled.kernels import GIVEN, WIDTH, Formula, kernel_values
from airspark.models._compiled.simd import if_greater, item, lane_numbers, largest, load, store, zeros

RESIDUAL, CANNOT_RISE, CANNOT_FALL, HALF_DIAGONAL = range(4)
STATE_ROWS = 4
BARRED = 1e30
_STEP = 16
_FLATTEST = 1e-7


_FOCUSED_STEPS, _STEPS_BETWEEN = 500, 20
_CHANCE = 0.5 - 1e-9  # a member that repeats the last has error 1/2, but for rounding


class Problem(NamedTuple):
    """A partition, and the kernel rows that its members have needed so far."""

    source: np.ndarray  # float32: points, or a Gram matrix if the formula's kind is GIVEN
    rows: np.ndarray  # int64[n]: the rows of `source` that take part
    tiles: np.ndarray  # those rows' points, as tiles
    formula: Formula
    labels: np.ndarray  # float64[n], -1 or 1
    cache: np.ndarray  # float32[slots, padded n]
    slots: np.ndarray  # int64: each row's slot or -1, each slot's row or -1, and the last slot filled
    state: np.ndarray  # float32[STATE_ROWS, padded n]
    tolerance: float


@inlined
def fill_slot(problem: Problem, row: int, kept: int) -> None:
    """Put a kernel row in the cache, in place of the oldest that is not in slot `kept`."""
    source, rows, tiles, formula, _, cache, slots = problem[:7]
    n = len(rows)
    slot = (slots[-1] + 1) % len(cache)
    if slot == kept:
        slot = (slot + 1) % len(cache)
    if slots[n + slot] >= 0:
        slots[slots[n + slot]] = -1
    slots[row], slots[n + slot], slots[-1] = slot, row, slot
    if formula[0] == GIVEN:
        start = rows[row] * source.shape[1]
        store(cache, (slot + 1) * cache.shape[1] - WIDTH, zeros(WIDTH))
        for column in range(n):
            cache[slot, column] = item(source, start + rows[column])
    else:
        for tile in range(len(tiles)):
            store(
                cache,
                slot * cache.shape[1] + tile * WIDTH,
                kernel_values(source, rows[row], tiles, tile, formula),
            )


@inlined
def _best_lane(best: Any, starts: Any) -> int:
    return int(largest(if_greater(zeros(_STEP) + largest(best), best, -1, starts + lane_numbers(_STEP))))


@inlined
def _move_and_find_highest(state: Any, cache: Any, rising: int, falling: int, step: float) -> int:
    """Update the residuals for a step between two cached rows; the row with the highest that can rise."""
    size = state.shape[1]
    start = starts = zeros(_STEP)
    best = start - BARRED / 2
    for at in range(0, size, _STEP):
        change = load(cache, falling * size + at, _STEP) - load(cache, rising * size + at, _STEP)
        residual = load(state, at, _STEP) + change * step
        store(state, at, residual)
        score = residual - load(state, CANNOT_RISE * size + at, _STEP)
        starts, best = if_greater(score, best, start, starts), max(best, score)
        start = start + _STEP
    return _best_lane(best, starts)


@inlined
def _find_partner(state: Any, cache: Any, slot: int, row: int) -> tuple[int, float]:
    """The row whose fall, as `row` rises, gains most; and the widest gap between their residuals."""
    size = state.shape[1]
    highest, half = state[RESIDUAL, row], state[HALF_DIAGONAL, row]
    start = starts = best = widest = zeros(_STEP)
    for at in range(0, size, _STEP):
        gap = max(highest - load(state, at, _STEP) - load(state, CANNOT_FALL * size + at, _STEP), 0)
        curvature = (
            half + load(state, HALF_DIAGONAL * size + at, _STEP) - load(cache, slot * size + at, _STEP)
        )
        gain = gap * gap / max(curvature, _FLATTEST)
        starts, best, widest = if_greater(gain, best, start, starts), max(best, gain), max(widest, gap)
        start = start + _STEP
    return _best_lane(best, starts), largest(widest)


@inlined
def set_coef(state: Any, coef: Any, row: int, value: float, limit: float) -> None:
    """Set a coefficient that lies between 0 and `limit`, and note which ways it can still move."""
    slack = 1e-9 * abs(limit)
    coef[row] = value
    state[CANNOT_RISE, row] = BARRED * (value >= max(limit, 0.0) - slack)
    state[CANNOT_FALL, row] = BARRED * (value <= min(limit, 0.0) + slack)


@inlined
def intercept_of(state: Any, n: int) -> float:
    """The mean residual of the rows strictly inside their bounds, or else the middle of the allowed range."""
    total, free, floor, ceiling = 0.0, 0, -BARRED, BARRED
    for row in range(n):
        residual, rise, fall = state[RESIDUAL, row], state[CANNOT_RISE, row], state[CANNOT_FALL, row]
        inside = rise + fall == 0
        total, free = total + inside * residual, free + inside
        floor, ceiling = max(floor, residual - rise), min(ceiling, residual + fall)
    if ceiling > BARRED / 2 or floor < -BARRED / 2:  # one class: a constant voter
        return 1.0 if ceiling > BARRED / 2 else -1.0
    return total / free if free else (floor + ceiling) / 2


@inlined
def iterate(problem: Problem, bounds: np.ndarray, coef: np.ndarray, steps: int) -> tuple[int, bool]:
    """Improve `coef` by at most `steps`; returns the steps taken, and whether the solution was reached."""
    _, _, _, _, labels, cache, slots, state, tolerance = problem
    rising = _move_and_find_highest(state, state, HALF_DIAGONAL, HALF_DIAGONAL, 0.0)
    for taken in range(steps):
        if state[CANNOT_RISE, rising] > 0:
            return taken, True
        if slots[rising] < 0:
            fill_slot(problem, rising, len(cache))
        falling, widest = _find_partner(state, cache, slots[rising], rising)
        if widest < tolerance or falling >= len(labels):  # only an overflow can pick a row of padding
            return taken, widest < tolerance
        if slots[falling] < 0:
            fill_slot(problem, falling, slots[rising])
        half = state[HALF_DIAGONAL, rising] + state[HALF_DIAGONAL, falling] - cache[slots[rising], falling]
        up, down = labels[rising] * bounds[rising], labels[falling] * bounds[falling]
        step = (state[RESIDUAL, rising] - state[RESIDUAL, falling]) / (2 * max(half, _FLATTEST))
        step = min(step, min(max(up, 0.0) - coef[rising], coef[falling] - min(down, 0.0)))
        set_coef(state, coef, rising, coef[rising] + step, up)
        set_coef(state, coef, falling, coef[falling] - step, down)
        rising = _move_and_find_highest(state, cache, slots[rising], slots[falling], step)
    return steps, False


class Focus(NamedTuple):
    """Room for a small part of a large problem.

    A slow solution, typically a linear one, spends its steps on the few rows near the margin. Solving those
    apart spares each step a pass over all the others.
    """

    problem: Problem
    chosen: np.ndarray  # int64: rows of the large problem
    bounds: np.ndarray
    coef: np.ndarray


@inlined
def _choose(problem: Problem, chosen: np.ndarray) -> None:
    """Deal the rows into hands, and take from each the one most inclined to move."""
    state, n = problem.state, len(problem.rows)
    intercept = intercept_of(state, n)
    for hand in range(len(chosen)):
        best, chosen[hand] = -np.inf, hand
        for row in range(hand, n, len(chosen)):
            above = state[RESIDUAL, row] - intercept
            urge = max(above - state[CANNOT_RISE, row], -above - state[CANNOT_FALL, row])
            if urge > best:
                best, chosen[hand] = urge, row


@inlined
def _improve_in_focus(problem: Problem, bounds: np.ndarray, coef: np.ndarray, focus: Focus) -> int:
    """Returns the steps taken."""
    part, state, size = focus.problem, problem.state, problem.state.shape[1]
    _choose(problem, focus.chosen)
    for at, row in enumerate(focus.chosen):
        part.rows[at], part.labels[at] = problem.rows[row], problem.labels[row]
        focus.bounds[at], focus.coef[at] = bounds[row], coef[row]
        for kind in range(STATE_ROWS):
            part.state[kind, at] = state[kind, row]
        for f in range(0 if problem.formula[0] == GIVEN else problem.source.shape[1]):
            part.tiles[at // WIDTH, f, at % WIDTH] = problem.source[problem.rows[row], f]
    for at in range(len(part.slots)):
        part.slots[at] = -1
    steps, _ = iterate(part, focus.bounds, focus.coef, _FOCUSED_STEPS)
    for at, row in enumerate(focus.chosen):
        change = coef[row] - focus.coef[at]
        if change != 0:
            if problem.slots[row] < 0:
                fill_slot(problem, row, len(problem.cache))
            for column in range(0, size, WIDTH):
                values = load(problem.cache, problem.slots[row] * size + column, WIDTH)
                store(state, column, load(state, column, WIDTH) + values * change)
            set_coef(state, coef, row, focus.coef[at], problem.labels[row] * bounds[row])
    return steps


@inlined
def _solve(problem: Problem, bounds: np.ndarray, coef: np.ndarray, focus: Focus | None) -> bool:
    """Fill `coef`; returns whether the solution was reached within the step limit."""
    n = len(problem.rows)
    for row in range(n):
        problem.state[RESIDUAL, row] = problem.labels[row]
        set_coef(problem.state, coef, row, 0.0, problem.labels[row] * bounds[row])
    left = max(100_000, 100 * n)
    if focus is None:  # decided by type, so small problems never wait for the rest to compile
        return iterate(problem, bounds, coef, left)[1]
    steps = n // 2
    while left > 0:
        if iterate(problem, bounds, coef, steps)[1]:
            return True
        left -= steps + _improve_in_focus(problem, bounds, coef, focus)
        steps = _STEPS_BETWEEN
    return False


@inlined
def _is_wrong(problem: Problem, row: int, intercept: float) -> bool:
    label = problem.labels[row]
    return (label - problem.state[RESIDUAL, row] + intercept >= 0) != (label > 0)


@kernel
def fit(
    problem: Problem,
    focus: Focus | None,
    bounds: np.ndarray,
    boost: bool,
    wanted: tuple[int, int],
    coef: np.ndarray,
    intercept: np.ndarray,
    error: np.ndarray,
) -> tuple[int, int]:
    """Solve the `wanted` range of `bounds`; returns where it stopped, and how many hit the step limit.

    With `boost` this is AdaBoost.M1: a row of bounds is the distribution D times a constant, each is filled
    from the one before, and the last member solved is the first whose weighted `error` is 0 or at least 1/2.
    """
    members, n = bounds.shape
    unconverged = 0
    for m in range(wanted[0], wanted[1]):
        unconverged += not _solve(problem, bounds[m], coef[m], focus)
        intercept[m] = intercept_of(problem.state, n)
        if not boost:
            continue
        missed = total = 0.0
        for row in range(n):
            missed += bounds[m, row] * _is_wrong(problem, row, intercept[m])
            total += bounds[m, row]
        error[m] = 0.5 if missed >= _CHANCE * total else missed / total
        if error[m] == 0 or error[m] == 0.5 or m + 1 == members:
            return m + 1, unconverged
        if_wrong, if_right = 1 / (2 * error[m]), 1 / (2 * (1 - error[m]))
        for row in range(n):
            bounds[m + 1, row] = bounds[m, row] * (
                if_wrong if _is_wrong(problem, row, intercept[m]) else if_right
            )
    return wanted[1], unconverged
