"""A detection among the boxes of its image, as a page shows it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.metrics.matching import Matcher
from visctx.metrics.rules import IGNORED, TP

_MOST_NEIGHBOURS = 20


@dataclass(frozen=True, kw_only=True, eq=False)
class Sketch:
    """All boxes are corners, in the units of `size`."""

    image: str
    file: Path | None
    size: np.ndarray  # width and height; where they are unknown, those that hold the boxes
    box: np.ndarray
    neighbours: np.ndarray
    names: list[str]  # of the neighbours
    is_marked: np.ndarray  # the neighbours that the caption speaks of
    is_true: bool
    caption: str

    @classmethod
    def of(
        cls,
        boxes: Boxes,
        rows: np.ndarray,
        *,
        image: int,
        box: np.ndarray,
        marked: np.ndarray,
        is_true: bool,
        caption: str,
    ) -> "Sketch":
        """Show `box` among the `marked` rows of `boxes`, and the first few other `rows`."""
        rows = np.concatenate([marked, rows[~np.isin(rows, marked)]])[:_MOST_NEIGHBOURS]
        size = np.ones(2) if boxes.relative else boxes.image_sizes[image]
        if np.isnan(size).any():
            size = np.maximum(np.vstack([boxes.xyxy[rows], box])[:, 2:].max(axis=0), 1)
        return cls(
            image=boxes.image_names[image],
            file=boxes.image_files[image],
            size=size,
            box=box,
            neighbours=boxes.xyxy[rows],
            names=[boxes.class_names[k] for k in boxes.label[rows]],
            is_marked=np.isin(rows, marked),
            is_true=is_true,
            caption=caption,
        )


def of_different_images(rows: np.ndarray, image: np.ndarray, boxes: Boxes) -> np.ndarray:
    """Keep the first of `rows` in each `image`, in order, but prefer images that are at hand."""
    lacks_file = np.array([file is None for file in boxes.image_files], bool)
    rows = rows[np.sort(np.unique(image[rows], return_index=True)[1])]
    return rows[np.argsort(lacks_file[image[rows]], kind="stable")]


def largest_moves(
    matcher: Matcher, scores: np.ndarray, iou: float, count: int
) -> dict[str, list[Sketch]]:
    """Show the detections that rose and fell most, of different images, whether rightly or not."""
    detections, tp_labels = matcher.joined.detections, matcher.reranked(scores).tp_labels(iou)
    move, moves = (scores - detections.scores) * (tp_labels != IGNORED), {}
    for direction, change in {"rose": move, "fell": -move}.items():
        rows = np.argsort(-change, kind="stable")[: np.count_nonzero(change > 0)]
        rows = of_different_images(rows, detections.image, detections)[:count]
        moves[direction] = [
            _move(detections, row, scores[row], tp_labels[row] == TP) for row in rows
        ]
    return moves


def _move(detections: Boxes, row: int, score: float, is_true: bool) -> Sketch:
    others = np.flatnonzero(detections.image == detections.image[row])
    others = others[np.argsort(-detections.scores[others], kind="stable")]
    others, name = others[others != row], detections.class_names[detections.label[row]]
    return Sketch.of(
        detections,
        others[:8],
        image=detections.image[row],
        box=detections.xyxy[row],
        marked=others[:3],
        is_true=is_true,
        caption=f"{name}: {detections.scores[row]:.2g} to {score:.2g}",
    )
