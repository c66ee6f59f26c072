"""The early visual maps that Gist and saliency share (Itti, Koch and Niebur 1998)."""

import numpy as np

from visctx.backend import Array, Backend

LEAST_SIDE = 64
LEVELS = 9
CENTRE_SURROUND = ((2, 5), (2, 6), (3, 6), (3, 7), (4, 7), (4, 8))
INTENSITY = 2  # the channel after red-green and blue-yellow
ANGLES = (0, 45, 90, 135)  # degrees; 0 prefers horizontal lines


def _orientation_taps() -> np.ndarray:
    envelope = np.array([1, 8, 28, 56, 70, 56, 28, 8, 1]) / 256
    angle = np.radians(ANGLES)
    frequency = 2.6 * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    return np.sqrt(10) * envelope * np.exp(1j * frequency[..., None] * np.arange(-4, 5))


ORIENTATION_TAPS = _orientation_taps()  # (angle, along y or x, 9), with a gain of 10 in all


def pyramids(batch: Array, backend: Backend) -> tuple[Array, dict[int, Array]]:
    """Full-size intensity, (n, H, W), and levels 1 to 8 of all channels, each (n, 3, h, w)."""
    rgb = batch if batch.ndim == 4 else backend.xp.stack([batch] * 3, axis=-1)
    intensity, reduced = backend.opponent_levels(rgb)
    levels = {1: reduced}
    for level in range(2, LEVELS):
        levels[level] = backend.reduce(levels[level - 1])
    return intensity, levels


def contrasts(levels: dict[int, Array], backend: Backend) -> list[Array]:
    """The six signed centre-surround maps of a pyramid."""
    return [backend.centre_surround(levels[c], levels[s], 2 ** (s - c)) for c, s in CENTRE_SURROUND]
