"""The folder that `visctx bound --out` writes: a page, its figures, and tables."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from visctx.bounds.relations import GRID_RADIUS
from visctx.bounds.results import BoundResult, json_values
from visctx.metrics.coco_summary import AP_NAMES
from visctx.report import bound_figures as draw
from visctx.report.bound_advice import advice
from visctx.report.folder import refuse_inputs_among, write_figures, write_tables
from visctx.report.page import write_page
from visctx.report.photographs import Photographs
from visctx.storage.atomic import claim_folder, write_json

_FIGURES = ("beyond_chance", "search_gains", "cells", "frame", "cell_gains", "curves", "capacity")
_TABLES = ("classes", "cells", "cell_gains", "capacity")


def claim(folder: Path, inputs: Iterable[Path | None] = (), *, force: bool = False) -> None:
    """Refuse a folder that is not a report's own, or in which writing would replace an input."""
    files = [f"{name}.png" for name in _FIGURES] + [f"{name}.csv" for name in _TABLES]
    refuse_inputs_among((folder / name for name in ("index.html", "result.json", *files)), inputs)
    claim_folder(folder, "bound-report", force=force)


def write_bound_report(result: BoundResult, folder: str | Path) -> Path:
    """Write the report, and return the path of its page."""
    folder = Path(folder)
    claim(folder)
    figures = write_figures(folder, _figures(result), _FIGURES)
    tables = write_tables(folder, _tables(result))
    write_json(folder / "result.json", result.to_dict())
    write_page(
        folder / "index.html",
        "bound.html",
        title="What this detector gets wrong, and what context could add",
        result=result,
        settings=result.settings,
        figures=figures,
        tables=tables,
        advice=list(advice(result)),
        drawn=Photographs(),
        ap_names=AP_NAMES,
        error_names=draw.ERROR_NAMES,
        limits={"classes": draw.MAX_CLASSES, "panels": draw.MAX_PANELS},
    )
    return folder / "index.html"


def _figures(result: BoundResult) -> Iterator[tuple[str, Figure]]:
    rows = result.significant_first
    if result.settings["permutations"]:
        yield "beyond_chance", draw.beyond_chance(result)
    yield "search_gains", draw.search_gains(result)
    if helped := next((row for row in rows if row.best.relation), None):
        yield "cells", draw.ranked_cells(helped, relational=not result.settings["context"])
    if shown := next(((row.name, row.example) for row in rows if row.example), None):
        yield "frame", draw.spatial_grid(*shown)
    if rows[0].cell_gains is not None:
        yield "cell_gains", draw.cell_gains(rows[: draw.MAX_PANELS])
    yield "curves", draw.precision_recall(rows[: draw.MAX_PANELS])
    if any(row.capacity for row in rows):
        yield "capacity", draw.capacities(result)


def _tables(result: BoundResult) -> dict[str, pd.DataFrame]:
    cells, gains, capacity = [], [], []
    for row in result.ranked:
        best = row.best.cells
        rank = {cell: place for place, cell in enumerate(best.order.tolist(), 1)}
        for cell, (y, x) in enumerate(np.ndindex(best.tp.shape)):
            cells.append((row.name, y, x + 1, best.tp[y, x], best.fp[y, x], rank.get(cell)))
        if row.cell_gains is not None:
            grid = np.ndenumerate(row.cell_gains)
            gains += [(row.name, y - GRID_RADIUS, x - GRID_RADIUS, gain) for (y, x), gain in grid]
        for kind, found in row.capacity.items():
            capacity.append({"name": row.name, "error": kind, **json_values(found)})
    classes = result.to_pandas()
    columns = ["name", "context", "bin", "true", "false", "rank"]
    return {
        "classes": classes.loc[:, ~classes.columns.str.startswith("capacity.")],
        "cells": pd.DataFrame(cells, columns=columns).astype({"rank": "Int64"}),
        "cell_gains": pd.DataFrame(gains, columns=["name", "y", "x", "search_gain"]),
        "capacity": pd.json_normalize(capacity).dropna(axis=1, how="all"),
    }
