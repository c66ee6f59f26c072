"""The audit's conditions and sweeps, and the stimuli of each.

The conditions follow ImageNet-9 (Xiao, Engstrom, Ilyas and Madry 2021), and the sweeps follow
Zhang, Tseng and Kreiman (2020).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from visctx.datasets.perturbations import PERTURBATIONS, on_backgrounds
from visctx.datasets.samples import Samples
from visctx.datasets.scenes import Scenes
from visctx.datasets.stimulus import Donor
from visctx.datasets.windows import BOX_SIDE


class Condition(NamedTuple):
    name: str
    level: float | None = None  # in a sweep

    def __str__(self) -> str:
        return self.name if self.level is None else f"{self.name}-{self.level:g}"


ORIGINAL, OBJECT_ONLY, CONTEXT_ONLY, SAME_BACKGROUND, OTHER_BACKGROUND = CONDITIONS = tuple(
    Condition(name)
    for name in ("original", "object-only", "context-only", "same-background", "other-background")
)
SWAPS = SAME_BACKGROUND, OTHER_BACKGROUND
#: Each contrast is its first condition minus its second.
CONTRASTS = {"context_gain": (ORIGINAL, OBJECT_ONLY), "background_gap": SWAPS}

_SWEEP_LEVELS = {
    "extent": (1, 1.5, 2, 4, 8),  # times the box
    "object-blur": (2, 5, 12),  # percent of the box's longer side
    "object-blur-alone": (2, 5, 12),
    "context-blur": (0.5, 1.5, 5),  # percent of the image's longer side
    "shift": (5, 10, 20),  # percent of the box's sides
}
SWEEPS = tuple(Condition(name, level) for name, own in _SWEEP_LEVELS.items() for level in own)

# The perturbations that make each condition, but for the swaps.
_STEPS = {
    "object-only": ["no-surround"],
    "context-only": ["no-object"],
    "extent": ["extent"],
    "object-blur": ["blur"],
    "object-blur-alone": ["blur", "no-surround"],
    "context-blur": ["context-blur"],
    "shift": ["shift"],
}


@dataclass(frozen=True, eq=False)
class Trials:
    """Which objects are shown under which conditions.

    Attributes
    ----------
    rows : int array of shape (objects,)
        The objects, as rows of `scenes.samples`.
    is_shown : bool array of shape (objects, conditions)
    donors : dict
        For each swap, each object's donor.
    """

    scenes: Scenes
    rows: np.ndarray
    conditions: tuple[Condition, ...]
    is_shown: np.ndarray
    donors: dict[Condition, list[Donor | None]]
    seed: int

    @classmethod
    def plan(
        cls,
        scenes: Scenes,
        rows: np.ndarray,
        conditions: Sequence[Condition],
        is_swept: np.ndarray,
        seed: int,
    ) -> "Trials":
        """Draw the donors. An object that lacks one for either swap is left out of both."""
        same = [scenes.same_class_donor(row) for row in rows.tolist()]
        other = [scenes.other_class_donor(row) for row in rows.tolist()]
        is_shown = np.ones((len(rows), len(conditions)), bool)
        for k, condition in enumerate(conditions):
            if condition in SWAPS:
                is_shown[:, k] = [all(pair) for pair in zip(same, other, strict=True)]
            elif condition in SWEEPS:
                is_shown[:, k] = is_swept
        donors = {SAME_BACKGROUND: same, OTHER_BACKGROUND: other}
        return cls(scenes, rows, tuple(conditions), is_shown, donors, seed)

    def shown(self, condition: Condition) -> np.ndarray:
        """Return the places in `rows` of the objects that have this condition."""
        return np.flatnonzero(self.is_shown[:, self.conditions.index(condition)])

    def stimuli(self, places: np.ndarray) -> dict[Condition, tuple[np.ndarray, Samples]]:
        """Return, for each condition, those of the objects at `places` that have it, as samples."""
        layered, result = self.scenes.stimuli(self.rows[places]), {}
        for condition, is_shown in zip(self.conditions, self.is_shown[places].T, strict=True):
            if is_shown.any():
                own = layered.take(np.flatnonzero(is_shown))
                result[condition] = (
                    places[is_shown],
                    self._perturbed(own, condition, places[is_shown]),
                )
        return result

    def _perturbed(self, samples: Samples, condition: Condition, places: np.ndarray) -> Samples:
        if condition in SWAPS:
            return on_backgrounds(samples, [self.donors[condition][place] for place in places])
        if condition.name in ("original", "shift"):  # the objects of a photograph then share it
            photographs = [self.scenes.samples.images[row] for row in self.rows[places]]
            samples = replace(samples, images=photographs)
        for step in _STEPS.get(condition.name, ()):
            level = (condition.level or 0) * (BOX_SIDE / 100 if step == "blur" else 1)
            samples = PERTURBATIONS[step](samples, level, self.seed)
        return samples
