"""Datasets in the study's design: rendered from a seed, or composed from real objects."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from visctx import progress
from visctx.backend.threads import ordered_map
from visctx.datasets import composed, rendered
from visctx.datasets.dataset import OUTLINES, Dataset
from visctx.datasets.masks import outline_mask, read_mask
from visctx.errors import InputError
from visctx.formats.files import read_text
from visctx.formats.images import read_header, read_image, write_image
from visctx.storage.atomic import claim_folder, refuse_overwriting


def render_dataset(
    folder: Path | str, *, write_images: bool = False, jobs: int | None = None, **size: Any
) -> Dataset:
    """Write the manifest of a rendered database. Its frames are drawn when they are needed.

    `size` sets `seed`, `classes`, `items`, `backgrounds` and `views`; the defaults give the
    paper's 28,800 frames. `write_images` also saves them, and resumes where it stopped.
    """
    recipe = rendered.RenderRecipe(**size)
    table = rendered.manifest(recipe)
    if write_images:
        # Seed and version are in the path, so that frames of another recipe are never kept.
        table["image"] = [
            f"images/v{rendered.VERSION}-seed{recipe.seed}/{label}/{item}_{ground}_{view:02d}.png"
            for label, item, ground, view in table[["label", "item", "background", "view"]].values
        ]
    settings = {"kind": "rendered", "version": rendered.VERSION, **asdict(recipe)}
    dataset = Dataset(Path(folder), table, "native", settings).save()
    if write_images:
        paths = [dataset.path(name) for name in table["image"]]
        missing = [row for row, path in enumerate(paths) if not path.exists()]

        def write(row: int) -> None:
            write_image(paths[row], dataset.subjects.pictures[row].load())

        with progress.task("Writing images", len(missing)) as advance:
            for _ in ordered_map(write, missing, jobs):
                advance(1)
    return dataset


def compose_dataset(source: Dataset, folder: Path | str, **recipe: Any) -> Dataset:
    """Cut the objects of `source` out by their masks, and put them on other ground.

    `recipe` sets `seed`, `items`, `backgrounds`, `views`, `leave_out` and `no_ground_from`.
    """
    folder, settings = Path(folder), composed.ComposeRecipe(**recipe)
    refuse_overwriting(folder, [source.folder])
    if "mask" not in source.table:
        raise InputError(
            f"{source.folder} has no masks, so its objects cannot be cut out. Import COCO or YOLO "
            "polygons, or give a folder of mask images with 'dataset import --masks'."
        )
    claim_folder(folder, "dataset")
    table = composed.compose(_photographs(source), folder, settings)
    origin = {
        "kind": "composed",
        "version": composed.VERSION,
        "source": source.folder.resolve().name,
    }
    return Dataset(folder, table, "native", {**origin, **asdict(settings)}).save()


def _photographs(source: Dataset) -> list[composed.Photograph]:
    stored = source.folder / OUTLINES
    outlines = json.loads(read_text(stored)) if stored.exists() else {}

    def load_mask(image: Path, name: str) -> np.ndarray:
        if not name.startswith(f"{OUTLINES}#"):
            return read_mask(source.path(name))
        try:
            return outline_mask(outlines[name.partition("#")[2]], *read_header(image)[1::-1])
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise InputError(
                f"An outline in {image} is missing or malformed ({error}). Correct the "
                "annotations, and import them again."
            ) from error

    photographs = []
    for name, rows in source.table.groupby("image", sort=False):
        path = source.path(str(name))
        objects = [
            composed.Annotation(label, box, partial(load_mask, path, mask) if mask else None)
            for label, mask, box in zip(
                rows["label"], rows["mask"], source.subjects.boxes[rows.index], strict=True
            )
        ]
        # Only the last folder is named, so that the record holds no path of this machine.
        shown = f"{path.parent.name}/{path.name}"
        photographs.append(
            composed.Photograph(partial(read_image, path), rows["group"].iloc[0], objects, shown)
        )
    return photographs
