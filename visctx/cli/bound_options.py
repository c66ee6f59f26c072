"""The arguments that `bound` and `rescore` share, and reading what they name."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from visctx.annotations.boxes import Boxes


class RuleName(StrEnum):
    coco = "coco"
    voc = "voc"


class LayoutName(StrEnum):
    xyxy = "xyxy"
    xywh = "xywh"
    cxcywh = "cxcywh"


Truth = Annotated[
    Path, typer.Argument(help="True boxes: COCO, VOC, YOLO, KITTI, text files or CSV.")
]
Detections = Annotated[Path, typer.Argument(help="A detector's scored boxes, in any such format.")]
Rule = Annotated[
    RuleName | None,
    typer.Option(help="Matching rule.  [default: coco for COCO and YOLO truth, else voc]"),
]
Images = Annotated[
    Path | None, typer.Option(help="Folder of the pictures, for sizes and unlabelled images.")
]
Sizes = Annotated[Path | None, typer.Option(help="CSV of image, width, height, for the same.")]
Groups = Annotated[
    Path | None, typer.Option(help="CSV of image, group. Frames of one video form one group.")
]
Split = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FILE|all",
        help="The images that the detector ran on: a split of the truth, or a list of names.  "
        "[default: the splits that have results]",
    ),
]
TruthLayout = Annotated[
    LayoutName | None, typer.Option(help="What a true box's four numbers are, if not the custom.")
]
DetectionLayout = Annotated[
    LayoutName | None, typer.Option(help="What a detection's four numbers are, if not the custom.")
]
ScoreColumn = Annotated[
    int | None, typer.Option(help="Where a six-column text file has its score: 2 or 6.")
]
Names = Annotated[Path | None, typer.Option(help="data.yaml or names file for numbered classes.")]
DetectionNames = Annotated[
    Path | None, typer.Option(help="The same for the detections, if their numbers differ.")
]


def value_of(choice: StrEnum | None) -> Any:
    return choice and choice.value


def read_both(
    truth: Path,
    detections: Path,
    truth_layout: LayoutName | None,
    detection_layout: LayoutName | None,
    score_column: int | None,
    names: Path | None,
    detection_names: Path | None,
) -> tuple["Boxes", "Boxes"]:
    from visctx.formats.reading import read_detections, read_truth

    true_boxes = read_truth(truth, layout=value_of(truth_layout), names=names)
    return true_boxes, read_detections(
        detections,
        layout=value_of(detection_layout),
        names=detection_names or names,
        score_column=score_column,
        classes=true_boxes.class_names,
        keypoints=true_boxes.keypoints,
    )


def pairing_options(
    rule: RuleName | None,
    images: Path | None,
    sizes: Path | None,
    groups: Path | None,
    split: str | None,
) -> dict[str, Any]:
    return {
        "rule": value_of(rule),
        "images": images,
        "sizes": sizes,
        "groups": groups,
        "split": split,
    }
