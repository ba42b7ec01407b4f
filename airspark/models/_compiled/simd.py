"""`Lanes`: a numba value of several float32, held in vector registers.

LLVM's loop vectoriser will not keep an array of sums in registers across a loop, which is what the kernels
need. These are LLVM's generic vectors, so they compile to whatever the CPU has: AVX2, AVX-512 or NEON.
Arithmetic mixes lanes and scalars freely. Offsets are flat and unchecked.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from airspark.models._compiled.jit import inlined

LOG2_E = math.log2(math.e)
REGISTER_LANES = 16 if "+avx512f" in binding.get_host_cpu_features().flatten() else 8
intrinsic: Any = extending.intrinsic  # untyped: callers leave out the first parameter of a definition
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class Lanes(types.Type):
    """One vector if `width` is a power of two, and else several: LLVM is slow with vectors of other sizes."""

    def __init__(self, width: int) -> None:
        self.width, self.part = width, ir.VectorType(_FLOAT, width & -width)
        self.parts = width // self.part.count
        super().__init__(f"Lanes{width}")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        stored_as = ir.ArrayType(lanes.part, lanes.parts) if lanes.parts > 1 else lanes.part
        super().__init__(manager, lanes, stored_as)


def aligned_empty(*shape: int) -> np.ndarray:
    """A float32 array that starts on a cache line, so that no load straddles two."""
    spare = np.empty(4 * math.prod(shape) + 64, np.uint8)
    return np.ndarray(shape, np.float32, spare.data, -spare.ctypes.data % 64)


def as_lanes(array: np.ndarray) -> np.ndarray:
    """A view for `get` and `put`, whose last axis is part of its type: kernels are compiled for its width."""
    return array.view([("lanes", np.float32, array.shape[-1])])[..., 0]


def _shuffle(builder: Any, vector: Any, picks: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(picks))([*picks]))


def _parts(builder: Any, lanes: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, lanes) if isinstance(lanes.type, ir.ArrayType) else [lanes]


def _joined(builder: Any, parts: Sequence[Any]) -> Any:
    return cgutils.pack_array(builder, parts) if len(parts) > 1 else parts[0]


def _by_part(emit: Callable[..., Any]) -> Callable[..., Any]:
    """The lowering that applies `emit(builder, *vectors)` to each part. A scalar fills every lane."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = signature.return_type

        def spread(value: Any, kind: Any) -> list[Any]:
            if isinstance(kind, Lanes):
                return _parts(builder, value)
            scalar = context.cast(builder, value, kind, types.float32)
            single = builder.insert_element(ir.VectorType(_FLOAT, 1)(None), scalar, _INT(0))
            return [_shuffle(builder, single, [0] * lanes.part.count)] * lanes.parts

        operands = zip(*map(spread, args, signature.args), strict=True)
        return _joined(builder, [emit(builder, *vectors) for vectors in operands])

    return lower


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _address(context: Any, builder: Any, signature: Any, args: Any, target: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]], inbounds=True), target.as_pointer())


def _lanewise(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    def result(a: Any, b: Any) -> Lanes | None:
        return next((kind for kind in (a, b) if isinstance(kind, Lanes)), None)

    type_callable(function)(lambda _: result)
    for kinds in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *kinds)(_by_part(emit))


# As in Python, a NaN passes through `max` and `min` from one side only: here, the second.
_FUSED = ["contract"]
_lanewise(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_lanewise(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_lanewise(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_lanewise(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_lanewise(max, _maximum)
_lanewise(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, args, vector), align=4)

    return Lanes(width.literal_value)(array, types.intp, width), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=4)

    return types.void(array, types.intp, lanes), emit


def _lanes_in(array: Any) -> Lanes:
    return Lanes(array.dtype.size // 4)


def _part_addresses(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    lanes = _lanes_in(signature.args[0])
    first = _address(context, builder, signature, args, lanes.part)
    return [builder.gep(first, [_INT(part)], inbounds=True) for part in range(lanes.parts)]


@intrinsic
def get(_: Any, array: Any, index: Any) -> Any:
    """`array.flat[index]` of an array from `as_lanes`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = _part_addresses(context, builder, signature, args)
        return _joined(builder, [builder.load(address, align=4) for address in addresses])

    return _lanes_in(array)(array, types.intp), emit


@intrinsic
def put(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        addresses = _part_addresses(context, builder, signature, args)
        for part, address in zip(_parts(builder, args[2]), addresses, strict=True):
            builder.store(part, address, align=4)

    return types.void(array, types.intp, _lanes_in(array)), emit


@intrinsic
def repeated(_: Any, lanes: Any, array: Any) -> Any:
    """`lanes` side by side, to the width of those in `array`."""
    wide = _lanes_in(array)
    picks = [lane % lanes.width for lane in range(wide.part.count)]

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _joined(builder, [_shuffle(builder, args[0], picks)] * wide.parts)

    return wide(lanes, array), emit


@intrinsic
def folded(_: Any, lanes: Any, array: Any) -> Any:
    """The sum of the runs of `lanes` that are as wide as those in `array`."""
    step = _lanes_in(array).width
    runs = [range(start, start + step) for start in range(0, lanes.part.count, step)]

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        terms = [_shuffle(builder, part, run) for part in _parts(builder, args[0]) for run in runs]
        return reduce(partial(builder.fadd, flags=_FUSED), terms)

    return Lanes(step)(lanes, array), emit


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset]`, with no test for a negative offset."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, context.get_value_type(array.dtype)))

    return array.dtype(array, types.intp), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp), emit


@intrinsic(prefer_literal=True)
def swap(_: Any, lanes: Any, distance: Any) -> Any:
    """Lane `i` takes the value of lane `i ^ distance`."""
    picks = [lane ^ distance.literal_value for lane in range(lanes.width)]
    return lanes(lanes, distance), lambda _, builder, __, args: _shuffle(builder, args[0], picks)


@intrinsic
def add_apart(_: Any, a: Any, b: Any) -> Any:
    """`a + b`, never fused with a multiplication."""
    return a(a, b), _by_part(lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def _nearest_integer(_: Any, lanes: Any) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        kind, name = ir.FunctionType(vector.type, [vector.type]), f"llvm.rint.v{vector.type.count}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [vector])

    return lanes(lanes), _by_part(emit)


@intrinsic
def _as_exponent(_: Any, lanes: Any) -> Any:
    """The number whose exponent field is the lane's lowest bits."""

    def emit(builder: Any, vector: Any) -> Any:
        integers = ir.VectorType(_INT, vector.type.count)
        return builder.bitcast(builder.shl(builder.bitcast(vector, integers), integers(23)), vector.type)

    return lanes(lanes), _by_part(emit)


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if a > b else otherwise`."""

    def emit(builder: Any, left: Any, right: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", left, right), *choices)

    return a(a, b, then, otherwise), _by_part(emit)


@intrinsic
def largest(_: Any, lanes: Any) -> Any:
    """The greatest lane, as a scalar."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        vector = args[0]
        while half := vector.type.count // 2:
            halves = (_shuffle(builder, vector, range(start, start + half)) for start in (0, half))
            vector = _maximum(builder, *halves)
        return builder.extract_element(vector, _INT(0))

    return types.float32(lanes), emit


@intrinsic(prefer_literal=True)
def zeros(_: Any, width: Any) -> Any:
    return Lanes(width.literal_value)(width), lambda *_: ir.VectorType(_FLOAT, width.literal_value)(None)


@intrinsic(prefer_literal=True)
def lane_numbers(_: Any, width: Any) -> Any:
    numbers = ir.VectorType(_FLOAT, width.literal_value)([*range(width.literal_value)])
    return Lanes(width.literal_value)(width), lambda *_: numbers


@inlined
def exp2_neg_fraction(x: Any) -> tuple[Any, Any]:
    """2^-x as a numerator and a denominator, for |x| < 120, to a relative 6e-7."""
    whole = _nearest_integer(x)
    f = x - whole
    even = f * f + 25.039107
    power = _as_exponent(2.0**23 + 127 - whole)  # adding 2^23 moves an integer to the lowest bits
    return (even - f * 8.677839) * power, even + f * 8.677839


@inlined
def exp2_neg(x: Any) -> Any:
    """2^-x."""
    above, below = exp2_neg_fraction(x)
    return above / below
