"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class DeviceName(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


class ImageView(StrEnum):
    stored = "stored"
    upright = "upright"


BoxesOn = Annotated[
    ImageView | None,
    typer.Option(help="Whether boxes were drawn before or after an image's EXIF rotation."),
]
Device = Annotated[DeviceName, typer.Option(help="Where features are computed.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="CPU cores to use.  [default: all]")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON and nothing else.")]
Force = Annotated[bool, typer.Option("--force", help="Also replace files that are not visctx's.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seed of every random draw.")]
DatasetFolder = Annotated[Path, typer.Argument(metavar="DATASET", help="A dataset's folder.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
Features = Annotated[
    str | None, typer.Option(help="Extractors and their windows, as in hmax256,gist512.")
]
Patches = Annotated[int, typer.Option(min=4, max=100_000, help="Size of the HMAX dictionary.")]
