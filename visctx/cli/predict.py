"""``visctx predict``."""

from pathlib import Path
from typing import Annotated

import typer

from visctx import __version__
from visctx.cli import options
from visctx.cli.options import DeviceName, Json, ModelFile
from visctx.cli.output import print_json, print_table
from visctx.errors import InputError

app = typer.Typer()


@app.command()
def predict(
    model: ModelFile,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Images or folders.")],
    boxes: Annotated[
        Path | None, typer.Option(help="Annotations or detections whose boxes are classified.")
    ] = None,
    attend: Annotated[
        int | None, typer.Option(min=1, help="Classify this many of the most salient places.")
    ] = None,
    object_size: Annotated[
        float | None,
        typer.Option(min=1, help="Pixels across an attended object.  [default: as in training]"),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Folder for each image with its answers and its saliency.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="With --out, draw what moved each answer.")
    ] = False,
    device: options.Device = DeviceName.auto,
    jobs: options.Jobs = None,
    as_json: Json = False,
) -> None:
    """Classify whole images, given boxes, or the places that draw attention."""
    from visctx.extraction.engine import Engine
    from visctx.models import prediction
    from visctx.models.model import Model
    from visctx.storage.atomic import claim_folder

    if explain and not out:
        raise InputError("--explain draws figures. Give a folder for them with --out.")
    opened, engine = Model.load(model), Engine(device.value, jobs, cache=None)
    if out:
        claim_folder(out, prediction.KIND)
    result = prediction.predict(
        opened, images, boxes=boxes, attend=attend, object_size=object_size, engine=engine
    )
    if out:
        from visctx.report.explanation import write_explanations

        write_explanations(opened, result, out, explain=explain, engine=engine)
    records = result.to_dict()["predictions"]
    if as_json:
        print_json([{**record, "visctx_version": __version__} for record in records])
        return
    where = ["x", "y"] if boxes or attend else []
    rows = [
        [r["image"], str(r["label"]), f"{max(r['probabilities'].values()):.3f}"]
        + [round(r[axis]) for axis in where]
        for r in records
    ]
    print_table(["image", "label", "probability", *where], rows, left=(0, 1))
