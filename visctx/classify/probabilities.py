"""Class probabilities from scores, by temperature scaling, which keeps the order of the classes."""

import numpy as np

#: For when no rows can be held out. It gives 99% at the margin between two classes.
DEFAULT_INVERSE_TEMPERATURE = 2.5
_CLASS_PENALTY = 10  # on the squared logarithm of a class's departure from the shared temperature


def softmax(scores: np.ndarray, inverse_temperature: float) -> np.ndarray:
    """Return float64 probabilities from scores of shape (rows, classes)."""
    odds = np.exp(inverse_temperature * (scores - scores.max(axis=1, keepdims=True)).astype(float))
    return odds / odds.sum(axis=1, keepdims=True)


def fit_inverse_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the inverse temperature that minimises the log loss of held-out `scores`."""
    from scipy.optimize import minimize_scalar
    from scipy.special import logsumexp

    target = _smoothed_true_scores(scores, labels).mean()

    def log_loss(logarithm: float) -> float:
        factor = np.exp(logarithm)
        return float(logsumexp(factor * scores.astype(float), axis=1).mean() - factor * target)

    return float(np.exp(minimize_scalar(log_loss, bounds=(-5, 7), method="bounded").x))


def fit_class_temperatures(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return an inverse temperature per class, for the rows in which that class scores highest.

    A classifier that weighs all classes alike is right more often when it names a common class
    than when it names a rare one. A penalty keeps each temperature near a shared one.
    """
    from scipy.optimize import minimize

    if not len(labels):
        return np.ones(scores.shape[1])
    shared, best = np.log(fit_inverse_temperature(scores, labels)), scores.argmax(axis=1)
    scores = (scores - scores.max(axis=1, keepdims=True)).astype(float)
    target = _smoothed_true_scores(scores, labels)

    def loss_and_gradient(logarithms: np.ndarray) -> tuple[float, np.ndarray]:
        factor, departures = np.exp(shared + logarithms[0] + logarithms[1:][best]), logarithms[1:]
        odds = np.exp(factor[:, None] * scores)
        total = odds.sum(axis=1)
        loss = (np.log(total) - factor * target).sum() + _CLASS_PENALTY * departures @ departures
        slopes = factor * ((odds * scores).sum(axis=1) / total - target)
        of_classes = np.bincount(best, slopes, len(departures)) + 2 * _CLASS_PENALTY * departures
        return loss, np.array([slopes.sum(), *of_classes])

    start = np.zeros(1 + scores.shape[1])
    found = minimize(loss_and_gradient, start, jac=True, bounds=[(-3, 3)] * len(start)).x
    return np.exp(shared + found[0] + found[1:])


def held_out_loss(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the log loss of held-out scores at their best temperature, with the classes balanced.

    Unlike accuracy, it changes smoothly, so few rows mislead it less.
    """
    probabilities = softmax(scores, fit_inverse_temperature(scores, labels))
    of_true_class = probabilities[np.arange(len(labels)), labels]
    # The floor keeps one mislabelled row from deciding.
    losses = -np.log(of_true_class + 1e-3)
    return float(np.average(losses, weights=1 / np.bincount(labels)[labels]))


def _smoothed_true_scores(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each row's score for its class, with the labels smoothed as in Platt scaling.

    A weight of 1 / (rows + 2) goes to the best wrong class, so that a few rows without a mistake do
    not lead to certainty.
    """
    rows, smoothing = np.arange(len(labels)), 1 / (len(labels) + 2)
    wrong_scores = scores.astype(float)
    wrong_scores[rows, labels] = -np.inf
    return (1 - smoothing) * scores[rows, labels] + smoothing * wrong_scores.max(axis=1)
