"""Accuracy, confusion and calibration. Classes are numbered from 0, and figures are percentages."""

import numpy as np


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts with the truth in rows."""
    pairs = truth.astype(np.int64) * classes + predicted
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def mean_class_accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    """The mean, over the classes that occur in `truth`, of the share of their rows that is hit."""
    rows, hits = np.bincount(truth), np.bincount(truth, truth == predicted)
    return float(100 * (hits[rows > 0] / rows[rows > 0]).mean())


def calibration_error(probabilities: np.ndarray, truth: np.ndarray, bins: int = 10) -> float:
    """The expected gap between confidence and hit rate, over equal-width bins of confidence."""
    confidence, hit = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    which = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(100 * np.abs(np.bincount(which, confidence - hit)).sum() / len(truth))
