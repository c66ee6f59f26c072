# mypy: disallow-untyped-defs=False
"""SIMD vectors for Numba kernels.

Numba vectorises simple loops by itself, but not a block of accumulators that must stay in
registers. These are LLVM's portable vectors, so one kernel becomes AVX-512, AVX2 or NEON code.
Indices count elements of a C-contiguous array, and there are no bounds checks.

No kernel uses fast-math. If LLVM may choose which operations to fuse, a freshly compiled kernel and
its cached copy round differently, so each fused multiply-add is written out as `fma`.
"""

import math
import operator
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from visctx.backend.compiling import tuned

intrinsic: Any = extending.intrinsic  # type checkers cannot follow what it does to a function


def _lanes_per_register() -> int:
    """Return how many float32 numbers fit one vector register of the target processor."""
    features = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return 16 if "+avx512f" in features else 8 if "+avx" in features else 4


LANES = _lanes_per_register()


class Vector(types.Type):
    """The Numba type of `width` numbers of one `dtype`."""

    def __init__(self, dtype, width):
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager, vector):
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def address(context, builder, array_type, array, index, vector):
    """Emit a pointer to the `vector` that starts at element `index`."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), context.get_value_type(vector).as_pointer())


def broadcast(context, builder, value, value_type, vector):
    if isinstance(value_type, Vector):
        return value
    scalar = context.cast(builder, value, value_type, vector.dtype)
    empty = context.get_value_type(vector)(ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), vector.width)(None))


def call(builder, name, *vectors, flags=()):
    """Emit a call of the LLVM intrinsic `name` on float32 vectors."""
    kind = vectors[0].type
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    function = cgutils.get_or_insert_function(
        builder.module, signature, f"llvm.{name}.v{kind.count}f32"
    )
    return builder.call(function, vectors, fastmath=flags)


@intrinsic(prefer_literal=True)
def load(typing, array, index, width):
    """Return the vector of `width` elements that starts at the flat `index`."""
    vector = Vector(array.dtype, width.literal_value)

    def emit(context, builder, signature, args):
        return builder.load(address(context, builder, array, args[0], args[1], vector), align=2)

    return vector(array, types.intp, width), emit


@intrinsic
def store(typing, array, index, vector):
    """Write `vector` to the elements that start at the flat `index`."""

    def emit(context, builder, signature, args):
        builder.store(args[2], address(context, builder, array, args[0], args[1], vector), align=2)

    return types.void(array, types.intp, vector), emit


@intrinsic(prefer_literal=True)
def splat(typing, value, width):
    """Return a vector of int32 or float32 with `value` in every lane."""
    dtype = types.int32 if isinstance(value, types.Integer) else types.float32
    vector = Vector(dtype, width.literal_value)

    def emit(context, builder, signature, args):
        return broadcast(context, builder, args[0], value, vector)

    return vector(value, width), emit


@intrinsic
def to_float(typing, integers):
    """Convert a vector of signed integers to float32."""
    floats = Vector(types.float32, integers.width)

    def emit(context, builder, signature, args):
        return builder.sitofp(args[0], context.get_value_type(floats))

    return floats(integers), emit


@intrinsic
def fma(typing, vector, factor, addend):
    """Return ``vector * factor + addend``, where `factor` is a vector or a number."""

    def emit(context, builder, signature, args):
        scale = broadcast(context, builder, args[1], factor, vector)
        return call(builder, "fmuladd", args[0], scale, args[2])

    return vector(vector, factor, addend), emit


@intrinsic
def interleave(typing, first, second):
    """Return ``first[0], second[0], first[1], second[1]`` and so on."""

    def emit(context, builder, signature, args):
        lanes = np.arange(2 * first.width).reshape(2, -1).T.ravel().tolist()
        return builder.shuffle_vector(*args, ir.VectorType(ir.IntType(32), len(lanes))(lanes))

    return Vector(first.dtype, 2 * first.width)(first, second), emit


@intrinsic
def dot_pairs(typing, pairs, factors, addend):
    """Return ``pairs[2k] * f + pairs[2k + 1] * g + addend[k]`` for each k, in int32.

    `pairs` is int16, and the int32 `factors` holds the two int16 numbers f and g. Processors do
    this at twice the rate of `fma`.
    """

    def emit(context, builder, signature, args):
        repeated = builder.bitcast(
            broadcast(context, builder, args[1], factors, addend), args[0].type
        )
        wide = ir.VectorType(ir.IntType(32), pairs.width)
        products = builder.mul(builder.sext(args[0], wide), builder.sext(repeated, wide))
        even, odd = (
            builder.shuffle_vector(products, products, args[2].type([*range(k, pairs.width, 2)]))
            for k in range(2)
        )
        return builder.add(builder.add(even, odd), args[2])

    return addend(pairs, factors, addend), emit


@intrinsic
def where_less(typing, left, right, then, otherwise):
    """Return ``then if left < right else otherwise``, lane by lane."""

    def emit(context, builder, signature, args):
        return builder.select(builder.fcmp_ordered("<", args[0], args[1]), args[2], args[3])

    return then(left, right, then, otherwise), emit


@intrinsic
def lanes_less(typing, left, right):
    """Return an integer whose bit k is set if ``left < right`` in lane k."""

    def emit(context, builder, signature, args):
        bits = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(left.width))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(left, right), emit


@intrinsic
def first_lane(typing, lanes):
    """Return the lowest set bit of a result of `lanes_less`."""
    return lanes(lanes), lambda context, builder, _, args: builder.cttz(*args, cgutils.true_bit)


@intrinsic
def lane_sum(typing, vector):
    """Return the sum of all lanes, added pairwise in a fixed order."""

    def emit(context, builder, signature, args):
        terms = [builder.extract_element(args[0], ir.IntType(32)(k)) for k in range(vector.width)]
        while len(terms) > 1:
            half = len(terms) // 2
            terms = [builder.fadd(a, b) for a, b in zip(terms[:half], terms[half:], strict=True)]
        return terms[0]

    return types.float32(vector), emit


def _overload_unary(function, name):
    """Define `function` on a vector as the LLVM intrinsic `name`."""

    @intrinsic
    def apply(typing, vector):
        return vector(vector), lambda context, builder, signature, args: call(builder, name, *args)

    @overload(function)
    def choose(x):
        return (lambda x: apply(x)) if isinstance(x, Vector) else None


def _overload_binary(functions, on_floats, on_integers=None):
    """Define an operation on two vectors, or on a vector and a number."""

    @intrinsic
    def apply(typing, left, right):
        vector = left if isinstance(left, Vector) else right
        operation = on_floats if vector.dtype == types.float32 else on_integers

        def emit(context, builder, signature, args):
            a = broadcast(context, builder, args[0], left, vector)
            return operation(builder, a, broadcast(context, builder, args[1], right, vector))

        return vector(left, right), emit

    def choose(a, b):
        wanted = isinstance(a, Vector) or isinstance(b, Vector)
        return (lambda a, b: apply(a, b)) if wanted else None

    for function in functions:
        overload(function)(choose)


_overload_unary(abs, "fabs")
_overload_unary(math.sqrt, "sqrt")
_overload_binary((operator.add, operator.iadd), ir.IRBuilder.fadd, ir.IRBuilder.add)
_overload_binary((operator.sub, operator.isub), ir.IRBuilder.fsub, ir.IRBuilder.sub)
_overload_binary((operator.mul,), ir.IRBuilder.fmul)
_overload_binary((operator.truediv,), ir.IRBuilder.fdiv)
# A comparison and a selection would become a masked store, which is very slow on AMD processors.
_overload_binary((np.maximum,), lambda b, x, y: call(b, "maxnum", x, y, flags=["nnan"]))
_overload_binary((np.minimum,), lambda b, x, y: call(b, "minnum", x, y, flags=["nnan"]))


@tuned
def aligned_zeros(size):
    """Return flat float32 zeros that start on a cache line, so that no vector straddles two."""
    spare = np.zeros(size + 16, np.float32)
    skip = (-np.int64(spare.ctypes.data) % 64) // 4
    return spare[skip : skip + size]
