"""What the object and its context each contribute to one answer, measured by blanking them."""

from dataclasses import replace

import numpy as np

from visctx.datasets.samples import ArrayImage, Samples
from visctx.datasets.windows import BLANK, OBJECT, SURROUND
from visctx.extraction.engine import Engine
from visctx.models.model import Model

AS_IT_IS = "as it is"


def blanked_versions(sample: Samples, pixels: np.ndarray) -> dict[str, Samples]:
    """Return one sample as it is, and with its surround, its object or both painted grey.

    A whole image, or a crop, has no surround that could be told from the object.
    """
    is_crop = sample.framing == "box" and np.isnan(sample.boxes.xyxy).any()
    if sample.framing == "whole" or is_crop:
        return {AS_IT_IS: sample}
    grey = ArrayImage(np.full_like(pixels, BLANK), sample.images[0].name)
    return {
        AS_IT_IS: sample,
        "object alone": replace(sample, blanked=SURROUND),
        "context alone": replace(sample, blanked=OBJECT),
        "neither": replace(sample, images=[grey]),
    }


def contributions(
    model: Model, versions: dict[str, Samples], engine: Engine
) -> dict[str, np.ndarray]:
    """Return the model's probabilities for each of the `blanked_versions`."""
    return {name: model.probabilities(sample, engine)[0] for name, sample in versions.items()}
