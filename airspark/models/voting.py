"""How members make a partition's vote, and partitions the ensemble's. A tie always counts as risk."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from airspark.models._compiled.kernels import FIXED_POINT, VoteCounter
from airspark.models.partitions import PartitionModel
from airspark.models.settings import Electorate, SvmParams

_EVERY_SITE = -1


class Votes(NamedTuple):
    """Sums over the partitions that voted, each int64 `[rows, targets]`.

    Margins are in fixed point, because integers have the same sum in any order.
    """

    risk: np.ndarray
    voters: np.ndarray
    margin: np.ndarray
    own_voters: np.ndarray  # the partitions of the row's own site
    own_margin: np.ndarray

    def share(self) -> np.ndarray:
        """Of the partitions, those that vote "risk"; NaN where none voted."""
        return np.where(self.voters > 0, self.risk, np.nan) / np.maximum(self.voters, 1)

    def mean_margin(self) -> np.ndarray:
        """-1, which is "no risk", where none voted."""
        return np.where(self.voters > 0, self.margin / FIXED_POINT, -1) / np.maximum(self.voters, 1)

    def evidence(self) -> np.ndarray:
        """`[rows, targets, 3]`: what the chance of an event takes from the SVMs.

        These are the mean margins of the site's own partitions and of the others, and the vote's share.
        """
        sides = (
            (self.own_margin, self.own_voters),
            (self.margin - self.own_margin, self.voters - self.own_voters),
        )
        overall = self.mean_margin()
        means = [np.where(n > 0, total / FIXED_POINT / np.maximum(n, 1), overall) for total, n in sides]
        return np.stack([*means, np.nan_to_num(self.share())], axis=-1)

    def score(self) -> np.ndarray:
        """Partitions for risk less those against, plus a fraction that grows with the margin.

        It is above 0 exactly where the majority says risk.
        """
        margin = self.mean_margin()
        return 2 * self.risk - self.voters + 0.5 + margin / (3 * (1 + np.abs(margin)))

    def probability(self) -> np.ndarray:
        """The share of risk votes, with the mean margin as one more, soft vote.

        It is above a half exactly where the majority says risk.
        """
        share = (self.risk + 1 / (1 + np.exp(-2 * self.mean_margin()))) / (self.voters + 1)
        majority = is_majority(self.risk, self.voters)
        return np.where(majority, np.maximum(share, 0.5 + 1e-6), np.minimum(share, 0.5 - 1e-6))


class Queries(NamedTuple):
    """Rows to be classified, and which sites' partitions vote on each."""

    x: np.ndarray  # [rows, features]
    site: np.ndarray  # [rows]: positions in `sites`
    sites: np.ndarray
    pairs: np.ndarray  # [pairs, 2], as positions in `sites`: a voting site, and a site that it votes on

    @classmethod
    def of(
        cls,
        x: np.ndarray,
        site: np.ndarray,
        trained: Collection[Hashable],
        electorate: Electorate,
        neighbours: Mapping | None = None,
    ) -> "Queries":
        """A "local" electorate is the partitions of the row's own site and of its `neighbours`.

        If none of those sites is among the `trained`, everyone votes.
        """
        asked, codes = np.unique(site, return_inverse=True)
        positions, pairs = {name: n for n, name in enumerate(asked.tolist())}, []
        for number, name in enumerate(asked.tolist()):
            nearby = {name, *(neighbours or {}).get(name, ())} if electorate == "local" else ()
            voting = [positions.setdefault(each, len(positions)) for each in nearby if each in trained]
            pairs += [(each, number) for each in voting or [_EVERY_SITE]]
        return cls(x, codes, np.array(list(positions)), np.array(pairs, int).reshape(-1, 2))


def predict_votes(
    models: Iterable[PartitionModel],
    queries: Queries,
    params: SvmParams,
    targets: int = 1,
    may_vote: Callable[[PartitionModel, np.ndarray], np.ndarray] | None = None,
) -> Votes:
    """The votes of `models`, which are quickest if those of a site come together.

    `may_vote(model, row numbers)` says on which rows a model votes; by default on all of its electorate's.
    """
    votes = Votes(*np.zeros((len(Votes._fields), len(queries.x), targets), np.int64))
    rows_of = _voted_rows(queries)
    for site, group in groupby(models, key=lambda model: model.site):
        rows, own = rows_of(site)
        counter = VoteCounter(queries.x[rows], params, targets)
        for model in group:
            counter.add(model[:4], model.target, may_vote(model, rows) if may_vote else None)
        risk, voters, margin = counter.sums.transpose(1, 0, 2)
        for total, part in zip(votes, (risk, voters, margin, voters * own, margin * own), strict=True):
            total[rows] += part.T
    return votes


def is_majority(risk: ArrayLike, voters: ArrayLike) -> np.ndarray:
    """Whether `risk` of `voters` votes carry the decision."""
    return 2 * np.asarray(risk) >= np.asarray(voters)


def _voted_rows(queries: Queries) -> Callable[[Hashable], tuple[np.ndarray, np.ndarray]]:
    """A function from a site to the rows that its partitions vote on, and which of those are its own."""
    by_site = np.split(np.argsort(queries.site, kind="stable"), np.cumsum(np.bincount(queries.site)))
    positions = {name: number for number, name in enumerate(queries.sites.tolist())}
    voted = defaultdict(list)
    for voting, asked in queries.pairs.tolist():
        voted[voting].append(by_site[asked])

    def rows_of(site: Hashable) -> tuple[np.ndarray, np.ndarray]:
        position = positions.get(site, len(positions))
        pieces = by_site if site is None else [*voted[position], *voted[_EVERY_SITE]]
        rows = np.concatenate([np.empty(0, int), *pieces])
        return rows, queries.site[rows] == position

    return rows_of
