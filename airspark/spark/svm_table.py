"""The table of trained SVMs: a row for each partition and horizon."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from airspark.models.partitions import PartitionModel
from airspark.spark import format1
from airspark.spark.model import Model, Region, region_url
from airspark.store.files import read_table, write_table

SVMS = (
    "region string, site string, window int, horizon int, fold int, first_day int, last_day int, "
    "unconverged int, features int, support binary, coef binary, intercept binary, weight binary"
)
_ARRAYS = ("support", "coef", "intercept", "weight")


def arrow_schema(schema: str) -> pa.Schema:
    """Of a Spark schema with strings, ints and binaries."""
    types = {"string": pa.string(), "int": pa.int32(), "binary": pa.binary()}
    return pa.schema((name, types[kind]) for name, kind in map(str.split, schema.split(",")))


_SCHEMA = arrow_schema(SVMS)
_VECTOR = pa.list_(pa.float32())
EXPORTED = pa.schema(
    {"site": pa.string(), "window": pa.int32(), "pollutant": pa.string(), "horizon": pa.int32()}
    | {"region": pa.string(), "first_date": pa.date32(), "last_date": pa.date32()}
    | {"support": pa.list_(_VECTOR), "coef": pa.list_(_VECTOR), "intercept": _VECTOR, "weight": _VECTOR}
)


def svm_row(model: PartitionModel, region: str, window: int, horizon: int) -> dict[str, Any]:
    """A row of SVMS."""
    keys = {"region": region, "window": window, "horizon": horizon, "features": model.support.shape[1]}
    fields = model._asdict() | keys | {name: getattr(model, name).tobytes() for name in _ARRAYS}
    return {name: fields[name] for name in _SCHEMA.names}


def to_models(rows: Iterable[dict[str, Any]], first_horizon: int = 0) -> Iterator[PartitionModel]:
    """From rows of SVMS."""
    for row in rows:
        weight = np.frombuffer(row["weight"], np.float32)
        yield PartitionModel(
            np.frombuffer(row["support"], np.float32).reshape(-1, row["features"]),
            np.frombuffer(row["coef"], np.float32).reshape(-1, len(weight)),
            np.frombuffer(row["intercept"], np.float32),
            weight,
            row["unconverged"],
            row["site"],
            row["horizon"] - first_horizon,
            row["first_day"],
            row["last_day"],
            row["fold"],
        )


def save_svms(folder: str, region: str, batch: int, rows: list[dict[str, Any]]) -> None:
    table = pa.Table.from_pylist(rows, _SCHEMA)
    options: dict[str, Any] = {"compression": "lz4", "use_dictionary": False, "write_statistics": False}
    write_table(region_url(folder, region, f"svms-{batch}"), table, **options)


def load_svms(folder: str, region: Region) -> Iterator[dict[str, Any]]:
    """A region's rows of SVMS."""
    for batch in range(len(region.batches)):
        if region.format == 1:
            yield from (svm_row(*each) for each in format1.svms(folder, region, batch))
        else:
            yield from read_table(region.url(folder, f"svms-{batch}")).to_pylist()


def count_unconverged(folder: str, region: Region) -> int:
    urls = (region.url(folder, f"svms-{batch}") for batch in range(len(region.batches)))
    return sum(int(read_table(url, ["unconverged"])[0].to_numpy().sum()) for url in urls)


def exported_svms(model: Model) -> Iterator[pa.Table]:
    """A table for each region, with dates and lists of numbers in place of day numbers and bytes."""
    for region in model.regions:
        if rows := list(load_svms(model.folder, region)):
            table, models = pa.Table.from_pylist(rows, _SCHEMA), list(to_models(rows))
            columns = {name: table[name] for name in ("site", "window")}
            columns["pollutant"] = pa.repeat(region.pollutant, len(rows))
            columns |= {name: table[name] for name in ("horizon", "region")}
            columns |= {f"{end}_date": table[f"{end}_day"].cast(pa.date32()) for end in ("first", "last")}
            columns |= {name: _as_lists([getattr(each, name) for each in models]) for name in _ARRAYS}
            yield pa.table(columns, schema=EXPORTED)


def _as_lists(arrays: list[np.ndarray]) -> pa.ListArray:
    """A list for each vector, or a list of lists for each matrix."""
    values = pa.array(np.concatenate([array.ravel() for array in arrays]))
    lengths = [[len(array) for array in arrays]]
    if arrays[0].ndim == 2:
        lengths.insert(0, np.repeat([array.shape[1] for array in arrays], lengths[0]).tolist())
    for each in lengths:
        values = pa.ListArray.from_arrays(np.cumsum([0, *each], dtype=np.int32), values)
    return values
