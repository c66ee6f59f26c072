"""Class probabilities from scores, by temperature scaling, which keeps the order of the classes."""

import numpy as np

#: For when no rows can be held out. It gives 99% at the margin between two classes.
DEFAULT_INVERSE_TEMPERATURE = 2.5


def softmax(scores: np.ndarray, inverse_temperature: float) -> np.ndarray:
    """Return float64 probabilities from scores of shape (rows, classes)."""
    odds = np.exp(inverse_temperature * (scores - scores.max(axis=1, keepdims=True)).astype(float))
    return odds / odds.sum(axis=1, keepdims=True)


def fit_inverse_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the inverse temperature that minimises the log loss of held-out `scores`.

    As in Platt scaling, the labels are smoothed: a weight of 1 / (rows + 2) goes to each row's
    best wrong class, so that a few rows without a mistake do not lead to certainty.
    """
    from scipy.optimize import minimize_scalar

    rows, smoothing = np.arange(len(labels)), 1 / (len(labels) + 2)
    below_best = scores.astype(float) - scores.max(axis=1, keepdims=True)
    wrong = below_best.copy()
    wrong[rows, labels] = -np.inf
    target = ((1 - smoothing) * below_best[rows, labels] + smoothing * wrong.max(axis=1)).mean()

    def log_loss(logarithm: float) -> float:
        factor = np.exp(logarithm)
        return float(np.log(np.exp(factor * below_best).sum(axis=1)).mean() - factor * target)

    return float(np.exp(minimize_scalar(log_loss, bounds=(-5, 7), method="bounded").x))


def held_out_loss(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the log loss of held-out scores at their best temperature, with the classes balanced.

    Unlike accuracy, it changes smoothly, so few rows mislead it less.
    """
    probabilities = softmax(scores, fit_inverse_temperature(scores, labels))
    of_true_class = probabilities[np.arange(len(labels)), labels]
    # The floor keeps one mislabelled row from deciding.
    losses = -np.log(of_true_class + 1e-3)
    return float(np.average(losses, weights=1 / np.bincount(labels)[labels]))
