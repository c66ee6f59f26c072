"""Calibrated probabilities from a classifier that weighs all classes alike.

Such a classifier is right more often when it names a common class than when it names a rare one,
and no single temperature fits both. Vector scaling, which gives each class a factor and an offset,
tells how likely the answer is to be right. It would also change the answer to a commoner class. So
each row gets the temperature at which its answer has that probability, which keeps the classes'
order.
"""

from dataclasses import dataclass

import numpy as np

from visctx.classify.probabilities import fit_inverse_temperature, softmax

_FACTOR_PENALTY, _OFFSET_PENALTY = 30, 0.5  # on each class's squared departure
_BISECTIONS = 30
_LOG_RANGE = (-4.0, 4.0)  # of a row's inverse temperature, over the mean factor


@dataclass(frozen=True)
class Calibration:
    factors: np.ndarray  # (classes,)
    offsets: np.ndarray  # (classes,)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        rows, answers = np.arange(len(scores)), scores.argmax(axis=1)
        wanted = softmax(scores * self.factors + self.offsets, 1)[rows, answers, None]
        logits = (scores - scores[rows, answers, None]) * self.factors.mean()
        # The answer's probability rises with the inverse temperature, so bisection finds that.
        low, high = (np.full_like(wanted, end) for end in _LOG_RANGE)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_too_sure = wanted * np.exp(logits * np.exp(middle)).sum(axis=1, keepdims=True) < 1
            low, high = np.where(is_too_sure, low, middle), np.where(is_too_sure, middle, high)
        return softmax(logits * np.exp(low), 1)

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray) -> "Calibration":
        """Minimise the log loss of held-out scores, with labels smoothed as in Platt scaling."""
        from scipy import optimize, special

        rows, classes = scores.shape
        if not rows:
            return cls(np.ones(classes), np.zeros(classes))
        start, targets = np.log(fit_inverse_temperature(scores, labels)), np.zeros(scores.shape)
        is_true = labels[:, None] == np.arange(classes)
        targets[np.arange(rows), np.where(is_true, -np.inf, scores).argmax(axis=1)] = 1 / (rows + 2)
        targets[is_true] = 1 - 1 / (rows + 2)
        penalties = np.repeat([0, _FACTOR_PENALTY, _OFFSET_PENALTY], [1, classes, classes])

        def calibration(parameters: np.ndarray) -> "Calibration":
            departures, offsets = np.split(parameters[1:], 2)
            return cls(np.exp(start + parameters[0] + departures), offsets)

        def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            own = calibration(parameters)
            logarithms = special.log_softmax(scores * own.factors + own.offsets, axis=1)
            errors = np.exp(logarithms) - targets
            by_factor = (errors * scores).sum(axis=0) * own.factors
            gradient = np.concatenate([[by_factor.sum()], by_factor, errors.sum(axis=0)])
            loss = penalties @ parameters**2 - (targets * logarithms).sum()
            return loss, gradient + 2 * penalties * parameters

        first, bounds = np.zeros(len(penalties)), optimize.Bounds(-8, 8)
        return calibration(optimize.minimize(loss_and_gradient, first, jac=True, bounds=bounds).x)
