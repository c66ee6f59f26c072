"""Each experiment as a list of (training, probe) pairs."""

from dataclasses import dataclass
from itertools import product

from visctx.datasets.design import CONTEXT, UNIFORM
from visctx.errors import InputError
from visctx.experiments.design import MIN_MAX, UNIFORM_DICTIONARY, Design, Probe, Training
from visctx.experiments.settings import Settings

Pair = tuple[Training, Probe]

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
        for probe in {probe.unaltered for _, probe in pairs}:
            if not len(self.design.rows(probe)):
                raise InputError(
                    f"The {experiment} experiment tests '{probe.test_set}' on {probe.background} "
                    f"backgrounds, and {self.design.dataset.folder} has no such rows. Add some."
                )
        return pairs

    def _pairs(self, experiment: str) -> list[Pair]:
        settings, full = self.settings, self.design.full_context
        tests, home = self.tests, self.home
        if experiment == "window":
            return list(product([Training(names, full) for names in settings.sets], tests))
        if experiment == "p-context":
            grid = product(settings.sets, sorted(settings.p_context))
            return list(product([Training(*point) for point in grid], tests))
        if experiment == "shift":
            shifts = dict.fromkeys([0, *settings.shifts])
            moved = [Probe(t.test_set, t.background, shift) for t in tests for shift in shifts]
            sets = [settings.combined] if settings.combined else settings.sets
            return list(product([Training(names, full) for names in sets], moved))
        if experiment == "confusion":
            return list(dict.fromkeys(pair for panels in self.panels.values() for pair in panels))
        trio = [Training(names, full) for names in settings.trio]
        if experiment == "bound":
            return list(product(trio, [home]))
        altered = [Probe(home.test_set, CONTEXT, 0, *control) for control in CONTROLS]
        repeats = product((0, 100), (Training.variant, UNIFORM_DICTIONARY, MIN_MAX))
        claim_one = [(Training(settings.trio[0], *repeat), home) for repeat in repeats]
        return list(dict.fromkeys([*product(trio, altered), *claim_one]))

    @property
    def tests(self) -> list[Probe]:
        grid = product(self.settings.test_backgrounds, self.design.test_sets)
        tests = [
            Probe(name, kind) for kind, name in grid if len(self.design.rows(Probe(name, kind)))
        ]
        if not tests:
            kinds = " or ".join(self.settings.test_backgrounds)
            raise InputError(
                f"{self.design.dataset.folder} has no test rows on {kinds} backgrounds."
            )
        return tests

    @property
    def home(self) -> Probe:
        """The test set that matters most: new items in new context."""
        return Probe(self.design.test_sets[0], CONTEXT if self.design.full_context else UNIFORM)

    @property
    def has_both_halves(self) -> bool:
        return all(map(self.design.covers_classes, (CONTEXT, UNIFORM)))

    @property
    def panels(self) -> dict[int, list[Pair]]:
        """The confusion matrices of the paper's Figures 5 and 6, as far as the dataset allows."""
        trio, home = self.settings.trio, self.home
        panels = {6: [(Training(names, self.design.full_context), home) for names in trio]}
        if not self.has_both_halves:
            return panels
        panels[5] = [
            *((Training(names, 0), home) for names in trio),
            (Training(trio[0], 100), Probe(home.test_set, UNIFORM)),
            *((Training(trio[0], p), home) for p in (10, 100)),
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
                "'visctx dataset compose SOURCE_DATASET NEW' makes such a set from photographs "
                "whose objects have masks, by moving each object to other ground; 'visctx dataset "
                "render NEW' draws one. The window and confusion experiments work as it is."
            )
        if experiment == "bound" and not self.settings.combined:
            raise InputError("The bound experiment needs a combination, as in hmax256+gist512.")
