"""Groups that the source names: its videos, places and cameras, and a class's subfolders."""

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.formats.frames import USERS_GROUP_COLUMNS, origin_key
from visctx.formats.grouping.components import components, links_by_key
from visctx.formats.registry import format_of

SUBFOLDER = "subfolder"  # the columns "subfolder 1" and so on hold a path's first few levels
ENOUGH_GROUPS = 5  # in a class, for five folds
_RECORDINGS = ("video", "clip", "seq", "drive")


def named_links(names: np.ndarray) -> np.ndarray:
    """Link the images that have the same name of a group, however it is spelt."""
    keys = {name: origin_key(name) for name in set(names)}
    return links_by_key(keys[name] for name in names)


def choose_columns(boxes: Boxes) -> tuple[list[str], list[str]]:
    """Choose the column of `image_columns` that defines the groups.

    That is the coarsest one that leaves each class enough groups for folds, and else the finest.
    A class that is too rare for any column has no say. For fixed cameras, it is `location` or
    the coarsest other column of places, since a finer one would test on learned backgrounds.

    Returns
    -------
    chosen_and_finer, too_coarse : lists of column names, coarsest first
        The first is empty if even the finest column is too coarse to split by.
    """
    columns = {
        k: v for k, v in boxes.image_columns.items() if k not in USERS_GROUP_COLUMNS and any(v)
    }
    groups = {
        column: components(len(names), named_links(names)) for column, names in columns.items()
    }
    counts = {column: _groups_per_class(boxes, group) for column, group in groups.items()}
    order = sorted(groups, key=lambda column: groups[column].max())
    # One video to learn from and one to test on are a fair split. Two cameras or two subfolders
    # are more likely to be a condition, such as day and night.
    usable = [c for c in order if np.median(counts[c]) >= (2 if c.startswith(_RECORDINGS) else 3)]
    if format_of(boxes).fixed_cameras:
        folders = [c for c in usable if c.startswith(SUBFOLDER)]
        # Two values of a named column are known to be places, and so are a fair split too.
        places = [c for c in order if not c.startswith((*_RECORDINGS, SUBFOLDER))]
        places = [c for c in places if np.median(counts[c]) >= 2]
        usable = ["location"] if "location" in places else (places + folders)[:1] or usable
    if not usable:
        return [], order
    enough = np.minimum(np.max([counts[column] for column in usable], axis=0), ENOUGH_GROUPS)
    chosen = next((column for column in usable if (counts[column] >= enough).all()), usable[-1])
    return order[order.index(chosen) :], order[: order.index(chosen)]


def _groups_per_class(boxes: Boxes, of_image: np.ndarray) -> np.ndarray:
    """Count the groups of every class that has boxes."""
    labels = np.unique(boxes.label * len(of_image) + of_image[boxes.image]) // len(of_image)
    return np.unique(labels, return_counts=True)[1]
