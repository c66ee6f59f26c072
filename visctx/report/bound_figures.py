"""Figures of the bound analysis. Four follow Figures 1, 4, 5 and 6 of Barnea and Ben-Shahar."""

import math
from collections.abc import Sequence
from itertools import cycle
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from visctx.bounds.cells import Cells
from visctx.bounds.relations import CELL_HEIGHTS, GRID_RADIUS
from visctx.bounds.results import BoundResult, ClassResult, Example
from visctx.metrics.error_types import ERROR_TYPES
from visctx.report.figures import BLACK, BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, new_figure, style

MAX_CLASSES = 40  # along one axis
MAX_PANELS = 10
ERROR_NAMES = dict(zip(ERROR_TYPES, ("background", "other class", "localisation"), strict=True))


def _short(name: str) -> str:
    return name if len(name) <= 24 else name[:23] + "\N{HORIZONTAL ELLIPSIS}"


def axes_by_class(names: Sequence[str], label: str) -> tuple[Figure, Any]:
    """Return a figure with a place for each class along x, and `label` along y."""
    figure, axes = new_figure(min(max(6.5, 2 + 0.38 * len(names)), 10.5), 3.6)
    axes.set_xticks(range(len(names)), list(map(_short, names)), rotation=45, ha="right")
    axes.set(ylabel=label, xlim=(-0.7, len(names) - 0.3))
    return figure, axes


def _panels(count: int, width: float, height: float, **options: Any) -> tuple[Figure, Any]:
    columns = min(count, 5)
    rows = math.ceil(count / columns)
    size = (width * columns + 0.8, height * rows + 0.5)
    figure, axes = new_figure(*size, rows, columns, squeeze=False, **options)
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, axes.ravel()[:count]


def _legend(figure: Figure, axes: Any, columns: int = 4) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=columns)


@style()
def beyond_chance(result: BoundResult) -> Figure:
    """Each class's gain beyond chance, with a star where it is significant."""
    rows = result.significant_first[:MAX_CLASSES]
    figure, axes = axes_by_class([row.name for row in rows], "Bin-AP gain beyond chance")
    relational = not result.settings["context"]
    series = [("all objects" if relational else "best quantity", BLUE, [row.best for row in rows])]
    if relational:
        series.append(("other classes", ORANGE, [row.other_classes for row in rows]))
    width = 0.8 / len(series)
    for index, (label, colour, found) in enumerate(series):
        x = np.arange(len(rows)) - 0.4 + width * (index + 0.5)
        bars = axes.bar(x, [f.gain_beyond_chance for f in found], width, color=colour, label=label)
        axes.bar_label(bars, ["*" * finding.is_significant for finding in found], padding=-2)
    axes.axhline(0, color=BLACK, linewidth=0.8)
    _legend(figure, axes)
    return figure


@style()
def search_gains(result: BoundResult) -> Figure:
    """The paper's Figure 5, with the chance level added."""
    rows = _in_paper_order(result)
    figure, axes = axes_by_class([row.name for row in rows], "Search gain in bin-AP")
    levels, thin = (result, *result.other_ious), {"linewidth": 0.9, "markersize": 3}
    for level, colour in zip(levels, cycle((BLUE, GREEN, ORANGE, PURPLE, SKY)), strict=False):
        found = {row.name: row.best for row in level.classes}
        gains = [found[row.name].search_gain for row in rows]
        axes.plot(gains, "o-", color=colour, markersize=3, label=f"best context, IoU {level.iou:g}")
        if result.settings["permutations"]:
            chances = [found[row.name].chance for row in rows]
            axes.plot(chances, ".--", color=colour, label=f"chance, IoU {level.iou:g}", **thin)
    random = [row.random_gain for row in rows]
    axes.plot(random, ".-", color=BLACK, label="one random context", **thin)
    axes.set_ylim(bottom=0)
    _legend(figure, axes, 3)
    return figure


def _in_paper_order(result: BoundResult) -> list[ClassResult]:
    return sorted(result.significant_first[:MAX_CLASSES], key=lambda row: -row.best.search_gain)


@style()
def capacities(result: BoundResult) -> Figure:
    """The paper's Figure 6, with the chance level added."""
    rows = _in_paper_order(result)
    figure, axes = axes_by_class([row.name for row in rows], "Best accuracy, TP against FP (%)")
    for index, (kind, colour) in enumerate(zip(ERROR_TYPES, (BLUE, ORANGE, GREEN), strict=True)):
        found = [(x, row.capacity[kind]) for x, row in enumerate(rows) if kind in row.capacity]
        x = np.array([place for place, _ in found]) + 0.22 * (index - 1)
        accuracy = [capacity.accuracy for _, capacity in found]
        axes.plot(x, accuracy, "osD"[index], color=colour, markersize=4, label=ERROR_NAMES[kind])
        if result.settings["permutations"]:
            chances = [capacity.chance for _, capacity in found]
            axes.vlines(x, chances, accuracy, color=colour, linewidth=1)
            axes.plot(x, chances, "_", color=colour, markersize=5)
    if result.settings["permutations"]:
        axes.plot([], [], "_", color=BLACK, label="chance")
    axes.set_ylim(49, 101)
    _legend(figure, axes)
    return figure


@style()
def ranked_cells(row: ClassResult, *, relational: bool) -> Figure:
    """The paper's Figure 1: one class's cells, without and with context, and their best order."""
    sides = len(row.best.cells.tp)
    shape = {"height_ratios": [1, sides], "sharex": True}
    figure, (upper, lower) = new_figure(9, 1.7 + 0.62 * (1 + sides), 2, 1, **shape)
    names = ["does not hold", "holds"] if relational else ["lowest", *[""] * (sides - 2), "highest"]
    for axes, cells, labels in (
        (upper, row.baseline_cells, ["all"]),
        (lower, row.best.cells, names),
    ):
        size = cells.tp + cells.fp
        share = np.where(size > 0, cells.tp / np.maximum(size, 1), np.nan)
        image = axes.imshow(share, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_yticks(range(len(labels)), labels)
        rank = {cell: f"#{place}\n" for place, cell in enumerate(cells.order.tolist(), 1)}
        for cell, (y, x) in enumerate(np.ndindex(size.shape) if size.shape[1] <= 20 else ()):
            text = f"{rank.get(cell, '')}{cells.tp[y, x]} / {cells.fp[y, x]}"
            colour = "white" if share[y, x] > 0.6 else BLACK
            axes.text(x, y, text, ha="center", va="center", fontsize=7, color=colour)
    upper.set_title(f"{_short(row.name)} without context: bin-AP {row.best.baseline:.1f}")
    lower.set_title(fill(f'With "{row.best.in_words}": bin-AP {row.best.bound:.1f}', 110))
    lower.set_xticks(range(size.shape[1]), range(1, size.shape[1] + 1))
    lower.set_xlabel("Confidence bin, most confident first")
    figure.colorbar(image, ax=[upper, lower], label="Share of true positives")
    return figure


@style()
def spatial_grid(name: str, example: Example) -> Figure:
    """The paper's Figure 4: the grid of cells around one real detection."""
    figure, axes = new_figure(5.6, 5.4)
    centre = np.tile((example.box[:2] + example.box[2:]) / 2, 2)
    unit = CELL_HEIGHTS * (example.box[3] - example.box[1])

    def draw(box: np.ndarray, colour: str, width: float) -> None:
        left, top, right, bottom = (box - centre) / unit
        outline: Any = {"fill": False, "edgecolor": colour, "linewidth": width}
        axes.add_patch(Rectangle((left, top), right - left, bottom - top, **outline))

    y, x = example.relation.cell or (0, 0)
    axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, color=ORANGE, alpha=0.25, linewidth=0))
    for box, label in zip(example.objects, example.names, strict=True):
        point = ((box[:2] + box[2:]) / 2 - centre[:2]) / unit
        named = label == example.relation.name and (np.floor(point + 0.5) == (x, y)).all()
        draw(box, BLUE if named else GREY, 1.4 if named else 0.7)
        axes.plot(*point, ".", color=BLUE if named else GREY)
    draw(example.box, GREEN, 2)
    edge = GRID_RADIUS + 0.5
    axes.set(xlim=(-edge, edge), ylim=(edge, -edge), aspect="equal", xlabel="x", ylabel="y")
    axes.set_xticks(np.arange(-edge, edge + 1), minor=True)
    axes.set_yticks(np.arange(-edge, edge + 1), minor=True)
    axes.grid(which="minor", color="#d0d0d0")
    axes.set_title(fill(f"Detected {name} in {example.image}: {example.relation}", 70))
    return figure


@style()
def cell_gains(rows: Sequence[ClassResult]) -> Figure:
    """Per class, the gain of the best single relation in each cell of the grid."""
    figure, panels = _panels(len(rows), 1.9, 1.95)
    grids = [row.cell_gains for row in rows if row.cell_gains is not None]
    edge, top = GRID_RADIUS + 0.5, max(np.max(grids), 0.01)
    ticks = (-GRID_RADIUS, 0, GRID_RADIUS)
    for axes, row, grid in zip(panels, rows, grids, strict=True):
        image = axes.imshow(grid, vmin=0, vmax=top, extent=(-edge, edge, edge, -edge))
        axes.set(title=_short(row.name), xticks=ticks, yticks=ticks)
    figure.colorbar(image, ax=panels, label="Search gain in bin-AP", aspect=30)
    return figure


@style()
def precision_recall(rows: Sequence[ClassResult]) -> Figure:
    """Per class, the curve over the cells in their best order, without and with context."""
    figure, panels = _panels(len(rows), 1.9, 1.75)
    ticks = (0, 0.5, 1)
    for axes, row in zip(panels, rows, strict=True):
        without, best = (_steps(c, row.positives) for c in (row.baseline_cells, row.best.cells))
        axes.stairs(*without, color=GREY, label="without context")
        axes.stairs(*best, color=BLUE, label="with the best context")
        axes.set(title=_short(row.name), xlim=(0, 1), ylim=(0, 1.03), xticks=ticks, yticks=ticks)
    figure.supxlabel("Recall", fontsize=9)
    figure.supylabel("Precision", fontsize=9)
    _legend(figure, panels[0], min(len(rows), 2))
    return figure


def _steps(cells: Cells, positives: int) -> tuple[np.ndarray, np.ndarray]:
    """Return precision per cell and recall at the cells' edges. The area below is the bin-AP."""
    if not len(cells.order):
        return np.zeros(1), np.zeros(2)
    tp, fp = (np.cumsum(c.ravel()[cells.order]) for c in (cells.tp, cells.fp))
    return tp / (tp + fp), np.append(0, tp) / positives
