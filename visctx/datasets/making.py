"""Datasets in the study's design: rendered from a seed, or composed from real objects."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from visctx import progress
from visctx.backend.threads import ordered_map
from visctx.datasets import composed, rendered
from visctx.datasets.dataset import Dataset, as_dataset
from visctx.errors import InputError
from visctx.formats.images import write_image
from visctx.storage.atomic import claim_folder, refuse_overwriting


def render_dataset(
    folder: Path | str, *, write_images: bool = False, jobs: int | None = None, **size: Any
) -> Dataset:
    """Write the manifest of a rendered database. Its images are drawn when they are needed.

    It has the design of Marat & Itti (2012): toy vehicles on maps and on flat colours, in images
    of 960 x 720 pixels.

    Parameters
    ----------
    folder
        A new or empty folder, or an earlier dataset.
    write_images
        Also save the images as PNG files. An interrupted run resumes where it stopped.
    jobs
        CPU cores that write images; all by default.
    **size
        `seed`, and the numbers of `classes`, `items`, `backgrounds` and `views`. The defaults
        give the paper's 28,800 images.

    Examples
    --------
    >>> import visctx
    >>> visctx.render_dataset("toys", classes=2, items=2, backgrounds=4, views=1).splits
    {'train': 4, 'all-new': 4, 'learned-item': 4, 'learned-background': 4}
    """
    recipe = rendered.RenderRecipe(**size)
    table = rendered.manifest(recipe)
    if write_images:
        # Seed and version are in the path, so that images of another recipe are never kept.
        root = f"images/v{rendered.VERSION}-seed{recipe.seed}"
        table["image"] = [
            f"{root}/{row.label}/{row.item}_{row.background}_{row.view:02d}.png"
            for row in table.itertuples()
        ]
    settings = {"kind": "rendered", "version": rendered.VERSION, **asdict(recipe)}
    dataset = Dataset(Path(folder), table, "native", settings).save()
    if write_images:
        paths, images = [dataset.path(name) for name in table["image"]], dataset.samples.images
        missing = [row for row, path in enumerate(paths) if not path.exists()]
        with progress.task("Writing images", len(missing)) as advance:
            for _ in ordered_map(lambda k: write_image(paths[k], images[k].load()), missing, jobs):
                advance(1)
    return dataset


def compose_dataset(
    source: Dataset | Path | str, folder: Path | str, *, jobs: int | None = None, **recipe: Any
) -> Dataset:
    """Cut the objects of a dataset out by their masks, and put them on other backgrounds.

    The result has the design of Marat & Itti (2012), with real objects.

    Parameters
    ----------
    source
        A dataset whose objects have polygons or mask images.
    folder
        A new or empty folder, or an earlier dataset.
    jobs
        CPU cores to use; all by default.
    **recipe
        `seed`; the numbers of `items`, `backgrounds` and `views`; the classes to `leave_out`; and
        `no_ground_from`, the images that must give no background.

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image, ImageDraw
    >>> import visctx
    >>> for name in ("ellipse", "rectangle"):
    ...     for side in (30, 40):
    ...         image = Image.new("L", (64, 64))
    ...         getattr(ImageDraw.Draw(image), name)((8, 8, side, side), fill=255)
    ...         Path("shapes", name).mkdir(parents=True, exist_ok=True)
    ...         image.save(f"shapes/{name}/{side}.png")
    >>> shapes = visctx.import_dataset("shapes", "set", masks="shapes")  # each is its own mask
    >>> visctx.compose_dataset(shapes, "composed", items=2, backgrounds=4, views=1)
    <Dataset composed: 8 rows, 2 classes>
    """
    source, folder, settings = as_dataset(source), Path(folder), composed.ComposeRecipe(**recipe)
    refuse_overwriting(folder, [source.folder])
    if not any(source.samples.boxes.masks or ()):
        raise InputError(
            f"{source.folder} has no masks, so its objects cannot be cut out. Import COCO, YOLO, "
            "LabelMe or CVAT polygons, or give a folder of masks with 'dataset import --masks'."
        )
    claim_folder(folder, "dataset")
    table = composed.compose(source.samples, folder, settings, jobs)
    name = source.folder.resolve().name
    origin = {"kind": "composed", "version": composed.VERSION, "source": name}
    return Dataset(folder, table, "native", {**origin, **asdict(settings)}).save()
