# mypy: disallow-untyped-defs=False
"""A 32-point FFT of SIMD vectors, unrolled for the kernels in `distances`.

Plain form: `numpy.fft.fft`, applied to each lane.

The transform is radix-2 decimation in time, emitted as straight-line code. Each lane holds a
separate signal, so no values move between lanes. A library FFT would not do, since it cannot be
called between a product and a minimum while the data is still in the first-level cache.

Thirty-two points do not fit the registers, so there are two passes: eight transforms of four
points, and then their combination, eight points at a time.
"""

import math
from functools import partial

from llvmlite import ir
from numba import types

from visctx.backend.cpu.simd import Vector, address, call, intrinsic

POINTS = 32
_PART = 4  # points per transform of the first pass


def _butterfly(builder, even, odd, turn):
    """Emit ``even + w odd`` and ``even - w odd`` for the twiddle factor w = exp(-2 pi i turn)."""

    def plus(a, b, factor):
        """Emit ``a + factor * b``."""
        if abs(factor) == 1:
            return (builder.fadd if factor > 0 else builder.fsub)(a, b)
        return call(builder, "fmuladd", b, b.type([factor] * b.type.count), a)

    # The twiddle factor is split as cos * (1 - i tan), which makes each step one multiply-add.
    (re, im), angle = odd, 2 * math.pi * turn
    if turn == 1 / 4:
        re, im, scale_re, scale_im = im, re, 1.0, -1.0
    else:
        scale_re = scale_im = math.cos(angle)
        if turn:
            tangent = round(math.tan(angle), 14)
            re, im = plus(re, im, tangent), plus(im, re, -tangent)
    for sign in (1, -1):
        yield plus(even[0], re, sign * scale_re), plus(even[1], im, sign * scale_im)


def _combine(builder, read, parts, *, frequency=0, length=1):
    """Emit radix-2 decimation in time, which joins shorter transforms at one of their frequencies.

    `read` loads the (real, imaginary) pair of each of the `parts`, which have `length` points.
    Yields (frequency, pair) as each is ready, so that it can be stored and free its registers.
    """
    if len(parts) == 1:
        yield frequency, read(parts[0])
        return
    points, place = len(parts) * length, {"frequency": frequency, "length": length}
    even = dict(_combine(builder, read, parts[::2], **place))
    for k, odd in _combine(builder, read, parts[1::2], **place):
        yield from zip(
            (k, k + points // 2), _butterfly(builder, even[k], odd, k / points), strict=True
        )


@intrinsic(prefer_literal=True)
def dft(typing, source, start, step, target, target_start, width):
    """Transform the points at ``start + k * step`` into consecutive points of `target`.

    A point is `width` real parts followed by `width` imaginary parts. The sign is NumPy's `fft`.
    """
    vector = Vector(types.float32, width.literal_value)

    def emit(context, builder, signature, args):
        def pointers(array_type, array, start, step, k):
            """Emit pointers to the real and the imaginary parts of point `k`."""
            point = builder.add(start, builder.mul(step, start.type(k)))
            places = point, builder.add(point, start.type(vector.width))
            return [address(context, builder, array_type, array, at, vector) for at in places]

        in_source = partial(pointers, source, *args[:3])
        in_target = partial(pointers, target, *args[3:5], args[4].type(2 * vector.width))

        def read(where, k):
            return [builder.load(pointer, align=4) for pointer in where(k)]

        def write(results, offset=0):
            for k, point in results:
                for value, pointer in zip(point, in_target(offset + k), strict=True):
                    builder.store(value, pointer, align=4)
            # Without this barrier, LLVM would merge the steps again, and spill twice as much.
            builder.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], side_effect=True)

        for part in range(POINTS // _PART):
            points = range(part, POINTS, POINTS // _PART)
            write(_combine(builder, partial(read, in_source), points), offset=part * _PART)
        for k in range(_PART):
            parts = range(k, POINTS, _PART)
            write(_combine(builder, partial(read, in_target), parts, frequency=k, length=_PART))

    return types.void(source, types.intp, types.intp, target, types.intp, width), emit
