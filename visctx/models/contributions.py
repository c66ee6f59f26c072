"""What the object's features and the context's each contribute to one answer."""

from dataclasses import replace
from typing import Any

import numpy as np

from visctx.classify.classifier import Block, class_probabilities
from visctx.classify.scaling import Scaling
from visctx.datasets.samples import Samples
from visctx.extraction.engine import Engine
from visctx.models.model import Model

OBJECT_WINDOW = 256  # pixels; features on wider windows count as context
_DONORS = 256


def contributions(model: Model, sample: Samples, engine: Engine) -> dict[str, np.ndarray]:
    """Return one sample's probabilities given no features, the object's, the context's, or both.

    What is not given is borrowed from support vectors, and the probabilities are averaged.
    """
    (block,) = model.classifier.blocks
    own = block.scale(model.feature_values(sample, engine))
    donors = block.vectors[:: -(-len(block.vectors) // _DONORS)]
    wide = np.repeat([feature.window > OBJECT_WINDOW for feature in model.features], model.widths)
    # Support vectors are stored scaled, so the mixtures go through a scaling that does nothing.
    unscaled = Scaling(np.zeros(len(wide)), np.ones(len(wide)), np.zeros(len(wide), bool))
    classifier = replace(model.classifier, blocks=(Block(("mixed",), unscaled, block.vectors),))
    given: dict[str, Any] = {"neither": False, "object": ~wide, "context": wide, "both": True}
    return {
        name: class_probabilities([classifier], {"mixed": np.where(kept, own, donors)})[0].mean(0)
        for name, kept in given.items()
    }
