"""Contact sheets: windows in a grid, with a caption under each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from textwrap import wrap

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from visctx.datasets.dataset import Dataset
from visctx.datasets.samples import Windows
from visctx.datasets.windows import BOX_SIDE
from visctx.formats.images import read_image, write_image
from visctx.models.evaluation import Evaluation
from visctx.report.fonts import KEY_NOTE, Font, Key, Lettering, base_font, write_key

_GAP, _LINE, _EXAMPLE_SIDE = 4, 15, 128  # pixels


@dataclass(frozen=True)
class Sheet:
    """A contact sheet's pixels, and the key to the names that it shows as numbers."""

    pixels: np.ndarray
    key: Key


def write_sheet(path: Path, sheet: Sheet) -> None:
    """Write a sheet, and beside it its key if it has one."""
    write_image(path, sheet.pixels)
    write_key(path, sheet.key)


def contact_sheet(
    images: Sequence[np.ndarray | None],
    captions: Sequence[str],
    columns: int,
    side: int = 160,
    *,
    numbers: Key | None = None,
) -> Sheet:
    """Lay out square images row by row. None leaves a place empty."""
    lettering = Lettering(captions, numbers)
    captions = [lettering.shown(caption) for caption in captions]
    lines = max((caption.count("\n") + 1 for caption in captions), default=0)
    across, down = side + _GAP, side + lines * _LINE + 2 * _GAP
    width, height = columns * across + _GAP, -(-len(images) // columns) * down + _GAP
    note = wrap(KEY_NOTE, width // 7) if lettering.key else []
    sheet = Image.new("RGB", (width, height + len(note) * _LINE), "white")
    _draw_text(sheet, (_GAP, height - _GAP), "\n".join(note), lettering)
    for k, (image, caption) in enumerate(zip(images, captions, strict=True)):
        if image is not None:
            # A tile of its own cuts off a long caption.
            tile = Image.new("RGB", (side, down), "white")
            tile.paste(Image.fromarray(image).resize((side, side), Image.Resampling.LANCZOS))
            _draw_text(tile, (0, side + 1), caption, lettering)
            sheet.paste(tile, (_GAP + k % columns * across, _GAP + k // columns * down))
    return Sheet(np.asarray(sheet), lettering.key)


def is_dataset_sheet(path: Path) -> bool:
    """Recognise the output of `write_dataset_sheet`, by its grid of white gaps between windows."""
    pixels, across = read_image(path), _EXAMPLE_SIDE + _GAP
    height, width = pixels.shape[:2]
    if width % across != _GAP or height < across + _LINE:
        return False
    gaps = pixels[:, 1::across], pixels[:, 2::across], pixels[1:3]
    return all(gap.mean() > 240 for gap in gaps)


def write_dataset_sheet(
    dataset: Dataset, path: Path, *, split: str, per_class: int, window: int, seed: int
) -> None:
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
    images, names = zip(*(places.get(k, (None, "")) for k in range(max(places) + 1)), strict=True)
    write_sheet(path, contact_sheet(images, names, columns, _EXAMPLE_SIDE))


def mistakes_sheet(evaluation: Evaluation, count: int = 32, *, numbers: Key | None = None) -> Sheet:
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
        f"True ({scores[row, labels[row]]:{form}}): {classes[labels[row]]}\n"
        f"Named ({best[row]:{form}}): {classes[scores[row].argmax()]}\n"
        + "\n".join(wrap(Path(evaluation.samples.images[row].name).name, 24)[:2])
        for row in worst
    ]
    images = [windows[row].copy() for row in worst]
    for image, extent in zip(images, evaluation.samples.boxes.extent[worst], strict=True):
        if evaluation.samples.framing == "box" and np.isfinite(extent).all():
            half = np.rint(BOX_SIDE / 2 * extent / extent.max()).astype(int)
            cv2.rectangle(image, (160 - half).tolist(), (160 + half).tolist(), (240, 228, 66), 2)
    return contact_sheet(images, captions, min(len(worst), 8), numbers=numbers)


def _draw_text(
    image: Image.Image, corner: tuple[int, int], text: str, lettering: Lettering
) -> None:
    """Draw text in runs of one font on a common baseline, since Pillow has no fallback fonts."""
    draw, base = ImageDraw.Draw(image), _sized(base_font())
    ascent, line_height = base.getmetrics()[0], base.getbbox("A")[3] + 2
    for number, line in enumerate(text.split("\n")):
        x, baseline = float(corner[0]), corner[1] + ascent + number * line_height
        for font, run in lettering.runs(line):
            draw.text((x, baseline), run, fill="black", font=_sized(font), anchor="ls")
            x += _sized(font).getlength(run)


@cache
def _sized(font: Font) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font.path, 12)
