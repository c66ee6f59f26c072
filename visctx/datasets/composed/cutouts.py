"""Cut an object out of its image, leaving the old background behind."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from visctx.datasets.samples import Samples
from visctx.datasets.stage import SPRITE_SIZE
from visctx.datasets.windows import BOX_SIDE

MIN_SIDE = 16  # pixels; a smaller object is a smear once enlarged
_EDGE = 0.9  # deviation of the blended edge, in pixels of the drawn image


@dataclass(frozen=True, eq=False)
class Cutout:
    image: int  # the source image's number in the samples
    box: tuple[int, int, int, int]
    colour: np.ndarray  # uint8 (256, 256, 3), not multiplied by alpha
    alpha: np.ndarray  # uint8 (256, 256)


def cut_out(samples: Samples, row: int) -> Cutout | None:
    """Return the object, 200 pixels along its longer side; None if it is tiny or cut off."""
    image = samples.images[row].load()
    mask = samples.mask(row, image)
    if mask is None:
        return None
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    if max(width, height) < MIN_SIDE or mask[[0, -1]].any() or mask[:, [0, -1]].any():
        return None

    around = np.s_[y - 1 : y + height + 1, x - 1 : x + width + 1]
    core = _core(mask[around])
    # Resampling reaches past the outline, so the object's own colours are spread over its surround.
    nearest = ndimage.distance_transform_edt(~core, return_distances=False, return_indices=True)
    colour = image[around][tuple(nearest)]

    _, _, core_width, core_height = bounds = cv2.boundingRect(core.astype(np.uint8))
    scale = BOX_SIDE / max(core_width, core_height)
    cover = _centred(core.astype(np.float32), bounds, scale)
    # Round off the enlarged pixels' steps, then narrow the edge again.
    spread = max(0.9 * scale, _EDGE)
    cover = (cv2.GaussianBlur(cover, (0, 0), spread) - 0.5) * spread / _EDGE + 0.5
    alpha = np.rint(255 * np.clip(cover, 0, 1)).astype(np.uint8)
    if not alpha.any():
        return None
    colour = _centred(colour, bounds, scale) * (alpha > 0)[..., None]
    return Cutout(int(samples.boxes.image[row]), (x, y, x + width, y + height), colour, alpha)


def _core(mask: np.ndarray) -> np.ndarray:
    """Drop the outermost pixels, which are partly background, unless nothing would be left."""
    inner = ndimage.binary_erosion(mask)
    return inner | (mask & ~ndimage.binary_dilation(inner, iterations=2))


def _centred(layer: np.ndarray, bounds: Sequence[int], scale: float) -> np.ndarray:
    """Rescale a layer, and move the middle of `bounds` (x, y, width, height) to the sprite's."""
    if scale < 1:
        layer = cv2.GaussianBlur(layer, (0, 0), 0.5 * np.sqrt(scale**-2 - 1))
    middle = np.add(bounds[:2], (np.array(bounds[2:]) - 1) / 2)
    matrix = np.column_stack([np.eye(2) * scale, (SPRITE_SIZE - 1) / 2 - scale * middle])
    size, border = (SPRITE_SIZE, SPRITE_SIZE), cv2.BORDER_REPLICATE
    return cv2.warpAffine(layer, matrix, size, flags=cv2.INTER_CUBIC, borderMode=border)
