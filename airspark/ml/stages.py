"""What the Spark ML stages share: their Params, their columns, and saving a fitted model."""

import inspect
import io
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, ValidationError
from pydantic.alias_generators import to_camel
from pyspark.ml import Model, util
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import HasFeaturesCol, HasLabelCol, HasPredictionCol, HasSeed, HasWeightCol
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, NumericType

from airspark.errors import InputError

Fitted = TypeVar("Fitted", bound="FittedStage")
Settings = TypeVar("Settings", bound=BaseModel)

_VALUES_AT_ONCE = 2_000_000
_PAIR = "first double, last double"


class Stage(
    HasFeaturesCol,
    HasLabelCol,
    HasPredictionCol,
    HasSeed,
    HasWeightCol,
    util.DefaultParamsReadable,
    util.DefaultParamsWritable,
):
    """The usual columns, and the Params in `declared`. Each is a keyword, with a getter and a setter."""

    declared: ClassVar[Mapping[str, tuple[Callable, str]]] = {}  # name: converter and description
    defaults: ClassVar[Mapping[str, Any]] = {}
    __signature__: ClassVar[inspect.Signature]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, (converter, description) in cls.declared.items():
            setattr(cls, name, Param(Params._dummy(), name, description, converter))
        names = [name for name in dir(cls) if isinstance(getattr(cls, name, None), Param)]
        for name in names:
            _add_accessors(cls, name)
        keywords = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in names]
        cls.__signature__ = inspect.Signature(keywords)

    def __init__(self, **params: Any) -> None:
        self.__signature__.bind(**params)  # refuses a misspelt keyword
        super().__init__()
        self._setDefault(**self.defaults, seed=0)
        self.setParams(**params)

    def setParams(self, **values: Any) -> Self:
        """Set Params by name. None leaves one as it is."""
        return self._set(**{name: value for name, value in values.items() if value is not None})

    def _optional(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None

    def _examples(self, dataset: DataFrame, **others: Column) -> DataFrame:
        """The rows that have any weight, as `x`, `label`, `weight` and the `others`. Text is null."""
        weight = F.col(name) if (name := self._optional("weightCol")) else F.lit(1)
        given = {"x": features_of(dataset, self.getFeaturesCol()), "label": F.col(self.getLabelCol())}
        rows = dataset.select(
            *(each.alias(name) for name, each in (given | others | {"weight": weight}).items())
        )
        numbers = {name: F.expr(f"try_cast({name} as double)") for name in ("label", "weight")}
        return rows.withColumns(numbers).where(~F.col("weight").eqNullSafe(0))

    def _settings(self, kind: type[Settings]) -> Settings:
        """`kind`, from the Params that are named after its fields."""
        fields = [field for field in kind.model_fields if to_camel(field) in self.declared]
        try:
            return kind(**{field: self._optional(to_camel(field)) for field in fields})
        except ValidationError as error:
            problem = error.errors()[0]
            name = to_camel(str(problem["loc"][0]))
            raise InputError(f"`{name}` is {problem['input']!r}: {problem['msg']}") from None

    def _model(self, kind: type[Fitted], arrays: dict[str, np.ndarray]) -> Fitted:
        """As in MLlib, a model has its estimator's uid, so it answers to the estimator's Params."""
        model = self._copyValues(kind()._resetUid(self.uid))
        model.arrays = arrays
        return model


def _add_accessors(kind: type[Stage], name: str) -> None:
    def get(self: Stage) -> Any:
        return self._optional(name)

    def put(self: Stage, value: Any) -> Stage:
        self.clear(self.getParam(name))
        return self.setParams(**{name: value})

    get.__doc__, put.__doc__ = f"The value of `{name}`, or None.", f"Set `{name}`; None restores its default."
    for verb, method in ("get", get), ("set", put):
        setattr(kind, verb + name[0].upper() + name[1:], method)


class FittedStage(Stage, Model):
    """A model whose whole state, beside its Params, is named arrays."""

    arrays: dict[str, np.ndarray]

    def write(self) -> util.DefaultParamsWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> util.DefaultParamsReader:
        return _Reader(cls)


class _Writer(util.DefaultParamsWriter):
    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        packed = io.BytesIO()
        np.savez(packed, **self.instance.arrays)  # type: ignore[attr-defined]
        content, size = packed.getvalue(), 2**22
        pieces = [(start, content[start : start + size]) for start in range(0, len(content), size)]
        frame = self.sparkSession.createDataFrame(pieces, "start long, content binary")
        frame.write.parquet(os.path.join(path, "data"))


class _Reader(util.DefaultParamsReader):
    def load(self, path: str) -> Any:
        model = super().load(path)
        pieces = self.sparkSession.read.parquet(os.path.join(path, "data")).collect()
        model.arrays = dict(np.load(io.BytesIO(b"".join(content for _, content in sorted(pieces)))))
        return model


def features_of(frame: DataFrame, name: str) -> Column:
    """A column of vectors, or of arrays of numbers, as arrays of doubles."""
    kind, column = frame.select(name).schema[0].dataType, F.col(name)
    if isinstance(kind, VectorUDT):
        # `vector_to_array` builds an object for each row, so it serves only the sparse vectors.
        stored = F.unwrap_udt(column)
        return F.when(stored["indices"].isNull(), stored["values"]).otherwise(vector_to_array(column))
    if not (isinstance(kind, ArrayType) and isinstance(kind.elementType, NumericType)):
        raise InputError(f"`{name}` is {kind.simpleString()}; features are a vector or an array of numbers")
    return column.cast("array<double>")


def checked_weights(weights: np.ndarray) -> np.ndarray:
    if not (np.isfinite(weights) & (weights > 0)).all():
        raise InputError("`weightCol` must hold numbers from 0 up, with no null, NaN or infinity")
    return weights


def matrix(features: pa.Array | pa.ChunkedArray, width: int | None = None) -> np.ndarray:
    """float64 `[rows, features]`, from a column of lists that has rows."""
    lists = features.combine_chunks() if isinstance(features, pa.ChunkedArray) else features
    values, lengths = lists.flatten().to_numpy(False), lists.value_lengths().to_numpy(False)
    if lists.null_count or not np.isfinite(values).all():
        raise InputError("features must have no null, NaN or infinity")
    if len(odd := lengths[lengths != (width or lengths[0] or 1)]):
        raise InputError(f"a row has {odd[0]} features, where {width or lengths[0] or 'some'} are needed")
    return values.reshape(len(lists), -1)


def with_predictions(
    frame: DataFrame,
    features: Column,
    width: int,
    site: Column,
    predict: Callable[[np.ndarray, np.ndarray], np.ndarray],
    outputs: Callable[[Column, Column], Mapping[str, Column]],
) -> DataFrame:
    """Add `outputs` of the first and last columns of `predict(x, sites)`. An output named "" is left out."""

    def from_arrow(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
        for rows in joined(batches, _VALUES_AT_ONCE // width):
            sites = rows.field("site").dictionary_encode()
            names = sites.dictionary.to_numpy(False).astype(str)[sites.indices.to_numpy()]
            values = predict(matrix(rows.field("x"), width), names)
            yield pa.StructArray.from_arrays([values[:, 0].copy(), values[:, -1].copy()], ["first", "last"])

    def from_pandas(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        tables = (pa.RecordBatch.from_pandas(batch, preserve_index=False) for batch in batches)
        for pairs in from_arrow(table.to_struct_array() for table in tables):
            yield pa.RecordBatch.from_struct_array(pairs).to_pandas()

    # Arrow UDFs, which came with Spark 4.1, make no Python object for each row.
    udf = F.arrow_udf(from_arrow, _PAIR) if hasattr(F, "arrow_udf") else F.pandas_udf(from_pandas, _PAIR)  # type: ignore[call-overload]
    pair = f"predicted_{uuid.uuid4().hex}"
    added = {name: each for name, each in outputs(F.col(pair)["first"], F.col(pair)["last"]).items() if name}
    if taken := [name for name in added if name in frame.columns]:
        raise InputError(f"the column `{taken[0]}` exists already; drop it, or name another for the output")
    predicted = frame.withColumn(pair, udf(F.struct(features.alias("x"), site.alias("site"))))
    return predicted.withColumns(added).drop(pair)


def joined(batches: Iterable[pa.Array], rows: int) -> Iterator[pa.Array]:
    """Batches of about `rows` rows, and never of none. Each costs a visit to every model that votes on it."""
    held: list[pa.Array] = []
    for batch in filter(len, batches):
        held.append(batch)
        if sum(map(len, held)) >= rows:
            yield pa.concat_arrays(held)
            held = []
    if held:
        yield pa.concat_arrays(held)
