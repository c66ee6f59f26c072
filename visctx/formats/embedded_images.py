"""Images that exist only inside their LabelMe files, written out so that a dataset can use them."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from visctx.annotations.boxes import Boxes
from visctx.formats.files import IMAGE_SUFFIXES
from visctx.formats.labelme import embedded_image
from visctx.storage.atomic import replacing

logger = logging.getLogger(__name__)


def with_embedded_images(boxes: Boxes, make_folder: Callable[[], Path]) -> Boxes:
    """Fill the gaps of `image_files`. `make_folder` is called only if an image is written."""
    files, count = list(boxes.image_files), 0
    for image, source in enumerate(boxes.image_sources):
        if files[image] is None and source and (data := embedded_image(source)):
            name = boxes.image_names[image]
            if Path(name).suffix.lower() not in IMAGE_SUFFIXES:
                name += ".png" if data.startswith(b"\x89PNG") else ".jpg"
            files[image] = target = make_folder() / name
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(target) as scratch:
                scratch.write_bytes(data)
            count += 1
    if count:
        logger.info(
            f"{count:,} images have no file where their LabelMe file says. The copies inside those "
            f"files are written to {make_folder()}."
        )
    return replace(boxes, image_files=tuple(files))
