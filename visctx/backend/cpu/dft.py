# mypy: disallow-untyped-defs=False
"""An FFT of SIMD vectors, for the kernels in `distances`.

Plain form: `numpy.fft.fft`, applied to each lane.

Each lane holds a separate signal, so no values move between lanes. A library FFT would not do,
since it cannot be called between a product and a minimum while the data is still in the cache.

The transform is Cooley and Tukey's, for lengths 8 r, in two passes that each fit the registers:
eight transforms of r points, and then r transforms of eight points. Each is straight-line code.
"""

import math
from functools import partial

import numpy as np
from numba import types
from numba.core import cgutils

from visctx.backend.cpu.simd import LANES, Vector, address, broadcast, call, intrinsic

PARTS = 8
LENGTHS = range(3 * PARTS, 10 * PARTS + 1, PARTS)

_VECTOR = Vector(types.float32, LANES)


def _plus(builder, a, b, factor):
    """Emit ``a + factor * b``, where `a` may be None."""
    constant = b.type([factor] * b.type.count)
    if a is None:
        return builder.fmul(b, constant)
    if abs(factor) == 1:
        return (builder.fadd if factor > 0 else builder.fsub)(a, b)
    return call(builder, "fmuladd", b, constant, a)


def _butterfly(builder, even, odd, turn):
    """Emit ``even + w odd`` and ``even - w odd`` for the twiddle factor w = exp(-2 pi i turn)."""
    # The twiddle factor is split as cos * (1 - i tan), which makes each step one multiply-add.
    plus, (re, im), angle = partial(_plus, builder), odd, 2 * math.pi * turn
    if turn == 1 / 4:
        re, im, scale_re, scale_im = im, re, 1.0, -1.0
    else:
        scale_re = scale_im = math.cos(angle)
        if turn:
            tangent = round(math.tan(angle), 14)
            re, im = plus(re, im, tangent), plus(im, re, -tangent)
    for sign in (1, -1):
        yield plus(even[0], re, sign * scale_re), plus(even[1], im, sign * scale_im)


def _weighted_sum(builder, start, points, weights):
    for point, weight in zip(points, weights, strict=True):
        start = [_plus(builder, *parts, weight) for parts in zip(start, point, strict=True)]
    return start


def _transform(builder, read, indices):
    """Emit the transform of the (real, imaginary) pairs that `read` loads for the `indices`.

    Yields (frequency, pair) as each is ready, so that it can be stored and free its registers.
    """
    count, half = len(indices), len(indices) // 2
    if count % 2 == 0:
        even = dict(_transform(builder, read, indices[::2]))
        for k, odd in _transform(builder, read, indices[1::2]):
            yield from zip((k, k + half), _butterfly(builder, even[k], odd, k / count), strict=True)
        return
    # For an odd count, opposite points share their cosine, and their sine up to its sign.
    first, steps = read(indices[0]), range(1, half + 1)
    folded = [list(_butterfly(builder, read(indices[j]), read(indices[-j]), 0)) for j in steps]
    sums, differences = ([pair[part] for pair in folded] for part in range(2))
    yield 0, _weighted_sum(builder, first, sums, [1.0] * half)
    for k in steps:
        angles = [2 * math.pi * j * k / count for j in steps]
        cosines = _weighted_sum(builder, first, sums, map(math.cos, angles))
        sines = _weighted_sum(builder, (None, None), differences, map(math.sin, angles))
        yield from zip((k, count - k), _butterfly(builder, cosines, sines, 1 / 4), strict=True)


def _twiddle_factors():
    """Return exp(-2 pi i k part / (8 r)) as (r, k, part, real or imaginary)."""
    r, k, part = np.indices((LENGTHS[-1] // PARTS + 1,) * 2 + (PARTS,))
    return np.exp(-2j * np.pi * k * part / (PARTS * r.clip(1))).astype(np.complex64).view("f4")


@intrinsic
def dft(typing, source, start, step, target, target_start, length):
    """Transform the points at ``start + k * step`` into consecutive points of `target`.

    A point is `LANES` real parts followed by `LANES` imaginary parts. `length` is one of `LENGTHS`.
    """

    def emit(context, builder, signature, args):
        number = args[1].type

        def offset(start, step, count):
            return builder.add(start, builder.mul(step, count))

        def pointers(array_type, array, start, step, k):
            """Emit pointers to the real and the imaginary parts of point `k`."""
            point = offset(start, step, number(k))
            places = point, builder.add(point, number(LANES))
            return [address(context, builder, array_type, array, at, _VECTOR) for at in places]

        def read(where, k):
            return [builder.load(pointer, align=4) for pointer in where(k)]

        def write(where, results):
            for k, point in results:
                for value, pointer in zip(point, where(k), strict=True):
                    builder.store(value, pointer, align=4)

        in_source, in_target = (
            partial(pointers, source, args[0]),
            partial(pointers, target, args[3]),
        )
        each, point = builder.udiv(args[5], number(PARTS)), number(2 * LANES)
        part_step, source_step = builder.mul(each, point), builder.mul(args[2], number(PARTS))

        second_pass = builder.append_basic_block()
        switch = builder.switch(args[5], second_pass)
        for points in LENGTHS:
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(points, builder.block)
            with cgutils.for_range(builder, number(PARTS)) as part:
                origin = partial(in_source, offset(args[1], args[2], part.index), source_step)
                result = partial(in_target, offset(args[4], part_step, part.index), point)
                write(result, _transform(builder, partial(read, origin), range(points // PARTS)))
            builder.branch(second_pass)

        builder.position_at_end(second_pass)
        factors, kind = _twiddle_factors(), types.Array(types.float32, 3, "C")
        table = context.make_array(kind)(
            context, builder, context.make_constant_array(builder, kind, factors)
        ).data
        with cgutils.for_range(builder, each) as k:
            place = partial(in_target, offset(args[4], point, k.index), part_step)
            row = builder.mul(offset(k.index, each, number(len(factors))), number(2 * PARTS))

            def twiddled(part):
                re, im = read(place, part)
                if part == 0:
                    return re, im
                cos, sin = (
                    broadcast(context, builder, builder.load(at), types.float32, _VECTOR)
                    for j in (2 * part, 2 * part + 1)
                    for at in [builder.gep(table, [builder.add(row, number(j))])]
                )
                return (
                    call(builder, "fmuladd", re, cos, builder.fneg(builder.fmul(im, sin))),
                    call(builder, "fmuladd", re, sin, builder.fmul(im, cos)),
                )

            write(place, _transform(builder, twiddled, range(PARTS)))

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), emit
