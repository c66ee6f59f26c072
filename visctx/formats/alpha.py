"""Telling transparency from one more spectral band.

GDAL, tifffile and OpenCV label any fourth band as alpha, near infrared included, so the label of a
TIFF or JPEG 2000 file does not settle it.
"""

import numpy as np

from visctx.formats.intensity import find_peak, full_scale, scale, strips


def as_opacity(band: np.ndarray, *, certain: bool, measured: bool = False) -> np.ndarray | None:
    """Return a band as uint8 opacity, or None if it does not look like transparency.

    `certain` skips that test. `measured` says that scientific software wrote the file.
    """
    opacity = band
    if band.dtype != np.uint8:
        top = full_scale(find_peak(band), floats=band.dtype.kind == "f")
        if top == 65535 and band.dtype == np.uint16:
            opacity = (band >> 8).astype(np.uint8)  # as in Pillow, on which stored models rely
        else:
            opacity = np.concatenate([scale(band[rows], 0, top) for rows in strips(*band.shape)])
            measured = True
    return opacity if certain or _looks_like_alpha(opacity, measured=measured) else None


def _looks_like_alpha(opacity: np.ndarray, *, measured: bool) -> bool:
    """Transparency is a cut-out or a smooth fade, whereas a spectral band has texture."""
    rows = opacity[:: max(1, opacity.size >> 18)].astype(np.int16)
    partial = (rows > 0) & (rows < 255)
    if partial.mean() <= 0.5 and np.sum(rows == 255) >= 0.05 * partial.sum():
        return True
    rough = (np.abs(np.diff(rows, n=2, axis=1)) > 2) & partial[:, 1:-1]
    is_smooth = rough.sum() <= 0.05 * partial.sum()
    return bool(is_smooth and (rows.max() >= 250 or not measured))
