"""Each experiment as a list of pairs of a training condition and a test condition."""

from dataclasses import dataclass, replace
from itertools import product

from visctx.annotations.splits import LEARNED_BACKGROUND
from visctx.datasets.design import CONTEXT, UNIFORM
from visctx.errors import InputError
from visctx.experiments.design import Design, TestCondition, TrainingCondition, Variant
from visctx.experiments.settings import FeatureSet, Settings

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
_REPEATS: tuple[Variant, ...] = ("standard", "uniform-dictionary", "min-max")


def three_trainings(names: FeatureSet) -> list[TrainingCondition]:
    """Return the trainings of the shuffled control: on flat colours, shuffled and congruent."""
    on_maps = TrainingCondition(names, 100)
    return [TrainingCondition(names, 0), replace(on_maps, variant="shuffled"), on_maps]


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
        settings, tests = self.settings, self.tests
        if experiment == "window":
            return self._crossed(settings.sets, tests)
        if experiment == "p-context":
            grid = product(settings.sets, sorted(settings.p_context))
            return list(product([TrainingCondition(*point) for point in grid], tests))
        if experiment == "shift":
            shifts = dict.fromkeys([0, *settings.shifts])
            moved = [replace(test, shift=shift) for test in tests for shift in shifts]
            return self._crossed([settings.combined] if settings.combined else settings.sets, moved)
        if experiment == "confusion":
            return list(dict.fromkeys(pair for panels in self.panels.values() for pair in panels))
        if experiment == "bound":
            return self._bridge()
        if experiment == "shuffled":
            return self._shuffled()
        return self._controls()

    def _controls(self) -> list[Pair]:
        settings, main_test = self.settings, self.main_test
        perturbed = [replace(main_test, control=name, level=level) for name, level in CONTROLS]
        repeats = product([settings.trio[0]], (0, 100), _REPEATS)
        claim_one = [(TrainingCondition(*repeat), main_test) for repeat in repeats]
        return list(
            dict.fromkeys([*self._crossed(settings.trio, perturbed), *claim_one, *self._shuffled()])
        )

    def _shuffled(self) -> list[Pair]:
        """Train on flat colours, on shuffled maps and on congruent ones. Test on congruent maps."""
        tests = [self.main_test, TestCondition(LEARNED_BACKGROUND, CONTEXT)]
        tests = [test for test in dict.fromkeys(tests) if test.test_set in self.design.test_sets]
        trainings = [
            training for names in self.settings.trio for training in three_trainings(names)
        ]
        return list(product(trainings, tests))

    def _bridge(self) -> list[Pair]:
        """Return the pairs of the combination, the tight feature and the wide one, in order."""
        both, tight, wide = self.settings.trio
        variant: Variant = "object-blanked" if self.can_blank_objects else "standard"
        trainings: list[tuple[FeatureSet, Variant]]
        trainings = [(both, variant), (tight, "standard"), (wide, variant)]
        p_context = self.design.full_context
        return [(TrainingCondition(s, p_context, own), self.main_test) for s, own in trainings]

    @property
    def can_blank_objects(self) -> bool:
        """Whether windows show anything besides the object."""
        return self.design.dataset.framing != "whole"

    def _crossed(self, sets: list[FeatureSet], tests: list[TestCondition]) -> list[Pair]:
        """Pair each feature set, trained with full context, with each test condition."""
        return list(product([TrainingCondition(s, self.design.full_context) for s in sets], tests))

    @property
    def tests(self) -> list[TestCondition]:
        """Each test set on each kind of background, as far as the dataset has them."""
        kinds, folder = self.settings.test_backgrounds, self.design.dataset.folder
        wanted = [TestCondition(name, kind) for kind in kinds for name in self.design.test_sets]
        if not (tests := [test for test in wanted if len(self.design.rows(test))]):
            raise InputError(f"{folder} has no test rows on {' or '.join(kinds)} backgrounds.")
        return tests

    @property
    def main_test(self) -> TestCondition:
        """The test set that matters most: new items in new context."""
        kind = CONTEXT if self.design.full_context == 100 else UNIFORM
        return TestCondition(self.design.test_sets[0], kind)

    @property
    def has_both_halves(self) -> bool:
        return all(map(self.design.covers_classes, (CONTEXT, UNIFORM)))

    @property
    def panels(self) -> dict[int, list[Pair]]:
        """The confusion matrices of the paper's Figures 5 and 6, as far as the dataset allows."""
        trio, main_test = self.settings.trio, self.main_test
        panels = {6: self._crossed(trio, [main_test])}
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
        if experiment in ("shift", "p-context", "shuffled", "controls") and not dataset.is_study:
            needs = "the same objects centred on several backgrounds, both real and flat"
        elif experiment in ("p-context", "shuffled", "controls") and not self.has_both_halves:
            needs = "training rows of every class both in context and on flat colours"
        elif experiment in ("shuffled", "controls") and dataset.studio is None:
            needs = "objects that can be lifted off their backgrounds"
        if needs:
            raise InputError(
                f"The {experiment} experiment needs {needs}, which {dataset.folder} lacks. "
                "'visctx dataset compose SOURCE_DATASET NEW' makes such a set from images "
                "whose objects have masks, by moving each object to other backgrounds; 'visctx "
                "dataset render NEW' draws one. The experiments window, confusion and bound work "
                "on it as it is."
            )
        if experiment == "bound" and not self.settings.combined:
            raise InputError("The bound experiment needs a combination, as in hmax256+gist512.")
