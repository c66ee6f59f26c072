"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class DeviceName(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


class ScalingName(StrEnum):
    block = "block"
    value = "value"


class ImageView(StrEnum):
    stored = "stored"
    upright = "upright"


BoxesOn = Annotated[
    ImageView | None,
    typer.Option(help="Whether boxes were drawn before or after an image's EXIF rotation."),
]


def _check_jobs(jobs: int | None) -> int | None:
    if jobs == 0:
        raise typer.BadParameter("give a number of cores, -1 for all, or -2 for all but one.")
    return jobs


Device = Annotated[DeviceName, typer.Option(help="Where features are computed.")]
Jobs = Annotated[
    int | None,
    typer.Option(callback=_check_jobs, help="CPU cores to use; -2 is all but one.  [default: all]"),
]
Scaling = Annotated[
    ScalingName | None,
    typer.Option(
        help="Scale each feature by one number, or standardise each of its values.  "
        "[default: block; the preset tuned chooses]"
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON and nothing else.")]
Force = Annotated[bool, typer.Option("--force", help="Also replace files that are not visctx's.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seed of every random draw.")]
DatasetFolder = Annotated[Path, typer.Argument(metavar="DATASET", help="A dataset's folder.")]
TestedSplit = Annotated[
    str | None, typer.Option(help="A split's name, or all.  [default: test or all-new]")
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
Features = Annotated[
    str | None, typer.Option(help="Extractors and their windows, as in hmax256,gist512.")
]
Patches = Annotated[int, typer.Option(min=4, max=100_000, help="Size of the HMAX dictionary.")]
Backbone = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FOLDER",
        help="The pretrained network of the preset deep, and of features such as backbone256.  "
        "[default: facebook/dinov2-small]",
    ),
]
MovedBackbone = Annotated[
    str | None,
    typer.Option(metavar="NAME|FOLDER", help="Where the model's network is, if it has moved."),
]
