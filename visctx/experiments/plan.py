"""Each experiment as a list of pairs of a training condition and a test condition."""

from dataclasses import dataclass, replace
from itertools import product

from visctx.datasets.design import CONTEXT, UNIFORM
from visctx.errors import InputError
from visctx.experiments.design import (
    MIN_MAX,
    STANDARD,
    UNIFORM_DICTIONARY,
    Design,
    TestCondition,
    TrainingCondition,
)
from visctx.experiments.settings import Settings

Pair = tuple[TrainingCondition, TestCondition]

#: The perturbations of the experiment `controls`, each with its level.
CONTROLS = (
    (None, 0),
    ("incongruent", 0),
    ("no-object", 0),
    ("no-surround", 0),
    *(("blur", pixels) for pixels in (2, 4, 8)),
    *(("noise", levels) for levels in (16, 48, 128)),
)


@dataclass(frozen=True)
class Plan:
    design: Design
    settings: Settings

    def pairs(self, experiment: str) -> list[Pair]:
        self._check(experiment)
        pairs = self._pairs(experiment)
        for test in {test.unaltered for _, test in pairs}:
            if not len(self.design.rows(test)):
                raise InputError(
                    f"The {experiment} experiment tests '{test.test_set}' on {test.background} "
                    f"backgrounds, and {self.design.dataset.folder} has no such rows. Add some."
                )
        return pairs

    def _pairs(self, experiment: str) -> list[Pair]:
        settings, full = self.settings, self.design.full_context
        tests, main_test = self.tests, self.main_test
        if experiment == "window":
            return list(product([TrainingCondition(names, full) for names in settings.sets], tests))
        if experiment == "p-context":
            grid = product(settings.sets, sorted(settings.p_context))
            return list(product([TrainingCondition(*point) for point in grid], tests))
        if experiment == "shift":
            shifts = dict.fromkeys([0, *settings.shifts])
            moved = [replace(test, shift=shift) for test in tests for shift in shifts]
            sets = [settings.combined] if settings.combined else settings.sets
            return list(product([TrainingCondition(names, full) for names in sets], moved))
        if experiment == "confusion":
            return list(dict.fromkeys(pair for panels in self.panels.values() for pair in panels))
        both_and_each = [TrainingCondition(names, full) for names in settings.trio]
        if experiment == "bound":
            return list(product(both_and_each, [main_test]))
        altered = [replace(main_test, control=name, level=level) for name, level in CONTROLS]
        repeats = product((0, 100), (STANDARD, UNIFORM_DICTIONARY, MIN_MAX))
        claim_one = [
            (TrainingCondition(settings.trio[0], *repeat), main_test) for repeat in repeats
        ]
        return list(dict.fromkeys([*product(both_and_each, altered), *claim_one]))

    @property
    def tests(self) -> list[TestCondition]:
        """Each test set on each kind of background, as far as the dataset has them."""
        grid = product(self.settings.test_backgrounds, self.design.test_sets)
        tests = [
            TestCondition(name, kind)
            for kind, name in grid
            if len(self.design.rows(TestCondition(name, kind)))
        ]
        if not tests:
            kinds = " or ".join(self.settings.test_backgrounds)
            raise InputError(
                f"{self.design.dataset.folder} has no test rows on {kinds} backgrounds."
            )
        return tests

    @property
    def main_test(self) -> TestCondition:
        """The test set that matters most: new items in new context."""
        return TestCondition(
            self.design.test_sets[0], CONTEXT if self.design.full_context else UNIFORM
        )

    @property
    def has_both_halves(self) -> bool:
        return all(map(self.design.covers_classes, (CONTEXT, UNIFORM)))

    @property
    def panels(self) -> dict[int, list[Pair]]:
        """The confusion matrices of the paper's Figures 5 and 6, as far as the dataset allows."""
        trio, main_test = self.settings.trio, self.main_test
        panels = {
            6: [(TrainingCondition(names, self.design.full_context), main_test) for names in trio]
        }
        if not self.has_both_halves:
            return panels
        panels[5] = [
            *((TrainingCondition(names, 0), main_test) for names in trio),
            (TrainingCondition(trio[0], 100), TestCondition(main_test.test_set, UNIFORM)),
            *((TrainingCondition(trio[0], p), main_test) for p in (10, 100)),
        ]
        return {number: panels[number] for number in sorted(self.settings.figures)}

    def _check(self, experiment: str) -> None:
        dataset = self.design.dataset
        needs = None
        if experiment in ("shift", "p-context", "controls") and not dataset.is_study:
            needs = "the same objects centred on several backgrounds, both real and flat"
        elif experiment in ("p-context", "controls") and not self.has_both_halves:
            needs = "training rows of every class both in context and on flat colours"
        elif experiment == "controls" and dataset.studio is None:
            needs = "objects that can be lifted off their backgrounds"
        if needs:
            raise InputError(
                f"The {experiment} experiment needs {needs}, which {dataset.folder} lacks. "
                "'visctx dataset compose SOURCE_DATASET NEW' makes such a set from images "
                "whose objects have masks, by moving each object to other backgrounds; 'visctx "
                "dataset render NEW' draws one. The window and confusion experiments work as it is."
            )
        if experiment == "bound" and not self.settings.combined:
            raise InputError("The bound experiment needs a combination, as in hmax256+gist512.")
