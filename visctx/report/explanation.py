"""Figures that show where a model looked and what moved its answer."""

import textwrap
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
from visctx.features.pooled import ImageViews, View
from visctx.features.saliency import CELL, saliency
from visctx.models.contributions import AS_IT_IS, blanked_versions, contributions
from visctx.models.model import Model
from visctx.models.prediction import KIND, Predictions
from visctx.report.figures import BLACK, BLUE, GREY, ORANGE, YELLOW, new_figure, save_figure, style
from visctx.report.fonts import Key
from visctx.storage.atomic import claim_folder

_SHOWN_SIDE = 1600  # pixels; a larger image is shrunk for drawing
_COLOURS = BLACK, BLUE, ORANGE, GREY  # of the blanked versions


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
        salient = np.pad(salient, (0, 2), "edge")  # or the last rows and columns would stay bare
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
    """Draw the model's windows, the answer with parts blanked, and its own HMAX and Gist maps."""
    inner = [
        (draw, max(own, key=lambda feature: feature.window))
        for kind, draw in (("hmax", _draw_c1), ("gist", _draw_gist))
        if (own := [feature for feature in model.features if feature.kind == kind])
    ]
    figure: Any = Figure(figsize=(12, 3 * (2 + bool(inner))))
    rows = figure.subfigures(2 + bool(inner), 1)
    _draw_answer(rows[0], model, sample, pixels, engine)
    _draw_windows(rows[1], model, sample, pixels, engine)
    if inner:
        places = rows[2].subfigures(1, len(inner), squeeze=False)[0]
        for place, (draw, feature) in zip(places, inner, strict=True):
            window = sample.window(0, pixels, feature.window)
            draw(place, feature.running_on(engine.device, 1), window, feature.name)
    return figure


def _draw_answer(
    place: Any, model: Model, sample: Samples, pixels: np.ndarray, engine: Engine
) -> None:
    versions = blanked_versions(sample, pixels)
    given = contributions(model, versions, engine)
    widest = max(feature.window for feature in model.features)
    sees_all = any(feature.kind == "pooled" for feature in model.features)
    *shown, bars = place.subplots(1, len(versions) + 1, width_ratios=[*[1] * len(versions), 1.6])
    leading = np.argsort(-given[AS_IT_IS], kind="stable")[:4]
    for k, (ax, (name, version)) in enumerate(zip(shown, versions.items(), strict=True)):
        image = load_checked(version.images[0])
        ax.imshow(image if sees_all else version.window(0, image, widest))
        ax.set(xticks=[], yticks=[])
        ax.set_title(name.capitalize(), color=_COLOURS[k])
        heights = np.arange(len(leading)) + 0.2 * (k - (len(versions) - 1) / 2)
        bars.barh(heights, 100 * given[name][leading], 0.2, color=_COLOURS[k])
    bars.set_yticks(range(len(leading)), [str(model.classes[k])[:24] for k in leading])
    bars.set(title="Probability (%)", xlim=(0, 100), ylim=(len(leading) - 0.5, -0.5))
    if len(versions) > 1:
        bars.set_xlabel("A bar counts only as far as it\ndiffers from that of Neither")


def _draw_windows(
    place: Any, model: Model, sample: Samples, pixels: np.ndarray, engine: Engine
) -> None:
    place.suptitle("The model's windows, and its features on each", size=10)
    windowed = [feature for feature in model.features if feature.kind != "pooled"]
    shown = {}
    for size in sorted({feature.window for feature in windowed}):
        names = [feature.name for feature in windowed if feature.window == size]
        shown[", ".join(names)] = sample.window(0, pixels, size)
    for feature in (own for own in model.features if own not in windowed):
        scene, box = sample.scene(0, pixels)
        stride = feature.running_on(engine.device, 1).open().stride
        views = ImageViews(scene, side=feature.window, stride=stride).of(box)
        shown[f"{feature.name}: scene"] = _with_box(views.scene)
        if views.close_up:
            shown[f"{feature.name}: close-up"] = _with_box(views.close_up)
    for ax, name in zip(place.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        ax.imshow(shown[name])
        ax.set(xlabel=textwrap.fill(name, 32), xticks=[], yticks=[])


def _with_box(view: View) -> np.ndarray:
    near, far = np.rint(view.box * len(view.pixels)).astype(int).reshape(2, 2).tolist()
    return cv2.rectangle(view.pixels.copy(), near, far, (240, 228, 66))


def _draw_c1(place: Any, hmax: Hmax, window: np.ndarray, name: str) -> None:
    place.suptitle(f"C1 maps of {name}, finest and coarsest band", size=10)
    bands = hmax.c1(window)
    for axes, band in zip(place.subplots(2, 4), (bands[0], bands[-1]), strict=True):
        for ax, plane, line in zip(axes, band, "\N{EM DASH}/|\\", strict=True):
            ax.imshow(plane, "cividis", vmin=0, vmax=max(band.max(), 1e-6))
            ax.set(title=line, xticks=[], yticks=[])


def _draw_gist(place: Any, gist: Gist, window: np.ndarray, name: str) -> None:
    place.suptitle(f"The grids of {name}, each on its own scale", size=10)
    axes, grids = place.subplots(3, 12).ravel(), gist.transform([window]).reshape(-1, 4, 4)
    for ax in axes:
        ax.set_axis_off()
    for ax, grid, title in zip(axes, grids, MAP_NAMES, strict=False):
        ax.imshow(grid, "cividis", vmin=0, vmax=max(grid.max(), 1e-6))
        ax.set_title("\n".join(title.split(", ") if "," in title else title.split()), size=5, pad=2)
