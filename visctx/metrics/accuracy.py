"""Accuracy, confusion and calibration. Classes are numbered from 0, and figures are percentages.

scikit-learn's metrics are imported on use, since prediction would wait for them for nothing.
"""

import numpy as np


def confusion_matrix(labels: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Return counts of shape (n_classes, n_classes), with the true class in rows."""
    from sklearn import metrics

    return metrics.confusion_matrix(labels, predicted, labels=np.arange(n_classes))


def mean_class_accuracy(labels: np.ndarray, predicted: np.ndarray) -> float:
    """Return the balanced accuracy: the mean recall of the classes that occur in `labels`."""
    from sklearn import metrics

    recall = metrics.recall_score(labels, predicted, labels=np.unique(labels), average="macro")
    return 100 * float(recall)


def calibration_error(probabilities: np.ndarray, labels: np.ndarray, bins: int = 10) -> float:
    """Return the expected calibration error, over equal-width bins of confidence."""
    confidence, hit = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    which = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(100 * np.abs(np.bincount(which, confidence - hit)).sum() / len(labels))
