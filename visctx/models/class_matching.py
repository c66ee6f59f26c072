"""Which of a model's classes mean which of a dataset's."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from visctx.errors import InputError, some
from visctx.formats.names import class_key, find_classes


@dataclass(frozen=True)
class ClassMatch:
    columns: dict[str, list[int]]  # of the model's scores, for each dataset class that has some
    unmatched_in_dataset: list[str]
    unmatched_in_model: list[str]

    @property
    def classes(self) -> list[str]:
        return list(self.columns)

    def scores(self, model_scores: np.ndarray) -> np.ndarray:
        """Give each matched class the best score among the model's classes that mean it."""
        return np.column_stack([model_scores[:, own].max(axis=1) for own in self.columns.values()])


def match_classes(
    model_classes: Sequence[Any], dataset_classes: Sequence[str], class_map: Mapping[Any, str]
) -> ClassMatch:
    """Match by `class_map`, then by name, and then by any name in a list such as ImageNet's.

    There, "water buffalo, water ox" is one class with two names.
    """
    names = [str(name) for name in model_classes]
    targets = np.array(find_classes(names, dataset_classes, distinct=True))
    with_synonym = defaultdict(list)
    for column, name in enumerate(names):
        for key in dict.fromkeys(map(class_key, [name, *name.split(",")])):
            with_synonym[key].append(column)
    for target, name in enumerate(dataset_classes):
        if target not in targets:
            targets[[k for k in with_synonym.get(class_key(name), []) if targets[k] < 0]] = target
    for source, meaning in class_map.items():
        columns = with_synonym.get(class_key(str(source)))
        (target,) = find_classes([str(meaning)], dataset_classes)
        if not columns:
            close = get_close_matches(str(source), [n.split(",")[0] for n in names]) or names
            raise InputError(f"The model has no class '{source}' to map. It has {some(close)}.")
        if target < 0:
            raise InputError(
                f"The dataset has no class '{meaning}'. It has {some(dataset_classes)}."
            )
        targets[names.index(str(source)) if str(source) in names else columns] = target
    found = {name: np.flatnonzero(targets == k).tolist() for k, name in enumerate(dataset_classes)}
    match = ClassMatch(
        columns={name: own for name, own in found.items() if own},
        unmatched_in_dataset=[name for name, own in found.items() if not own],
        unmatched_in_model=[names[k] for k in np.flatnonzero(targets < 0)],
    )
    if len(match.columns) < 2:
        raise InputError(
            f"The model knows {some(names)}, and the dataset has {some(dataset_classes)}. At least "
            "two classes must match. Join names with --class-map MODEL=DATASET."
        )
    return match
