"""Intensity ranges: the stored values of deep images that become black and white."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_STRIP_PIXELS = 1 << 20  # converted at a time, so that a large image needs no large temporaries
_SAMPLE_VALUES = 1 << 18  # for percentiles
_NO_DATA = (-999, -9999, -32767, -32768, -99999)  # by convention, wherever they occur
_LEAST_NO_DATA_MAGNITUDE = 1e20  # such as the lowest float32, or netCDF's 9.97e36
_HIGH_FILLS = (9999, 32767, 65535, 99999, 2**31 - 1, 2**32 - 1)
_MOSTLY = 0.75  # of an image
_MOST_STRETCH = 8  # how far small objects may widen the range of a scene


@dataclass(frozen=True, kw_only=True)
class Raster:
    """An image's stored values, before they are scaled to 8 bits or turned upright."""

    values: np.ndarray  # (height, width, 1) grey or (height, width, 3) RGB
    opacity: np.ndarray | None = None  # (height, width) uint8
    premultiplied: bool = False
    white_is_zero: bool = False
    no_data: float = np.nan


class Limits(NamedTuple):
    """The darkest and the brightest content of one image."""

    low: float
    high: float
    mostly_zero: bool


def strips(height: int, width: int) -> list[slice]:
    """Divide an image's rows into strips of about a million pixels."""
    rows = max(1, _STRIP_PIXELS // max(width, 1))
    return [slice(top, min(top + rows, height)) for top in range(0, height, rows)]


def scale(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map `low` to 0 and `high` to 255, and clip what lies beyond. NaN becomes 0."""
    levels = np.fmin(np.fmax(values, low, dtype=float), high)
    levels -= low
    levels *= 255 / (high - low)
    return np.rint(levels, out=levels).astype(np.uint8)


def find_peak(values: np.ndarray) -> float:
    """Return the highest value that `scale_by_bit_depth` has to fit."""
    return max(float(_non_negative(values[rows]).max()) for rows in strips(*values.shape[:2]))


def scale_by_bit_depth(values: np.ndarray, peak: float) -> np.ndarray:
    """Scale from the least usual bit depth that holds `peak`. Stored models rely on every bit."""
    if values.dtype.kind == "u" and values.itemsize == 2 and values.shape[2] == 3 and peak > 4095:
        return (values >> 8).astype(np.uint8)
    top = full_scale(peak, floats=values.dtype.kind == "f")
    return np.rint(_non_negative(values) * (255 / top)).astype(np.uint8)


def full_scale(peak: float, *, floats: bool) -> float:
    """Return the top of the least usual bit depth that holds `peak`. For floats that may be 1."""
    return next(top for top in (1,) * floats + (255, 1023, 4095, 65535, peak) if peak <= top)


def find_limits(raster: Raster) -> Limits | None:
    """Return the limits of an image's content, or None if it has next to no valid values.

    A percentile alone would clip small objects together with hot pixels, so the two are told apart
    by their size: a value counts if a whole square of 2 x 2 pixels reaches it.
    """
    step = int(np.ceil(np.sqrt(raster.values.size / _SAMPLE_VALUES)))
    fills: list[float] = []
    while True:
        sample = _valid(raster, np.s_[::step, ::step], fills)
        if np.isnan(sample).all():
            return None
        bottom, top = _bulk(sample)
        low, high = _extremes(raster, fills)
        low, high = min(low, bottom), max(high, top)
        suspects = [low] * (low <= 0) + [high] * (high in _HIGH_FILLS)
        if not (found := [value for value in suspects if _is_fill(value, sample)]):
            break
        fills += found
    # Highlights finer than the square count too, if they are near the rest.
    margin = (high - low) / 10
    near = sample[(sample >= low - margin) & (sample <= high + margin)]
    low, high = min(low, float(near.min())), max(high, float(near.max()))
    # A few radar reflectors or glints must not leave the rest of a scene black.
    reach = _MOST_STRETCH * (top - bottom)
    if high - low > reach and _shows_a_scene(sample):
        low, high = max(low, top - reach), min(high, bottom + reach)
    return Limits(low, high, mostly_zero=bool(np.mean(sample == 0) > _MOSTLY))


def common_range(limits: Sequence[Limits]) -> tuple[float, float]:
    """Return one range that holds the limits of all images, apart from a few outlying ones."""
    if not limits:
        return 0.0, 1.0
    # Zero is the background if most images are mostly zero, and otherwise it fills empty tiles.
    filled = [image for image in limits if not image.mostly_zero]
    lows = sorted(image.low for image in (filled if 2 * len(filled) > len(limits) else limits))
    highs = sorted(image.high for image in limits)
    low, high = lows[0], highs[-1]
    outliers = max(1, len(limits) // 50) if len(limits) >= 5 else 0
    usual_low, usual_high = lows[outliers], highs[-1 - outliers]
    if (span := usual_high - usual_low) > 0:
        # The outliers keep some room, so that they still differ from every other image.
        low, high = max(low, usual_low - span / 2), min(high, usual_high + span / 2)
    if low < high:
        return low, high
    # Flat images have no contrast to stretch.
    return min(2 * low, 0.0), float(full_scale(high, floats=high <= 1))


def _non_negative(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.nan_to_num(values.astype(np.float32), posinf=0).clip(0)


def _valid(raster: Raster, part: slice | tuple[slice, ...], fills: Sequence[float]) -> np.ndarray:
    """Return a part of the values as floats, with NaN wherever there is no measurement."""
    stored = raster.values[part]
    values = stored.astype(np.result_type(stored.dtype, np.float32))
    invalid = ~(np.abs(values) < _LEAST_NO_DATA_MAGNITUDE)
    for value in (*_NO_DATA * (stored.dtype.kind != "u"), raster.no_data, *fills):
        if abs(value) < _LEAST_NO_DATA_MAGNITUDE:
            invalid |= values == value
    if raster.opacity is not None:
        invalid[raster.opacity[part] == 0] = True
    values[invalid] = np.nan
    return values


def _bulk(sample: np.ndarray) -> tuple[float, float]:
    """Return the 1st and the 99th percentile."""
    values = np.sort(sample[~np.isnan(sample)])
    tail = len(values) // 100
    return float(values[tail]), float(values[-1 - tail])


def _extremes(raster: Raster, fills: Sequence[float]) -> tuple[float, float]:
    """Return the lowest and the highest value that a whole square of 2 x 2 pixels reaches."""
    low, high = np.inf, -np.inf
    for rows in strips(*raster.values.shape[:2]):
        values = _valid(raster, slice(rows.start, rows.stop + 1), fills)
        upper, lower = np.maximum(values[1:], values[:-1]), np.minimum(values[1:], values[:-1])
        upper = np.maximum(upper[:, 1:], upper[:, :-1])
        lower = np.minimum(lower[:, 1:], lower[:, :-1])
        low = float(np.fmin.reduce(upper, axis=None, initial=low))
        high = float(np.fmax.reduce(lower, axis=None, initial=high))
    return low, high


def _is_fill(value: float, sample: np.ndarray) -> bool:
    """Whether an extreme such as 0 or 65,535 marks missing data, far from the measured values."""
    share = np.mean(sample == value)
    rest = np.where(sample == value, np.nan, sample)
    if share > _MOSTLY or np.isnan(rest).all():
        return False
    bottom, top = _bulk(rest)
    if max(bottom - value, value - top) <= top - bottom or len(np.unique(rest)) <= 16:
        return False
    # Small patches on mere noise are all that the image shows, so they are saturated objects.
    return bool(share > 0.01) or _shows_a_scene(rest)


def _shows_a_scene(sample: np.ndarray) -> bool:
    """Whether most of an image holds structure, and not only a flat or noisy background."""
    steps = np.abs(np.diff(sample, axis=1))
    if np.isnan(steps).all():
        return False
    first, third = np.nanpercentile(sample, (25, 75))
    # In white noise, the interquartile range is 1.2 times the mean step between neighbours.
    return bool(third - first > 2 * np.nanmean(np.minimum(steps, third - first)))
