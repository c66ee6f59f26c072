"""The folder that `visctx rescore validate --out` writes: a page, and the new detections."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from visctx.bounds.rescoring.validation import Validation
from visctx.bounds.sketches import largest_moves
from visctx.errors import InputError
from visctx.formats.files import plain_suffix
from visctx.formats.rewrite import write_scores
from visctx.metrics.coco_summary import AP_NAMES
from visctx.metrics.ranking import Ranking
from visctx.report.bound_figures import MAX_CLASSES, axes_by_class
from visctx.report.figures import BLACK, BLUE, GREY, new_figure, style
from visctx.report.folder import refuse_inputs_among, write_figures, write_tables
from visctx.report.page import write_page
from visctx.report.photographs import Photographs
from visctx.storage.atomic import claim_folder, write_json, write_text

_FIGURES = ("curves", "gains")
_RECORD = ".visctx-rescored"
_MOVES = 8  # in each direction


def rescored_name(detections: Path) -> str:
    """Return "rescored" with the suffix of a file of detections, or with none for a folder."""
    packed = ".gz" * (detections.suffix.lower() == ".gz")
    return "rescored" if detections.is_dir() else f"rescored{plain_suffix(detections)}{packed}"


def claim(folder: Path, detections: Path, inputs: Iterable[Path], *, force: bool = False) -> None:
    """Refuse a folder that is not a report's own, or in which writing would change an input."""
    names = ["index.html", "result.json", "classes.csv", rescored_name(detections)]
    names += [f"{name}.png" for name in _FIGURES]
    earlier = _earlier_detections(folder)
    inside = [path for own in earlier if own.is_dir() for path in own.rglob("*")]
    refuse_inputs_among([*(folder / name for name in names), *earlier, *inside], inputs)
    if folder.resolve().is_relative_to(detections.resolve()):
        raise InputError(f"{folder} lies inside the detections' folder. Choose a place outside it.")
    claim_folder(folder, "rescoring-report", force=force)


def _earlier_detections(folder: Path) -> list[Path]:
    """Return what the folder's last report wrote, which may have had another format."""
    record = folder / _RECORD
    name = Path(record.read_text("utf-8")).name if record.is_file() else ""
    return [folder / name] if name.startswith("rescored") and (folder / name).exists() else []


def write_rescoring_report(result: Validation, folder: Path) -> Path:
    """Write the report into a folder that `claim` has taken, and return the path of its page."""
    detections = result.matcher.joined.as_read
    rescored = rescored_name(Path(detections.origin))
    for earlier in _earlier_detections(folder):
        (shutil.rmtree if earlier.is_dir() else Path.unlink)(earlier)
    write_text(folder / _RECORD, rescored)
    write_scores(detections, result.scores, folder / rescored, force=True)
    write_tables(folder, {"classes": result.to_pandas()})
    write_json(folder / "result.json", result.to_dict())
    write_page(
        folder / "index.html",
        "rescoring.html",
        title="What rescoring gains for this detector",
        result=result,
        settings=result.settings,
        figures=write_figures(folder, _figures(result), _FIGURES),
        moves=largest_moves(result.matcher, result.scores, result.settings["iou"], _MOVES),
        drawn=Photographs(),
        rescored=rescored,
        ap_names=AP_NAMES,
        most_classes=MAX_CLASSES,
    )
    return folder / "index.html"


def _figures(result: Validation) -> Iterator[tuple[str, Figure]]:
    yield "curves", _curves(result)
    yield "gains", _gains(result)


@style()
def _curves(result: Validation) -> Figure:
    """Mean precision over the classes at each recall, before and after, and the difference."""
    recalls, ious = np.linspace(0, 1, 101), result.settings["fitted_ious"]
    matchers = result.matcher, result.matcher.reranked(result.scores)
    before, after = (Ranking(own, ious).mean_curve(recalls) for own in matchers)
    figure, (both, difference) = new_figure(9, 3.3, 1, 2)
    both.plot(recalls, before, color=GREY, label="before")
    both.plot(recalls, after, color=BLUE, label="after")
    both.set(xlabel="Recall", ylabel="Precision (%)", xlim=(0, 1), ylim=(0, 101))
    both.legend()
    difference.fill_between(recalls, after - before, color=BLUE, linewidth=0)
    difference.axhline(0, color=BLACK, linewidth=0.8)
    difference.set(xlabel="Recall", ylabel="Gain in precision (points)", xlim=(0, 1))
    return figure


@style()
def _gains(result: Validation) -> Figure:
    """Each class's gain with its interval. Of many classes, those at both ends are shown."""
    classes, half = sorted(result.fitted[2], key=lambda own: -own.gain), MAX_CLASSES // 2
    classes = classes[:half] + classes[half:][-half:]
    figure, axes = axes_by_class([own.name for own in classes], "Gain in AP")
    places = range(len(classes))
    axes.bar(places, [own.gain for own in classes], color=BLUE)
    lows, highs = [own.low for own in classes], [own.high for own in classes]
    axes.vlines(places, lows, highs, color=BLACK, linewidth=0.8)
    axes.axhline(0, color=BLACK, linewidth=0.8)
    return figure
