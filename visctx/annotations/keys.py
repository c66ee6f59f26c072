"""Integer keys that group the rows of a table, and look-ups among equal keys."""

import numpy as np

from visctx.annotations.boxes import Boxes


def class_keys(boxes: Boxes) -> np.ndarray:
    """Return one key per box. Boxes with the same image and class have the same key."""
    return boxes.image * len(boxes.class_names) + boxes.label


def spans(sorted_keys: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each of `keys` starts and stops in `sorted_keys`."""
    start = np.searchsorted(sorted_keys, keys)
    # Searching the sorted keys in themselves is much quicker than a second search for `keys`.
    ends = np.append(np.searchsorted(sorted_keys, sorted_keys, side="right"), len(sorted_keys))
    return start, np.where(np.append(sorted_keys, 0)[start] == keys, ends[start], start)


def rank_among_equals(keys: np.ndarray) -> np.ndarray:
    """Count, for each key, the equal ones before it."""
    order = np.argsort(keys, kind="stable")
    rank = np.empty(len(keys), dtype=np.int64)
    rank[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return rank
