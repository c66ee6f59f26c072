"""``visctx predict``."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from visctx import __version__
from visctx.cli import options
from visctx.cli.options import DeviceName, Json, ModelFile
from visctx.cli.output import print_json, print_table
from visctx.errors import InputError

logger = logging.getLogger(__name__)

app = typer.Typer()


@app.command()
def predict(
    model: ModelFile,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Images or folders.")],
    boxes: Annotated[
        Path | None, typer.Option(help="Annotations or detections whose boxes are classified.")
    ] = None,
    min_confidence: Annotated[
        float | None,
        typer.Option(help="Least score of those boxes.  [default: MegaDetector's own, else any]"),
    ] = None,
    attend: Annotated[
        int | None, typer.Option(min=1, help="Classify this many of the most salient places.")
    ] = None,
    object_size: Annotated[
        float | None,
        typer.Option(min=1, help="Pixels across an attended object.  [default: as in training]"),
    ] = None,
    crops: Annotated[
        bool, typer.Option("--crops", help="Each image is cropped to one object.")
    ] = False,
    boxes_on: options.BoxesOn = None,
    out: Annotated[
        Path | None, typer.Option(help="Folder for each image with its answers and its saliency.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="With --out, draw what moved each answer.")
    ] = False,
    backbone: options.MovedBackbone = None,
    device: options.Device = DeviceName.auto,
    jobs: options.Jobs = None,
    force: options.Force = False,
    as_json: Json = False,
) -> None:
    """Classify whole images, given boxes, or the places that draw attention."""
    from visctx.extraction.engine import Engine
    from visctx.models import prediction
    from visctx.models.model import Model
    from visctx.storage.atomic import claim_folder

    if explain and not out:
        raise InputError("--explain draws figures. Give a folder for them with --out.")
    opened, engine = Model.load(model, backbone=backbone), Engine(device.value, jobs, cache=None)
    if opened.object_size and not (boxes or attend or crops):
        raise InputError(
            f"{model} classifies objects in boxes, and none are given. Give --boxes FILE, or "
            "--attend N to look for objects, or --crops if each image is cropped to one object."
        )
    if out:
        claim_folder(out, prediction.KIND, force=force)
    result = prediction.predict(
        opened,
        images,
        boxes=boxes,
        min_confidence=min_confidence,
        attend=attend,
        object_size=object_size,
        crops=crops,
        boxes_on=boxes_on and boxes_on.value,
        engine=engine,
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
    header = ["image", "label", "probability", *where]
    if unfamiliar := sum(bool(record["unfamiliar"]) for record in records):
        header.append("note")
        for row, record in zip(rows, records, strict=True):
            row.append("unfamiliar" if record["unfamiliar"] else "")
    print_table(header, rows, left=(0, 1))
    if unfamiliar:
        logger.warning(
            f"{unfamiliar} of {len(rows)} are unfamiliar: they are unlike the training images, so "
            "their labels and probabilities mean little."
        )
