"""What the object and its context each contribute to one answer, measured by blanking them."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from visctx.datasets.samples import ArrayImage, Samples
from visctx.datasets.windows import BLANK, object_region
from visctx.extraction.engine import Engine
from visctx.models.model import Model

AS_IT_IS = "as it is"


def blanked_versions(sample: Samples, pixels: np.ndarray) -> dict[str, Samples]:
    """Return one sample as it is, and with its surround, its object or both painted over.

    The paint is the mean colour along the edge of the part that stays. It says nothing of what it
    hides, and unlike grey on dark water, it does not look like an object itself. With both gone,
    the image is grey. A whole image, or a crop, has no surround that could be told from the object.
    """
    box, framing = sample.boxes.xyxy[0], sample.framing
    if framing == "whole" or (framing == "box" and np.isnan(box).any()):
        return {AS_IT_IS: sample}
    inside = object_region(box, pixels, framing, square=False)
    crop = pixels[inside]
    rim = np.concatenate([crop[0], crop[-1], crop[:, 0], crop[:, -1]])
    object_alone = np.full_like(pixels, rim.mean(axis=0))
    object_alone[inside] = crop
    hole, context_alone = object_region(box, pixels, framing, square=True), pixels.copy()
    context_alone[hole] = _colour_around(pixels, *hole)
    painted = {
        "object alone": object_alone,
        "context alone": context_alone,
        "neither": np.full_like(pixels, BLANK),
    }
    return {AS_IT_IS: sample} | {
        name: replace(sample, images=[ArrayImage(image, name)]) for name, image in painted.items()
    }


def _colour_around(pixels: np.ndarray, rows: slice, columns: slice) -> Any:
    """Return the mean colour of a narrow ring around a region, or grey if it fills the image."""
    ring, margin = np.zeros(pixels.shape[:2], np.uint8), 1 + (rows.stop - rows.start) // 8
    top, left = max(rows.start - margin, 0), max(columns.start - margin, 0)
    ring[top : rows.stop + margin, left : columns.stop + margin] = 1
    ring[rows, columns] = 0
    return cv2.mean(pixels, ring)[:3] if ring.any() else BLANK


def contributions(
    model: Model, versions: dict[str, Samples], engine: Engine
) -> dict[str, np.ndarray]:
    """Return the model's probabilities for each of the `blanked_versions`."""
    return {name: model.probabilities(sample, engine)[0] for name, sample in versions.items()}
