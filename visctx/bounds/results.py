"""What the bound analysis finds. Every AP and gain runs from 0 to 100."""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from visctx import __version__
from visctx.bounds.cells import Cells
from visctx.bounds.chance import LEVEL, Verdict
from visctx.bounds.relations import Relation

if TYPE_CHECKING:
    import pandas as pd


_FOR_FIGURES = {"json": False}


@dataclass(kw_only=True, eq=False)
class Finding:
    """The best context for one class, and how it stands against chance.

    Attributes
    ----------
    baseline, bound
        Bin-AP in the best order, without and with the context. Both lie below the scale of
        standard AP, so compare them only with each other.
    relation, in_words
        The winner, as ``person at [0,-1]`` and as "a person to the left". None if nothing helps.
    search_gain
        Bin-AP gained in ratio order. Much of it is luck, which `chance` measures.
    chance, gain_beyond_chance
        The mean search gain in shuffled context, and the search gain minus that.
    p_value, q_value
        Unadjusted, and adjusted over the classes by Benjamini-Hochberg.
    own_class
        Whether the relation names the detection's own class, which can give the answer away.
    ratio_bound, proven
        The bound in the paper's ratio order, and whether `bound` is proven to be the best order.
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
    own_class: bool = False
    co_occurrence_only: bool = False
    ratio_bound: float
    proven: bool
    cells: Cells = field(repr=False, metadata=_FOR_FIGURES)

    @classmethod
    def of(
        cls, relation: str, words: str, plain: Cells, cells: Cells, gain: float, verdict: Verdict
    ) -> "Finding":
        return cls(
            baseline=plain.ap,
            bound=max(cells.ap, plain.ap),
            relation=relation or None,
            in_words=words or None,
            search_gain=float(gain),
            chance=verdict.chance,
            gain_beyond_chance=verdict.excess,
            p_value=verdict.p_value,
            ratio_bound=max(cells.ratio_ap, plain.ratio_ap),
            proven=cells.proven,
            cells=cells,
        )

    @property
    def passes(self) -> bool:
        return self.q_value is not None and self.q_value <= LEVEL + 1e-12


@dataclass(kw_only=True, eq=False)
class Capacity:
    """How well the best relation tells the `n` most confident true detections from `n` errors."""

    n: int
    accuracy: float
    relation: str | None
    chance: float | None
    p_value: float | None
    other_classes: "Capacity | None" = None


@dataclass(frozen=True, eq=False)
class Example:
    """A true detection with an object in a cell of its grid, to show what a relation means."""

    image: str
    box: np.ndarray
    objects: np.ndarray
    names: list[str]
    relation: Relation


@dataclass(kw_only=True, eq=False)
class ClassResult:
    """One class at one IoU threshold.

    Attributes
    ----------
    ap, ap_50_95
        The rule's standard AP, and under the COCO rule its mean over IoU 0.50 to 0.95.
    best, other_classes
        The search over all objects, and without the detection's own class. With quantities of
        the user's own, both are the best of these, and `quantities` has each by itself.
    random_gain
        The paper's yardstick: the mean gain of ten random binary contexts.
    cell_gains
        The search gain of the best single relation in each of the 7 x 7 cells.
    errors, capacity
        By type of false detection: their number, and context's capacity against them.
    """

    name: str
    positives: int
    detections: int
    ap: float
    ap_50_95: float | None
    best: Finding
    other_classes: Finding
    random_gain: float
    errors: dict[str, int]
    capacity: dict[str, Capacity] = field(default_factory=dict)
    quantities: dict[str, Finding] = field(default_factory=dict)
    plain_cells: Cells = field(repr=False, metadata=_FOR_FIGURES)
    cell_gains: np.ndarray | None = field(default=None, metadata=_FOR_FIGURES)
    example: Example | None = field(default=None, metadata=_FOR_FIGURES)

    def to_dict(self) -> dict[str, Any]:
        values = plain(self)
        first = {key: values.pop(key) for key in ("name", "positives", "detections", "ap")}
        return first | values.pop("best") | values


@dataclass(kw_only=True, eq=False, repr=False)
class BoundResult:
    """The classes that have positives, in name order, at the first IoU threshold.

    `other_ious` holds the same for each further threshold.
    """

    iou: float
    classes: list[ClassResult]
    settings: dict[str, Any]
    notes: list[str]
    other_ious: list["BoundResult"] = field(default_factory=list)

    @property
    def map(self) -> float:
        return float(np.mean([row.ap for row in self.classes]))

    @property
    def map_50_95(self) -> float | None:
        return mean([row.ap_50_95 for row in self.classes])

    @property
    def ranked(self) -> list[ClassResult]:
        """The classes by falling gain beyond chance, or search gain if chance was not measured."""

        def gain(row: ClassResult) -> float:
            beyond = row.best.gain_beyond_chance
            return row.best.search_gain if beyond is None else beyond

        return sorted(self.classes, key=gain, reverse=True)

    def summary(self, *, other_classes: bool = False) -> dict[str, Any]:
        """Means over the classes, and how many pass at a false discovery rate of 5 percent."""
        found = [row.other_classes if other_classes else row.best for row in self.classes]
        keys = ("search_gain", "chance", "gain_beyond_chance")
        means = {key: mean([getattr(finding, key) for finding in found]) for key in keys}
        passing = None if means["chance"] is None else sum(finding.passes for finding in found)
        return {**means, "passing": passing}

    def to_dict(self) -> dict[str, Any]:
        """The JSON of ``visctx bound --json``."""
        return {
            **self._at_threshold(),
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
            "mean": {**self.summary(), "other_classes": self.summary(other_classes=True)},
            "classes": [row.to_dict() for row in self.classes],
        }

    def to_pandas(self) -> "pd.DataFrame":
        """One row per threshold and class, with columns such as ``other_classes.p_value``."""
        import pandas as pd

        results = (self, *self.other_ious)
        return pd.json_normalize([{"iou": r.iou, **c.to_dict()} for r in results for c in r.ranked])

    def _overview(self) -> "pd.DataFrame":
        tested = ["gain_beyond_chance", "q_value", "in_words"]
        columns = ["iou", "name", "ap", *tested, *(f"other_classes.{key}" for key in tested)]
        return self.to_pandas()[[*columns, "search_gain"]].round(2)

    def __repr__(self) -> str:
        return self._overview().to_string(index=False)

    def _repr_html_(self) -> str:
        return self._overview().to_html(index=False)


def mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def plain(value: Any) -> Any:
    """Convert results to what JSON holds."""
    if is_dataclass(value):
        kept = [item.name for item in fields(value) if item.metadata.get("json", True)]
        return {name: plain(getattr(value, name)) for name in kept}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
