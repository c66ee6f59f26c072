"""HMAX dictionaries in the MATLAB files of the Center for Biological and Computational Learning.

`patches` is a cell array with one (4 m^2, count) matrix per patch size m. A column is one patch,
with its row changing fastest, then its column, then its orientation. `patchSizes` has one column
(m, m, 4, count) per size.
"""

from functools import lru_cache
from pathlib import Path

import numpy as np

from visctx.errors import InputError, some


def is_matlab_file(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def read_patches(path: Path) -> list[np.ndarray]:
    """Return one float32 array of shape (count, 4, m, m) per patch size."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give a MATLAB file of HMAX patches.")
    return [patches.copy() for patches in _read(path.resolve(), path.stat().st_mtime_ns)]


@lru_cache(maxsize=2)
def _read(path: Path, changed_at: int) -> list[np.ndarray]:
    """`changed_at` only keeps the cache from returning an earlier file's patches."""
    from scipy.io import loadmat

    try:
        variables = loadmat(path)
    except Exception as error:  # a damaged file fails in many ways
        raise InputError(
            f"{path} cannot be read as a MATLAB file ({error}). If it is damaged, copy it again. "
            "If it has version 7.3, save it with MATLAB's option -v7."
        ) from error
    if not {"patches", "patchSizes"} <= set(variables):
        found = some(name for name in variables if not name.startswith("__")) or "nothing"
        raise InputError(f"{path} holds {found}. It needs the variables patches and patchSizes.")
    cells = variables["patches"]
    try:
        matrices = list(cells.ravel()) if cells.dtype == object else [cells]
        sizes = variables["patchSizes"].T.astype(int).tolist()
        sets = [_unflattened(matrix, *size) for matrix, size in zip(matrices, sizes, strict=True)]
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{path}: patches does not fit patchSizes. Each cell must be a matrix of 4 m^2 rows "
            "and one column per patch, and have a column (m, m, 4, count) in patchSizes."
        ) from error
    if not any(map(len, sets)) or not all(np.isfinite(patches).all() for patches in sets):
        raise InputError(f"{path}: patches is empty, or holds NaN or Inf. Sample them again.")
    return sets


def _unflattened(
    matrix: np.ndarray, rows: int, columns: int, angles: int, count: int
) -> np.ndarray:
    if (columns, angles) != (rows, 4) or matrix.shape != (4 * rows**2, count):
        raise ValueError(matrix.shape)
    patches = matrix.reshape((rows, columns, angles, count), order="F")
    return patches.transpose(3, 2, 0, 1).astype(np.float32, order="C")
