"""The arguments that `bound` and `rescore` share, and reading what they name."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from visctx.annotations.boxes import Boxes


class LayoutName(StrEnum):
    xyxy = "xyxy"
    xywh = "xywh"
    cxcywh = "cxcywh"


Truth = Annotated[
    Path, typer.Argument(help="The ground truth: COCO, VOC, YOLO, KITTI, text files or CSV.")
]
Detections = Annotated[Path, typer.Argument(help="A detector's scored boxes, in any such format.")]
Rule = Annotated[
    str | None,
    typer.Option(
        metavar="coco|voc",
        help="Matching rule.  [default: coco for COCO and YOLO ground truth, else voc]",
    ),
]
Images = Annotated[
    Path | None, typer.Option(help="Folder of the images, for their sizes and unlabelled ones.")
]
Sizes = Annotated[Path | None, typer.Option(help="CSV of image, width, height; replaces --images.")]
Groups = Annotated[
    Path | None, typer.Option(help="CSV of image, group. Frames of one video form one group.")
]
Split = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FILE|all",
        help="The images that the detector ran on: a declared split, or a list of names.  "
        "[default: the splits that have results]",
    ),
]
Layout = Annotated[
    LayoutName | None,
    typer.Option(help="What a box's four numbers mean.  [default: the format's convention]"),
]
ScoreColumn = Annotated[
    int | None, typer.Option(help="Where a six-column text file has its score: 2 or 6.")
]
Names = Annotated[Path | None, typer.Option(help="data.yaml or names file for numbered classes.")]
DetectionNames = Annotated[
    Path | None, typer.Option(help="Names file for the detections, if their numbering differs.")
]


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The options that say how to read, join and match ground truth and detections."""

    rule: Rule = None
    images: Images = None
    sizes: Sizes = None
    groups: Groups = None
    split: Split = None
    names: Names = None
    detection_names: DetectionNames = None
    truth_layout: Layout = None
    detection_layout: Layout = None
    score_column: ScoreColumn = None

    def read(self, truth: Path, detections: Path) -> tuple["Boxes", "Boxes"]:
        from visctx.formats.reading import read_detections, read_truth

        truth_boxes = read_truth(truth, layout=value_of(self.truth_layout), names=self.names)
        return truth_boxes, read_detections(
            detections,
            layout=value_of(self.detection_layout),
            names=self.detection_names or self.names,
            score_column=self.score_column,
            classes=truth_boxes.class_names,
            keypoints=truth_boxes.keypoints,
        )

    @property
    def keywords(self) -> dict[str, Any]:
        """The options that `context_bound` and the rescoring functions take by the same names."""
        return {key: getattr(self, key) for key in ("rule", "images", "sizes", "groups", "split")}


def with_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command one option per field of `Inputs`, and pass them to it as `inputs`."""

    @wraps(command)
    def run(**options: Any) -> None:
        shared = {field.name: options.pop(field.name) for field in fields(Inputs)}
        command(inputs=Inputs(**shared), **options)

    # Typer finds a command's options in its signature and annotations.
    parameters = {**inspect.signature(command).parameters, **inspect.signature(Inputs).parameters}
    del parameters["inputs"]
    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: item.annotation for name, item in parameters.items()}
    return run


def value_of(choice: StrEnum | None) -> Any:
    return choice and choice.value
