"""An audit's figures: the classes that lean most on context, and the sweeps."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from visctx.report.figures import BLUE, GREY, ORANGE, new_figure, style

_MOST_CLASSES = 20
# Each panel has its title, its axis, and its curves as (sweep, condition at level 0, legend).
_PANELS: Any = (
    ("How far does context reach?", "Visible surround, in boxes", [("extent", None, None)]),
    (
        "Does context help a blurred object?",
        "Blur, in % of the object's side",
        [
            ("object-blur", "original", "in context"),
            ("object-blur-alone", "object-only", "on grey"),
        ],
    ),
    (
        "Is coarse context enough?",
        "Blur of the context, in % of the image's side",
        [("context-blur", "original", None)],
    ),
    ("What does a shifted box cost?", "Shift, in % of the box", [("shift", "original", None)]),
)


@style()
def classes_figure(summary: dict[str, Any]) -> Figure:
    """Draw both contrasts of the classes whose background gap is surest to be large."""

    def surely(row: dict[str, Any]) -> tuple[float, float]:
        lows = row["background_gap"]["low"], row["context_gain"]["low"]
        return -101 if lows[0] is None else lows[0], lows[1]

    rows = sorted(summary["classes"], key=surely, reverse=True)[:_MOST_CLASSES]
    figure, panels = new_figure(8, 1.1 + 0.24 * len(rows), 1, 2, sharey=True, sharex=True)
    for axes, name in zip(panels, ("background_gap", "context_gain"), strict=True):
        for height, own in enumerate(row[name] for row in rows):
            if own["rows"]:
                colour = BLUE if own["significant"] else GREY
                axes.plot([own["low"], own["high"]], [height] * 2, color=colour)
                axes.plot(own["value"], height, "o", color=colour, markersize=4)
        axes.axvline(0, color="black", linewidth=0.6)
        axes.set(xlabel=f"{name.replace('_', ' ').capitalize()}, in points")
    panels[0].set_yticks(range(len(rows)), [f"{row['name'][:28]} ({row['rows']})" for row in rows])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    return figure


@style()
def sweeps_figure(summary: dict[str, Any]) -> Figure:
    figure, panels = new_figure(8, 5.6, 2, 2, sharey=True)
    anchors = {row["name"]: row for row in summary["sweeps"] if row["level"] is None}
    for axes, (title, axis, curves) in zip(panels.ravel(), _PANELS, strict=True):
        for (name, anchor, legend), colour in zip(curves, (BLUE, ORANGE), strict=False):
            rows = [anchors[anchor] | {"level": 0}] if anchor else []
            rows += [row for row in summary["sweeps"] if row["name"] == name]
            levels, accuracy, low, high = np.array(
                [[row[key] for key in ("level", "accuracy", "low", "high")] for row in rows]
            ).T
            axes.plot(levels, accuracy, "o-", color=colour, label=legend, markersize=4)
            axes.fill_between(levels, low, high, color=colour, alpha=0.12, linewidth=0)
            axes.set_xticks(levels, [f"{level:g}" for level in levels])
        for (name, row), line in zip(anchors.items(), ("--", ":"), strict=True):
            legend = name if axes is panels[0, 0] else None
            axes.axhline(row["accuracy"], color=GREY, linestyle=line, linewidth=1, label=legend)
        axes.set(title=title, xlabel=axis, ylim=(0, 102))
    panels[0, 0].set_xscale("log")
    panels[0, 0].set_xticks([1, 1.5, 2, 4, 8], ["1", "1.5", "2", "4", "8"])
    panels[0, 0].minorticks_off()
    for axes in panels[0]:
        axes.legend()
    for axes in panels[:, 0]:
        axes.set_ylabel("Mean class accuracy (%)")
    return figure
