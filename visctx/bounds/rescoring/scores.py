"""Converting between a detector's scores and the network's logits, and blending the two."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

_MARGIN = 1e-6  # keeps scores of exactly 0 and 1 finite as logits


@dataclass(frozen=True)
class ScoreScale:
    """An increasing map between a detector's scores and logits.

    Scores that run from 0 to `top`, which is 1 or 100, go through the logit function. A `top` of 0
    stands for unbounded scores, such as margins, which are only standardised.
    """

    top: float
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, scores: np.ndarray) -> "ScoreScale":
        if scores.min() >= 0 and scores.max() <= 1:
            return cls(top=1.0)
        if scores.min() >= 0 and 50 <= scores.max() <= 100:
            return cls(top=100.0)
        return cls(top=0.0, centre=float(scores.mean()), spread=float(scores.std()) / 2 or 1.0)

    def to_logits(self, scores: np.ndarray) -> np.ndarray:
        if not self.top:
            return (scores - self.centre) / self.spread
        return logit(_MARGIN + (1 - 2 * _MARGIN) * np.clip(scores / self.top, 0, 1))

    def to_scores(self, logits: np.ndarray) -> np.ndarray:
        if not self.top:
            return self.centre + self.spread * logits
        # Large logits are compressed, or their scores would round to the same 1.0.
        edge = -logit(_MARGIN)
        return self.top * expit(np.minimum(logits, edge) + np.log1p(np.maximum(logits - edge, 0)))


@dataclass(frozen=True, eq=False)
class Blend:
    """How far each class's scores move towards the network's. Arrays have shape (n_classes,).

    A per-class linear fit, ``network logit = offset + slope * score logit``, converts the
    network's logit to the detector's own scale. The score's logit then moves part of the way there.
    """

    offset: np.ndarray
    slope: np.ndarray
    weight: np.ndarray  # the part of the way; 0 leaves a class unchanged

    def scores(
        self, old: np.ndarray, label: np.ndarray, network_logits: np.ndarray, scale: ScoreScale
    ) -> np.ndarray:
        logits, weight = scale.to_logits(old), self.weight[label]
        implied = (network_logits - self.offset[label]) / self.slope[label]
        return np.where(weight > 0, scale.to_scores(logits + weight * (implied - logits)), old)
