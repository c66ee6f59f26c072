"""Which images can be read, and what the user is told about the others."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from visctx.errors import InputError

MAX_PIXELS = 150_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000", "AVIF")
DAMAGE = (OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error)

# MAX_PIXELS takes the place of Pillow's warning, which starts lower.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class MissingCodecError(Exception):
    """A TIFF file's compression, which the message names, needs the package imagecodecs."""


@contextmanager
def explained(name: Path | str) -> Iterator[None]:
    """Turn a failure to read an image into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. Restore it, or correct its name.") from None
    except Image.DecompressionBombError:
        raise InputError(
            f"{name} has more than {MAX_PIXELS:,} pixels. Shrink it, or cut it into tiles."
        ) from None
    except Image.UnidentifiedImageError:
        raise InputError(
            f"{name} is damaged, or is not an image that can be read ({', '.join(FORMATS)}). "
            "Convert, replace or remove it."
        ) from None
    except MissingCodecError as error:
        raise InputError(
            f"{name} is compressed with {error}, which needs the package imagecodecs for such "
            "bands. Run: pip install imagecodecs"
        ) from None
    except DAMAGE as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{name} cannot be read: {cause}. Replace or remove it.") from error
