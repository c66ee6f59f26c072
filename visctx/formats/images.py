"""Image files as upright uint8 arrays."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from visctx.errors import InputError
from visctx.formats.files import IMAGE_SUFFIXES, walk
from visctx.storage.atomic import replacing

MAX_PIXELS = 150_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000", "AVIF")

# MAX_PIXELS takes the place of Pillow's warning, which starts lower.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def list_images(folder: Path) -> list[Path]:
    """The image files below `folder`, in name order."""
    return [path for path in walk(folder) if path.suffix.lower() in IMAGE_SUFFIXES]


def images_in(folder: Path) -> list[Path]:
    """Like `list_images`, for a folder that must hold some."""
    if not (paths := list_images(folder)):
        raise InputError(f"{folder} holds no images. Check the path.")
    return paths


def file_digest(path: Path) -> str:
    with _explained(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def read_image(path: Path | str) -> np.ndarray:
    """Return the first page of an image as (height, width, 3) uint8 RGB, turned upright.

    Transparent pixels are shown on white. Deep grey images are scaled from 16 bits, or from 12,
    10 or 8 if their values fit, as cameras store them; floats from 0 to 1 are scaled from 1.
    """
    with _opened(Path(path)) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            return np.repeat(_eight_bits(np.asarray(image))[..., None], 3, axis=2)
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            return np.array(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def read_header(path: Path) -> tuple[int, int, int]:
    """Return the upright width and height, and the EXIF orientation, from 1 to 8."""
    with _opened(path) as image:
        # Asking a PNG for absent EXIF data would decode it, and a TIFF's size is upright already.
        absent = image.format == "PNG" and "exif" not in image.info
        orientation = 1 if absent else image.getexif().get(ExifTags.Base.Orientation, 1)
        turned = orientation in (5, 6, 7, 8) and image.format != "TIFF"
        width, height = image.size[::-1] if turned else image.size
        return width, height, orientation if orientation in range(1, 9) else 1


def write_image(path: Path, pixels: np.ndarray) -> None:
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"{path}: pictures are written as .png or .jpg. Change the ending.")
    with replacing(path) as scratch:
        Image.fromarray(pixels).save(scratch, compress_level=3, quality=90)


def _eight_bits(values: np.ndarray) -> np.ndarray:
    levels = np.nan_to_num(values.astype(np.float32), posinf=0).clip(0)
    peak = float(levels.max())
    ranges = (1,) * (values.dtype.kind == "f") + (255, 1023, 4095, 65535, peak)
    return np.rint(levels * (255 / next(top for top in ranges if peak <= top))).astype(np.uint8)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    Image.init()
    known = [name for name in FORMATS if name in Image.OPEN]
    with _explained(path), Image.open(path, formats=known) as image:
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Restore it, or correct its name.") from None
    except Image.DecompressionBombError:
        raise InputError(
            f"{path} has more than {MAX_PIXELS:,} pixels. Shrink it, or cut it into tiles."
        ) from None
    except Image.UnidentifiedImageError:
        raise InputError(
            f"{path} is damaged, or is not an image ({', '.join(FORMATS)}). Replace or remove it."
        ) from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read: {cause}. Replace or remove it.") from error
