"""New scores for detections, from their geometry and the other detections of their image."""

from visctx.bounds.rescoring.fitting import fit_rescorer
from visctx.bounds.rescoring.rescorer import Rescorer
from visctx.bounds.rescoring.validation import Validation, validate_rescorer

__all__ = ["Rescorer", "Validation", "fit_rescorer", "validate_rescorer"]
