"""The table of trained SVMs: a row for each partition and target."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from airspark.models.partitions import PartitionModel
from airspark.spark.model import Model
from airspark.store.files import files_under, open_new, read_bytes, read_table, write_table

_ARRAYS = ("support", "coef", "intercept", "weight")
_NUMBERS = ("window", "target", "first_day", "last_day", "unconverged")
_SCHEMA = pa.schema(
    {"site": pa.string()}
    | dict.fromkeys((*_NUMBERS, "features"), pa.int32())
    | dict.fromkeys(_ARRAYS, pa.binary())
)
_ORDER = [("site", "ascending"), ("window", "ascending"), ("target", "ascending")]
_VECTOR = pa.list_(pa.float32())
EXPORTED = pa.schema(
    {"site": pa.string(), "window": pa.int32(), "pollutant": pa.string(), "horizon": pa.int32()}
    | {"region": pa.string(), "first_date": pa.date32(), "last_date": pa.date32()}
    | {"support": pa.list_(_VECTOR), "coef": pa.list_(_VECTOR), "intercept": _VECTOR, "weight": _VECTOR}
)


def save_svms(url: str, models: Sequence[PartitionModel]) -> None:
    """A task's share of a region's SVMs, for `gather_svms`."""
    columns = {name: [getattr(model, name) for model in models] for name in ("site", *_NUMBERS)}
    columns["features"] = [model.support.shape[1] for model in models]
    columns |= {name: [getattr(model, name).tobytes() for model in models] for name in _ARRAYS}
    with open_new(url, durable=False) as file, pa.ipc.new_stream(file, _SCHEMA) as stream:
        stream.write(pa.table(columns, _SCHEMA))


def gather_svms(folder: str, url: str) -> int:
    """Join what the tasks saved in `folder`. Returns how many SVMs stopped at the step limit."""
    saved = (piece for piece in files_under(folder) if not piece.endswith(".tmp"))
    pieces = [pa.ipc.open_stream(read_bytes(piece)).read_all() for piece in saved]
    table = pa.concat_tables([_SCHEMA.empty_table(), *pieces]).sort_by(_ORDER)
    write_table(url, table, compression="lz4", use_dictionary=False, write_statistics=False)
    return int(table["unconverged"].to_numpy().sum())


def load_svms(url: str) -> list[PartitionModel]:
    models = []
    for row in read_table(url).to_pylist():
        support, coef, intercept, weight = (np.frombuffer(row.pop(name), np.float32) for name in _ARRAYS)
        support, coef = support.reshape(-1, row.pop("features")), coef.reshape(-1, len(weight))
        models.append(PartitionModel(support, coef, intercept, weight, **row))
    return models


def exported_svms(model: Model) -> Iterator[pa.Table]:
    """A table for each region, with dates and lists of numbers in place of day numbers and bytes."""
    first_horizon = int(model.binding["issue_hour"] == 24)
    for region in model.regions:
        if svms := load_svms(region.url(model.folder, "svms")):
            columns = {
                "site": [each.site for each in svms],
                "window": [each.window for each in svms],
                "pollutant": [region.pollutant] * len(svms),
                "horizon": [first_horizon + each.target for each in svms],
                "region": [region.name] * len(svms),
                "first_date": [each.first_day for each in svms],
                "last_date": [each.last_day for each in svms],
                **{name: _as_lists([getattr(each, name) for each in svms]) for name in _ARRAYS},
            }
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
