"""Class probabilities from scores. One sharpness serves all classes, so the order is kept."""

import numpy as np

DEFAULT_SHARPNESS = 2.5  # where nothing can be held out: 99% at the margin between two classes


def probabilities(scores: np.ndarray, sharpness: float) -> np.ndarray:
    odds = np.exp(sharpness * (scores - scores.max(axis=1, keepdims=True)).astype(float))
    return odds / odds.sum(axis=1, keepdims=True)


def fit_sharpness(scores: np.ndarray, labels: np.ndarray) -> float:
    """The sharpness under which held-out `scores` give their `labels` the greatest likelihood.

    As in Platt's method, one row's worth of belief goes to the runner-up, so that a few rows
    without a mistake do not lead to certainty.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import logsumexp

    rows, doubt = np.arange(len(labels)), 1 / (len(labels) + 2)
    rivals = scores.astype(float)
    rivals[rows, labels] = -np.inf
    target = ((1 - doubt) * scores[rows, labels] + doubt * rivals.max(axis=1)).mean()

    def loss(log_sharpness: float) -> float:
        sharpness = np.exp(log_sharpness)
        return float(
            logsumexp(sharpness * scores.astype(float), axis=1).mean() - sharpness * target
        )

    return float(np.exp(minimize_scalar(loss, bounds=(-5, 7), method="bounded").x))
