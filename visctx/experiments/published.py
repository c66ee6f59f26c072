"""Accuracies that Marat & Itti (2012) measured on their own images: Tables 1 to 3."""

from visctx.experiments.design import TestCondition, TrainingCondition
from visctx.experiments.settings import PAPER_SETS

# One value per entry of PAPER_SETS, and last the combination's after a shift of 20 pixels.
_TABLES = {
    ("all-new", "context"): (39.36, 33.97, 31.75, 42.72, 31.86, 42.58, 40.87),
    ("learned-item", "context"): (87.16, 84.27, 80.50, 64.63, 51.77, 79.83, 78.68),
    ("learned-background", "context"): (46.50, 44.22, 46.30, 80.61, 87.25, 68.11, 66.25),
    ("all-new", "uniform"): (34.00, 31.97, 29.91, 37.94, 27.19, 36.11, 34.84),
    ("learned-item", "uniform"): (75.50, 75.50, 72.75, 47.63, 35.61, 62.08, 61.99),
    ("learned-background", "uniform"): (34.14, 29.55, 27.86, 34.94, 24.88, 39.38, 37.82),
}
_COLUMNS = [*((name, 0) for name in PAPER_SETS), (PAPER_SETS[-1], 20)]


def published(training: TrainingCondition, test: TestCondition) -> float | None:
    """Return the paper's value for this condition, if it printed one."""
    row = _TABLES.get((test.test_set, test.background))
    as_published = training.p_context == 100 and training.variant == "standard" and not test.control
    if row is None or not as_published:
        return None
    return dict(zip(_COLUMNS, row, strict=True)).get(("+".join(training.features), test.shift))
