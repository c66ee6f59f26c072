"""Feature scaling, fitted on training rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from visctx.errors import InputError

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


def block_scaling(block: np.ndarray, *, root: bool = False) -> Scaling:
    """Centre each column, and divide all by one number, so that their variances sum to 1.

    Distances within the block keep their proportions. A value that hardly varies in training is
    not magnified, so it cannot swamp the others on a new kind of background.
    """
    mean, deviation, rooted = _moments(block, root)
    total = np.linalg.norm(deviation)
    gain = 1 / total if total > _ROUNDING * np.linalg.norm(mean) else 0.0
    return Scaling(mean, np.full(len(mean), gain), rooted)


def value_scaling(block: np.ndarray, *, root: bool = False) -> Scaling:
    """Scale each column to zero mean and unit standard deviation, with a floor under the latter.

    Flat backgrounds make some features nearly constant, and the floor keeps their rounding noise
    from being magnified. A feature that is constant says nothing, and becomes 0 on all rows: the
    colour of an image must not upset a model that has only seen grey ones.
    """
    mean, deviation, rooted = _moments(block, root)
    floored = np.maximum(deviation, DEVIATION_FLOOR * deviation.mean())
    varies = deviation > _ROUNDING * np.abs(mean)
    return Scaling(mean, 1 / np.where(varies, floored, np.inf), rooted)


#: The scalings that a user can name.
SCALINGS: dict[str, Callable[..., Scaling]] = {"block": block_scaling, "value": value_scaling}


def check_scaling(name: str) -> str:
    if name not in [*SCALINGS]:
        raise InputError(f"The scaling {name!r} is unknown. Choose {' or '.join(SCALINGS)}.")
    return name


def _moments(block: np.ndarray, root: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each column's mean and standard deviation, and whether its root is taken first."""
    rooted = np.full(block.shape[1], root)
    mean = sum(_root(rows, rooted).sum(axis=0, dtype=float) for rows in chunks(block)) / len(block)
    squares = sum(((_root(rows, rooted) - mean) ** 2).sum(axis=0) for rows in chunks(block))
    return np.asarray(mean), np.sqrt(squares / len(block)), rooted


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
