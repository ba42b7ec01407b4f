"""Per-pattern backpropagation beside JAX: jit, scan over the patterns, and many nets at once."""

import time
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from airspark.models.nets import Nets, Output, initial_nets, predict_nets, shuffled_order, train_nets
from benchmarks.timing import interleaved, print_table


class Work(NamedTuple):
    name: str
    inputs: int
    hidden: int
    nets: int
    folds: int
    patterns: int
    updates: int
    rate: float
    output: Output
    fading: bool
    huber: float


WORKS = [
    Work("paper: 6-3-1, 10 folds x 50 nets", 6, 3, 50, 10, 866, 866 * 200, 1.0, "logistic", False, np.inf),
    Work("paper: 8 rates at once, one fold", 6, 3, 400, 1, 866, 866 * 200, 1.0, "logistic", False, np.inf),
    Work("forecaster: 48-16-1, 4 nets", 48, 16, 4, 1, 15_000, 400_000, 0.1, "linear", True, 0.25),
    Work("forecaster: 100-16-1, 8 nets", 100, 16, 8, 1, 15_000, 400_000, 0.1, "linear", True, 0.25),
]


def _jax_fold(work: Work, nets: Nets, x: Any, y: Any, weight: Any, order: Any) -> Nets:
    """Gradients by hand, which XLA runs faster than `jax.grad`'s."""

    def step(nets: Nets, pattern: Any) -> tuple[Nets, None]:
        (w, b, v, c), (row, rate) = nets, pattern
        inputs = x[row]
        if work.inputs > 8:
            total = jnp.tensordot(inputs, w, 1)
        else:
            total = sum(inputs[i] * w[i] for i in range(work.inputs))
        hidden = jax.nn.sigmoid(total + b)
        out = sum(hidden * v) + c if work.hidden < 8 else (hidden * v).sum(0) + c
        out = jax.nn.sigmoid(out) if work.output == "logistic" else out
        error = rate * weight[row] * jnp.clip(y[row] - out, -work.huber, work.huber)
        error = error * out * (1 - out) if work.output == "logistic" else error
        delta = error * v * hidden * (1 - hidden)
        return Nets(w + inputs[:, None, None] * delta, b + delta, v + error * hidden, c + error), None

    rates = jnp.linspace(work.rate, 0 if work.fading else work.rate, work.updates, endpoint=False)
    return jax.lax.scan(step, nets, (order, rates))[0]


def compare(work: Work) -> list[object]:
    random = np.random.default_rng(0)
    x = random.uniform(-0.5, 0.5, (work.folds, work.patterns + 1000, work.inputs)).astype(np.float32)
    level = x[..., 0] + x[..., 1] * x[..., 2] + 0.1 * random.normal(size=x.shape[:2])
    y = (0.5 + level / 3).astype(np.float32)
    weight = random.uniform(0.5, 1.5, y.shape).astype(np.float32)
    order = shuffled_order(work.patterns, work.updates, 0)
    nets = initial_nets(work.inputs, work.hidden, work.nets, 0.8, 0)
    folds = list(zip(x, y, weight, strict=True))
    one, together = (
        jax.jit(partial(_jax_fold, work)),
        jax.jit(jax.vmap(partial(_jax_fold, work), (None, 0, 0, 0, None))),
    )
    trained: dict[str, list[Nets]] = {}

    def ours() -> None:
        trained["airspark"] = [
            train_nets(nets, *fold, order, work.rate, work.output, work.fading, work.huber) for fold in folds
        ]

    def fold_by_fold() -> None:
        trained["JAX"] = [Nets(*map(np.asarray, one(nets, *fold, order))) for fold in folds]

    sides = {"airspark": ours, "JAX": fold_by_fold}
    if work.folds > 1:
        sides["JAX, vmap"] = lambda: jax.block_until_ready(together(nets, x, y, weight, order))
    seconds = interleaved(sides, repeats=5, clock=time.process_time)
    own = seconds.pop("airspark")
    peer, updates = min(seconds.values()), work.updates * work.nets * work.folds
    row: list[object] = [work.name]
    for spent, committees in zip((own, peer), trained.values(), strict=True):
        found = np.array([predict_nets(c, x[f, -1000:], work.output) for f, c in enumerate(committees)])
        row += [spent, 1e9 * spent / updates, f"{np.abs(found - y[:, -1000:, None]).mean():.5f}"]
    return [*row, f"{peer / own:.1f}x"]


def main() -> None:
    columns = [f"{side}: {figure}" for side in ("airspark", "JAX") for figure in ("s", "ns/update", "MAE")]
    print_table(["Net", *columns, "against JAX"], [compare(work) for work in WORKS])
