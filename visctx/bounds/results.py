"""What the bound analysis finds. Every AP and gain runs from 0 to 100."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

from visctx import __version__
from visctx.bounds.cells import Cells
from visctx.bounds.chance import FALSE_DISCOVERY_RATE, Draws
from visctx.bounds.diagnosis import ErrorCost, RealisedGain
from visctx.bounds.relations import Relation
from visctx.bounds.search import Winner
from visctx.bounds.sketches import Sketch
from visctx.metrics.average_precision import APResult, ClassAP
from visctx.metrics.tabular import Tabular

_NOT_IN_JSON = {"json": False}  # marks the fields that only figures use


@dataclass(kw_only=True, eq=False, repr=False)
class Finding(Tabular):
    """The best context for one class, and how it compares with chance.

    `quantity_bound` returns one, and `context_bound` two per class. `to_pandas` gives one row.

    Attributes
    ----------
    baseline, bound : float
        Bin-AP in the best order, without and with the context, from 0 to 100. Bin-AP usually
        lies below standard AP, so compare them only with each other.
    relation, in_words : str or None
        The winner, as ``person at [0,-1]`` and as "a person to the left". None if nothing helps.
    search_gain : float
        Bin-AP gained in ratio order. Much of it is luck, which `chance` measures.
    chance, gain_beyond_chance : float or None
        The mean search gain in shuffled context, and the search gain minus that.
    p_value, q_value : float or None
        Unadjusted, and adjusted over the classes by Benjamini-Hochberg.
    permutations : int
        How many permutations `p_value` rests on.
    own_class : bool
        Whether the relation names the detection's own class, which can give the answer away.
    co_occurrence_only : bool
        Whether the relation only asks which classes are in the image.
    ratio_bound : float
        The bound in the paper's ratio order.
    proven : bool
        Whether `bound` is proven to belong to the best order.

    References
    ----------
    Barnea and Ben-Shahar (CVPR 2019), Section 3, define the bound. The test is an addition.

    Examples
    --------
    >>> import visctx
    >>> is_tp = [True, False] * 10
    >>> finding = visctx.quantity_bound([0.5] * 20, is_tp, 10, is_tp, permutations=0)
    >>> finding
    <Finding: context, search gain 50.00, chance not measured>
    >>> finding.to_dict()["bound"]
    100.0
    """

    baseline: float
    bound: float
    relation: str | None
    in_words: str | None
    search_gain: float
    chance: float | None
    gain_beyond_chance: float | None
    p_value: float | None
    q_value: float | None = None
    permutations: int
    own_class: bool = False
    co_occurrence_only: bool = False
    ratio_bound: float
    proven: bool
    cells: Cells = field(metadata=_NOT_IN_JSON)
    winner: Winner | None = field(default=None, metadata=_NOT_IN_JSON)
    sketches: list[Sketch] = field(default_factory=list, metadata=_NOT_IN_JSON)

    @classmethod
    def of(
        cls, name: str | None, baseline: Cells, cells: Cells, gains: np.ndarray, draws: Draws
    ) -> "Finding":
        # `gains` has the real search gain, followed by that of each permutation.
        chance, p_value, permutations = draws.test(gains[0], gains[1:])
        return cls(
            baseline=baseline.ap,
            bound=max(cells.ap, baseline.ap),
            relation=name or None,
            in_words=name or None,
            search_gain=float(gains[0]),
            chance=chance,
            gain_beyond_chance=None if chance is None else float(gains[0] - chance),
            p_value=p_value,
            permutations=permutations,
            ratio_bound=max(cells.ratio_ap, baseline.ratio_ap),
            proven=cells.proven,
            cells=cells,
        )

    @property
    def gain(self) -> float:
        """The gain beyond chance, or the search gain if chance was not measured."""
        return self.search_gain if self.gain_beyond_chance is None else self.gain_beyond_chance

    @property
    def speaks_for_detection(self) -> bool:
        """Whether, at equal confidence, detections are more often true where the relation holds."""
        tp, fp = self.cells.tp.astype(float), self.cells.fp.astype(float)
        excess = (tp[-1] * fp[0] - tp[0] * fp[-1]) / np.maximum((tp + fp).sum(axis=0), 1)
        return bool(excess.sum() >= 0)

    @property
    def is_significant(self) -> bool:
        """Whether `q_value` is known and at most 0.05."""
        return self.q_value is not None and self.q_value <= FALSE_DISCOVERY_RATE + 1e-12

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as JSON values."""
        return json_values(self)

    def _rows(self) -> list[dict[str, Any]]:
        return [self.to_dict()]

    def __repr__(self) -> str:
        chance = "not measured" if self.chance is None else f"{self.chance:.2f}"
        return f"<Finding: {self.relation}, search gain {self.search_gain:.2f}, chance {chance}>"


@dataclass(kw_only=True, eq=False)
class Capacity:
    """How well the best relation tells the `n` most confident true positives from `n` errors."""

    n: int
    accuracy: float
    relation: str | None
    chance: float | None
    p_value: float | None
    other_classes: "Capacity | None" = None


@dataclass(frozen=True, eq=False)
class Example:
    """A true positive with an object in a cell of its grid, to show what a relation means."""

    image: str
    box: np.ndarray
    objects: np.ndarray
    names: list[str]
    relation: Relation


@dataclass(kw_only=True, eq=False)
class ClassResult(ClassAP):
    """One class at one IoU threshold: its standard AP, and what context could add.

    Attributes
    ----------
    best, other_classes
        The search over all objects, and without the detection's own class. With quantities of
        the user's own, both are the best of these, and `quantities` has each by itself.
    random_gain
        The paper's yardstick: the mean gain of ten random binary contexts.
    cell_gains
        The search gain of the best single relation in each of the 7 x 7 cells.
    errors, capacity
        By type of false positive: their number, and context's capacity against them.
    """

    best: Finding
    other_classes: Finding
    random_gain: float
    errors: dict[str, int]
    capacity: dict[str, Capacity] = field(default_factory=dict)
    quantities: dict[str, Finding] = field(default_factory=dict)
    baseline_cells: Cells = field(repr=False, metadata=_NOT_IN_JSON)
    cell_gains: np.ndarray | None = field(default=None, metadata=_NOT_IN_JSON)
    example: Example | None = field(default=None, metadata=_NOT_IN_JSON)

    @property
    def is_significant(self) -> bool:
        return self.best.is_significant or self.other_classes.is_significant

    def to_dict(self) -> dict[str, Any]:
        """Return the class's entry in the JSON, which has the keys of `best` at its top level."""
        values = json_values(self)
        first = {key: values.pop(key) for key in ("name", "positives", "detections", "ap")}
        return first | values.pop("best") | values


@dataclass(kw_only=True, eq=False, repr=False)
class BoundResult(APResult):
    """What `context_bound` finds, at its first IoU threshold.

    `to_pandas` gives one row per threshold and class, with columns such as ``search_gain`` and
    ``other_classes.p_value``.

    Attributes
    ----------
    iou : float
    map, map_50_95, map_11_point : float
        Standard mean AP from 0 to 100: at `iou`; under the COCO and LVIS rules, over IoU 0.50 to
        0.95; and under the VOC rule, at the 11 recalls that papers on VOC2007 use.
    classes : list
        The classes that have positives, in name order. Each has its `name`, its standard `ap`,
        and two `Finding` objects: `best` and `other_classes`.
    coco : dict or None
        COCO's twelve figures, as in the result of `average_precision`.
    error_types : list
        For each of TIDE's six types of error: its `name` and `count`, the `ap_lost` to it, and with
        `diagnose` the percentages that are `separable` and `separable_by_other_classes`.
    rescoring
        With `diagnose`, what rescoring gains in cross-validation: `ap_before`, `ap_after`, and
        `gain` from `low` to `high`, at `iou`.
    other_ious : list of BoundResult
        The same for each further threshold.
    notes : list of str
        Every notice that bears on these figures.
    settings : dict

    References
    ----------
    The manual's page "The bound on context" defines each figure, and lists the differences from
    Barnea and Ben-Shahar (CVPR 2019).

    Examples
    --------
    >>> import visctx
    >>> result = visctx.context_bound(*visctx.simulate(200, planted=0.8), permutations=39)
    >>> result.summary()["passing"]
    2
    >>> result.to_pandas()["name"].tolist()
    ['cup', 'plate', 'chair']
    """

    classes: Sequence[ClassResult]
    error_types: list[ErrorCost] = field(default_factory=list)
    rescoring: RealisedGain | None = None
    other_ious: list["BoundResult"] = field(default_factory=list)

    @property
    def ranked(self) -> list[ClassResult]:
        """The classes by falling gain beyond chance, or search gain if chance was not measured."""
        return sorted(self.classes, key=lambda row: row.best.gain, reverse=True)

    @property
    def significant_first(self) -> list[ClassResult]:
        """Like `ranked`, but the classes for which either search is significant come first."""
        return sorted(self.ranked, key=lambda row: not row.is_significant)

    def summary(self, *, other_classes: bool = False) -> dict[str, Any]:
        """Return mean gains over the classes, and as `passing` how many are significant."""
        findings = [row.other_classes if other_classes else row.best for row in self.classes]
        keys = ("search_gain", "chance", "gain_beyond_chance")
        columns = {key: [getattr(finding, key) for finding in findings] for key in keys}
        means = {key: None if None in v else float(np.mean(v)) for key, v in columns.items()}
        significant = sum(finding.is_significant for finding in findings)
        return {**means, "passing": None if means["chance"] is None else significant}

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON of ``visctx bound --json``."""
        return {
            **self._at_threshold(),
            "coco": self.coco,
            "error_types": [json_values(own) for own in self.error_types],
            "rescoring": json_values(self.rescoring),
            "other_ious": [result._at_threshold() for result in self.other_ious],
            "notes": self.notes,
            "settings": self.settings,
            "visctx_version": __version__,
        }

    def _at_threshold(self) -> dict[str, Any]:
        return {
            "iou": self.iou,
            "map": self.map,
            "map_50_95": self.map_50_95,
            "map_11_point": self.map_11_point,
            "mean": {**self.summary(), "other_classes": self.summary(other_classes=True)},
            "classes": [row.to_dict() for row in self.classes],
        }

    def _rows(self) -> list[dict[str, Any]]:
        results = (self, *self.other_ious)
        return [{"iou": result.iou, **row.to_dict()} for result in results for row in result.ranked]

    def __repr__(self) -> str:
        mean = self.summary()
        key = "search_gain" if mean["chance"] is None else "gain_beyond_chance"
        return f"<BoundResult: mAP {self.map:.2f} at IoU {self.iou:g}, {key} {mean[key]:+z.2f}>"

    def _repr_html_(self) -> str:
        tested = ["gain_beyond_chance", "q_value", "in_words"]
        columns = ["iou", "name", "ap", *tested, *(f"other_classes.{key}" for key in tested)]
        return self.to_pandas()[[*columns, "search_gain"]].round(2).to_html(index=False)


def json_values(value: Any) -> Any:
    """Convert a result's dataclasses and NumPy numbers to dicts and Python numbers."""
    if is_dataclass(value):
        kept = [item.name for item in fields(value) if item.metadata.get("json", True)]
        return {name: json_values(getattr(value, name)) for name in kept}
    if isinstance(value, dict):
        return {key: json_values(item) for key, item in value.items()}
    return value.item() if isinstance(value, np.generic) else value
