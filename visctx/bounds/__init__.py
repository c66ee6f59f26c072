"""What context can add to a detector (Barnea and Ben-Shahar 2019), and rescoring to collect it."""

from visctx.bounds.analysis import context_bound
from visctx.bounds.cells import ap_bound, bin_ap
from visctx.bounds.quantity import quantity_bound
from visctx.bounds.rescoring.fitting import fit_rescorer
from visctx.bounds.rescoring.rescorer import Rescorer
from visctx.bounds.rescoring.validation import Validation, validate_rescorer
from visctx.bounds.results import BoundResult, Finding
from visctx.bounds.simulation import simulate
from visctx.formats.annotations import read_detections, read_truth
from visctx.formats.boxes import Boxes
from visctx.formats.csv_boxes import write_boxes
from visctx.formats.rewrite import write_scores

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
