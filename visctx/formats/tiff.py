"""The TIFF files that Pillow misreads or refuses: deep, signed, or with further bands."""

import io
import logging
import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import IO, Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PREDICTOR, SAMPLEFORMAT

from visctx.formats.alpha import as_opacity
from visctx.formats.image_errors import MissingCodecError
from visctx.formats.intensity import Raster
from visctx.formats.orientation import stored_view

_MOST_BANDS = 4  # that are kept: three colours and alpha
_MOST_BANDS_AS_COLUMNS = 15
_BUILT_IN = (
    *(COMPRESSION.NONE, COMPRESSION.PACKBITS, COMPRESSION.LZMA),
    *(COMPRESSION.DEFLATE, COMPRESSION.ADOBE_DEFLATE),
)
_PILLOW_INFLATES = (*_BUILT_IN, COMPRESSION.LZW, COMPRESSION.ZSTD)

# A damaged file gets one message from the reader, without tifffile's log before it.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Tiff:
    """The first image of a TIFF file. Only `read` touches its pixels."""

    def __init__(self, stream: IO[bytes]) -> None:
        with _as_value_error():
            self._file = tifffile.TiffFile(stream, name="image.tif")
            page = self._page = self._file.pages.first
            self.size = int(page.imagewidth), int(page.imagelength)
            self.bits = int(np.max(page.bitspersample))
            self._bands = int(page.samplesperpixel)
            # By default, tifffile writes an array of (height, width, bands) as a page per row.
            shape = re.match(r'{"shape": \[(\d+), (\d+), (\d+)\]', page.description)
            height, width, bands = map(int, shape.groups()) if shape else (0, 0, 0)
            self._page_per_row = self.size == (bands, width) and (
                self._bands == 1 and bands <= _MOST_BANDS_AS_COLUMNS < min(height, width)
            )
            if self._page_per_row:
                self.size, self._bands = (width, height), bands

    @property
    def suits_pillow(self) -> bool:
        """Whether Pillow is the better reader, as it is for palettes, inks and plain 8 bits."""
        page = self._page
        colours = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}
        if page.photometric not in colours or self.bits < 8:
            return True
        plain = self.bits == 8 and page.sampleformat == SAMPLEFORMAT.UINT
        return plain and self._bands == colours[PHOTOMETRIC(page.photometric)]

    @property
    def orientation(self) -> int:
        """The orientation in the tags or the XMP data, from 1 to 8."""
        xmp = self._page.tags.valueof("XMP", b"")
        stated = re.search(r'tiff:Orientation(?:="|>)(\d)', str(xmp))
        orientation = self._page.tags.valueof("Orientation", int(stated[1]) if stated else 1)
        return int(orientation) if orientation in range(1, 9) else 1

    def read(self) -> Raster:
        """Read the first three bands as RGB, or else the first as grey, and any transparency."""
        page = self._page
        with _as_value_error():
            bands = self._read_bands()
        if bands.dtype.kind == "c":
            bands = np.abs(bands)
        elif bands.dtype == np.int8:
            bands = bands.view(np.uint8) ^ 128
        colours = 3 if self._bands >= 3 else 1
        # The label of the band after the colours. Pillow takes an unlabelled fourth for alpha.
        labels = page.extrasamples or (EXTRASAMPLE.UNASSALPHA,) * (self._bands == 4)
        label = labels[0] if labels and not self._page_per_row else EXTRASAMPLE.UNSPECIFIED
        follows_colours = page.photometric == PHOTOMETRIC.RGB or self._bands == 2
        opacity = None
        if self._bands > colours and follows_colours and label != EXTRASAMPLE.UNSPECIFIED:
            opacity = as_opacity(
                bands[..., colours],
                certain=label == EXTRASAMPLE.ASSOCALPHA,
                measured=page.is_geotiff or page.software.startswith("tifffile"),
            )
        return Raster(
            values=bands[..., :colours],
            opacity=opacity,
            premultiplied=opacity is not None and label == EXTRASAMPLE.ASSOCALPHA,
            white_is_zero=page.photometric == PHOTOMETRIC.MINISWHITE,
            no_data=page.nodata if "GDAL_NODATA" in page.tags else np.nan,
        )

    def _read_bands(self) -> np.ndarray:
        """Return (height, width, bands), without ever holding the unused bands of a large file."""
        page = self._page
        if self._page_per_row:
            return self._file.asarray()
        if page.dtype is None or 0 in self.size:
            raise ValueError("its size or its type of sample is not valid")
        planes, _, height, width, samples = page.shaped
        whole_bytes = self.bits in (8, 16, 32, 64, 128)
        decodable = find_spec("imagecodecs") is not None or (
            page.compression in _BUILT_IN and page.predictor <= PREDICTOR.HORIZONTAL and whole_bytes
        )
        if decodable and page.is_contiguous and self._bands <= _MOST_BANDS:
            stored = page.asarray(squeeze=False)[:, 0]
            return np.moveaxis(stored[..., 0], 0, -1) if planes > 1 else stored[0]
        if not decodable and page.compression not in _PILLOW_INFLATES:
            return self._read_with_pillow()

        # A segment is a strip or a tile, of one plane or of all bands.
        rows = page.tilelength if page.is_tiled else min(page.rowsperstrip, height)
        columns = page.tilewidth if page.is_tiled else width
        grid = min(planes, _MOST_BANDS), math.ceil(height / rows), math.ceil(width / columns)
        bands = np.full((height, width, min(self._bands, _MOST_BANDS)), page.nodata, page.dtype)
        for index, (plane, down, across) in enumerate(np.ndindex(grid)):
            top, left = down * rows, across * columns
            target = bands[top : top + rows, left : left + columns, plane : plane + samples]
            if not page.databytecounts[index]:  # a sparse file leaves empty tiles out
                continue
            self._file.filehandle.seek(page.dataoffsets[index])
            data = self._file.filehandle.read(page.databytecounts[index])
            if decodable:
                segment: Any = page.decode(data, index, jpegtables=page.jpegtables)[0]
            else:
                segment = self._decode(data, shape=(len(target), columns, samples))[None]
            target[...] = segment[0, : len(target), : target.shape[1], :_MOST_BANDS]
        return bands

    def _decode(self, data: bytes, shape: tuple[int, int, int]) -> np.ndarray:
        """Decode a segment that tifffile leaves to imagecodecs, such as one of GDAL's in LZW."""
        page, (rows, columns, samples) = self._page, shape
        dtype = np.dtype(page.dtype)
        row_bytes = math.ceil(columns * samples * self.bits / 8)
        raw = _inflate(data, rows=rows, row_bytes=row_bytes, compression=page.compression)
        if page.predictor == PREDICTOR.FLOATINGPOINT:
            # A row holds differences of bytes, with the most significant of every value first.
            raw = raw.reshape(rows, -1, samples).cumsum(axis=1, dtype=np.uint8)
            raw = raw.reshape(rows, dtype.itemsize, -1).transpose(0, 2, 1).copy()
            return raw.view(dtype.newbyteorder(">")).reshape(shape)
        if self.bits == 8 * dtype.itemsize:
            values = raw.view(dtype.newbyteorder(self._file.byteorder)).astype(dtype).reshape(shape)
        elif dtype.kind == "u":
            bits = np.unpackbits(raw, axis=1, count=columns * samples * self.bits)
            values = bits.reshape(*shape, -1) @ (2 ** np.arange(self.bits)[::-1]).astype(dtype)
        else:
            raise MissingCodecError(f"{self.bits}-bit packing")
        if page.predictor == PREDICTOR.HORIZONTAL:
            integers = values.view(f"u{dtype.itemsize}")
            return integers.cumsum(axis=1, dtype=integers.dtype).view(dtype)
        if page.predictor != PREDICTOR.NONE:
            raise MissingCodecError(f"predictor {page.predictor}")
        return values

    def _read_with_pillow(self) -> np.ndarray:
        """Read a compression such as JPEG, which Pillow decodes only for a few layouts of bands."""
        missing = MissingCodecError(getattr(self._page.compression, "name", "an unknown method"))
        if self.bits != 8 or self._bands > _MOST_BANDS:
            raise missing
        self._file.filehandle.seek(0)
        try:
            image = Image.open(io.BytesIO(self._file.filehandle.read()), formats=["TIFF"])
        except Image.UnidentifiedImageError:
            raise missing from None
        bands = stored_view(np.atleast_3d(np.asarray(image)), self.orientation)
        if bands.shape[1::-1] != self.size or bands.shape[2] < min(self._bands, 3):
            raise missing
        return bands


def _inflate(data: bytes, *, rows: int, row_bytes: int, compression: int) -> np.ndarray:
    """Decompress a segment with Pillow's libtiff, by giving it the header of a grey image."""
    tags = {
        "ImageWidth": row_bytes,
        "ImageLength": rows,
        "BitsPerSample": 8,
        "Compression": compression,
        "PhotometricInterpretation": PHOTOMETRIC.MINISBLACK,
        "StripOffsets": 8,
        "StripByteCounts": len(data),
    }
    header = struct.pack("<2sHI", b"II", 42, 8 + len(data))
    entries = [struct.pack("<HHII", tifffile.TIFF.TAGS[tag], 4, 1, n) for tag, n in tags.items()]
    content = b"".join([header, data, struct.pack("<H", len(entries)), *entries, bytes(4)])
    return np.asarray(Image.open(io.BytesIO(content), formats=["TIFF"]))


@contextmanager
def _as_value_error() -> Iterator[None]:
    """Damage surfaces in tifffile and its codecs as errors of nearly every type."""
    try:
        yield
    except (MissingCodecError, MemoryError):
        raise
    except Exception as error:
        raise ValueError(f"the TIFF data is damaged ({error})") from error
