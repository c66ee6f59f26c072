"""``visctx dataset``: make datasets and look at them."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from visctx.cli.guards import check_output
from visctx.cli.options import BoxesOn, DatasetFolder, Force, Jobs, Json, Seed
from visctx.cli.output import print_json, print_result, print_table, say

if TYPE_CHECKING:
    from visctx.datasets.dataset import Dataset

app = typer.Typer(no_args_is_help=True, help="Make datasets and look at them.")


class Framing(StrEnum):
    native = "native"
    box = "box"
    whole = "whole"


def _describe(dataset: "Dataset", as_json: bool, *, by_class: bool = False) -> None:
    info = dataset.to_dict()
    if as_json:
        print_json(info)
        return
    splits = ", ".join(f"{name} {rows:,}" for name, rows in info["splits"].items())
    say(
        f"{info['rows']:,} rows, {len(info['classes'])} classes, {info['groups']:,} groups, "
        f"{info['framing']} framing: {splits}"
    )
    if by_class:
        rows = [[name, *counts.values()] for name, counts in info["counts"].items()]
        print_table(["class", *info["splits"]], rows)


def _claim(dataset: Path, force: bool) -> None:
    """Without `force`, the folder is claimed only once the source has been read."""
    from visctx.storage.atomic import claim_folder

    if force:
        claim_folder(dataset, "dataset", force=True)


@app.command("import")
def import_(
    source: Annotated[
        Path,
        typer.Argument(
            help="A folder per class, COCO, VOC, YOLO, LabelMe, CVAT, CSV or MegaDetector JSON."
        ),
    ],
    dataset: DatasetFolder,
    images: Annotated[Path | None, typer.Option(help="Folder of the annotated images.")] = None,
    boxes: Annotated[
        Path | None, typer.Option(help="MegaDetector JSON whose animals take their image's label.")
    ] = None,
    min_confidence: Annotated[
        float | None,
        typer.Option(help="Least confidence of MegaDetector's boxes.  [default: the file's own]"),
    ] = None,
    groups: Annotated[
        str | None,
        typer.Option(
            metavar="CSV|COLUMN|none",
            help="Images that stay in one split.  [default: videos, places, subfolders and copies]",
        ),
    ] = None,
    test_fraction: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Share held out.  [default: the source's split, or 0.2]"),
    ] = None,
    masks: Annotated[
        Path | None, typer.Option(help="Folder of masks, laid out like SOURCE.")
    ] = None,
    pattern: Annotated[
        str | None,
        typer.Option(help="Fields in file names: '{class}-i{item}-b{background}-{view}.png'."),
    ] = None,
    uniform: Annotated[
        str | None, typer.Option(help="The backgrounds that are flat colours, with commas between.")
    ] = None,
    framing: Annotated[Framing | None, typer.Option(help="How windows are cut.")] = None,
    boxes_on: BoxesOn = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Make a dataset from labelled images. The images stay where they are."""
    from visctx.datasets.importing import import_dataset

    _claim(dataset, force)
    made = import_dataset(
        source,
        dataset,
        images=images,
        boxes=boxes,
        min_confidence=min_confidence,
        groups=groups,
        masks=masks,
        pattern=pattern,
        uniform=None if uniform is None else [n.strip() for n in uniform.split(",") if n.strip()],
        framing=framing and framing.value,
        boxes_on=boxes_on and boxes_on.value,
        test_fraction=test_fraction,
        seed=seed,
        jobs=jobs,
    )
    _describe(made, as_json)


@app.command()
def render(
    dataset: DatasetFolder,
    seed: Seed = 0,
    write_images: Annotated[
        bool, typer.Option("--write-images", help="Also save the images as PNG files.")
    ] = False,
    classes: Annotated[int, typer.Option(help="From 2 to 10.")] = 10,
    items: Annotated[int, typer.Option(help="Per class: an even number up to 10.")] = 10,
    backgrounds: Annotated[int, typer.Option(help="Per class: 4, 8 or 12.")] = 12,
    views: Annotated[int, typer.Option(help="From 1 to 24.")] = 24,
    jobs: Jobs = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Make the rendered stand-in for Marat & Itti's database of toy vehicles."""
    from visctx.datasets.making import render_dataset

    size = {"classes": classes, "items": items, "backgrounds": backgrounds, "views": views}
    _claim(dataset, force)
    made = render_dataset(dataset, write_images=write_images, jobs=jobs, seed=seed, **size)
    _describe(made, as_json)


@app.command()
def compose(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE_DATASET", help="A dataset whose objects have masks.")
    ],
    dataset: DatasetFolder,
    items: Annotated[int, typer.Option(help="Per class, at most: an even number.")] = 24,
    backgrounds: Annotated[int, typer.Option(help="Per class: 4, 8 or 12.")] = 12,
    views: Annotated[int, typer.Option(help="From 1 to 8: four turns, then mirrored.")] = 2,
    leave_out: Annotated[
        list[str] | None, typer.Option(metavar="CLASS", help="Leave this class out. Repeatable.")
    ] = None,
    no_ground_from: Annotated[
        list[str] | None,
        typer.Option(metavar="IMAGE", help="Take no background from this image. Repeatable."),
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Put real objects on flat colours and on real backgrounds, in the study's four splits."""
    from visctx.datasets.making import compose_dataset

    _claim(dataset, force)
    made = compose_dataset(
        source,
        dataset,
        jobs=jobs,
        seed=seed,
        items=items,
        backgrounds=backgrounds,
        views=views,
        leave_out=leave_out or (),
        no_ground_from=no_ground_from or (),
    )
    _describe(made, as_json)


@app.command()
def info(dataset: DatasetFolder, as_json: Json = False) -> None:
    """Count a dataset's rows by class and split."""
    from visctx.datasets.dataset import Dataset

    _describe(Dataset.open(dataset), as_json, by_class=True)


@app.command()
def show(
    dataset: DatasetFolder,
    out: Annotated[Path, typer.Option(help="The image to write, .png or .jpg.")],
    split: Annotated[str, typer.Option(help="A split's name, or all.")] = "all",
    per_class: Annotated[int, typer.Option(min=1, max=100, help="Examples per class.")] = 8,
    window: Annotated[int, typer.Option(min=16, max=4096, help="Pixels around each object.")] = 320,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Draw a contact sheet of random examples, a column per class."""
    from visctx.datasets.dataset import Dataset
    from visctx.report.sheets import is_dataset_sheet, write_dataset_sheet

    opened = Dataset.open(dataset)
    check_output(out, "a contact sheet", is_dataset_sheet, force=force, inputs=opened.files())
    write_dataset_sheet(opened, out, split=split, per_class=per_class, window=window, seed=seed)
    print_result({"sheet": str(out)}, f"Wrote {out}", as_json=as_json)
