"""What the size, shape and place of a box alone say of its class. A filled hole shows those."""

import numpy as np

from visctx.classify.search import Folds, search_rows
from visctx.classify.svm import small_classes_allowed
from visctx.datasets.samples import Samples, load_checked
from visctx.metrics.accuracy import mean_class_accuracy

_MOST_ROWS = 2000


def accuracy_of_boxes(samples: Samples, labels: np.ndarray, seed: int) -> float | None:
    """Return a random forest's mean class accuracy in folds over groups, if there can be folds."""
    from sklearn.ensemble import RandomForestClassifier

    rows = search_rows(labels, seed, _MOST_ROWS)
    samples, labels = samples.take(rows), labels[rows]
    folds, sizes = Folds.over_groups(labels, samples.boxes.groups, seed), np.empty((len(rows), 2))
    if not folds.pairs:
        return None
    for image, own in samples.rows_by_image().items():
        sizes[own] = load_checked(image).shape[1::-1]
    xyxy, extent = samples.boxes.xyxy, np.maximum(samples.boxes.extent, 1)
    centres, aspects = (xyxy[:, :2] + xyxy[:, 2:]) / 2, extent[:, :1] / extent[:, 1:]
    values = np.hstack([extent / sizes, aspects, centres / sizes])
    forest = RandomForestClassifier(
        50, min_samples_leaf=3, class_weight="balanced", random_state=seed
    )
    with small_classes_allowed():
        predicted = [
            forest.fit(values[training], labels[training]).predict(values[held_out])
            for training, held_out in folds.pairs
        ]
    return mean_class_accuracy(labels[folds.held_out], np.concatenate(predicted))
