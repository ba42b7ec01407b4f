"""What each part adds: the four accuracy tests again, with one thing changed."""

from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from airspark.cluster.dispatch import Cluster
from airspark.cluster.session import connect
from airspark.ingest.dataset import DailyDataset
from benchmarks.networks import NETWORKS, Network, overall
from benchmarks.timing import print_table

CHANGES: dict[str, dict[str, Any]] = {
    "Defaults": {},
    "Another seed": {"seed": 1},
    "Without neighbours": {"without": ["neighbours"]},
    "Without the last hours": {"without": ["last_hours"]},
    "Without other pollutants": {"without": ["other_pollutants"]},
    "Without weather": {"without": ["weather"]},
    "Without shifted days": {"without": ["shifted_days"]},
    "Plain backprop (B = 0)": {"mlp": {"metaplasticity": 0}},
    "Without the SVMs": {"without": ["svms"]},
    "Single SVMs": {"svm": {"learner": "single"}},
    "Boosted SVMs": {"svm": {"learner": "boosted"}},
    "Everyone votes": {"svm": {"electorate": "everyone"}},
}


def figures(cluster: Cluster, network: Network, days: DailyDataset, **changes: Any) -> str:
    table = overall(network.scored(days, network.backtest(cluster, days, horizons=1, **changes)))
    return f"{table.mae['forecast']:.4g} / {table.brier['forecast']:.5f} / {table.g_mean['vote']:.2f}"


def main() -> None:
    columns = {}
    with connect() as cluster:
        for network in NETWORKS:
            with TemporaryDirectory() as folder:
                days = network.days(cluster, f"{folder}/1")
                column = {
                    name: figures(cluster, network, days, **changes) for name, changes in CHANGES.items()
                }
            columns[network.name] = column
    table = pd.DataFrame(columns).fillna("")
    print_table(["MAE / Brier / the vote's g-mean", *table.columns], list(table.itertuples()))


if __name__ == "__main__":
    main()
