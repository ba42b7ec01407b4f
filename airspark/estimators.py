"""The models as scikit-learn estimators, which need no Spark session.

Each is a dataclass of its parameters, and keeps scikit-learn's `repr` and comparison by identity.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn import base
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state, compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, check_scalar, validate_data

from airspark.models.examples import Scaler
from airspark.models.fuzzy import fit_clusters, memberships, squared_distances
from airspark.models.nets import fit_nets, predict_nets, step_sizes
from airspark.models.partitions import partition_rows
from airspark.models.settings import (
    GENERAL_CLIP,
    GENERAL_PURPOSE,
    Electorate,
    Kernel,
    Learner,
    MlpSettings,
    SvmParams,
)
from airspark.models.svm import fit_partition
from airspark.models.voting import Queries, Votes, predict_votes

RandomState = int | np.random.RandomState | None


def seed_of(random_state: RandomState) -> int:
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))


@dataclass(repr=False, eq=False)
class SVMEnsembleClassifier(base.ClassifierMixin, base.BaseEstimator):
    """Single, bagged or AdaBoost.M1 SVMs in each partition of the rows, combined by majority vote.

    For two classes; a tie goes to the second, which stands for risk. Scale the features first, as for `SVC`.

    Parameters
    ----------
    learner, rounds : "single", "bagged" or "boosted", and the number of bags or boosting rounds.
    kernel, gamma, degree : "rbf", "linear" or "poly", `(gamma a.b + 1)^degree`. No gamma is 0.25 / features.
    C, class_weight : as in `SVC`. "balanced" weighs the classes over all rows, not over each partition.
    site_column, window_column : columns of X, by position or name, that hold a numeric code for each row's
        site or time window. They partition the rows and are not features. A partition of over 10,000 rows
        is split.
    electorate : "local" puts a row to the partitions of its own site and of its `neighbours`, or to all if
        none of those was trained; "everyone" puts it to all.
    neighbours : for each site's code, those of the sites that also vote on it. The nightly job uses the four
        most similar.
    random_state : seeds the bootstrap.

    Attributes
    ----------
    classes_ : the two labels.
    partitions_ : each partition's site, support vectors and members.
    """

    learner: Learner = "bagged"
    _: KW_ONLY
    rounds: int = 10
    kernel: Kernel = "rbf"
    gamma: float | None = None
    degree: int = 2
    C: float = 1.0
    class_weight: dict[Any, float] | str | None = None
    site_column: int | str | None = None
    window_column: int | str | None = None
    electorate: Electorate = "local"
    neighbours: Mapping[float, Sequence[float]] | None = None
    random_state: RandomState = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """`sample_weight` multiplies a row's C."""
        shared = {name: getattr(self, name) for name in SvmParams.model_fields if name != "c"}
        self.params_ = SvmParams(c=self.C, **shared)
        if self.electorate not in get_args(Electorate):
            raise ValueError(f"electorate must be one of {get_args(Electorate)}, not {self.electorate!r}")
        table, target = validate_data(self, X, y, dtype=np.float64)
        bounds = _check_sample_weight(sample_weight, table, ensure_non_negative=True)
        labels = self._encode(target)
        bounds = bounds * compute_sample_weight(self.class_weight, target)
        x, sites, windows = self._split(table[bounds > 0])
        labels, bounds = labels[bounds > 0], bounds[bounds > 0]
        # Moving the origin changes no RBF or linear SVM, and keeps the digits that float32 would lose.
        self.origin_ = x.mean(axis=0) * (self.kernel != "poly")
        site_codes, window_codes = (np.unique(column, return_inverse=True)[1] for column in (sites, windows))
        partitions, seed = partition_rows(site_codes, window_codes, "both"), seed_of(self.random_state)
        x, labels, bounds = (x - self.origin_).astype(np.float32), labels[:, None], bounds[:, None]
        self.partitions_ = [
            fit_partition(x[rows], labels[rows], bounds[rows], self.params_, (seed, n), sites[rows[0]])[0]
            for n, rows in enumerate(partitions)
        ]
        if short := sum(partition.unconverged for partition in self.partitions_):
            message = f"{short} SVMs did not converge; scale the features or lower C"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Partitions for the second class less those against, plus a fraction that grows with the margin."""
        return self._votes(X).score()[:, 0]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """`[rows, 2]`: the shares of the partitions' votes, with their mean margin as one more, soft vote.

        It always agrees with `predict`. For calibrated probabilities, use `CalibratedClassifierCV`.
        """
        risk = self._votes(X).probability()
        return np.hstack([1 - risk, risk])

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The majority's class, `[rows]`."""
        risky = self.decision_function(X) > 0
        return self.classes_[risky.astype(int)]

    def _votes(self, X: ArrayLike) -> Votes:
        check_is_fitted(self)
        x, sites, _ = self._split(validate_data(self, X, dtype=np.float64, reset=False))
        trained = {partition.site for partition in self.partitions_}
        queries = Queries.of(x - self.origin_, sites, trained, self.electorate, self.neighbours)
        return predict_votes(self.partitions_, queries, self.params_)

    def _encode(self, target: np.ndarray) -> np.ndarray:
        check_classification_targets(target)
        self.classes_, codes = np.unique(target, return_inverse=True)
        if (count := len(self.classes_)) != 2:
            found = "1 class" if count == 1 else f"{count} classes"
            raise ValueError(f"Only binary classification is supported. y has {found}.")
        return codes == 1

    def _split(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Features, sites and windows."""
        positions = [self._position(column) for column in (self.site_column, self.window_column)]
        sites, windows = (np.zeros(len(table)) if at is None else table[:, at] for at in positions)
        x = np.delete(table, [at for at in positions if at is not None], axis=1)
        if not x.shape[1]:
            raise ValueError("X has no feature beside site_column and window_column")
        return x, sites, windows

    def _position(self, column: int | str | None) -> int | None:
        names = list(getattr(self, "feature_names_in_", ()))
        if isinstance(column, str) and column in names:
            return names.index(column)
        if isinstance(column, str) or column not in (None, *range(-self.n_features_in_, self.n_features_in_)):
            raise ValueError(f"X has no column {column!r}")
        return column

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


@dataclass(repr=False, eq=False)
class MetaplasticityMLPRegressor(base.RegressorMixin, base.BaseEstimator):
    """The mean of several nets, each trained pattern by pattern with longer steps for rare patterns.

    The method of Fombellida et al., by the nightly job's own functions: logistic hidden units, a linear
    output and a falling rate. Inputs and target are standardised inside; inputs are clipped at 6 deviations.
    The defaults suit general tables; with the config's `[mlp]` values it is a committee of the forecaster's.

    Parameters
    ----------
    hidden : units in the hidden layer.
    nets : members of the committee.
    updates : single-pattern steps, however many rows there are.
    learning_rate : the first step's; it falls linearly to 0.
    metaplasticity : B in the step's weight `exp(B mean(z^2))`, which is capped at 6; 0 is plain backprop.
    alpha : the L2 penalty `alpha |w|^2 / 2`, beside the loss summed over the rows.
    huber : errors count linearly beyond this many of the target's standard deviations.
    max_features : the share of the features that each pair of nets sees.
    random_state : seeds the initial weights and the order of the patterns.

    Attributes
    ----------
    scaler_, centre_ : the inputs' scaling, and the target's mean.
    nets_ : the weights.
    """

    hidden: int = 16
    _: KW_ONLY
    nets: int = 8
    updates: int = 400_000
    learning_rate: float = GENERAL_PURPOSE["learning_rate"]
    metaplasticity: float = 0.5
    alpha: float = GENERAL_PURPOSE["alpha"]
    huber: float = GENERAL_PURPOSE["huber"]
    max_features: float = GENERAL_PURPOSE["max_features"]
    random_state: RandomState = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """`sample_weight` multiplies a row's steps; only the ratios between weights matter."""
        settings = MlpSettings(**{name: getattr(self, name) for name in MlpSettings.model_fields})
        x, target = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        weight = _check_sample_weight(sample_weight, x, ensure_non_negative=True)
        x, target, weight = x[weight > 0], target[weight > 0].astype(float), weight[weight > 0]
        self.scaler_, self.centre_ = Scaler.fit(x.T), target.mean()
        z, seed = self.scaler_.transform(x.T, GENERAL_CLIP), [seed_of(self.random_state)]
        steps = step_sizes(z, settings, weight)
        self.nets_ = fit_nets(z, target - self.centre_, steps, np.arange(len(z)), 1.0, settings, seed)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The mean of the nets, `[rows]`."""
        check_is_fitted(self)
        z = self.scaler_.transform(validate_data(self, X, dtype=np.float64, reset=False).T, GENERAL_CLIP)
        return self.centre_ + predict_nets(self.nets_, z).mean(axis=1, dtype=np.float64)


@dataclass(repr=False, eq=False)
class FuzzyCMeans(
    base.ClassNamePrefixFeaturesOutMixin, base.TransformerMixin, base.ClusterMixin, base.BaseEstimator
):
    """The clustering that labels the patterns of Fombellida et al.

    Parameters
    ----------
    n_clusters : how many clusters; the paper has 7.
    fuzziness : the exponent m, above 1. Near 1 this is k-means.
    max_iter, tol : stop after so many rounds, or once no membership moves by `tol`.
    random_state : seeds the first memberships.

    Attributes
    ----------
    cluster_centers_ : [n_clusters, features].
    labels_ : each training row's strongest cluster.
    n_iter_ : rounds run.
    """

    n_clusters: int = 7
    _: KW_ONLY
    fuzziness: float = 2.0
    max_iter: int = 1000
    tol: float = 1e-5
    random_state: RandomState = None

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        check_scalar(self.n_clusters, "n_clusters", Integral, min_val=1)
        check_scalar(self.fuzziness, "fuzziness", Real, min_val=1, include_boundaries="neither")
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        x = validate_data(self, X, dtype=np.float64, ensure_min_samples=self.n_clusters)
        self.cluster_centers_, self.n_iter_, converged = fit_clusters(
            x, self.n_clusters, seed_of(self.random_state), self.fuzziness, self.tol, self.max_iter
        )
        if not converged:
            warnings.warn("memberships were still moving; raise max_iter", ConvergenceWarning, stacklevel=2)
        self._n_features_out = self.n_clusters
        self.labels_ = self.predict(X)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Memberships, [rows, n_clusters]; each row sums to 1."""
        return memberships(self._checked(X), self.cluster_centers_, self.fuzziness)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each row's strongest cluster."""
        return squared_distances(self._checked(X), self.cluster_centers_).argmin(axis=1)

    def score(self, X: ArrayLike, y: None = None) -> float:
        """Minus the objective: squared distances to the centres, weighted by membership^fuzziness."""
        x, centres = self._checked(X), self.cluster_centers_
        pull = memberships(x, centres, self.fuzziness) ** self.fuzziness
        return -float((pull * squared_distances(x, centres)).sum())

    def _checked(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)
