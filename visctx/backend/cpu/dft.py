# mypy: disallow-untyped-defs=False
"""A 32-point FFT of SIMD vectors, unrolled for the kernels in `distances`.

Plain form: `numpy.fft.fft`, applied to each lane.

The transform is radix-2 decimation in time, emitted as straight-line code. Each lane holds a
separate signal, so no values move between lanes. A library FFT would not do, since it cannot be
called between a product and a minimum while the data is still in the first-level cache.
"""

import math

from numba import types

from visctx.backend.cpu.simd import Vector, address, call, intrinsic

POINTS = 32


def _transform(builder, read, indices):
    """Emit radix-2 decimation in time over the (real, imaginary) pairs that `read` loads.

    Yields (frequency, pair) as each is ready, so that it can be stored and free its registers.
    """
    n = len(indices)
    if n == 1:
        yield 0, read(indices[0])
        return

    def plus(a, b, factor):
        """Emit ``a + factor * b``."""
        if abs(factor) == 1:
            return (builder.fadd if factor > 0 else builder.fsub)(a, b)
        return call(builder, "fmuladd", b, b.type([factor] * b.type.count), a)

    even = dict(_transform(builder, read, indices[::2]))
    for k, (re, im) in _transform(builder, read, indices[1::2]):
        even_re, even_im = even[k]
        # The twiddle factor is split as cos * (1 - i tan), which makes each step one multiply-add.
        if 4 * k == n:
            re, im, scale_re, scale_im = im, re, 1.0, -1.0
        else:
            angle = 2 * math.pi * k / n
            scale_re = scale_im = math.cos(angle)
            if k:
                tangent = round(math.tan(angle), 14)
                re, im = plus(re, im, tangent), plus(im, re, -tangent)
        yield k, (plus(even_re, re, scale_re), plus(even_im, im, scale_im))
        yield k + n // 2, (plus(even_re, re, -scale_re), plus(even_im, im, -scale_im))


@intrinsic(prefer_literal=True)
def dft(typing, source, start, step, target, target_start, width):
    """Transform the points at ``start + k * step`` into consecutive points of `target`.

    A point is `width` real parts followed by `width` imaginary parts. The sign is NumPy's `fft`.
    """
    vector = Vector(types.float32, width.literal_value)

    def emit(context, builder, signature, args):
        def number(value):
            return context.get_constant(types.intp, value)

        def read(k):
            point = builder.add(args[1], builder.mul(args[2], number(k)))
            places = point, builder.add(point, number(vector.width))
            return [
                builder.load(address(context, builder, source, args[0], place, vector), align=4)
                for place in places
            ]

        for k, point in _transform(builder, read, range(POINTS)):
            for part, value in enumerate(point):
                place = builder.add(args[4], number((2 * k + part) * vector.width))
                pointer = address(context, builder, target, args[3], place, vector)
                builder.store(value, pointer, align=4)

    return types.void(source, types.intp, types.intp, target, types.intp, width), emit
