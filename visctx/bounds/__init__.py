"""What context can add to a detector (Barnea and Ben-Shahar 2019), and rescoring to collect it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from visctx.annotations.boxes import Boxes
from visctx.bounds.analysis import context_bound
from visctx.bounds.cells import ap_bound, bin_ap
from visctx.bounds.quantity import quantity_bound
from visctx.bounds.results import BoundResult, Finding
from visctx.bounds.simulation import simulate
from visctx.formats.csv_boxes import write_boxes
from visctx.formats.reading import read_detections, read_truth
from visctx.formats.rewrite import write_scores

if TYPE_CHECKING:
    from visctx.bounds.rescoring import Rescorer, Validation, fit_rescorer, validate_rescorer

__all__ = [
    "BoundResult",
    "Boxes",
    "Finding",
    "Rescorer",
    "Validation",
    "ap_bound",
    "bin_ap",
    "context_bound",
    "fit_rescorer",
    "quantity_bound",
    "read_detections",
    "read_truth",
    "simulate",
    "validate_rescorer",
    "write_boxes",
    "write_scores",
]


def __getattr__(name: str) -> Any:
    # Rescoring loads on first use: its imports would slow the start of `visctx bound`.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("visctx.bounds.rescoring"), name)
