"""Ten bagged or boosted SVMs, and their votes, beside scikit-learn and its Intel extension."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sklearn
import sklearnex.svm
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from airspark.models._compiled.kernels import VoteCounter
from airspark.models.settings import Learner, SvmParams
from airspark.models.svm import fit_partition
from benchmarks.timing import interleaved, print_table

FEATURES, ROUNDS, VOTED_ROWS = 23, 10, 365
PARTITIONS = {90: 12, 365: 4, 1460: 1}  # by rows: how many different ones are timed together
GAMMA = 0.25 / FEATURES
Voter = Callable[[np.ndarray], np.ndarray]


def partition(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Correlated, standardised features; about a fifth of the rows are events, with noise."""
    random = np.random.default_rng(seed)
    causes = random.normal(size=(rows, 5))
    x = causes @ random.normal(size=(5, FEATURES)) + random.normal(size=(rows, FEATURES))
    level = causes[:, 0] + 0.4 * causes[:, 1] * causes[:, 2] + 0.5 * random.normal(size=rows)
    return ((x - x.mean(0)) / x.std(0)).astype(np.float32), level > 1


def ours(x: np.ndarray, y: np.ndarray, learner: Learner) -> Voter:
    params = SvmParams(learner=learner, rounds=ROUNDS)
    models = fit_partition(x, y[:, None], np.ones((len(y), 1)), params, [0])

    def vote(new: np.ndarray) -> np.ndarray:
        counter = VoteCounter(new, params, 1)
        counter.add(models[0][:4], 0)
        return counter.sums[0, 0] > 0

    return vote


def ensemble(x: np.ndarray, y: np.ndarray, learner: Learner) -> Voter:
    if learner == "bagged":
        return BaggingClassifier(SVC(gamma=GAMMA), ROUNDS, random_state=0).fit(x, y).predict
    # AdaBoostClassifier's weights sum to 1, so C = rows gives the same bounds as the other sides have.
    return AdaBoostClassifier(SVC(gamma=GAMMA, C=len(y)), n_estimators=ROUNDS).fit(x, y).predict


def loop(make: Callable[[], Any], x: np.ndarray, y: np.ndarray, learner: Learner) -> Voter:
    random, weights, voters = np.random.default_rng(0), np.ones(len(y)), []
    for _ in range(ROUNDS):
        if learner == "bagged":
            counts = np.bincount(random.integers(len(y), size=len(y)), minlength=len(y))
            used = np.flatnonzero(counts)
            model = make()
            columns = used if model.kernel == "precomputed" else slice(None)
            voters.append((model.fit(x[used][:, columns], y[used], counts[used]), columns, 1.0))
            continue
        model = make().fit(x, y, weights)
        wrong = model.predict(x) != y
        error = weights[wrong].sum() / len(y)
        if not 0 < error < 0.5 - 1e-9:
            voters = voters if error else [(model, slice(None), 1.0)]
            break
        voters.append((model, slice(None), np.log((1 - error) / error)))
        weights = weights / np.where(wrong, 2 * error, 2 * (1 - error))
    return lambda new: sum(say * (2 * svm.predict(new[:, at]) - 1) for svm, at, say in voters) >= 0


def loop_on_gram(x: np.ndarray, y: np.ndarray, learner: Learner) -> Voter:
    x = x.astype(np.float64)
    vote = loop(partial(SVC, kernel="precomputed"), rbf_kernel(x, gamma=GAMMA), y, learner)
    return lambda new: vote(rbf_kernel(new, x, gamma=GAMMA))


SIDES: dict[str, Callable[..., Voter]] = {
    "airspark": ours,
    "scikit-learn ensemble": ensemble,
    "SVC loop": partial(loop, partial(SVC, gamma=GAMMA)),
    "SVC loop, shared Gram": loop_on_gram,
    "sklearnex loop": partial(loop, partial(sklearnex.svm.SVC, gamma=GAMMA)),
}


def summary(work: str, calls: dict[str, list[Callable[[], object]]], accuracy: dict[str, float]) -> list[str]:
    sides = {name: partial(lambda each: [call() for call in each], each) for name, each in calls.items()}
    seconds = interleaved(sides, clock=time.process_time)
    cells = [f"{1000 * seconds[name] / len(calls[name]):.3g} ({accuracy[name]:.1%})" for name in SIDES]
    own = seconds.pop("airspark")
    return [work, *cells, f"{min(seconds.values()) / own:.1f}x"]


def compare(learner: Learner, rows: int) -> tuple[list[str], list[str]]:
    """A table row for fitting and one for voting."""
    data = [partition(rows + VOTED_ROWS, seed) for seed in range(PARTITIONS[rows])]
    truth = np.array([y[rows:] for _, y in data])
    fits, votes, accuracy = {}, {}, {}
    for name, side in SIDES.items():
        fits[name] = [partial(side, x[:rows], y[:rows], learner) for x, y in data]
        votes[name] = [partial(fit(), x[rows:]) for fit, (x, _) in zip(fits[name], data, strict=True)]
        accuracy[name] = np.mean([vote() for vote in votes[name]] == truth)
    work = f"{ROUNDS} {learner}, {rows:,} rows"
    return summary(work, fits, accuracy), summary(work, votes, accuracy)


def main() -> None:
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    fits, votes = zip(*(compare(how, n) for how in ("bagged", "boosted") for n in PARTITIONS), strict=True)
    print_table(["Fit: ms (held-out accuracy)", *SIDES, "against the fastest"], fits)
    print_table([f"Votes on {VOTED_ROWS} rows: ms", *SIDES, "against the fastest"], votes)
