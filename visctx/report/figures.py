"""Figures in one style, drawn without pyplot and so without a display."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.transforms import Bbox

from visctx.report.figure_text import NOTE_HEIGHT, make_legible
from visctx.report.fonts import Key, write_key
from visctx.storage.atomic import write_bytes

#: Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW, BLACK = COLOURS = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442", "#000000",
)  # fmt: skip
GREY = "#8A8A8A"
#: Colours and markers for curves, with related hues side by side.
SERIES = tuple(zip((BLUE, SKY, PURPLE, RED, ORANGE, GREEN), "ov^sD<", strict=True))

_STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # TrueType, since journals refuse Type 3
    "savefig.dpi": 150,
    "text.parse_math": False,  # a "$" in a class name stays a dollar sign
}


@contextmanager
def style() -> Iterator[None]:
    """Apply the style. Decorate each function that draws with ``@style()``."""
    with mpl.rc_context(_STYLE):
        yield


@style()
def new_figure(
    width: float, height: float, rows: int = 1, columns: int = 1, **subplots: Any
) -> tuple[Figure, Any]:
    """Return a figure of a size in inches, and its axes as `Figure.subplots` gives them."""
    figure = Figure(figsize=(width, height))
    return figure, figure.subplots(rows, columns, **subplots)


@style()
def figure_bytes(figure: Figure, kind: str = "png") -> bytes:
    """Return a figure as a PNG or a PDF file, with every name legible."""
    stream, has_key = io.BytesIO(), bool(make_legible(figure))
    width, height = figure.get_size_inches()
    with_note = Bbox.from_extents(0, -NOTE_HEIGHT, width, height) if has_key else None
    # Without a date, the same figure gives the same bytes.
    metadata = {"CreationDate": None} if kind == "pdf" else None
    figure.savefig(stream, format=kind, metadata=metadata, bbox_inches=with_note)
    return stream.getvalue()


def save_figure(figure: Figure, path: Path, numbers: Key | None = None) -> bytes:
    """Write a figure, and its key if names became numbers. Return the figure's file content.

    Figures that are given the same `numbers` use the same number for a name.
    """
    key = make_legible(figure, numbers)
    content = figure_bytes(figure, path.suffix[1:])
    write_bytes(path, content)
    write_key(path, key)
    return content
