"""Contact sheets: windows in a grid, with a caption under each."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from visctx.datasets.dataset import Dataset
from visctx.datasets.samples import Windows
from visctx.models.evaluation import Evaluation

_GAP, _LINE = 4, 15  # pixels


@cache
def font(size: int = 12) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_manager.findfont("DejaVu Sans"), size)


def contact_sheet(
    images: Sequence[np.ndarray | None], captions: Sequence[str], columns: int, side: int = 160
) -> np.ndarray:
    """Lay out square images row by row. None leaves a place empty."""
    lines = max((caption.count("\n") + 1 for caption in captions), default=0)
    across, down = side + _GAP, side + lines * _LINE + 2 * _GAP
    size = columns * across + _GAP, -(-len(images) // columns) * down + _GAP
    sheet = Image.new("RGB", size, "white")
    for k, (image, caption) in enumerate(zip(images, captions, strict=True)):
        if image is not None:
            # A tile of its own cuts off a long caption.
            tile = Image.new("RGB", (side, down), "white")
            tile.paste(Image.fromarray(image).resize((side, side), Image.Resampling.LANCZOS))
            ImageDraw.Draw(tile).text((0, side + 1), caption, "black", font(), spacing=2)
            sheet.paste(tile, (_GAP + k % columns * across, _GAP + k // columns * down))
    return np.asarray(sheet)


def dataset_sheet(
    dataset: Dataset, *, split: str = "all", per_class: int = 8, window: int = 320, seed: int = 0
) -> np.ndarray:
    """Show random windows, with a column per class. Many classes take several blocks of rows."""
    rng, labels, rows = np.random.default_rng(seed), dataset.column("label"), dataset.rows(split)
    classes = list(dict.fromkeys(labels[rows]))[:400]
    columns = min(len(classes), 12 if len(classes) <= 48 else 20)
    depth = max(1, per_class // -(-len(classes) // columns))
    windows, places = Windows(dataset.samples, window), {}
    for k, name in enumerate(classes):
        for line, row in enumerate(rng.permutation(rows[labels[rows] == name])[:depth]):
            place = (k // columns * depth + line) * columns + k % columns
            places[place] = windows[row].copy(), name
    cells = [places.get(place, (None, "")) for place in range(max(places) + 1)]
    return contact_sheet([cell[0] for cell in cells], [cell[1] for cell in cells], columns, 128)


def mistakes_sheet(evaluation: Evaluation, count: int = 32) -> np.ndarray:
    """Show the worst mistakes: those in which the true class has the lowest probability.

    Other scores may have another offset in each row, so there the distance to the best counts.
    """
    labels, scores, classes = evaluation.true_class, evaluation.scores, evaluation.model.classes
    wrong, best = np.flatnonzero(evaluation.predicted != labels), scores.max(axis=1)
    if not len(wrong):
        return contact_sheet([np.full((8, 8, 3), 240, np.uint8)], ["No mistakes"], 1)
    offsets, form = (best[wrong], ".3g") if evaluation.probabilities is None else (0, ".0%")
    worst = wrong[np.argsort(scores[wrong, labels[wrong]] - offsets, kind="stable")][:count]
    windows = Windows(evaluation.samples, 320)
    captions = [
        f"is: {classes[labels[row]]}\n{best[row]:{form}} {classes[scores[row].argmax()]}\n"
        f"{Path(evaluation.samples.images[row].name).name}"
        for row in worst
    ]
    return contact_sheet([windows[row].copy() for row in worst], captions, min(len(worst), 8))
