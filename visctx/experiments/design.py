"""Which rows an experiment learns from and which it is tested on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from visctx.annotations.splits import STUDY_SPLITS, TEST, TRAIN
from visctx.classify.search import CROSSED_FOLDS
from visctx.datasets.dataset import Dataset
from visctx.datasets.design import CONTEXT, UNIFORM, background_groups, check_study
from visctx.datasets.manifest import MANIFEST
from visctx.datasets.perturbations import perturb
from visctx.datasets.samples import Samples
from visctx.errors import InputError, some
from visctx.experiments.settings import FeatureSet
from visctx.metrics.folds import grouped_folds
from visctx.models.training import number_classes

# The variants of training:
#   uniform-dictionary, min-max  repeat claim 1 under choices that the paper leaves open;
#   shuffled                     puts every class equally often on every class's learned maps;
#   object-blanked               hides the object from the wide feature, in training and tests.
Variant = Literal["standard", "uniform-dictionary", "min-max", "shuffled", "object-blanked"]


@dataclass(frozen=True)
class TrainingCondition:
    """How a classifier is trained. Each random draw of its rows gives one classifier."""

    features: FeatureSet
    p_context: int  # the percentage of training images that are in context
    variant: Variant = "standard"

    @property
    def name(self) -> str:
        """The features, and the variant unless it is the standard one."""
        variant = "" if self.variant == "standard" else f" ({self.variant})"
        return "+".join(self.features) + variant


@dataclass(frozen=True)
class TestCondition:
    """A test set, and what is done to its images."""

    test_set: str
    background: str  # context or uniform
    shift: int = 0  # pixels to the right
    control: str | None = None  # a name in PERTURBATIONS
    level: int = 0  # of that perturbation

    @property
    def unaltered(self) -> "TestCondition":
        return TestCondition(self.test_set, self.background)


#: The training images of the variant ``shuffled``, in the order of the context half's rows. Like
#: a test condition's, they are a split's rows under a perturbation, so they have that type.
SHUFFLED_TRAINING = TestCondition(TRAIN, CONTEXT, control="shuffled")


class Design:
    """A dataset as the experiments see it. An ordinary one has only `context` rows."""

    def __init__(self, dataset: Dataset, seed: int) -> None:
        self.dataset, self.seed = dataset, seed
        self.training_rows = dataset.rows(TRAIN)
        self.classes = number_classes(dataset.column("label")[self.training_rows])[0]
        if unlearned := sorted(set(dataset.classes) - set(self.classes)):
            raise InputError(
                f"{dataset.folder} has no training rows of {some(unlearned)}. Remove those "
                "classes, or give them more images."
            )
        self.labels = np.searchsorted(self.classes, dataset.column("label"))
        self.groups = dataset.samples.boxes.groups
        self.background_kinds = np.full(len(dataset), CONTEXT, object)
        possible = STUDY_SPLITS[1:] if dataset.is_study else [TEST]
        self.test_sets = [name for name in possible if name in dataset.splits]
        if not self.test_sets:
            raise InputError(f"{dataset.folder} has no test rows. Import it with --test-fraction.")
        if dataset.is_study:
            check_study(dataset.samples.boxes)
            self.background_kinds = dataset.column("background_kind")
        else:
            self._check_held_out()

    def _check_held_out(self) -> None:
        test = self.dataset.rows(TEST)
        for key in (self.groups, np.array(self.dataset.samples.digests())):
            if (leaked := np.isin(key[test], key[self.training_rows])).any():
                raise InputError(
                    f"{self.dataset.folder / MANIFEST}: "
                    f"{some(self.dataset.names()[test[leaked]], 3)} "
                    "is in 'test', but its image or group is in 'train' too. Import it again."
                )

    @cached_property
    def halves(self) -> dict[str, np.ndarray]:
        """The training rows by kind of background."""
        kinds = self.background_kinds[self.training_rows]
        return {kind: self.training_rows[kinds == kind] for kind in (CONTEXT, UNIFORM)}

    @cached_property
    def background_groups(self) -> np.ndarray:
        return background_groups(self.dataset.samples.boxes)

    def background_folds(self, rows: np.ndarray, *, shuffled: bool) -> np.ndarray | None:
        """Return the fold of each training row's background, or -1 if it cannot be held out.

        With `shuffled`, `rows` are the context half, and stand where `SHUFFLED_TRAINING` puts them.
        """
        if not self.dataset.is_study:
            return None
        names = self.dataset.column("background")[rows]
        if shuffled:
            images: Any = self.samples(SHUFFLED_TRAINING).images
            names = np.array([image.background for image in images])
        return np.array([self._fold_of_background.get(name, -1) for name in names])

    @cached_property
    def _fold_of_background(self) -> dict[str, int]:
        """Only a kind of background of which every class learns two or more has folds."""
        folds: dict[str, int] = {}
        for rows in self.halves.values():
            labels, groups = self.labels[rows], self.background_groups[rows]
            if (fewest := self.distinct_per_class(rows, self.background_groups).min()) >= 2:
                fold = grouped_folds(labels, groups, min(fewest, CROSSED_FOLDS), self.seed)
                folds |= zip(self.dataset.column("background")[rows], fold.tolist(), strict=True)
        return folds

    def distinct_per_class(self, rows: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Count the different `units`, such as items, that each class has among these rows."""
        pairs = set(zip(self.labels[rows].tolist(), units[rows], strict=True))
        labels = np.array([label for label, _ in pairs], int)
        return np.bincount(labels, minlength=len(self.classes))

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
        """Return training rows of which `p_context` percent, in every class, are in context."""
        if p_context in (0, 100):
            return self.halves[CONTEXT if p_context else UNIFORM]
        rng, rows = np.random.default_rng([self.seed, p_context, index]), []
        for label in range(len(self.classes)):
            context, uniform = (half[self.labels[half] == label] for half in self.halves.values())
            size = min(len(context), len(uniform))
            count = round(size * p_context / 100)
            rows += [rng.permutation(context)[:count], rng.permutation(uniform)[: size - count]]
        return np.sort(np.concatenate(rows))

    def rows(self, test: TestCondition) -> np.ndarray:
        """Return the numbers of the dataset's rows that a test condition uses."""
        rows = self.dataset.rows(test.test_set)
        return rows[self.background_kinds[rows] == test.background]

    def samples(self, test: TestCondition) -> Samples:
        """Return a test condition's rows, shifted and perturbed as it says."""
        samples = replace(self.dataset.samples.take(self.rows(test)), shift=test.shift)
        name = test.control
        return perturb(samples, name, level=test.level, seed=self.seed) if name else samples
