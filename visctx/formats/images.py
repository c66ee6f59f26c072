"""Image files and PIL images as upright uint8 arrays."""

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image

from visctx.errors import InputError
from visctx.formats import intensity
from visctx.formats.files import IMAGE_SUFFIXES, walk
from visctx.formats.image_decoding import ImageLike, PillowSource, Source, opened
from visctx.formats.image_errors import explained
from visctx.formats.orientation import stored_view, upright_image, upright_view
from visctx.storage.atomic import replacing

#: The intensity range that scales each image from the least bit depth that holds its values.
RANGE_BY_BIT_DEPTH = "bit-depth"
IntensityRange: TypeAlias = Sequence[float] | str | None

_RANGE_SAMPLE = 128  # images
_Strips: TypeAlias = Callable[[slice], Image.Image]  # gives some rows of an image, in 8 bits


def list_images(folder: Path) -> list[Path]:
    """The image files below `folder`, in name order."""
    return [path for path in walk(folder) if path.suffix.lower() in IMAGE_SUFFIXES]


def images_in(folder: Path) -> list[Path]:
    """Like `list_images`, for a folder that must hold some."""
    if not (paths := list_images(folder)):
        raise InputError(f"{folder} holds no images. Check the path.")
    return paths


def file_digest(path: Path) -> str:
    with explained(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def read_image(image: ImageLike, intensity_range: IntensityRange = None) -> np.ndarray:
    """Return the first page of an image as (height, width, 3) uint8 RGB, turned upright.

    Transparent pixels are shown on white.

    Parameters
    ----------
    image : path or PIL image
        A PIL image gives what its file gives.
    intensity_range : (low, high) or "bit-depth", optional
        The stored values that become 0 and 255 in an image of more than 8 bits or of floats. The
        default is the image's own range, without hot pixels and no-data values. "bit-depth" scales
        from 0 to the first of 1 (for floats), 255, 1,023, 4,095 and 65,535 that holds every value.
        8-bit images are never rescaled.

    Examples
    --------
    >>> import numpy as np
    >>> from PIL import Image
    >>> import visctx
    >>> Image.new("L", (40, 30), 200).save("grey.png")
    >>> image = visctx.read_image("grey.png")
    >>> image.shape, image[0, 0].tolist()
    ((30, 40, 3), [200, 200, 200])
    >>> Image.fromarray(np.array([[7800, 7900, 8300]], np.uint16)).save("thermal.png")
    >>> visctx.read_image("thermal.png")[0, :, 0].tolist()
    [0, 51, 255]
    >>> visctx.read_image("thermal.png", intensity_range=(7800, 8820))[0, :, 0].tolist()
    [0, 25, 125]
    """
    _check_range(intensity_range)
    with opened(image) as source:
        strip = _strips_of(source, intensity_range)
        return _assemble(source, lambda rows: _on_white(strip(rows)), bands=3)


def read_opacity(image: ImageLike) -> np.ndarray | None:
    """Return the upright alpha channel, from 0 to 255, or None for an image without one."""
    with opened(image) as source:
        if isinstance(source, PillowSource) and source.is_plain:
            if not source.image.has_transparency_data:
                return None
            strip = _strips_of(source, None)
            return _assemble(source, lambda rows: strip(rows).convert("RGBA").getchannel("A"))
        opacity = source.read().opacity
        return None if opacity is None else upright_view(opacity, source.pending_turn()).copy()


def read_header(image: ImageLike) -> tuple[int, int, int]:
    """Return the upright width and height, and the EXIF orientation, from 1 to 8."""
    with opened(image) as source:
        orientation = source.orientation()
        turned = orientation >= 5 and source.pending_turn() >= 5
        width, height = source.size[::-1] if turned else source.size
        return width, height, orientation


def is_deep(image: ImageLike) -> bool:
    """Tell from the header whether an image has floats or more than 8 bits per sample."""
    if isinstance(image, Image.Image) and PillowSource(image).is_deep:
        return True
    with opened(image) as source:
        return source.is_deep


def find_intensity_range(images: Iterable[ImageLike]) -> tuple[float, float] | None:
    """Return one intensity range for all the deep images among these, or None if there is none.

    At most 128 are decoded. They are chosen by a hash, so neither order nor repeats matter.
    """
    sample: dict[tuple[bytes, str], ImageLike] = {}
    for image in images:
        if isinstance(image, Image.Image) and not is_deep(image):
            continue
        key = _sampling_key(image)
        has_room = len(sample) < _RANGE_SAMPLE or key < max(sample)
        if key not in sample and has_room and is_deep(image):
            sample[key] = image
            if len(sample) > _RANGE_SAMPLE:
                del sample[max(sample)]
    if not sample:
        return None
    return intensity.common_range([found for found in map(_limits, sample.values()) if found])


def write_image(path: Path, pixels: np.ndarray) -> None:
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"{path}: images are written as .png or .jpg. Change the ending.")
    with replacing(path) as scratch:
        Image.fromarray(pixels).save(scratch, compress_level=3, quality=90)


def _check_range(given: IntensityRange) -> None:
    if given is None or (isinstance(given, str) and given == RANGE_BY_BIT_DEPTH):
        return
    try:
        low, high = np.asarray(given, float)
        valid = 0 < float(high) - float(low) < math.inf
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise InputError(
            f"intensity_range is {given!r}. Give two finite numbers (low, high) with low below "
            f"high, or {RANGE_BY_BIT_DEPTH!r}, or None for the image's own range."
        )


def _sampling_key(image: ImageLike) -> tuple[bytes, str]:
    """Shuffle images by the end of their paths, which stays the same when a dataset is moved."""
    if isinstance(image, Image.Image):
        if not (getattr(image, "filename", "") and getattr(image, "tile", None)):
            with opened(image) as source:
                values = np.ascontiguousarray(source.read().values)
            return hashlib.sha256(values.data).digest(), str(values.shape)
        return _sampling_key(getattr(image, "filename", ""))[0], f"{id(image)}"
    path = Path(image).absolute()
    return hashlib.sha256(os.fsencode("/".join(path.parts[-2:]))).digest(), str(path)


def _limits(image: ImageLike) -> intensity.Limits | None:
    with opened(image) as source:
        return intensity.find_limits(source.read())


def _strips_of(source: Source, intensity_range: IntensityRange) -> _Strips:
    if isinstance(source, PillowSource) and source.is_plain:
        image = source.image
        image.load()
        return lambda rows: (
            image
            if rows == slice(0, image.height)
            else image.crop((0, rows.start, image.width, rows.stop))
        )
    raster = source.read(by_bit_depth=isinstance(intensity_range, str))
    to_levels = _scaling(raster, intensity_range)

    def strip(rows: slice) -> Image.Image:
        levels = to_levels(raster.values[rows])
        levels = 255 - levels if raster.white_is_zero else levels
        if raster.opacity is None:
            return Image.fromarray(levels if levels.shape[2] == 3 else levels[..., 0])
        layers = np.dstack([np.broadcast_to(levels, (*levels.shape[:2], 3)), raster.opacity[rows]])
        mode = "RGBa" if raster.premultiplied else "RGBA"
        return Image.frombytes(mode, layers.shape[1::-1], layers.tobytes())

    return strip


def _scaling(
    raster: intensity.Raster, intensity_range: IntensityRange
) -> Callable[[np.ndarray], np.ndarray]:
    if raster.values.dtype == np.uint8:
        return np.asarray
    if isinstance(intensity_range, str):
        return partial(intensity.scale_by_bit_depth, peak=intensity.find_peak(raster.values))
    if intensity_range is None:
        limits = intensity.find_limits(raster)
        intensity_range = intensity.common_range([limits] if limits else [])
    low, high = map(float, intensity_range)
    return partial(intensity.scale, low=low, high=high)


def _on_white(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        straight = image.convert("LA") if image.mode == "La" else image
        image = Image.alpha_composite(white, straight.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _assemble(source: Source, strip: _Strips, bands: int | None = None) -> np.ndarray:
    """Join the strips into an upright array, so that only one strip at a time is ever copied."""
    (width, height), turn = source.size, source.pending_turn()
    shape = (width, height) if turn >= 5 else (height, width)
    upright = np.empty((*shape, bands) if bands else shape, np.uint8)
    as_stored = stored_view(upright, turn)
    for rows in intensity.strips(height, width):
        upright_view(as_stored[rows], turn)[...] = np.asarray(upright_image(strip(rows), turn))
    return upright
