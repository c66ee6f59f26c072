"""The arguments that `bound` and `rescore` share, and reading what they name."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from visctx.cli.options import Jobs, Seed
from visctx.errors import InputError

Detections = Annotated[Path, typer.Argument(help="A detector's scored boxes, in any such format.")]
LayoutName = StrEnum("LayoutName", ["xyxy", "xywh", "cxcywh"])


def option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar)


Layout = Annotated[LayoutName | None, option("What a box's numbers mean.  [default: by format]")]
ScoreColumn = Annotated[int | None, option("Where a six-column text file has its score: 2 or 6.")]
_RULE = "Matching rule.  [default: the benchmark's own; coco for YOLO; else voc]"
_CAP = "Detections that count per image and class (lvis: per image).  [default: by rule]"
_SPLIT = "The images that the detector ran on.  [default: the declared splits that have results]"
_GROUPS = "Images that belong together.  [default: found videos, places and copies]"
_CLASS_MAP = "A detected class and the ground-truth class that it means. Repeatable."


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """Ground truth and detections, with the options for reading, joining and matching them."""

    truth: Annotated[
        Path, typer.Argument(help="Ground truth: COCO, VOC, YOLO, KITTI, LabelMe, CVAT, text, CSV.")
    ]
    detections: Detections
    rule: Annotated[str | None, option(_RULE, "coco|voc|lvis|kitti")] = None
    max_detections: Annotated[int | None, option(_CAP, "N")] = None
    images: Annotated[Path | None, option("Image folder, for sizes and unlabelled images.")] = None
    sizes: Annotated[Path | None, option("CSV with columns image, width, height.")] = None
    groups: Annotated[Path | None, option(_GROUPS, "CSV|COLUMN|none")] = None
    split: Annotated[str | None, option(_SPLIT, "NAME|FILE|all|detected")] = None
    class_map: Annotated[list[str] | None, option(_CLASS_MAP, "DETECTED=TRUE")] = None
    names: Annotated[Path | None, option("data.yaml or names file for numbered classes.")] = None
    detection_names: Annotated[Path | None, option("The detector's own names file.")] = None
    truth_layout: Layout = None
    detection_layout: Layout = None
    score_column: ScoreColumn = None
    seed: Seed = 0
    jobs: Jobs = None

    @property
    def paths(self) -> list[Path]:
        """The files and folders that are read, and so must not be written."""
        return [value for value in vars(self).values() if isinstance(value, Path)]

    def read(self) -> dict[str, Any]:
        """Read both sides. Return the arguments for `context_bound` or a rescoring function."""
        from visctx.formats.reading import read_detections, read_truth

        class_map = parse_class_map(self.class_map or ())
        truth = read_truth(self.truth, layout=value_of(self.truth_layout), names=self.names)
        detections = read_detections(
            self.detections,
            layout=value_of(self.detection_layout),
            names=self.detection_names or self.names,
            score_column=self.score_column,
            classes=[*truth.class_names, *class_map],
            keypoints=truth.keypoints,
        )
        passed_on = ("rule", "max_detections", "images", "sizes", "groups", "split", "seed", "jobs")
        read = {"truth": truth, "detections": detections, "class_map": class_map}
        return read | {name: vars(self)[name] for name in passed_on}


def parse_class_map(given: Iterable[str]) -> dict[str, str]:
    """Read pairs such as ``mug=cup``. One option may hold several, separated by commas."""
    pairs = {}
    for text in given:
        for pair in text.split(",") if text.count("=") > 1 else [text]:
            old, _, new = (part.strip() for part in pair.partition("="))
            if not (old and new):
                raise InputError(f"--class-map is {text}. Give two class names, as in mug=cup.")
            pairs[old] = new
    return pairs


def with_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command one parameter per field of `Inputs`, and pass them to it as `inputs`."""

    @wraps(command)
    def run(**options: Any) -> None:
        shared = {field.name: options.pop(field.name) for field in fields(Inputs)}
        command(inputs=Inputs(**shared), **options)

    # Typer finds a command's options in its signature and annotations.
    own = [p for name, p in inspect.signature(command).parameters.items() if name != "inputs"]
    both = [*inspect.signature(Inputs).parameters.values(), *own]
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in both]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def value_of(choice: StrEnum | None) -> Any:
    return choice and choice.value
