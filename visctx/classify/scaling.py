"""Feature scaling, fitted on training rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

DEVIATION_FLOOR = 1e-3  # of the mean deviation in the feature's block
_ROUNDING = 1e-6  # of a feature's size: a smaller spread is float32 noise
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Scaling:
    """``(root(x) - offset) * gain``, where `root` is the signed square root on some columns."""

    offset: np.ndarray
    gain: np.ndarray
    rooted: np.ndarray  # bool per column

    def __call__(self, blocks: Sequence[np.ndarray]) -> np.ndarray:
        values = np.concatenate(blocks, axis=1, dtype=np.float32)
        for rows in chunks(values):
            rows[:] = (_root(rows, self.rooted) - self.offset) * self.gain
        return values

    def weighted(self, weight: float) -> "Scaling":
        """Return the same scaling, with squared distances multiplied by `weight`."""
        return Scaling(self.offset, self.gain * np.sqrt(weight), self.rooted)


def standardise(block: np.ndarray, *, root: bool = False) -> Scaling:
    """Scale each column to zero mean and unit standard deviation, with a floor under the latter.

    Flat backgrounds make some features nearly constant, and the floor keeps their rounding noise
    from being magnified. A feature that is constant says nothing, and becomes 0 on all rows: the
    colour of an image must not upset a model that has only seen grey ones.
    """
    rooted = np.full(block.shape[1], root)
    mean = sum(_root(rows, rooted).sum(axis=0, dtype=float) for rows in chunks(block)) / len(block)
    squares = sum(((_root(rows, rooted) - mean) ** 2).sum(axis=0) for rows in chunks(block))
    deviation = np.sqrt(squares / len(block))
    floored = np.maximum(deviation, DEVIATION_FLOOR * deviation.mean())
    varies = deviation > _ROUNDING * np.abs(mean)
    return Scaling(np.asarray(mean), 1 / np.where(varies, floored, np.inf), rooted)


def min_max(block: np.ndarray) -> Scaling:
    """Scale each column from -1 to 1, as LIBSVM's ``svm-scale`` does. A constant becomes 0."""
    low, high = block.min(axis=0).astype(float), block.max(axis=0).astype(float)
    span = np.where(high - low > _ROUNDING * np.abs(high), high - low, np.inf)
    return Scaling((low + high) / 2, 2 / span, np.zeros(len(low), bool))


def join(scalings: Sequence[Scaling]) -> Scaling:
    """Return the scaling of several blocks side by side."""
    fields = zip(*((part.offset, part.gain, part.rooted) for part in scalings), strict=True)
    return Scaling(*map(np.concatenate, fields))


def chunks(values: np.ndarray) -> list[np.ndarray]:
    """Return views of a few thousand rows each, so that temporary arrays stay small."""
    return [values[k : k + _ROWS_AT_ONCE] for k in range(0, len(values), _ROWS_AT_ONCE)]


def _root(values: np.ndarray, rooted: np.ndarray) -> np.ndarray:
    if not rooted.any():
        return values
    return np.where(rooted, np.copysign(np.sqrt(np.abs(values)), values), values)
