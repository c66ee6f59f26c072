"""A control for the bridge: a classifier that sees the grey of blanked windows, and no surround.

A window is grey where it reaches past its image. That tells the object's place and relative size,
which may tell its class although the surround is blank.
"""

import numpy as np

from visctx.backend.threads import ordered_map
from visctx.classify.classifier import Block, class_probabilities
from visctx.classify.ridge_classifier import fit_ridge_classifier
from visctx.classify.scaling import block_scaling
from visctx.datasets.samples import Samples
from visctx.datasets.windows import grey_outline
from visctx.experiments.plan import Plan


def outline_probabilities(plan: Plan, window: int, jobs: int | None) -> np.ndarray | None:
    """Return that classifier's answers in the main test, or None if all outlines are the same."""
    design = plan.design
    if design.dataset.studio is not None:  # drawn images have one size, with the object centred
        return None
    rows = design.draw(design.full_context, 0)
    learned = _outlines(design.dataset.samples.take(rows), window, jobs)
    if not np.ptp(learned, axis=0).any():
        return None
    block = Block.of({"outline": learned}, {"outline": block_scaling(learned)})
    classifier = fit_ridge_classifier(
        block, design.labels[rows], design.groups[rows], seed=design.seed, jobs=jobs
    )
    tested = _outlines(design.samples(plan.main_test), window, jobs)
    return class_probabilities([classifier], {"outline": tested}, jobs=jobs)[0]


def _outlines(samples: Samples, window: int, jobs: int | None) -> np.ndarray:
    def of_image(rows: list[int]) -> list[list[float]]:
        pixels, boxes = samples.images[rows[0]].load(), samples.boxes.xyxy[rows]
        return [grey_outline(pixels, box, samples.framing, window) for box in boxes]

    by_image = list(samples.rows_by_image().values())
    outlines = np.concatenate(list(ordered_map(of_image, by_image, jobs)), dtype=np.float32)
    return outlines[np.argsort(np.concatenate(by_image))]
