"""Small penalised regressions. Importing scikit-learn would cost each executor more than solving them."""

from collections.abc import Callable

import numpy as np

_PRIOR = 10.0  # in rows: how firmly `newton` holds the weights near their start


def with_intercept(*columns: np.ndarray) -> np.ndarray:
    """A column of ones, then the given columns and matrices."""
    return np.column_stack([np.ones(len(columns[0]), np.float32), *columns])


def linear(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`design @ weights`, but not by BLAS, whose result for a row depends on the rows that come with it."""
    return np.einsum("ij,j->i", np.ascontiguousarray(design), weights)


def ridge(
    design: np.ndarray, y: np.ndarray, penalty: np.ndarray | float, weight: np.ndarray | None = None
) -> np.ndarray:
    """The weights with the least squared error, plus the `penalty` times their squares."""
    if weight is not None:
        roots = np.sqrt(weight)
        design, y = design * roots[:, None], y * roots
    return _solve(design.T @ design, design.T @ y, penalty)


def newton(
    design: np.ndarray,
    start: np.ndarray,
    slopes: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | None]],
) -> np.ndarray:
    """Maximise a likelihood with the given slope and curvature (None is 1) per row, held near `start`."""
    weights, gram = start.astype(np.float64), design.T @ design
    for _ in range(25):
        slope, curvature = slopes(design @ weights)
        hessian = gram if curvature is None else design.T @ (design * curvature[:, None])
        step = _solve(hessian, design.T @ slope - _PRIOR * (weights - start), _PRIOR)
        weights += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-3:
            break
    return weights


def _solve(gram: np.ndarray, moments: np.ndarray, penalty: np.ndarray | float) -> np.ndarray:
    return np.linalg.solve(gram + np.eye(len(gram)) * penalty, moments)
