"""Which rows an experiment learns from and which it is tested on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from visctx.datasets.dataset import MANIFEST, TEST, Dataset
from visctx.datasets.design import CONTEXT, SPLITS, TRAIN, UNIFORM
from visctx.datasets.drawn import DrawnPicture
from visctx.datasets.importing.splits import check_study
from visctx.datasets.samples import Subjects
from visctx.errors import InputError, some
from visctx.experiments.settings import FeatureSet
from visctx.models.training import number_classes

STANDARD, UNIFORM_DICTIONARY, MIN_MAX = "standard", "uniform-dictionary", "min-max"


@dataclass(frozen=True)
class Training:
    """How a classifier is trained, but for the draw."""

    features: FeatureSet
    p_context: int
    variant: str = STANDARD


@dataclass(frozen=True)
class Probe:
    """A test set, and what is done to its pictures."""

    test_set: str
    background: str
    shift: int = 0
    control: str | None = None  # incongruent, no-object, no-surround, blur or noise
    level: int = 0

    @property
    def unaltered(self) -> "Probe":
        return Probe(self.test_set, self.background)


class Design:
    """A dataset as the experiments see it. An ordinary one has only `context` rows."""

    def __init__(self, dataset: Dataset, seed: int) -> None:
        self.dataset, self.seed = dataset, seed
        self.pool = dataset.rows(TRAIN)
        self.classes = number_classes(dataset.column("label")[self.pool])[0]
        if unlearned := sorted(set(dataset.classes) - set(self.classes)):
            raise InputError(
                f"{dataset.folder} has no training rows of {some(unlearned)}. Remove those "
                "classes, or give them more photographs."
            )
        self.labels = np.searchsorted(self.classes, dataset.column("label"))
        self.groups = dataset.column("group")
        self.kinds = np.full(len(dataset), CONTEXT, object)
        self.test_sets = [
            s for s in (SPLITS[1:] if dataset.is_study else [TEST]) if s in dataset.splits
        ]
        if not self.test_sets:
            raise InputError(
                f"{dataset.folder} has no test rows. Import it with a --test-fraction."
            )
        if dataset.is_study:
            check_study(dataset.table, dataset.folder / MANIFEST)
            self.kinds = dataset.column("background_kind")
        else:
            self._check_held_out()

    def _check_held_out(self) -> None:
        test = self.dataset.rows(TEST)
        for key in (self.groups, np.array(self.dataset.subjects.digests())):
            if (leaked := np.isin(key[test], key[self.pool])).any():
                raise InputError(
                    f"{self.dataset.folder / MANIFEST}: "
                    f"{some(self.dataset.names()[test[leaked]], 3)} "
                    "is in 'test', but its picture or group is in 'train' too. Import it again."
                )

    @cached_property
    def halves(self) -> dict[str, np.ndarray]:
        """The training pool by kind of background."""
        return {kind: self.pool[self.kinds[self.pool] == kind] for kind in (CONTEXT, UNIFORM)}

    def covers_classes(self, kind: str) -> bool:
        return len(set(self.labels[self.halves[kind]])) == len(self.classes)

    @cached_property
    def full_context(self) -> int:
        """The p_context of the window experiment: 100, unless there are only flat backgrounds."""
        if not (self.covers_classes(CONTEXT) or self.covers_classes(UNIFORM)):
            raise InputError(
                f"{self.dataset.folder}: some classes have no training rows in context."
            )
        return 100 if self.covers_classes(CONTEXT) else 0

    def draw(self, p_context: int, index: int) -> np.ndarray:
        """Training rows of which `p_context` percent, in every class, are in context."""
        if p_context in (0, 100):
            return self.halves[CONTEXT if p_context else UNIFORM]
        rng, rows = np.random.default_rng([self.seed, p_context, index]), []
        for label in range(len(self.classes)):
            context, uniform = (half[self.labels[half] == label] for half in self.halves.values())
            size = min(len(context), len(uniform))
            count = round(size * p_context / 100)
            rows += [rng.permutation(context)[:count], rng.permutation(uniform)[: size - count]]
        return np.sort(np.concatenate(rows))

    def rows(self, probe: Probe) -> np.ndarray:
        rows = self.dataset.rows(probe.test_set)
        return rows[self.kinds[rows] == probe.background]

    def subjects(self, probe: Probe) -> Subjects:
        rows = self.rows(probe)
        plain = replace(self.dataset.subjects.take(rows), shift=probe.shift)
        if probe.control is None:
            return plain
        pictures: Any = plain.pictures
        if probe.control == "incongruent":
            return replace(plain, pictures=self._on_other_ground(pictures, self.labels[rows]))
        change: dict[str, Any] = {"no-object": {"item": None}, "no-surround": {"background": None}}
        fields = change.get(probe.control, {probe.control: probe.level})
        return replace(plain, pictures=[replace(picture, **fields) for picture in pictures])

    def _on_other_ground(
        self, pictures: list[DrawnPicture], labels: np.ndarray
    ) -> list[DrawnPicture]:
        """Give each pair of background and view another class's background from the test set."""
        owner = {picture.background: label for picture, label in zip(pictures, labels, strict=True)}
        rng, swapped = np.random.default_rng(self.seed), {}
        for ground, view in dict.fromkeys(
            (picture.background, picture.view) for picture in pictures
        ):
            others = [other for other, label in owner.items() if label != owner[ground]]
            swapped[ground, view] = others[rng.integers(len(others))]
        return [replace(p, background=swapped[p.background, p.view]) for p in pictures]
