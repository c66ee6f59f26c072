"""The figures of a study, in the arrangement of Marat & Itti's Figures 2 to 6."""

import math
from collections.abc import Iterator
from itertools import cycle
from string import ascii_lowercase
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from visctx.datasets.design import CONTEXT
from visctx.datasets.samples import Windows
from visctx.experiments.plan import Pair
from visctx.experiments.study import Study
from visctx.report.evaluation import draw_confusion, side_for
from visctx.report.figures import BLACK, GREY, RED, SERIES, SKY, YELLOW, new_figure, style

_WINDOWS = ((256, RED), (512, YELLOW), (720, SKY))
_COLLAPSED: dict[str, Any] = {
    "marker": "x",
    "markersize": 9,
    "color": GREY,
    "linestyle": "",
    "gid": "collapsed",
}


def study_figures(study: Study) -> Iterator[tuple[str, Figure]]:
    """Each figure that the study's experiments allow, with the stem of its file name."""
    yield "figure2", examples(study)
    rows = {name: _where(study.results, experiment=name) for name in study.pairs}
    for kind in dict.fromkeys(row["test_background"] for row in rows.get("p-context", ())):
        shown = _where(rows["p-context"], test_background=kind)
        yield "figure3" if kind == CONTEXT else "figure4", curves(study, shown)
    for number, pairs in study.plan.panels.items() if "confusion" in rows else ():
        yield f"figure{number}", confusions(study, pairs)
    if "window" in rows:
        yield "window", windows(study, rows["window"])
    if found := study.to_dict()["parts_of_gain"]:
        yield "parts", parts(found)
    if "controls" in rows:
        yield "controls", controls(study, rows["controls"])
    if "bound" in rows:
        yield "bound", bound(study.to_dict()["bound"]["classes"])


def title_of(test_set: str) -> str:
    return test_set.replace("-", " ").capitalize()


def _where(rows: list[dict[str, Any]], **wanted: Any) -> list[dict[str, Any]]:
    return [row for row in rows if wanted.items() <= row.items()]


def _styles(study: Study) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each feature set, the same in every figure."""
    settings = study.plan.settings
    singles = cycle(SERIES)
    styles = {}
    for names in dict.fromkeys([*settings.sets, *settings.trio]):
        colour, marker = (BLACK, "P") if names == settings.combined else next(singles)
        styles["+".join(names)] = {"color": colour, "marker": marker, "markersize": 4}
    return styles


@style()
def examples(study: Study) -> Figure:
    design = study.plan.design
    rows = design.draw(design.full_context, 0)
    shown, rng = design.classes[:20], np.random.default_rng(design.seed)
    columns, lines = min(len(shown), 5), math.ceil(len(shown) / 5)
    figure, axes = new_figure(2.1 * columns, 2.3 * lines, lines, columns, squeeze=False)
    whole = design.dataset.framing == "whole"
    images = Windows(design.dataset.samples, 256 if whole else 720)
    for ax in axes.flat:
        ax.set_axis_off()
    for label, (name, ax) in enumerate(zip(shown, axes.flat, strict=False)):
        ax.imshow(images[rng.choice(rows[design.labels[rows] == label])])
        ax.set_title(f"({ascii_lowercase[label]}) {name[:24]}")
        for side, colour in () if whole else _WINDOWS:
            corner = (720 - side) / 2 - 0.5
            edge = Rectangle((corner, corner), side, side, fill=False, color=colour, linewidth=1.4)
            ax.add_patch(edge).set_clip_on(False)
    return figure


def _panels(study: Study, rows: list[dict[str, Any]]) -> tuple[Figure, dict[str, Any]]:
    names = list(dict.fromkeys(row["test_set"] for row in rows))
    width = max(3.5 * len(names), 6)
    figure, axes = new_figure(width, 4, 1, len(names), sharey=True, squeeze=False)
    for letter, name, ax in zip(ascii_lowercase, names, axes.flat, strict=False):
        ax.set(title=f"({letter}) {title_of(name)}", ylim=(0, 102))
        ax.axhline(100 / len(study.plan.design.classes), color=GREY, linestyle=":", linewidth=1)
    axes[0, 0].set_ylabel("Mean class accuracy (%)")
    return figure, dict(zip(names, axes.flat, strict=True))


def _legend(figure: Figure, ax: Any) -> None:
    handles, labels = ax.get_legend_handles_labels()
    if any(line.get_gid() == _COLLAPSED["gid"] for own in figure.axes for line in own.lines):
        handles, labels = [*handles, Line2D([], [], **_COLLAPSED)], [*labels, "collapsed"]
    figure.legend(handles, labels, loc="outside lower center", ncols=min(len(labels), 7))


def _columns(rows: list[dict[str, Any]], *keys: str) -> np.ndarray:
    return np.array([[row[key] for row in rows] for key in keys], float)


@style()
def curves(study: Study, rows: list[dict[str, Any]]) -> Figure:
    figure, panels = _panels(study, rows)
    for name, ax in panels.items():
        for features, line in _styles(study).items():
            if own := _where(rows, test_set=name, features=features):
                p, accuracy, low, high = _columns(own, "p_context", "accuracy", "low", "high")
                ax.plot(p, accuracy, label=features, **line)
                _cross_out_collapsed(ax, p, own)
                if tuple(features.split("+")) in study.plan.settings.trio:
                    ax.fill_between(p, low, high, color=line["color"], alpha=0.1, linewidth=0)
        ax.set_xlabel("p_context: training images in context (%)")
    figure.suptitle(f"Tested on {rows[0]['test_background']} backgrounds")
    _legend(figure, ax)
    return figure


def _points(ax: Any, x: Any, rows: list[dict[str, Any]], **line: Any) -> None:
    accuracy, low, high = _columns(rows, "accuracy", "low", "high")
    ax.errorbar(x, accuracy, np.maximum([accuracy - low, high - accuracy], 0), elinewidth=1, **line)
    _cross_out_collapsed(ax, x, rows)


def _cross_out_collapsed(ax: Any, x: Any, rows: list[dict[str, Any]]) -> None:
    accuracy, collapsed = _columns(rows, "accuracy", "collapsed")
    if (marked := collapsed > 0).any():
        ax.plot(np.asarray(x)[marked], accuracy[marked], **_COLLAPSED)


@style()
def windows(study: Study, rows: list[dict[str, Any]]) -> Figure:
    figure, panels = _panels(study, rows)
    kinds, styles = list(dict.fromkeys(row["test_background"] for row in rows)), _styles(study)
    for name, ax in panels.items():
        for k, (features, line) in enumerate(styles.items()):
            if own := _where(rows, test_set=name, features=features):
                offset = 0.8 * ((k + 0.5) / len(styles) - 0.5)
                x = [kinds.index(row["test_background"]) + offset for row in own]
                _points(ax, x, own, label=features, linestyle="", **line)
        ax.set_xticks(range(len(kinds)), [f"on {kind}" for kind in kinds])
    _legend(figure, ax)
    return figure


@style()
def confusions(study: Study, pairs: list[Pair]) -> Figure:
    classes = study.plan.design.classes
    side = side_for(len(classes))
    columns = min(len(pairs), 3 if side < 8 else 1)
    rows = math.ceil(len(pairs) / columns)
    figure, axes = new_figure(
        side * columns + 0.6, (side + 0.4) * rows, rows, columns, squeeze=False
    )
    for k, ((training, test), ax) in enumerate(zip(pairs, axes.flat, strict=False)):
        title = (
            f"({ascii_lowercase[k % 26]}) {'+'.join(training.features)}: "
            f"{study.scores.accuracy(training, test).value:.1f}%\n"
            f"p_context {training.p_context}, tested on {test.background}"
        )
        image = draw_confusion(ax, study.scores.matrix(training, test), classes, title)
    for ax in axes.flat[len(pairs) :]:
        ax.set_axis_off()
    figure.colorbar(image, ax=axes, shrink=0.6 / rows, label="Percent of the true class")
    return figure


@style()
def parts(rows: list[dict[str, Any]]) -> Figure:
    test_sets = list(dict.fromkeys(row["test_set"] for row in rows))
    shared = {"sharex": True, "sharey": True, "squeeze": False}
    figure, axes = new_figure(2 + 4 * len(test_sets), 3.2, 1, len(test_sets), **shared)
    kinds = ("ignoring_clutter", "Ignoring clutter", SKY), ("context_itself", "Context itself", RED)
    for ax, test_set in zip(axes.flat, test_sets, strict=True):
        own = _where(rows, test_set=test_set)
        for k, (key, label, colour) in enumerate(kinds):
            value, low, high = _columns([row[key] for row in own], "value", "low", "high")
            errors = np.maximum([value - low, high - value], 0)
            heights = np.arange(len(own)) + 0.36 * (k - 0.5)
            bars = ax.barh(heights, value, 0.36, xerr=errors, color=colour, label=label)
            for bar, row in zip(bars, own, strict=True):
                bar.set_alpha(0.3 if row[key]["not_testable"] else 1)
        ax.axvline(0, color=GREY, linewidth=1)
        ax.set_yticks(range(len(own)), [row["features"] for row in own])
        ax.set(title=title_of(test_set), xlabel="Points of accuracy", ylim=(len(own) - 0.5, -0.5))
    handles = [Rectangle((0, 0), 1, 1, color=colour, label=label) for _, label, colour in kinds]
    figure.legend(handles=handles, loc="outside lower center", ncols=2)
    return figure


@style()
def controls(study: Study, rows: list[dict[str, Any]]) -> Figure:
    rows = _where(rows, p_context=100, variant="standard", test_set=study.plan.main_test.test_set)
    figure, axes = new_figure(10.5, 4, 1, 3, sharey=True, width_ratios=(1.4, 1, 1))
    panels = {
        "(a) Background or object changed": (("incongruent", "no-object", "no-surround"), ""),
        "(b) Object blurred": (("blur",), "Deviation of the blur (pixels)"),
        "(c) Noise on the object": (("noise",), "Deviation of the noise (grey levels)"),
    }
    for ax, (title, (kinds, unit)) in zip(axes, panels.items(), strict=True):
        for k, names in enumerate(study.plan.settings.trio):
            features = "+".join(names)
            own = [r for r in _where(rows, features=features) if r["control"] in (None, *kinds)]
            line = _styles(study)[features] | {"linestyle": "-" if unit else ""}
            _points(ax, np.arange(len(own)) + 0.1 * (k - 1), own, label=features, **line)
        ticks = [str(row["level"]) if unit else row["control"] or "unchanged" for row in own]
        ax.set_xticks(range(len(own)), ticks)
        ax.set(title=title, xlabel=unit, ylim=(0, 102))
        ax.axhline(100 / len(study.plan.design.classes), color=GREY, linestyle=":", linewidth=1)
    axes[0].set_ylabel("Mean class accuracy (%)")
    _legend(figure, axes[0])
    return figure


@style()
def bound(classes: list[dict[str, Any]]) -> Figure:
    figure, ax = new_figure(10, 1.4 + 0.25 * len(classes))
    places = np.arange(len(classes))
    offered, chance, achieved = _columns(classes, "offered", "chance", "achieved")
    ax.barh(places, offered, 0.6, color=SKY, label="Offered by the best threshold on context")
    ax.plot(chance, places, "|", color=BLACK, markersize=12, label="Chance")
    ax.plot(achieved, places, "o", color=RED, label="Concatenation")
    ax.set_yticks(places, [row["name"][:30] for row in classes])
    ax.set(xlabel="Gain in bin-AP over the object classifier", ylim=(len(classes) - 0.5, -0.5))
    _legend(figure, ax)
    return figure
