"""How much does context help recognition, and how do you get that gain?"""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Names load on first use, so that importing the package, and `visctx --help`, stay instant.
_HOMES = {
    "Backbone": "features.estimators",
    "Boxes": "bounds",
    "Colour": "features.estimators",
    "ContextClassifier": "models.estimator",
    "Dataset": "datasets.dataset",
    "Engine": "extraction.engine",
    "Gist": "features.estimators",
    "Hmax": "features.estimators",
    "Hog": "features.estimators",
    "InputError": "errors",
    "Model": "models.model",
    "Predictor": "models.predictor",
    "Rescorer": "bounds",
    "SalGist": "features.estimators",
    "Settings": "experiments.settings",
    "Spin": "features.estimators",
    "ap_bound": "bounds",
    "audit": "auditing.auditor",
    "average_precision": "metrics.average_precision",
    "bin_ap": "bounds",
    "compose_dataset": "datasets.making",
    "context_bound": "bounds",
    "evaluate": "models.evaluation",
    "export_libsvm": "models.libsvm",
    "extract": "extraction.export",
    "fit_rescorer": "bounds",
    "fixations": "features.saliency",
    "import_dataset": "datasets.importing",
    "predict": "models.prediction",
    "quantity_bound": "bounds",
    "read_detections": "bounds",
    "read_image": "formats.images",
    "read_truth": "bounds",
    "render_dataset": "datasets.making",
    "run_study": "experiments.study",
    "saliency": "features.saliency",
    "simulate": "bounds",
    "train": "models.training",
    "validate_rescorer": "bounds",
    "write_audit": "report.audit",
    "write_boxes": "bounds",
    "write_evaluation": "report.evaluation",
    "write_report": "report.study",
    "write_scores": "bounds",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'visctx' has no attribute {name!r}")
    return getattr(import_module(f"visctx.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
