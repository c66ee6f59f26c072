"""Figures in one style, drawn without pyplot and so without a display."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from warnings import catch_warnings, filterwarnings

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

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
    "savefig.dpi": 150,
    "text.parse_math": False,  # a "$" in a class name stays a dollar sign
}


@contextmanager
def style() -> Iterator[None]:
    """Apply the style. Decorate each function that draws with ``@style()``."""
    with mpl.rc_context(_STYLE), catch_warnings():
        filterwarnings("ignore", "Glyph .* missing from")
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
    stream = io.BytesIO()
    # Without a date, the same figure gives the same bytes.
    figure.savefig(stream, format=kind, metadata={"CreationDate": None} if kind == "pdf" else None)
    return stream.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    write_bytes(path, figure_bytes(figure))
