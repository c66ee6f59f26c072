"""Thumbnails, and the test of whether two of them show the same picture.

Two images are copies if, once they are aligned, they agree *everywhere*. A measure of average
likeness would also join different objects in front of one background.
"""

from typing import NamedTuple

import cv2
import numpy as np

SIDE = 64  # pixels, whatever the image's shape
_MAX_SHIFT = SIDE // 8
_BORDER = 5  # pixels that alignment leaves out, since a shifted copy may be padded there
_MIN_CORRELATION = 0.6
_MAX_GAIN = 1.25
# A pixel's difference is measured in units of these grey levels plus this share of the local
# contrast, since resampling errs most at edges.
_TOLERATED_LEVELS, _TOLERATED_CONTRAST = 6.0, 0.2
# The largest difference may be this many times the 90th percentile, within these limits. A
# coarsely encoded copy differs a little everywhere, and another object differs in one place.
_OUTLIER_RATIO, _DIFFERENCE_LIMITS = 3.2, (1.15, 2.3)
_TILES, _MAX_UNRELATED_TILES = 8, 2


class Thumbnail(NamedTuple):
    jpeg: bytes
    source_side: int  # the shorter side of the image, in pixels

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Thumbnail":
        """Shrink a uint8 RGB image, with enough blur that a small shift adds no aliasing."""
        (height, width), double = pixels.shape[:2], 2 * SIDE
        size = min(width, double), min(height, double)
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        pixels = cv2.resize(pixels, (double, double), interpolation=cv2.INTER_CUBIC)
        pixels = cv2.GaussianBlur(pixels, (0, 0), 0.8)
        pixels = cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        jpeg = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95])[1]
        return cls(jpeg.tobytes(), min(height, width))

    def decoded(self) -> np.ndarray:
        """Return its float32 BGR pixels."""
        pixels = cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR)
        return np.asarray(pixels, np.float32)

    def is_blank(self) -> bool:
        return bool(np.ptp(self.decoded(), axis=(0, 1)).max() <= 2)


def same_picture(first: Thumbnail, second: Thumbnail) -> bool:
    """Whether one image is the other, resized, re-encoded, brightened or slightly shifted."""
    if first.jpeg == second.jpeg:
        return True
    brighter, darker = sorted((first.decoded(), second.decoded()), key=np.mean, reverse=True)
    if not (overlaps := _aligned(brighter, darker)):
        return False
    a, b = overlaps
    gain = np.clip(np.median((a[..., 1] + 8) / (np.abs(b[..., 1]) + 8)), 1, _MAX_GAIN)
    a, b = (cv2.cvtColor(bgr, cv2.COLOR_BGR2YCrCb) for bgr in (a, np.minimum(b * gain, 255)))
    smaller, larger = sorted((first.source_side, second.source_side))
    difference = _difference(a, b, blur=max(0.7, 0.9 * SIDE / smaller))
    limit = np.clip(_OUTLIER_RATIO * np.percentile(difference, 90), *_DIFFERENCE_LIMITS)
    if larger > 1.2 * smaller:  # resizing can alias, and one camera's frames have one size
        limit = _DIFFERENCE_LIMITS[1]
    return difference.max() <= limit and not _differ_in_texture(a[..., 0], b[..., 0])


def _aligned(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the part that both thumbnails show, with `b` warped onto `a`, or None."""
    grey_a, grey_b = (cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY) for bgr in (a, b))
    middle = grey_a[_MAX_SHIFT:-_MAX_SHIFT, _MAX_SHIFT:-_MAX_SHIFT]
    _, best, _, place = cv2.minMaxLoc(cv2.matchTemplate(grey_b, middle, cv2.TM_CCOEFF_NORMED))
    if best < _MIN_CORRELATION:
        return None
    # Refine the best whole-pixel shift to an affine warp, by enhanced correlation (ECC).
    warp = np.column_stack([np.eye(2), np.subtract(place, _MAX_SHIFT - _BORDER)]).astype("f4")
    inner = grey_a[_BORDER:-_BORDER, _BORDER:-_BORDER].copy()
    stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-4
    try:
        cv2.findTransformECC(inner, grey_b, warp, cv2.MOTION_AFFINE, stop, None, 1)  # type: ignore[call-overload]
    except cv2.error:  # it did not converge
        return None
    warp[:, 2] -= warp[:, :2] @ (_BORDER, _BORDER)
    corners = np.array([[0, 0], [SIDE, 0], [0, SIDE], [SIDE, SIDE]])
    moves = corners @ warp[:, :2].T + warp[:, 2] - corners
    if np.abs(moves).max() > _MAX_SHIFT:
        return None
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    b = cv2.warpAffine(b, warp, (SIDE, SIDE), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    blurred_edge = 2 if np.abs(moves).max() > 0.25 else 0
    left, top = np.maximum(-moves.min(axis=0), 0).round().astype(int) + blurred_edge
    right, bottom = SIDE - np.maximum(moves.max(axis=0), 0).round().astype(int) - blurred_edge
    return a[top:bottom, left:right], b[top:bottom, left:right]


def _difference(a: np.ndarray, b: np.ndarray, *, blur: float) -> np.ndarray:
    """Return each pixel's difference, relative to what encoding and resampling explain."""
    a, b = (cv2.GaussianBlur(image, (0, 0), blur) for image in (a, b))
    square = np.ones((3, 3), np.uint8)
    contrast = np.minimum(*(cv2.morphologyEx(v, cv2.MORPH_GRADIENT, square) for v in (a, b)))
    tolerated = _TOLERATED_LEVELS + _TOLERATED_CONTRAST * np.maximum.reduce(cv2.split(contrast))
    return np.maximum.reduce(cv2.split(cv2.absdiff(a, b))) / tolerated


def _differ_in_texture(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether several tiles have faint detail in both images, and it is not the same detail."""
    a, b = (cv2.GaussianBlur(v, (0, 0), 0.6) - cv2.GaussianBlur(v, (0, 0), 2) for v in (a, b))
    variance_a, variance_b, covariance = (
        cv2.resize(product, (_TILES, _TILES), interpolation=cv2.INTER_AREA)
        for product in (a * a, b * b, a * b)
    )
    textured = np.minimum(variance_a, variance_b) > 0.7
    unrelated = covariance < 0.4 * np.sqrt(variance_a * variance_b)
    return bool((textured & unrelated).sum() > _MAX_UNRELATED_TILES)
