"""Image files as upright uint8 arrays."""

import hashlib
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import PHOTOMETRIC_INTERPRETATION

from visctx.errors import InputError
from visctx.formats.files import IMAGE_SUFFIXES, walk
from visctx.storage.atomic import replacing

MAX_PIXELS = 150_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000", "AVIF")
_PNG_METADATA = (b"eXIf", b"exif\0", b"XML:com.adobe.xmp")  # chunk names and keywords
_WHITE_IS_ZERO = 0
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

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

    Transparent pixels are shown on white. Deep images are scaled from 16 bits, or from 12, 10 or
    8 if their values fit, as cameras store them; floats from 0 to 1 are scaled from 1.

    Examples
    --------
    >>> from PIL import Image
    >>> import visctx
    >>> Image.new("L", (40, 30), 200).save("grey.png")
    >>> image = visctx.read_image("grey.png")
    >>> image.shape, image[0, 0].tolist()
    ((30, 40, 3), [200, 200, 200])
    """
    with _opened(Path(path)) as stored:
        image = _upright(stored, stored)
        if image.mode.startswith(("I", "F")):
            grey = _eight_bits(np.asarray(image))
            # Pillow inverts such TIFF files only up to 8 bits.
            if getattr(stored, "tag_v2", {}).get(PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO:
                grey = 255 - grey
            return np.dstack([grey] * 3)
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            return np.array(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))
        pixels = np.array(image if image.mode == "RGB" else image.convert("RGB"))
        if stored.format in ("PNG", "TIFF") and image.mode == "RGB" and pixels.max() < 16:
            return np.array(_upright(Image.fromarray(_deep_colour(Path(path))), stored))
        return pixels


def read_opacity(path: Path) -> np.ndarray | None:
    """Return the upright alpha channel, from 0 to 255, or None for an image without one."""
    with _opened(path) as image:
        if not image.has_transparency_data:
            return None
        return np.array(_upright(image.convert("RGBA").getchannel("A"), image))


def read_header(path: Path) -> tuple[int, int, int]:
    """Return the upright width and height, and the EXIF orientation, from 1 to 8."""
    with _opened(path) as image:
        # A PNG's metadata can follow its pixels, so Pillow decodes them all to look for it.
        bare = image.format == "PNG" and not any(map(path.read_bytes().__contains__, _PNG_METADATA))
        orientation = 1 if bare else _orientation(image)
        turned = orientation >= 5 and image.format != "TIFF"
        width, height = image.size[::-1] if turned else image.size
        return width, height, orientation


def write_image(path: Path, pixels: np.ndarray) -> None:
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"{path}: images are written as .png or .jpg. Change the ending.")
    with replacing(path) as scratch:
        Image.fromarray(pixels).save(scratch, compress_level=3, quality=90)


def _orientation(image: Image.Image) -> int:
    """The orientation in the EXIF or XMP data. Like viewers, this passes over damaged data."""
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, TypeError, struct.error):
        return 1
    return int(orientation) if orientation in range(1, 9) else 1


def _upright(image: Image.Image, stored: Image.Image) -> Image.Image:
    """Turn `image` as `stored` asks. `ImageOps.exif_transpose` rewrites tags, which can fail."""
    stored.load()
    orientation = 1 if stored.format == "TIFF" else _orientation(stored)  # decoders turn a TIFF
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def _deep_colour(path: Path) -> np.ndarray:
    """Read colour at its full depth. Pillow keeps the high byte, which is dark for 12 bits."""
    import cv2

    stored = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if stored is None:
        raise ValueError("its colour values cannot be decoded")
    return _eight_bits(stored[..., 2::-1])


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
            f"{path} is damaged, or is not an image that can be read ({', '.join(FORMATS)}; floats "
            "only as 32-bit grey). Convert, replace or remove it."
        ) from None
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read: {cause}. Replace or remove it.") from error
