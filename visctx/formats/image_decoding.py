"""Opening an image file or a PIL image with the decoder that keeps all of its values."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import numpy as np
from PIL import ExifTags, Image

from visctx.errors import InputError
from visctx.formats.alpha import as_opacity
from visctx.formats.image_errors import DAMAGE, FORMATS, MAX_PIXELS, explained
from visctx.formats.intensity import Raster, strips
from visctx.formats.orientation import upright_image

if TYPE_CHECKING:
    from visctx.formats.tiff import Tiff

ImageLike: TypeAlias = Path | str | Image.Image

_DEEP_FORMATS = ("PNG", "TIFF", "PPM", "JPEG2000")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_METADATA = (b"eXIf", b"exif\0", b"XML:com.adobe.xmp")  # chunk names and keywords


@dataclass(frozen=True)
class PillowSource:
    """An image that Pillow has opened. `stream` is its file, if the pixels are still the file's."""

    image: Image.Image
    stream: IO[bytes] | None = None
    bits: int = 8  # per sample in the file

    @property
    def is_deep(self) -> bool:
        return self.bits > 8 or self._is_deep_grey

    @property
    def is_plain(self) -> bool:
        """Whether Pillow's own pixels are right, so that `read` is not needed."""
        four_bands = self.image.format == "JPEG2000" and self.image.mode == "RGBA"
        return not (self.is_deep or four_bands)

    @property
    def size(self) -> tuple[int, int]:
        return self.image.size

    def orientation(self, *, loaded: bool = False) -> int:
        """Return the EXIF or XMP orientation. Like viewers, this passes over damaged data."""
        if self.stream and self.image.format == "PNG" and not loaded:
            # A PNG's metadata can follow its pixels, so Pillow decodes them all to look for it.
            content = _content(self.stream)
            if not any(keyword in content for keyword in _PNG_METADATA):
                return 1
        try:
            orientation = self.image.getexif().get(ExifTags.Base.Orientation, 1)
        except (SyntaxError, ValueError, TypeError, struct.error):
            return 1
        return int(orientation) if orientation in range(1, 9) else 1

    def pending_turn(self) -> int:
        """Return the orientation that is left to apply. Pillow turns a TIFF as it decodes it."""
        return 1 if self.image.format == "TIFF" else self.orientation(loaded=self.is_plain)

    def read(self, *, by_bit_depth: bool = False) -> Raster:
        """Return the stored values.

        Pillow keeps 8 bits of deep colour, and scales PNM and JPEG 2000 from their stated depth.
        The rule by bit depth starts from that result, unless it is nearly black.
        """
        image, bands = self.image, None
        exact = self._is_deep_grey and (image.format == "PNG" or image.mode == "F")
        if self.stream and self.bits > 8 and not exact:
            bands = _decode_with_opencv(self.stream)
        if bands is not None and by_bit_depth and image.format != "PNG":
            nearly_black = self.bits == 16 and bands[..., :3].max() <= 4095
            bands = bands if nearly_black and not self._is_deep_grey else None
        if bands is None:
            bands = _array(image)
        opacity, colours = None, 3 if bands.shape[2] >= 3 else 1
        if bands.shape[2] > colours:
            alpha = bands[..., colours]
            certain = colours == 1 or (image.format == "PNG" and alpha.max() > 4095)
            opacity = as_opacity(alpha, certain=bool(certain))
        photometric = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation)
        return Raster(values=bands[..., :colours], opacity=opacity, white_is_zero=photometric == 0)

    @property
    def _is_deep_grey(self) -> bool:
        return self.image.mode.startswith(("I", "F"))


@dataclass(frozen=True)
class TiffSource:
    """A TIFF file that tifffile reads, with the interface of `PillowSource`."""

    tiff: "Tiff"
    is_plain = False

    @property
    def is_deep(self) -> bool:
        return self.tiff.bits > 8

    @property
    def size(self) -> tuple[int, int]:
        return self.tiff.size

    def orientation(self) -> int:
        return self.tiff.orientation

    def pending_turn(self) -> int:
        return self.tiff.orientation

    def read(self, *, by_bit_depth: bool = False) -> Raster:
        return self.tiff.read()


Source: TypeAlias = PillowSource | TiffSource


@contextmanager
def opened(image: ImageLike) -> Iterator[Source]:
    """Open an image without decoding it. Any failure inside the block is explained to the user."""
    with ExitStack() as stack:
        if isinstance(image, Image.Image):
            stack.enter_context(explained(getattr(image, "filename", "") or "The PIL image"))
            source = _file_behind(image, stack) or _in_memory(image)
        else:
            stack.enter_context(explained(Path(image)))
            source = _open_stream(stack.enter_context(Path(image).open("rb")))
        if source.size[0] * source.size[1] > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield source


def _open_stream(stream: IO[bytes]) -> Source:
    stream.seek(0)
    start = stream.read(256)
    if start.startswith(_TIFF_SIGNATURES):
        from visctx.formats.tiff import Tiff

        stream.seek(0)
        with suppress(ValueError):  # Pillow forgives some damage, and else it names the fault
            if not (tiff := Tiff(stream)).suits_pillow:
                return TiffSource(tiff)
    Image.init()
    image = Image.open(stream, formats=[name for name in FORMATS if name in Image.OPEN])
    return PillowSource(image, stream, bits=_stated_bits(image, start))


def _stated_bits(image: Any, start: bytes) -> int:
    """Return the bits per sample, which Pillow's mode does not show for colour."""
    if image.format == "PNG":
        return start[24]
    if image.format == "PPM":
        *_, arguments = image.tile[0]  # (mode, greatest value), unless that is 255
        return arguments[1].bit_length() if arguments[0] == "RGB" else 8 + 8 * (image.mode == "I")
    if image.format == "JPEG2000":
        # The depth is in the image header box, or in the SIZ marker of a bare code stream.
        depth = re.search(rb"(?:ihdr.{10}|^\xff\x4f\xff\x51.{38})([^\xff])", start, re.DOTALL)
        return (depth[1][0] & 0x7F) + 1 if depth else 8
    return 8


def _in_memory(image: Image.Image) -> PillowSource:
    stream = getattr(image, "fp", None)
    if getattr(image, "tile", None) and (stream is None or getattr(stream, "closed", False)):
        raise InputError(
            f"{getattr(image, 'filename', '') or 'A PIL image'} was closed before its pixels were "
            "read. Use the image inside its `with` block, or call its load() there."
        )
    return PillowSource(image)


def _file_behind(image: Image.Image, stack: ExitStack) -> Source | None:
    """Return a PIL image's file, if Pillow drops some of it and the caller has changed nothing."""
    if image.format not in _DEEP_FORMATS or image.tell():
        return None
    with suppress(*DAMAGE):
        stream = getattr(image, "fp", None)
        if stream is None or getattr(stream, "closed", False):
            path = Path(os.fsdecode(getattr(image, "filename", "")))
            stream = stack.enter_context(path.open("rb"))
        source = _open_stream(stream)
        if source.is_plain:
            return None
        not_loaded = bool(getattr(image, "tile", None))
        if not_loaded or _upright_bytes(image) == _upright_bytes(Image.open(stream)):
            return source
    return None


def _upright_bytes(image: Image.Image) -> tuple[tuple[int, int], bytes]:
    image.load()
    upright = upright_image(image, PillowSource(image).pending_turn())
    return upright.size, upright.tobytes()


def _content(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    return stream.read()


def _array(image: Image.Image) -> np.ndarray:
    """Copy pixels to (height, width, bands). `np.array` would hold two more copies on the way."""
    width, height = image.size
    corner = np.atleast_3d(np.asarray(image.crop((0, 0, 1, 1))))
    bands = np.empty((height, width, corner.shape[2]), corner.dtype.newbyteorder("="))
    for rows in strips(height, width):
        bands[rows] = np.atleast_3d(np.asarray(image.crop((0, rows.start, width, rows.stop))))
    return bands


def _decode_with_opencv(stream: IO[bytes]) -> np.ndarray | None:
    """Return grey, RGB or RGBA at full depth, or None for a variant that OpenCV lacks."""
    import cv2

    try:
        stored = cv2.imdecode(np.frombuffer(_content(stream), np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        return None
    if stored is None:
        return None
    bands = np.atleast_3d(stored)
    for rows in strips(*bands.shape[:2]) if bands.shape[2] >= 3 else ():
        bands[rows, :, :3] = bands[rows, :, 2::-1]
    return bands
