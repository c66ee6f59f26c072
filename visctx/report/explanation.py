"""Figures that show where a model looked and what moved its answer."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from visctx.datasets.samples import Samples, load_checked
from visctx.extraction.engine import Engine
from visctx.features.gist import MAP_NAMES, Gist
from visctx.features.hmax import Hmax
from visctx.features.saliency import CELL, saliency
from visctx.models.contributions import OBJECT_WINDOW, contributions
from visctx.models.model import Model
from visctx.models.prediction import KIND, Predictions
from visctx.report.figures import BLACK, BLUE, GREY, ORANGE, YELLOW, new_figure, save_figure, style
from visctx.report.fonts import Key
from visctx.storage.atomic import claim_folder

_SHOWN_SIDE = 1600  # pixels; a larger image is shrunk for drawing
_CONTEXT_WINDOW = 512


def write_explanations(
    model: Model, predictions: Predictions, folder: Path, *, explain: bool, engine: Engine
) -> None:
    """Draw each image's answers and saliency, and with `explain` each answer's reasons."""
    claim_folder(folder, KIND)
    samples = predictions.samples
    numbers: Key = {}
    for number, (image, rows) in enumerate(samples.rows_by_image().items(), 1):
        pixels, stem = load_checked(image), f"{number:03d}-{Path(image.name).stem[:80]}"
        save_figure(answers_figure(pixels, predictions, rows), folder / f"{stem}.png", numbers)
        for rank, row in enumerate(rows if explain else (), 1):
            figure = reasons_figure(model, samples.take(np.array([row])), pixels, engine)
            save_figure(figure, folder / f"{stem}-why-{rank}.png", numbers)


@style()
def answers_figure(pixels: np.ndarray, predictions: Predictions, rows: list[int]) -> Figure:
    height, width = pixels.shape[:2]
    shrink = min(1, _SHOWN_SIDE / max(height, width))
    small = cv2.resize(pixels, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    figure, (left, right) = new_figure(14, float(np.clip(7 * height / width, 2, 9)) + 0.4, 1, 2)
    for ax, title in ((left, "Answers"), (right, "Saliency")):
        ax.imshow(small, extent=(0, width, height, 0))
        ax.set(title=title, xticks=[], yticks=[], autoscale_on=False)
    if min(height, width) >= Gist.least_side:
        salient = saliency(pixels)
        down, across = CELL * np.array(salient.shape) - CELL / 2
        reach = (-CELL / 2, across, down, -CELL / 2)
        right.imshow(salient, "magma", alpha=0.7, interpolation="bilinear", extent=reach)
    for rank, row in enumerate(rows, 1):
        box, probabilities = predictions.samples.boxes.xyxy[row], predictions.probabilities[row]
        xmin, ymin, xmax, ymax = box if np.isfinite(box).all() else (0, 0, width, height)
        left.add_patch(Rectangle((xmin, ymin), xmax - xmin, ymax - ymin, fill=False, color=YELLOW))
        text = f"{rank}. {predictions.classes[probabilities.argmax()]} {probabilities.max():.0%}"
        backing = {"facecolor": YELLOW, "linewidth": 0, "pad": 1}
        side = "bottom" if ymin > 0.04 * height else "top"
        left.text(max(xmin, 0), max(ymin, 0), text, size=7, va=side, bbox=backing, in_layout=False)
    return figure


@style()
def reasons_figure(model: Model, sample: Samples, pixels: np.ndarray, engine: Engine) -> Figure:
    figure: Any = Figure(figsize=(12, 8.6))
    top, bottom = figure.subfigures(2, 1, height_ratios=(1.15, 1))
    near, wide, bars = top.subplots(1, 3, width_ratios=(1, 1, 1.3))
    tight, broad = (sample.window(0, pixels, size) for size in (OBJECT_WINDOW, _CONTEXT_WINDOW))
    for ax, window, title in ((near, tight, "Object window"), (wide, broad, "Context window")):
        ax.imshow(window)
        ax.set(title=title, xticks=[], yticks=[])
    for line in np.arange(1, 4) * _CONTEXT_WINDOW / 4:
        wide.axhline(line, color="white", linewidth=0.6)
        wide.axvline(line, color="white", linewidth=0.6)

    given = contributions(model, sample, engine)
    leading = np.argsort(-given["both"], kind="stable")[:4]
    for k, (name, colour) in enumerate(zip(given, (GREY, BLUE, ORANGE, BLACK), strict=True)):
        places = np.arange(len(leading)) + 0.2 * (k - 1.5)
        bars.barh(places, 100 * given[name][leading], 0.2, color=colour, label=name)
    bars.set_yticks(range(len(leading)), [str(model.classes[k])[:24] for k in leading])
    bars.set(title="Probability (%) given", xlim=(0, 100), ylim=(len(leading) - 0.5, -0.5))
    bars.legend(loc="lower right")

    layers, grids = bottom.subfigures(1, 2, width_ratios=(1, 1.25))
    layers.suptitle("C1 maps of the object window, finest and coarsest band", size=10)
    bands = Hmax(device=engine.device).c1(tight)
    for axes, band in zip(layers.subplots(2, 4), (bands[0], bands[-1]), strict=True):
        for ax, plane, line in zip(axes, band, "\N{EM DASH}/|\\", strict=True):
            ax.imshow(plane, "cividis", vmin=0, vmax=max(band.max(), 1e-6))
            ax.set(title=line, xticks=[], yticks=[])
    grids.suptitle("Gist grids of the context window, each on its own scale", size=10)
    values = Gist(device=engine.device).transform([broad]).reshape(-1, 4, 4)
    axes = grids.subplots(4, 9).ravel()
    for ax in axes:
        ax.set_axis_off()
    for ax, grid, name in zip(axes, values, MAP_NAMES, strict=False):
        ax.imshow(grid, "cividis", vmin=0, vmax=max(grid.max(), 1e-6))
        ax.set_title("\n".join(name.split(", ") if "," in name else name.split()), size=6, pad=2)
    return figure
