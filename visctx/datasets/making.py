"""Datasets in the study's design: rendered from a seed, or composed from real objects."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from visctx import progress
from visctx.backend.threads import ordered_map
from visctx.datasets import rendered
from visctx.datasets.dataset import Dataset
from visctx.formats.images import write_image

logger = logging.getLogger(__name__)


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
