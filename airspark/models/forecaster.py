"""The one forecaster: a target's learners are fitted fold by fold, and blended by their out-of-fold errors.

The days, the days with an outlook and the hours are all targets. docs/architecture.md adds a learner.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from airspark.models.examples import FOLDS, Examples, Folds, Rows
from airspark.models.nets import scaled_columns
from airspark.models.regression import ridge

Arrays = dict[str, np.ndarray]
Seed = Sequence[int]

_USUAL_BLEND_DAYS = 10  # how firmly the blend is held near the learners' own shares


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    """A way to forecast a level's departure from its anchor. All that it learns is a dict of arrays."""

    name: str
    # Each input is multiplied by this function of its name. A larger one is shrunk less by the same
    # penalty, and one with a gain of 0 is left out.
    gain: Callable[[str], float] = lambda _: 1.0
    share: float = 1.0  # of the blend, until out-of-fold errors show better
    fewest_days: int = 1  # that a correction can learn from
    always_kept: bool = False  # a correction that guards against noise by itself

    @abstractmethod
    def fit(self, examples: Examples, rows: np.ndarray, seed: Seed) -> Arrays:
        """Learn `examples.y` from the numbered `rows`."""

    @abstractmethod
    def predict(self, fitted: Arrays, rows: Rows) -> np.ndarray:
        """A row's result must be the same, bit for bit, whatever rows come with it."""

    def join(self, folds: Sequence[Arrays]) -> Arrays:
        """One model from those of all folds. Their mean is right for any that is linear in its arrays."""
        return {name: np.mean([each[name] for each in folds], axis=0) for name in folds[0]}

    def update(self, fitted: Arrays, examples: Examples, earlier_rows: int, seed: Seed) -> Arrays:
        """Learn from the nights since the full training, which had `earlier_rows`."""
        return fitted

    def simplified(self, fitted: Arrays) -> Arrays:
        """A quicker model, which still tells which inputs matter."""
        return fitted

    def applies(self, rows: Rows) -> np.ndarray:
        """The rows that it has anything to say of. With none, it gets no share of the blend."""
        return np.ones(len(rows.x), bool)

    def view(self, rows: Rows) -> Rows:
        """`rows` as the other methods get them."""
        return with_gains(rows, self.gain)


def with_gains(rows: Rows, gain: Callable[[str], float]) -> Rows:
    """Each input times the `gain` of its name, and without those whose gain is 0."""
    gains = np.array([gain(name) for name in rows.names.tolist()], np.float32)
    if (gains == 1).all():
        return rows
    taken = np.flatnonzero(gains)
    return Rows(scaled_columns(rows.x, taken, gains[taken]), rows.names[taken], rows.cases)


@dataclass(frozen=True, kw_only=True)
class Target(ABC):
    """Something that a region forecasts, such as tomorrow's value or the next few hours."""

    name: str
    days_ahead: int  # the furthest outcome; so many days must lie between training and testing
    learners: Sequence[Learner]
    corrections: Sequence[Learner] = ()  # learn the blend's errors, and are kept if they lessen them

    @abstractmethod
    def examples(self, arrays: Arrays) -> Examples | None:
        """From the arrays that were built for a region. None if it has nothing to learn this from."""


class FoldFit(NamedTuple):
    fitted: Arrays
    forecasts: np.ndarray  # of the held-out rows that lie in the fold


def fit_fold(learners: Sequence[Learner], examples: Examples, fold: int, seed: Seed) -> dict[str, FoldFit]:
    """Each learner, trained without one fold."""
    known = ~np.isnan(examples.observed)
    trains = known & examples.folds.trains[:, fold]
    # A fold can hold all of a sparse target's days, and its learners must still exist.
    rows = np.flatnonzero(trains if trains.any() else known)
    tested = examples.held_out[examples.folds.fold[examples.held_out] == fold]
    fits = {}
    for number, learner in enumerate(learners):
        own = examples._replace(rows=learner.view(examples.rows))
        fitted = learner.fit(own, rows, (*seed, fold, number))
        fits[learner.name] = FoldFit(fitted, learner.predict(fitted, own.rows.take(tested)))
    return fits


class Blend(NamedTuple):
    """A trained target."""

    shares: np.ndarray  # of its learners, in their order
    fitted: dict[str, Arrays]  # by name: the learners, and the corrections that were kept

    def level(self, target: Target, rows: Rows) -> np.ndarray:
        return self._corrected(target, rows, self._blended(target, rows))

    def simplified(self, target: Target) -> "Blend":
        quicker = {each.name: each.simplified(self._of(each)) for each in target.learners}
        return self._replace(fitted=self.fitted | quicker)

    def without(self, correction: str) -> "Blend":
        return self._replace(fitted={name: each for name, each in self.fitted.items() if name != correction})

    def updated(self, target: Target, examples: Examples, earlier_rows: int, seed: Seed) -> "Blend":
        """After each learner's own step on new `examples`, towards what the corrections leave."""
        rows = examples.rows
        if target.corrections:
            blended = self._blended(target, rows)
            rows = rows.anchored(rows.cases.anchor + self._corrected(target, rows, blended) - blended)
        learned = {}
        for learner in target.learners:
            own = examples._replace(rows=learner.view(rows))
            learned[learner.name] = learner.update(self._of(learner), own, earlier_rows, seed)
        return self._replace(fitted=self.fitted | learned)

    def _of(self, learner: Learner) -> Arrays:
        return self.fitted.get(learner.name, {})

    def _blended(self, target: Target, rows: Rows) -> np.ndarray:
        level = rows.cases.anchor
        for learner, share in zip(target.learners, self.shares, strict=True):
            if share:
                level = level + share * learner.predict(self._of(learner), learner.view(rows))
        return level

    def _corrected(self, target: Target, rows: Rows, level: np.ndarray) -> np.ndarray:
        for correction in target.corrections:
            if correction.name in self.fitted:
                own = correction.view(rows.anchored(level))
                level = level + correction.applies(own) * correction.predict(self._of(correction), own)
        return level


def fit_blend(
    target: Target, held_out: Examples, folds: Sequence[Mapping[str, FoldFit]], seed: Seed
) -> tuple[Blend, np.ndarray]:
    """From `fit_fold` of every fold: the blend, and its out-of-fold level for each `held_out` row."""
    fitted, changes = _join_folds(target.learners, folds, held_out.folds)
    known = ~np.isnan(held_out.observed)
    errors = changes[known] - held_out.y[known, None]
    shares = np.array([each.share for each in target.learners], np.float32)
    shares *= [each.applies(held_out.rows).any() for each in target.learners]
    shares[shares > 0] = _shares(shares[shares > 0], errors[:, shares > 0], held_out.days)
    level = held_out.rows.cases.anchor + (changes * shares).sum(axis=1)
    for correction in target.corrections:
        anchored = held_out._replace(rows=held_out.rows.anchored(level))
        rows = np.flatnonzero(known & correction.applies(correction.view(anchored.rows)))
        own = anchored.take(rows)
        if own.days < correction.fewest_days:
            continue
        # Its rows may all lie in a few weeks, so they get folds of their own.
        own = own._replace(folds=Folds.of(own.rows.cases.day, target.days_ahead))
        fits = [fit_fold([correction], own, fold, seed) for fold in range(FOLDS)]
        arrays, change = _join_folds([correction], fits, own.folds)
        corrected = level[rows] + change[:, 0]
        before, after = (own.rows.cases.mean_error(each, own.observed) for each in (level[rows], corrected))
        if after < before or correction.always_kept:
            fitted |= arrays
            level[rows] = corrected
    return Blend(shares, fitted), level


def _join_folds(
    learners: Sequence[Learner], fits: Sequence[Mapping[str, FoldFit]], folds: Folds
) -> tuple[dict[str, Arrays], np.ndarray]:
    """Each learner's model, and their out-of-fold forecasts as `[rows, learners]`."""
    fitted, changes = {}, np.empty((len(folds.fold), len(learners)), np.float32)
    for column, learner in enumerate(learners):
        fitted[learner.name] = learner.join([fit[learner.name].fitted for fit in fits])
        for fold, fit in enumerate(fits):
            changes[folds.fold == fold, column] = fit[learner.name].forecasts
    return fitted, changes


def _shares(usual: np.ndarray, errors: np.ndarray, days: int) -> np.ndarray:
    """The blend of `errors[rows, learners]` that is least by Huber's loss. Few days keep it near `usual`."""
    usual = usual / usual.sum()
    blended = errors @ usual
    weight = np.minimum(1, np.median(np.abs(blended)) / (np.abs(blended) + 1e-9))
    penalty = np.sum(weight * blended**2) * _USUAL_BLEND_DAYS / days + 1e-12
    moves = ridge(errors - blended[:, None], -blended, penalty, weight)
    shares = np.maximum(usual * (1 - moves.sum()) + moves, 0)
    return (shares / shares.sum()).astype(np.float32)
